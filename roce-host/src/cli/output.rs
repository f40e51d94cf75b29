//! Results go to stdout, as text or JSON; progress and errors go to stderr.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::json;

use super::relay;
pub(crate) use crate::text::plural;
use crate::{Detail, Error, Result, Step, printable};

const WIDTH: usize = 80;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Text in a style. Outside text must pass through here or through a table, which escape it.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", printable(&text.to_string()))
}

/// Never fails: a terminal that has gone away must not stop a change.
pub fn progress(line: impl Display) {
    let _ = write_all(anstream::stderr(), format!("{line}\n"));
}

pub fn warn(message: impl Display) {
    progress(format_args!(
        "{} {}",
        paint(WARN, "warning:"),
        paint(PLAIN, message)
    ));
}

/// Fills lines that leave `margin` columns of a terminal free.
pub fn wrap(
    words: impl IntoIterator<Item = impl AsRef<str>>,
    separator: &str,
    margin: usize,
) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        let more = format!("{separator}{}", word.as_ref());
        match lines.last_mut() {
            Some(line) if margin + line.chars().count() + more.chars().count() <= WIDTH => {
                *line += &more
            }
            _ => lines.push(word.as_ref().into()),
        }
    }
    lines
}

/// The file that `-o` names, unless it is `-`, which is standard output.
pub fn named_file(output: Option<&Path>) -> Option<&Path> {
    output.filter(|file| file.as_os_str() != "-")
}

/// Replaces a file atomically. A device or a pipe cannot be replaced, and is written to.
pub fn write_file(file: &Path, document: &str) -> Result<()> {
    if file.exists() && !file.is_file() {
        return std::fs::write(file, document)
            .map_err(|error| Error::io(Detail::caused(file.display(), error)));
    }
    crate::machine::replace_file(file, document)
}

pub struct Output {
    pub json: bool,
    simulated: bool,
    has_banner: AtomicBool,
    /// What undos have written during this command.
    put_back: Mutex<Vec<Step>>,
}

impl Output {
    pub fn new(json: bool, simulated: bool) -> Self {
        Self {
            json,
            simulated,
            has_banner: AtomicBool::default(),
            put_back: Mutex::default(),
        }
    }

    /// Prints a result in the form that was asked for. `value` must be a JSON object.
    pub fn result(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        #[derive(Serialize)]
        struct Marked<'a, T> {
            #[serde(flatten)]
            value: &'a T,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            put_back: Vec<Step>,
            simulated: bool,
        }
        let put_back = self
            .put_back
            .lock()
            .map(|steps| steps.clone())
            .unwrap_or_default();
        let simulated = self.simulated;
        self.marked_result(
            &Marked {
                value,
                put_back,
                simulated,
            },
            text,
        )
    }

    pub fn has_put_back(&self) -> bool {
        self.put_back.lock().is_ok_and(|steps| !steps.is_empty())
    }

    /// Adds an undo's writes to the JSON result, whatever that turns out to be.
    pub fn note_put_back(&self, steps: &[Step]) {
        if let Ok(mut all) = self.put_back.lock() {
            all.extend_from_slice(steps);
        }
    }

    /// As [`Self::result`], for a value that has its own `simulated`.
    pub fn marked_result(
        &self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        if self.json {
            self.raw(&crate::snapshot::to_json(value))
        } else {
            self.text(&text())
        }
    }

    /// Prints a profile, under a comment if it comes from a simulated host.
    pub fn toml(&self, toml: &str, simulated: bool) -> Result<()> {
        let comment = if simulated {
            "# From a simulated host: no real NIC was involved.\n"
        } else {
            ""
        };
        let toml = format!("{comment}{toml}");
        if self.json {
            self.result(&json!({ "toml": toml }), String::new)
        } else {
            self.raw(&toml)
        }
    }

    /// Prints for a person, unless JSON was asked for.
    pub fn text(&self, text: &str) -> Result<()> {
        if self.json {
            return Ok(());
        }
        let is_due = self.simulated && !self.has_banner.swap(true, Ordering::Relaxed);
        let banner = if is_due {
            paint(DIM, "Simulated host: no real NIC is involved.") + "\n"
        } else {
            String::new()
        };
        write_all(anstream::stdout(), banner + text)
    }

    /// Prints a document for a program, as it is.
    pub fn raw(&self, document: &str) -> Result<()> {
        write_all(std::io::stdout(), document.into())
    }

    /// Reports an error, and returns the exit status.
    pub fn fail(&self, error: &Error) -> u8 {
        progress(format_args!(
            "{} {}",
            paint(BAD, "error:"),
            paint(PLAIN, error)
        ));
        let left = if let Error::Incomplete { left, .. } = error {
            left.as_slice()
        } else {
            &[]
        };
        if self.json {
            let report = json!({ "changed": !left.is_empty() || (error.exit_code() == 2 && self.has_put_back()), "error": error.to_string(), "exit": error.exit_code(), "left": left });
            let _ = self.result(&report, String::new);
        }
        error.exit_code()
    }
}

fn write_all(mut stream: impl Write + Send + 'static, text: String) -> Result<()> {
    let write = move || match stream
        .write_all(text.as_bytes())
        .and_then(|()| stream.flush())
    {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    };
    relay::write(write).map_err(|error| Error::io(Detail::caused("writing the output", error)))
}
