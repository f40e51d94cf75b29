//! The `roce-host` command.

fn main() -> std::process::ExitCode {
    roce_host::cli::main()
}
