//! The configuration files of NCCL and UCX. Only the lines of our own variables are touched.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::declare::declare;
use super::{Draft, Edit, Group, Role, Stage};
use crate::access::Io;
use crate::model::{Attempt, Failure, if_present};
use crate::{Detail, Kind, Record, Scope, Value};

const LARGEST_FILE: usize = 1 << 20;
/// What UCX sends with while its file says nothing.
pub(crate) const UCX_DEFAULT_TOS: u8 = 106;

declare! {
    NCCL_SETTINGS = [
        NCCL_TOS: Key<Option<u8>> = "nccl.tos", Kind::Optional(255),
            "`NCCL_IB_TC` in `/etc/nccl.conf`.",
            kept_in_a_file(), uncovered("NCCL needs NCCL_IB_TC in its environment");
        NCCL_GID_INDEX: Key<Option<u8>> = "nccl.gid_index", Kind::Optional(255),
            "`NCCL_IB_GID_INDEX` in `/etc/nccl.conf`. Best left unset: indexes move, and NCCL 2.21 finds its own.",
            kept_in_a_file();
        NCCL_LINES: Key<Option<Vec<String>>> = "nccl.lines", Kind::Lines,
            "Those lines as they were written, with their places.",
            kept_in_a_file(), role(Role::Hint);
    ];
    UCX_SETTINGS = [
        UCX_TOS: Key<Option<u8>> = "ucx.tos", Kind::Optional(255),
            "`UCX_IB_TRAFFIC_CLASS` in `/etc/ucx/ucx.conf`. Unset, UCX uses 106.",
            kept_in_a_file(), uncovered("a job's own UCX needs UCX_IB_TRAFFIC_CLASS");
        UCX_LINES: Key<Option<Vec<String>>> = "ucx.lines", Kind::Lines,
            "That line as it was written, with its place.",
            kept_in_a_file(), role(Role::Hint);
    ];
}

pub static NCCL: Group = Group {
    disturbs: &[NCCL_LINES],
    stage: |_| Stage::Marking,
    ..Group::new(
        Scope::Host,
        NCCL_SETTINGS,
        |io, _, record| NCCL_FILE.read(io, record),
        |io, edit| NCCL_FILE.write(io, edit),
    )
};

pub static UCX: Group = Group {
    disturbs: &[UCX_LINES],
    complete: leave_ucx_default,
    stage: |_| Stage::Marking,
    ..Group::new(
        Scope::Host,
        UCX_SETTINGS,
        |io, _, record| UCX_FILE.read(io, record),
        |io, edit| UCX_FILE.write(io, edit),
    )
};

struct ConfigFile {
    library: &'static str,
    path: &'static str,
    /// Our keys, and their variables.
    variables: &'static [(&'static str, &'static str)],
    lines_key: &'static str,
    /// UCX reads INI: blanks are trimmed, the last assignment wins, and sections are conditional.
    /// NCCL trims nothing and takes the first.
    is_ini: bool,
}

const NCCL_FILE: ConfigFile = ConfigFile {
    library: "NCCL",
    path: "/etc/nccl.conf",
    variables: &[
        (NCCL_TOS, "NCCL_IB_TC"),
        (NCCL_GID_INDEX, "NCCL_IB_GID_INDEX"),
    ],
    lines_key: NCCL_LINES,
    is_ini: false,
};

const UCX_FILE: ConfigFile = ConfigFile {
    library: "UCX",
    path: "/etc/ucx/ucx.conf",
    variables: &[(UCX_TOS, "UCX_IB_TRAFFIC_CLASS")],
    lines_key: UCX_LINES,
    is_ini: true,
};

fn leave_ucx_default(draft: &mut Draft) -> Result<(), Detail> {
    let is_default = draft.old(UCX_TOS).is_none_or(|tos| *tos == Value::Unset)
        && draft.after(UCX_TOS).int() == Some(UCX_DEFAULT_TOS.into());
    if is_default && !draft.required.contains(UCX_TOS) && !draft.wanted.contains_key(UCX_LINES) {
        let wanted = draft.wanted.remove_entry(UCX_TOS);
        let is_installed = draft.old(UCX_TOS).is_some();
        draft.met.extend(wanted.filter(|_| is_installed));
    }
    Ok(())
}

/// A file's lines, each with its own ending.
type Lines = Vec<Vec<u8>>;

/// One assignment to one of our variables.
struct Assignment {
    line: usize,
    key: &'static str,
    value: Value,
}

/// A file that is hidden or is no ordinary one stays so, which makes it a bar and not a fault.
fn failure(what: &str, error: &io::Error) -> Failure {
    match Failure::io(what, error) {
        failure if error.kind() == ErrorKind::InvalidInput => Failure::Denied(failure.into()),
        failure => failure,
    }
}

impl ConfigFile {
    fn load(&self, io: &Io) -> Attempt<Option<Lines>> {
        let path = Path::new(self.path);
        let folder = path.parent().unwrap_or(path);
        let Some(bytes) = if_present(
            io.machine
                .read(path)
                .map_err(|error| failure(self.path, &error)),
        )?
        else {
            return match io.machine.list(folder) {
                Ok(_) => Ok(None),
                Err(error) if error.kind() == ErrorKind::NotFound => Err(Failure::Unsupported(
                    format!("{} is not installed", self.library).into(),
                )),
                Err(error) => Err(Failure::io(folder.display(), &error)),
            };
        };
        if bytes.len() > LARGEST_FILE {
            return Err(Failure::fault(format!(
                "{}: larger than the limit of 1 MiB",
                self.path
            )));
        }
        Ok(Some(
            bytes
                .split_inclusive(|&byte| byte == b'\n')
                .map(<[u8]>::to_vec)
                .collect(),
        ))
    }

