//! What a profile expects of a host. It is checked, and never written.

use super::declare::declare;
use super::{Group, Role};
use crate::model::Code;
use crate::{Kind, Scope, Value, text};

declare! {
    HOST_SETTINGS = [
        EXPECT_PORTS: Key<u32> = "expect.ports", Kind::Int(1, 1024),
            "`health` wants at least this many ports that should be up. Only this can reveal a card that was never seen.",
            role(Role::Declared);
    ];
    PORT_SETTINGS = [
        EXPECT_SPEED: Key<u32> = "expect.speed", Kind::Speed,
            "`health` wants the link to have at least this speed.",
            role(Role::Declared);
        EXPECT_FIRMWARE: Key<Vec<String>> = "expect.firmware", Kind::Lines,
            "`health` wants one of these firmware versions, such as `\"28.43.2026\"`, `\"28.43.*\"` or `\">=28.39\"`.",
            role(Role::Declared), rule(check_versions);
        WAIVE: Key<Vec<String>> = "waive", Kind::Lines,
            "The codes of `health`'s findings that are not to count. At the top level, those about the host too.",
            role(Role::Declared), rule(|codes| waived(codes).map(drop));
    ];
}

pub static HOST: Group = Group::new(Scope::Host, HOST_SETTINGS, |_, _, _| {}, |_, _| Ok(()));
pub static PORT: Group = Group::new(Scope::Port, PORT_SETTINGS, |_, _, _| {}, |_, _| Ok(()));

/// A list's words, also where `--set` has given them as one.
fn words(list: &Value) -> impl Iterator<Item = &str> {
    let lines = list.items().iter().filter_map(Value::text);
    lines.flat_map(|line| line.split(',')).map(str::trim)
}

/// The codes that a value of `waive` names.
pub(crate) fn waived(list: &Value) -> Result<Vec<Code>, String> {
    let code = |word: &str| {
        let known = Code::ALL.iter().copied();
        (known
            .clone()
            .find(|code| code.word().eq_ignore_ascii_case(word)))
        .ok_or_else(|| {
            let hint = text::suggestion(word, known.map(Code::word));
            format!("no finding has the code `{}`{hint}", text::clip(word))
        })
    };
    words(list).map(code).collect()
}

fn numbers(version: &str) -> Option<Vec<u32>> {
    version
        .trim()
        .split('.')
        .map(|part| part.parse().ok())
        .collect()
}

/// Whether a version fits a pattern, unless that is none.
fn fits(pattern: &str, version: &[u32]) -> Option<bool> {
    match pattern.strip_prefix(">=") {
        // The first number names the kind of card, and not an age.
        Some(least) => {
            numbers(least).map(|least| least.first() == version.first() && version >= &least[..])
        }
        None => numbers(pattern.trim_end_matches(".*")).map(|start| version.starts_with(&start)),
    }
}

fn check_versions(list: &Value) -> Result<(), String> {
    match words(list).find(|pattern| fits(pattern, &[]).is_none()) {
        Some(bad) => Err(format!(
            "`{}` is no version; write 28.43.2026, 28.43.* or >=28.39",
            text::clip(bad)
        )),
        None => Ok(()),
    }
}

/// Whether a value of `expect.firmware` allows this version. An empty one allows any.
pub(crate) fn allows_firmware(list: &Value, version: &str) -> bool {
    let version = numbers(version).unwrap_or_default();
    list.items().is_empty() || words(list).any(|pattern| fits(pattern, &version) == Some(true))
}
