//! `capture`, and what `--replay` allows.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args};
use serde_json::json;

use super::duration::{parse_duration, show_duration};
use super::output::{DIM, Output, PLAIN, named_file, paint, plural, progress, warn, write_file};
use super::{Context, Status};
use crate::capture::{self, Options};
use crate::{Detail, Error, Host, Result, Selection, text};

#[derive(Args)]
#[command(after_help = "`roce-host --replay FILE COMMAND` then reads the host from that file.")]
pub struct Capture {
    /// The file to write, which only its owner may read; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Keep addresses, serial numbers and host names, instead of replacing them
    #[arg(long)]
    keep_identities: bool,
    /// The time between the two readings of the counters
    #[arg(long = "for", value_name = "TIME", default_value = "10s", value_parser = parse_duration)]
    time: Duration,
    /// How long to listen for LLDP [default: 35s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Leave out LLDP
    #[arg(long, conflicts_with = "wait")]
    no_lldp: bool,
}

impl Capture {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let (host, file) = (context.host()?, named_file(Some(&self.output)));
        let failed = |error| Error::io(Detail::caused(self.output.display(), error));
        // Before the wait, so that a wrong path costs none.
        let private = file.map(Private::beside).transpose().map_err(failed)?;
        let options = Options {
            keep_identities: self.keep_identities,
            interval: self.time,
            lldp_wait: (self.wait.or(Options::default().lldp_wait)).filter(|_| !self.no_lldp),
        };
        let longest = options.lldp_wait.filter(|_| !host.is_simulated());
        let longest = self.time.max(longest.unwrap_or_default());
        if longest > Duration::from_secs(1) && !context.out.json {
            let time = show_duration(longest);
            progress(paint(
                DIM,
                format_args!("Watching the host for up to {time}..."),
            ));
        }
        let capture = host.capture(&options)?;
        let document = capture.to_json();
        text::check_size("the capture", document.len(), capture::Capture::LIMIT)?;
        let withheld: Vec<_> = capture.withheld().map(str::to_owned).collect();
        if !withheld.is_empty() {
            warn(format_args!(
                "withheld, since it might identify you: {}",
                text::some_of(&withheld)
            ));
        }
        let snapshot = capture.replay(|host| host.snapshot(&Selection::all()));
        let snapshot = snapshot.inspect_err(|error| warn(error)).ok();
        let records = snapshot.iter().flat_map(|snapshot| &snapshot.devices);
        let unreadable = records.filter(|record| !record.unreadable.is_empty());
        let unreadable: Vec<_> = unreadable.map(|it| it.device.name.clone()).collect();
        if !unreadable.is_empty() {
            let devices = text::some_of(&unreadable);
            warn(format_args!(
                "not all could be read of {devices}; a replay shows what, and why"
            ));
        }
        match (file, private.flatten()) {
            (_, Some(private)) => private.write(&document).map_err(failed)?,
            (Some(stream), None) => write_file(stream, &document)?,
            (None, _) => return context.out.raw(&document).map(|()| Status::Fine),
        }
        let (file, ports) = (
            self.output.display(),
            snapshot.map_or(0, |it| it.ports().count()),
        );
        let report = json!({
            "file": file.to_string(), "ports": ports, "bytes": document.len(),
            "identities_kept": self.keep_identities, "withheld": withheld, "unreadable": unreadable,
        });
        let fate = if self.keep_identities {
            "kept"
        } else {
            "replaced"
        };
        context.out.result(&report, || {
            let ports = plural(ports, "port");
            let line =
                format_args!("Captured {ports} in {file}, with addresses and host names {fate}.");
            paint(PLAIN, line) + "\n"
        })?;
        Ok(Status::Fine)
    }
}

/// A file of mode 0600, which takes the place of another once it is whole.
struct Private(PathBuf);

impl Private {
    /// `None` for a device or a pipe, which cannot be replaced.
    fn beside(file: &Path) -> io::Result<Option<Self>> {
        if file.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if file.exists() && !file.is_file() {
            return Ok(None);
        }
        let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
        let folder = file.parent().unwrap_or(&file);
        // Tried and dropped, so that a capture that is interrupted leaves nothing behind.
        tempfile::tempfile_in(folder)?;
        Ok(Some(Self(file)))
    }

    fn write(self, document: &str) -> io::Result<()> {
        let mut new = tempfile::NamedTempFile::new_in(self.0.parent().unwrap_or(&self.0))?;
        new.write_all(document.as_bytes())?;
        new.as_file().sync_all()?;
        Ok(new.persist(&self.0).map(drop)?)
    }
}

/// Opens the capture that `--replay` names, if the command line only reads.
pub(super) fn open(file: &Path, matches: &ArgMatches, json: bool) -> Result<Host> {
    refusal(matches).map_or(Ok(()), |why| {
        Err(Error::invalid(format!(
            "--replay {}: {why}",
            file.display()
        )))
    })?;
    let capture = capture::Capture::load(file)?;
    let simulated = capture.is_simulated();
    if !json {
        let fate = if capture.keeps_identities() {
            ""
        } else {
            ", with addresses and host names replaced"
        };
        let (file, taken) = (file.display(), capture.taken());
        progress(paint(
            DIM,
            format_args!("Replaying {file}, captured at {taken}{fate}."),
        ));
    }
    // Readers take a failure for a fact about the host, so the command must not go on.
    Ok(capture.host(move |why| {
        std::process::exit(
            Output::new(json, simulated)
                .fail(&Error::invalid(why))
                .into(),
        )
    }))
}

/// A command that is not known here to only read is refused.
fn refusal(matches: &ArgMatches) -> Option<String> {
    let (command, arguments) = matches.subcommand()?;
    let innermost = arguments.subcommand().map_or(arguments, |(_, inner)| inner);
    let is_given = |id: &str| {
        innermost.ids().any(|known| known == id)
            && innermost.value_source(id) == Some(ValueSource::CommandLine)
    };
    let named = ["devices", "device", "ports"]
        .into_iter()
        .filter(|id| is_given(id));
    let mut named = named.flat_map(|id| innermost.get_raw(id)).flatten();
    if let Some(node) = named.find(|name| name.as_encoded_bytes().starts_with(b"/dev/")) {
        let node = node.display();
        return Some(format!(
            "{node} would be this machine's; use the port's name or PCI address"
        ));
    }
    if let Some(id) = ["sim", "state_dir", "route"]
        .into_iter()
        .find(|id| is_given(id))
    {
        let option = id.replace('_', "-");
        return Some(format!(
            "--{option} cannot be used, since the capture decides that"
        ));
    }
    let why = match command {
        "counters" | "diagnose" | "report" if is_given("time") || is_given("command") => {
            "takes its two readings from the capture; leave out the time or the command"
        }
        "show" | "diff" | "health" | "saved" | "history" | "switch" | "check" | "fleet"
        | "counters" | "diagnose" | "report" | "metrics" | "profile" => return None,
        "snapshot" if is_given("output") => return None,
        "snapshot" => "would store a baseline, and a capture can only be read; use -o FILE",
        "reg" if !is_given("yes") => return None,
        "apply" | "restore" | "rollback" | "reapply" | "doroce" => {
            if is_given("dry_run") || is_given("print_profile") {
                return None;
            }
            "would change the host, and a capture can only be read; add --dry-run"
        }
        "watch" | "capture" | "probe" => "needs a running host",
        _ => "would change the host, and a capture can only be read",
    };
    Some(format!("`{command}` {why}"))
}