    /// The one in force comes first.
    fn assignments(&self, lines: &Lines) -> Vec<Assignment> {
        let outside_sections = lines
            .iter()
            .take_while(|line| !(self.is_ini && line.trim_ascii_start().starts_with(b"[")));
        let assignment = |(line, bytes): (usize, &Vec<u8>)| {
            let (name, value) = std::str::from_utf8(bytes)
                .ok()?
                .trim_end_matches(['\r', '\n'])
                .split_once('=')?;
            let (name, value) = if self.is_ini {
                (name.trim(), value.trim())
            } else {
                (name, value)
            };
            let (key, _) = self
                .variables
                .iter()
                .find(|(_, variable)| *variable == name)?;
            let number = value
                .parse::<u8>()
                .ok()
                .filter(|number| number.to_string() == value);
            Some(Assignment {
                line,
                key,
                value: number.map_or(value.into(), Value::from),
            })
        };
        let mut found: Vec<_> = outside_sections
            .enumerate()
            .filter_map(assignment)
            .collect();
        if self.is_ini {
            found.reverse();
        }
        found
    }

    fn value(&self, lines: &Lines, key: &str) -> Value {
        self.assignments(lines)
            .into_iter()
            .find(|found| found.key == key)
            .map_or(Value::Unset, |found| found.value)
    }

    fn read(&self, io: &Io, record: &mut Record) {
        let file = self.load(io);
        for (key, _) in self.variables {
            record.put(
                key,
                file.clone()
                    .map(|lines| self.value(&lines.unwrap_or_default(), key)),
            );
            record.bar_unless_writable(io.machine, key, self.path);
        }
        let ours = |lines: Lines| {
            let mut places: Vec<_> = self
                .assignments(&lines)
                .iter()
                .map(|found| found.line)
                .collect();
            places.sort();
            // As JSON strings, so that a line's ending is kept.
            let line = |place: usize| {
                serde_json::json!([place, String::from_utf8_lossy(&lines[place])]).to_string()
            };
            Value::from(places.into_iter().map(line).collect::<Vec<_>>())
        };
        if let Ok(file) = file {
            record.set(self.lines_key, file.map_or(Value::Unset, ours));
        }
    }

    /// Variables that are not wanted stay as the file has them now.
    fn write(&self, io: &Io, edit: &Edit) -> Attempt {
        let file = self.load(io)?;
        let exists = file.is_some();
        let mut lines = file.unwrap_or_default();
        let earlier = edit.wanted.get(self.lines_key);
        if let Some(earlier) = earlier {
            self.put_back(&mut lines, earlier, |key| edit.wanted.contains_key(key));
        }
        for &(key, variable) in self.variables {
            if let Some(value) = edit.wanted.get(key)
                && self.value(&lines, key) != *value
            {
                self.assign(&mut lines, key, variable, value);
            }
        }
        // Removing a file loses its mode and owner, so only one that was not there before goes.
        // We make no links, so a link is somebody else's.
        let path = Path::new(self.path);
        let was_absent = earlier.map_or(!exists, |lines| *lines == Value::Unset);
        let written = if !lines.is_empty() || !was_absent || io.machine.read_link(path).is_ok() {
            io.machine.rewrite(path, &lines.concat())
        } else if exists {
            io.machine.replace(path, None)
        } else {
            Ok(())
        };
        written.map_err(|error| failure(&format!("writing {}", self.path), &error))
    }

    /// Replaces the lines of wanted keys with the recorded ones, and keeps all else.
    fn put_back(&self, lines: &mut Lines, earlier: &Value, is_wanted: impl Fn(&str) -> bool) {
        self.remove(lines, &is_wanted);
        let recorded = earlier
            .items()
            .iter()
            .filter_map(|line| serde_json::from_str::<(usize, String)>(line.text()?).ok());
        for (place, text) in recorded {
            let mut line = text.into_bytes();
            let assigned = self.assignments(&vec![line.clone()]);
            if !assigned.iter().any(|found| is_wanted(found.key))
                || line.trim_ascii_end().contains(&b'\n')
            {
                continue;
            }
            let first_section = lines
                .iter()
                .position(|line| self.is_ini && line.trim_ascii_start().starts_with(b"["));
            let unfinished = lines.iter().position(|line| !line.ends_with(b"\n"));
            let place = [first_section, unfinished]
                .into_iter()
                .flatten()
                .fold(place.min(lines.len()), usize::min);
            if place < lines.len() && !line.ends_with(b"\n") {
                line.push(b'\n');
            }
            lines.insert(place, line);
        }
    }

    fn assign(&self, lines: &mut Lines, key: &str, variable: &str, value: &Value) {
        if *value == Value::Unset {
            return self.remove(lines, |found| found == key);
        }
        let line = format!("{variable}={value}\n").into_bytes();
        match self
            .assignments(lines)
            .iter()
            .find(|found| found.key == key)
        {
            Some(found) => lines[found.line] = line,
            // At the top it is outside every section, and cannot join an unfinished last line.
            None => lines.insert(0, line),
        }
    }

    fn remove(&self, lines: &mut Lines, is_doomed: impl Fn(&str) -> bool) {
        let doomed: std::collections::HashSet<_> = self
            .assignments(lines)
            .iter()
            .filter(|found| is_doomed(found.key))
            .map(|found| found.line)
            .collect();
        let mut place = 0..;
        lines.retain(|_| place.next().is_some_and(|place| !doomed.contains(&place)));
    }
}
