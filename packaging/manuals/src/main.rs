//! Usage: `roce-manuals SHARE`, where SHARE stands for `/usr/share`.

#[path = "../../../agent/src/cli.rs"]
mod agent;

use std::fs;
use std::io;
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

fn main() -> io::Result<()> {
    let share = std::env::args_os().nth(1).map(PathBuf::from);
    let share = share.ok_or_else(|| io::Error::other("usage: roce-manuals SHARE"))?;
    let folder = |name: &str| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    let (command, agent) = (roce_host::cli::Cli::command(), agent::Cli::command());

    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    let page = clap_mangen::Man::new(agent.clone()).section("8");
    page.generate_to(folder("man/man8")?)?;

    for mut command in [command, agent] {
        let name = command.get_name().to_owned();
        for (shell, place, file) in [
            (Shell::Bash, "bash-completion/completions", name.clone()),
            (Shell::Zsh, "zsh/site-functions", format!("_{name}")),
            (
                Shell::Fish,
                "fish/vendor_completions.d",
                format!("{name}.fish"),
            ),
        ] {
            let mut file = fs::File::create(folder(place)?.join(file))?;
            clap_complete::generate(shell, &mut command, &name, &mut file);
        }
    }
    Ok(())
}
