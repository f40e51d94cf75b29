//! What can happen in a sequence. No step refers to another, so any of them can be left out.

use std::fmt;

use roce_sim::Fault;

use crate::tools::Tool;
use crate::words::{Word, Words};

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
    /// The profile in `/etc` is written or removed.
    Bake(Option<Words>),
    Fit(Hardware),
}

/// Cards are fitted with the power off, and VFs come at any time.
#[derive(Clone, Copy, Debug)]
pub enum Hardware {
    Replace(usize),
    AddCard,
    AddVf(usize),
}

#[derive(Clone, Debug)]
pub enum Command {
    Apply(Words, How),
    Restore(How),
    RestoreOriginal(How),
    /// A name or a key, or else everything; on one port, or on all.
    Forget(Option<&'static str>, Option<usize>),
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
            Self::RestoreOriginal(_) => "restore original",
            Self::Forget(..) => "forget",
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
        let shorter = |Words(words): &Words| {
            let without = |i| Words([&words[..i], &words[i + 1..]].concat());
            Vec::from_iter((0..words.len()).map(without))
        };
        if let Self::Bake(Some(words)) = self {
            let files = shorter(words).into_iter().skip(1);
            return files.map(|words| Self::Bake(Some(words))).collect();
        }
        let Self::Run(command, trouble) = self else {
            return Vec::new();
        };
        let mut simpler = Vec::from_iter(trouble.map(|_| Self::Run(command.clone(), None)));
        if let Command::Apply(words, how) = command {
            let apply = |words, how| Self::Run(Command::Apply(words, how), *trouble);
            if *how != How::default() {
                simpler.push(apply(words.clone(), How::default()));
            }
            let shorter = (shorter(words).into_iter()).filter(|rest| rest.kinds().count() > 0);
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
            Command::Apply(Words(words), how) => {
                words.iter().try_for_each(|word| match word {
                    Word::Preset(text) | Word::File(text) => write!(f, " {text}"),
                    Word::Set(setting) => write!(f, " --set {setting}"),
                    word => write!(f, " {word:?}"),
                })?;
                write!(f, "{how}")?;
            }
            Command::Restore(how) | Command::RestoreOriginal(how) => write!(f, "{how}")?,
            Command::Forget(word, port) => write!(f, " {word:?} on {port:?}")?,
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
