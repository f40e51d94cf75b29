//! Imports run one way: a module names only the modules below it.

use std::collections::HashMap;

use proc_macro2::{Delimiter, TokenTree};

use crate::{code, files, inside, is};

/// The library's modules, lowest first.
const ORDER: [&str; 27] = [
    "model",
    "machine",
    "kernel",
    "access",
    "topology",
    "settings",
    "snapshot",
    "store",
    "profile",
    "saved",
    "plan",
    "change",
    "host",
    "inspect",
    "counters",
    "health",
    "probe",
    "reconcile",
    "history",
    "check",
    "diagnosis",
    "fleet",
    "report",
    "metrics",
    "habits",
    "capture",
    "cli",
];

/// The first name of a path, or of each path in braces.
fn heads(token: &TokenTree) -> Vec<String> {
    let Some(list) = inside(token, Delimiter::Brace) else {
        return vec![token.to_string()];
    };
    let paths = list.split(|token| is(token, ","));
    paths.filter_map(<[_]>::first).flat_map(heads).collect()
}

/// The module behind each name that `lib.rs` imports.
fn reexports(root: &[TokenTree]) -> HashMap<String, String> {
    let mut homes = HashMap::new();
    for item in root.split(|token| is(token, ";")) {
        if let Some(at) = item.iter().position(|token| is(token, "use")) {
            let names = heads(item.last().unwrap()).into_iter();
            homes.extend(names.map(|name| (name, item[at + 1].to_string())));
        }
    }
    homes
}

/// What a file names in the crate's root, which `depth` steps of `super` reach too.
fn imports(tokens: &[TokenTree], depth: usize) -> Vec<String> {
    let mut names = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            let is_module = at >= 2 && is(&tokens[at - 2], "mod");
            let depth = depth + usize::from(is_module);
            names.extend(imports(&Vec::from_iter(group.stream()), depth));
        }
        let steps = match is(token, "crate") {
            true => vec!["crate", ":", ":"],
            false => ["super", ":", ":"].repeat(depth),
        };
        if let Some(name) = tokens.get(at + steps.len())
            && tokens[at..]
                .iter()
                .zip(steps)
                .all(|(token, step)| is(token, step))
        {
            names.extend(heads(name));
        }
    }
    names
}

/// The names that a file takes from modules above its own.
fn upward(file: &str, tokens: &[TokenTree], homes: &HashMap<String, String>) -> Vec<String> {
    let rank = |module: &str| ORDER.iter().position(|known| *known == module);
    let path: Vec<_> = file
        .trim_end_matches(".rs")
        .trim_end_matches("/mod")
        .split('/')
        .collect();
    let own = rank(path[0]).unwrap_or_else(|| panic!("give `{}` its place in ORDER", path[0]));
    let mut names = imports(tokens, path.len());
    // A glob would hide what is taken.
    names.retain(|name| name == "*" || rank(homes.get(name).unwrap_or(name)) > Some(own));
    names
}

#[test]
fn modules_import_only_from_below() {
    let mut modules = files("roce-host/src");
    let (_, root) = modules.iter().find(|(file, _)| file == "lib.rs").unwrap();
    let homes = reexports(root);
    assert_eq!(homes["Host"], "host");
    modules.retain(|(file, _)| file != "lib.rs" && file != "main.rs");
    let mut found = String::new();
    for (file, tokens) in modules {
        for name in upward(&file, &tokens, &homes) {
            found += &format!("\n{file} imports {name}");
        }
    }
    assert!(found.is_empty(), "these imports run upward:{found}");
}

#[test]
fn every_form_of_import_is_seen() {
    let homes = reexports(&code("pub use host::Host; pub use model::{Error, Value};"));
    for (file, source, expected) in [
        (
            "plan/work.rs",
            "use crate::{Error, Host, cli::{a, b}, settings};",
            &["Host", "cli"][..],
        ),
        (
            "plan/work.rs",
            "fn f() { g!(crate::change::now()) }",
            &["change"],
        ),
        (
            "plan/work.rs",
            "use super::super::Host; use super::Host;",
            &["Host"],
        ),
        ("plan/mod.rs", "use super::check::Report;", &["check"]),
        ("plan/mod.rs", "mod inner { use super::host; }", &[]),
        ("access.rs", "use crate::*;", &["*"]),
        (
            "plan/work.rs",
            "/// [`crate::Host`]\npub(crate) use crate::Value;",
            &[],
        ),
    ] {
        assert_eq!(upward(file, &code(source), &homes), expected, "{source}");
    }
}
