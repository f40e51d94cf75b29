//! The configuration files of NCCL and UCX. Only the lines of our own variables are touched.

use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::declare::declare;
use super::{Draft, Edit, Group, Role, Stage, ini};
use crate::access::Io;
use crate::model::{Attempt, Failure, if_present};
use crate::{Detail, Kind, Record, Scope, Value};

pub(crate) const NCCL_PATH: &str = "/etc/nccl.conf";
pub(crate) const UCX_PATH: &str = "/etc/ucx/ucx.conf";
const LARGEST_FILE: usize = 1 << 20;
/// What UCX sends with while its file says nothing.
pub(crate) const UCX_DEFAULT_TOS: u8 = 106;

declare! {
    NCCL_SETTINGS = [
        NCCL_TOS: Key<Option<u8>> = "nccl.tos", Kind::Optional(255),
            "`NCCL_IB_TC` in `/etc/nccl.conf`. A container has to mount that file, and UCX's.",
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
            "`UCX_IB_TRAFFIC_CLASS` in `/etc/ucx/ucx.conf`. Unset, UCX uses 106. A UCX that was built for another prefix reads that file only with `UCX_CONFIG_DIR=/etc/ucx`.",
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
    /// UCX reads INI, and the last assignment wins. NCCL trims nothing and takes the first.
    is_ini: bool,
}

const NCCL_FILE: ConfigFile = ConfigFile {
    library: "NCCL",
    path: NCCL_PATH,
    variables: &[
        (NCCL_TOS, "NCCL_IB_TC"),
        (NCCL_GID_INDEX, "NCCL_IB_GID_INDEX"),
    ],
    lines_key: NCCL_LINES,
    is_ini: false,
};

const UCX_FILE: ConfigFile = ConfigFile {
    library: "UCX",
    path: UCX_PATH,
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
    /// What has to hold of the machine for UCX to use it.
    filter: Option<String>,
}

/// A recorded line. One in a section counts from that section's header, which is given by its
/// text and by how many with that text come before it.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Recorded {
    Plain(usize, String),
    InSection(usize, String, String, usize),
}

