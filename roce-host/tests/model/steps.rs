//! What can happen in a sequence. No step refers to another, so any of them can be left out.

use std::fmt;

use roce_sim::Fault;

use crate::tools::Tool;

/// Ports go by a number, which wraps around.
#[derive(Clone, Debug)]
pub enum Step {
    Run(Command, Option<Trouble>),
    /// Takes the snapshot that `Restore` goes back to. There is one from the start.
    Snapshot,
    Tool(usize, Tool),
    /// Someone sets or removes a variable in one of the files that we edit.
    Edit(&'static str, Option<u8>),
    Unplug(usize),
    /// Every link comes up.
    Plug,
    Reload,
    Reboot,
}

#[derive(Clone, Debug)]
pub enum Command {
    /// A preset's name, or `KEY=VALUE`, for each word.
    Apply(Vec<String>, How),
    Restore(How),
    Reapply,
    Confirm(Id),
    Rollback(Id),
    /// What the timer does.
    Settle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct How {
    pub port: Option<usize>,
    pub once: bool,
    pub confirm: Option<Window>,
    pub fails_check: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    /// It has closed by the next step.
    Short,
    /// Only a reboot closes it.
    Long,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Id {
    Unnamed,
    /// The change that the command is due to take.
    Due,
    /// Any number, which is mostly wrong.
    Number(u64),
}

/// A mishap that begins before one of a command's writes, and lasts until the command ends.
#[derive(Clone, Copy, Debug)]
pub struct Trouble {
    pub at: usize,
    pub mishap: Mishap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Kill,
    /// No file outside `/run` can be written.
    Disk,
    Firmware(Fault),
}

impl Id {
    pub fn or(self, due: Option<u64>) -> Option<u64> {
        match self {
            Self::Unnamed => None,
            Self::Due => due,
            Self::Number(id) => Some(id),
        }
    }
}

impl Command {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Apply(..) => "apply",
            Self::Restore(_) => "restore",
            Self::Reapply => "reapply",
            Self::Confirm(_) => "confirm",
            Self::Rollback(_) => "rollback",
            Self::Settle => "settle",
        }
    }
}

impl Step {
    /// The same step with one thing less.
    pub fn simpler(&self) -> Vec<Self> {
        let Self::Run(command, trouble) = self else {
            return Vec::new();
        };
        let mut simpler = Vec::from_iter(trouble.map(|_| Self::Run(command.clone(), None)));
        if let Command::Apply(words, how) = command {
            let apply = |words, how| Self::Run(Command::Apply(words, how), *trouble);
            if *how != How::default() {
                simpler.push(apply(words.clone(), How::default()));
            }
            let without = |i| [&words[..i], &words[i + 1..]].concat();
            let shorter = (0..words.len())
                .map(without)
                .filter(|rest| !rest.is_empty());
            simpler.extend(shorter.map(|words| apply(words, *how)));
        }
        simpler
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::Run(command, trouble) = self else {
            return write!(f, "{self:?}");
        };
        f.write_str(command.name())?;
        match command {
            Command::Apply(words, how) => write!(f, " {}{how}", words.join(" "))?,
            Command::Restore(how) => write!(f, "{how}")?,
            Command::Confirm(id) | Command::Rollback(id) if *id != Id::Unnamed => {
                write!(f, " {id:?}")?
            }
            _ => {}
        }
        trouble.map_or(Ok(()), |Trouble { at, mishap }| {
            write!(f, " [{mishap:x?} at write {at}]")
        })
    }
}

impl fmt::Display for How {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let options = [
            self.port.map(|port| format!(" -d {port}")),
            self.once.then(|| " --once".into()),
            self.confirm.map(|window| format!(" --confirm {window:?}")),
            self.fails_check.then(|| " --verify false".into()),
        ];
        options
            .iter()
            .flatten()
            .try_for_each(|option| f.write_str(option))
    }
}
