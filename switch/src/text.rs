//! Text as people save it: a terminal session with prompts, colours and several commands.

use std::borrow::Cow;

use crate::error::{Invalid, Parsed};

/// The most non-blank lines that one input may have.
pub const MAX_LINES: usize = 1_000_000;

/// A non-blank line and its number in the input.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
}

/// Decodes a file and takes out the terminal's colour codes.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    if text.contains('\x1b') {
        anstream::adapter::strip_str(&text).to_string().into()
    } else {
        text
    }
}

/// The lines that hold something, whatever ends them.
pub fn lines(text: &str) -> Parsed<Vec<Line<'_>>> {
    let all = text
        .split('\n')
        .flat_map(|line| line.trim_end_matches('\r').split('\r'));
    let lines: Vec<_> = (1..)
        .zip(all)
        .map(|(number, text)| Line {
            number,
            text: text.trim_start_matches('\u{feff}').trim_end(),
        })
        .filter(|line| !matches!(line.text.trim_start(), "" | "..." | "…" | "--More--"))
        .filter(|line| !line.text.starts_with("```"))
        .take(MAX_LINES + 1)
        .collect();
    if lines.len() > MAX_LINES {
        return Err(Invalid::new(format!("more than {MAX_LINES} lines")));
    }
    Ok(lines)
}

/// A name from outside, made safe to print and of bounded length.
pub fn printable(text: &str) -> String {
    if text.len() <= 255 && text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return text.into();
    }
    let is_plain = |c: char| c.is_ascii_graphic() || c == ' ' || c.is_alphanumeric();
    text.trim()
        .chars()
        .take(255)
        .map(|c| if is_plain(c) { c } else { '?' })
        .collect()
}

/// A line that a person typed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Command<'a> {
    /// The switch that the prompt names.
    pub hostname: Option<&'a str>,
    pub text: &'a str,
}

impl<'a> Command<'a> {
    /// Recognises a prompt, or one of the switch's commands without a prompt.
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line.trim_start();
        // Most lines of a large input are JSON.
        if line.starts_with(['"', '{', '}']) {
            return None;
        }
        let (prompt, typed) = split_prompt(line).unwrap_or(("", line));
        let typed = typed.trim_start();
        let text = typed.strip_prefix("sudo ").unwrap_or(typed).trim_start();
        let command = Self {
            hostname: prompt_hostname(prompt),
            text,
        };
        let shows = [
            "nv show",
            "netq show",
            "show dcb",
            "show roce",
            "lldpctl",
            "lldpcli",
        ];
        let is_command = match prompt {
            "" => shows
                .iter()
                .chain(&["nv set", "nv unset", "nv config"])
                .any(|start| command.starts_with(start)),
            // Also the start of a comment, and a change that is commented out must not count.
            "#" => shows.iter().any(|start| command.starts_with(start)),
            _ => true,
        };
        is_command.then_some(command)
    }

    /// Whether the command begins with these words.
    pub fn starts_with(&self, words: &str) -> bool {
        let mut typed = self.text.split_whitespace();
        words.split(' ').all(|word| {
            typed
                .next()
                .is_some_and(|typed| typed.eq_ignore_ascii_case(word))
        })
    }
}

/// `user@host:mgmt:~$`, `[user@host ~]#`, `host#`, `host>` or `$`, and what follows it.
fn split_prompt(line: &str) -> Option<(&str, &str)> {
    let bracketed = line.starts_with('[');
    let end = line.find(|c: char| {
        !(c.is_alphanumeric() || "@:~/._-()[]".contains(c) || (bracketed && c == ' '))
    })?;
    let (prompt, typed) = line.split_at_checked(end + 1)?;
    let names_user = prompt.contains('@');
    let is_prompt = match prompt.chars().last()? {
        '$' | '#' if names_user || end == 0 => true,
        '$' | '#' | '>' => {
            end > 0 && !bracketed && (typed.is_empty() || typed.starts_with([' ', 's']))
        }
        _ => false,
    };
    is_prompt.then_some((prompt, typed))
}

fn prompt_hostname(prompt: &str) -> Option<&str> {
    let hostname = prompt
        .split_once('@')?
        .1
        .split([':', ' ', '$', '#', '>'])
        .next()?;
    (!is_placeholder(hostname)).then_some(hostname)
}

/// A factory or placeholder name does not tell one switch from another.
pub(crate) fn is_placeholder(hostname: &str) -> bool {
    ["", "switch", "cumulus", "sonic"]
        .iter()
        .any(|name| hostname.eq_ignore_ascii_case(name))
}

/// The text after `prefix`, in any letter case.
pub(crate) fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.trim_start().split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then(|| rest.trim())
}