/// What joins the values of a variable that depends on a filter.
const OR: &str = ", or ";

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

    fn headers(&self, lines: &Lines) -> Vec<(usize, String)> {
        ini::headers(lines).filter(|_| self.is_ini).collect()
    }

    /// Each overrides those after it.
    fn assignments(&self, lines: &Lines) -> Vec<Assignment> {
        let key_of = |name: &str| Some(self.variables.iter().find(|ours| ours.1 == name)?.0);
        let assignment = |line, name: &str, value: &str, filter| {
            let number = (value.parse::<u8>().ok()).filter(|number| number.to_string() == value);
            Some(Assignment {
                line,
                key: key_of(name)?,
                value: number.map_or(value.into(), Value::from),
                filter,
            })
        };
        if self.is_ini {
            let entries = ini::entries(lines, |name| key_of(name).is_some())
                .into_iter()
                .rev();
            return entries
                .filter_map(|it| assignment(it.line, &it.name, &it.value, it.filter))
                .collect();
        }
        let plain = |(line, bytes): (usize, &Vec<u8>)| {
            let text = std::str::from_utf8(bytes).ok()?;
            let (name, value) = text.trim_end_matches(['\r', '\n']).split_once('=')?;
            assignment(line, name, value, None)
        };
        lines.iter().enumerate().filter_map(plain).collect()
    }

    /// The assignment that holds on any machine, and those that override it on some.
    fn in_force(&self, lines: &Lines, key: &str) -> (Option<Assignment>, Vec<Assignment>) {
        let mut all = self.assignments(lines);
        all.retain(|found| found.key == key);
        let filtered = all
            .iter()
            .take_while(|found| found.filter.is_some())
            .count();
        (all.split_off(filtered).into_iter().next(), all)
    }

    /// Filters use UCX's own names for processors, so a value that depends on one is told as such.
    fn value(&self, lines: &Lines, key: &str) -> Value {
        let (general, filtered) = self.in_force(lines, key);
        let value = general.map_or(Value::Unset, |found| found.value);
        match filtered.into_iter().find(|found| found.value != value) {
            Some(Assignment {
                value: other,
                filter: Some(filter),
                ..
            }) => format!("{value}{OR}{other} where {filter}").into(),
            _ => value,
        }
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
            let headers = self.headers(&lines);
            // As JSON strings, so that a line's ending is kept.
            let line = |place: usize| {
                let text = String::from_utf8_lossy(&lines[place]).into_owned();
                let above = &headers[..headers.partition_point(|header| header.0 < place)];
                let recorded = match above.split_last() {
                    Some(((start, header), earlier)) => {
                        let alike = earlier.iter().filter(|other| other.1 == *header).count();
                        Recorded::InSection(place - start - 1, text, header.clone(), alike)
                    }
                    None => Recorded::Plain(place, text),
                };
                serde_json::json!(recorded).to_string()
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
        let recorded = earlier.items().iter().filter_map(Value::text);
        let (mut headers, mut added) = (self.headers(lines), Vec::new());
        for recorded in recorded.filter_map(|text| serde_json::from_str(text).ok()) {
            // The place in its section, the text, and the number of the header after that section.
            let (place, text, next) = match recorded {
                Recorded::Plain(place, text) => (place, text, 0),
                Recorded::InSection(place, text, header, alike) => {
                    let mut same = (0..headers.len()).filter(|&it| headers[it].1 == header);
                    let Some(own) = same.nth(alike) else { continue };
                    (place.saturating_add(headers[own].0 + 1), text, own + 1)
                }
            };
            let mut line = text.into_bytes();
            let end = headers.get(next).map_or(lines.len(), |header| header.0);
            let is_unfinished = lines.last().is_some_and(|last| !last.ends_with(b"\n"));
            let place = place.min(end).min(lines.len() - usize::from(is_unfinished));
            let is_ours = |found: &Assignment| is_wanted(found.key);
            let continues = self.is_ini && line.first().is_some_and(u8::is_ascii_whitespace);
            if line.trim_ascii_end().contains(&b'\n')
                || !(continues || self.assignments(&vec![line.clone()]).iter().any(is_ours))
            {
                continue;
            }
            if place < lines.len() && !line.ends_with(b"\n") {
                line.push(b'\n');
            }
            lines.insert(place, line);
            let later = headers
                .iter_mut()
                .map(|header| &mut header.0)
                .chain(&mut added);
            later
                .filter(|other| **other >= place)
                .for_each(|other| *other += 1);
            added.extend(continues.then_some(place));
        }
        // An indented line that now continues somebody else's would change that one's value.
        let ours: Vec<_> = self
            .assignments(lines)
            .iter()
            .map(|found| found.line)
            .collect();
        added.retain(|place| !ours.contains(place));
        let mut place = 0..;
        lines.retain(|_| place.next().is_some_and(|place| !added.contains(&place)));
    }

    fn assign(&self, lines: &mut Lines, key: &str, variable: &str, value: &Value) {
        if *value == Value::Unset {
            return self.remove(lines, |found| found == key);
        }
        // Only its recorded lines bring such a value back, and the read-back tells that they have not.
        if self.is_ini && value.text().is_some_and(|text| text.contains(OR)) {
            return;
        }
        let line = format!("{variable}={value}\n").into_bytes();
        let (general, filtered) = self.in_force(lines, key);
        for found in general
            .iter()
            .chain(&filtered)
            .filter(|found| found.value != *value)
        {
            lines[found.line] = [ini::prefix(&lines[found.line]), &line].concat();
        }
        if general.is_none() {
            // At the top it is under no filter, and cannot join an unfinished last line.
            let top = if self.is_ini { ini::top(lines) } else { 0 };
            if let Some(above) = lines[..top]
                .last_mut()
                .filter(|above| !above.ends_with(b"\n"))
            {
                above.push(b'\n');
            }
            lines.insert(top, line);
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
