//! Starts a process that outlives its caller, and its caller's login.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use super::Machine;
use crate::Detail;

/// Starts `program`, which prints `ready` once it runs. `what` names it to people.
pub(crate) fn detach(
    machine: &dyn Machine,
    what: &str,
    program: &Path,
    arguments: &[OsString],
    ready: &str,
) -> Result<(), Detail> {
    let has_systemd = machine.list(Path::new("/run/systemd/system")).is_ok();
    let namespace = |process| std::fs::read_link(format!("/proc/{process}/ns/net")).ok();
    // A service starts in systemd's network namespace, and would not see the ports of another.
    let is_service = has_systemd && namespace("1").is_none_or(|own| Some(own) == namespace("self"));
    let mut command = Command::new(if has_systemd {
        Path::new("systemd-run")
    } else {
        program
    });
    if has_systemd {
        // A unit of its own is out of reach of whatever ends the caller's login session.
        command.args([
            "--quiet",
            "--collect",
            "--no-ask-password",
            &format!("--description=roce-host {what}"),
        ]);
        command.args(match is_service {
            true => &["--service-type=exec", "--property=Restart=on-abnormal"][..],
            false => &["--scope"],
        });
        command
            .args(["--property=DefaultDependencies=no", "--"])
            .arg(program);
    }
    launch(command.args(arguments), is_service, ready).map_err(|error| {
        let program = Path::new(command.get_program()).display();
        Detail::caused(format_args!("starting the {what} with {program}"), error)
    })
}

/// Returns once the process prints `ready`, or systemd that it has started it.
fn launch(command: &mut Command, is_service: bool, ready: &str) -> io::Result<()> {
    let (output, input) = io::pipe()?;
    command.current_dir("/").stdin(Stdio::null());
    let child = command.stdout(input.try_clone()?).stderr(input).spawn();
    // The pipe ends only once the command has let go of it too.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let (mut child, mut said) = (child?, String::new());
    for line in BufReader::new(output).lines() {
        let line = line?;
        if line == ready {
            // Reaps it, in a caller that lives that long.
            std::thread::spawn(move || child.wait());
            return Ok(());
        }
        said += &format!(": {line}");
    }
    match child.wait()? {
        status if status.success() && is_service => Ok(()),
        status => Err(io::Error::other(format!(
            "it ended at once ({status}){said}"
        ))),
    }
}
