//! `nv set` and `nv unset` commands, split into words as the shell would.

use super::Statement;
use crate::error::{Invalid, Parsed};
use crate::text::{Command, Line};

pub fn is_change(command: &Command) -> bool {
    command.starts_with("nv set") || command.starts_with("nv unset")
}

/// Reads the commands that start in `first`. Quotes and backslashes continue onto `more` lines;
/// the number used is returned.
pub fn read(first: Line, more: &[Line], statements: &mut Vec<Statement>) -> Parsed<usize> {
    let mut commands = vec![Vec::new()];
    let mut word = String::new();
    let mut quote = None;
    for (used, line) in std::iter::once(&first).chain(more).enumerate() {
        let mut chars = line.text.chars().chain([' ']);
        let mut continued = false;
        while let Some(c) = chars.next() {
            match (quote, c) {
                (Some(open), _) if c == open => quote = None,
                (None | Some('"'), '\\') => match chars.next() {
                    Some(' ') if chars.clone().next().is_none() => continued = true,
                    escaped => word.extend(escaped),
                },
                (None, '\'' | '"') => quote = Some(c),
                (None, '#') if word.is_empty() => break,
                (None, _) if c.is_whitespace() || c == ';' || c == '&' => {
                    if let Some(words) = commands.last_mut().filter(|_| !word.is_empty()) {
                        words.push(std::mem::take(&mut word));
                    }
                    if !c.is_whitespace() && commands.last().is_some_and(|words| !words.is_empty())
                    {
                        commands.push(Vec::new());
                    }
                }
                _ => word.push(c),
            }
        }
        if quote.is_none() && !continued {
            // Commands run together when a paste loses its line breaks.
            let commands = commands
                .iter()
                .flat_map(|words| words.chunk_by(|_, next| next != "nv"));
            statements.extend(commands.filter_map(|words| statement(words, first.number)));
            return more.get(used).map_or(Ok(()), check_next).map(|()| used);
        }
    }
    Err(Invalid::new("the command never ends: a quote is not closed").at(first.number))
}

/// The line after a command may show that the command is not what it seems.
fn check_next(line: &Line) -> Parsed<()> {
    let cause = match line.text.split_whitespace().take(3).collect::<Vec<_>>()[..] {
        ["#" | "echo", ..] => return Ok(()),
        ["Error:" | "Invalid", ..] => "the switch refused the command above; take it out",
        [_, "link", "mtu"]
        | [_, "bond", "member"]
        | [_, "qos", "pfc" | "mapping" | "link-pause"] => {
            "this continues the command above; join the lines"
        }
        _ => return Ok(()),
    };
    Err(Invalid::new(cause).at(line.number))
}

fn statement(words: &[String], line: usize) -> Option<Statement> {
    let [nv, verb, path @ ..] = words else {
        return None;
    };
    let unset = verb.eq_ignore_ascii_case("unset");
    let is_change = nv.eq_ignore_ascii_case("nv") && (unset || verb.eq_ignore_ascii_case("set"));
    is_change.then(|| Statement::new(unset, path, Some(line)))
}
