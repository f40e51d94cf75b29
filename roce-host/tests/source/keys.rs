//! No setting's key is spelt in a string outside its declaration.
//!
//! A key such as `cable_length` or `cnp.dscp` can mean nothing else, so no string may hold it. A
//! key such as `mtu` is also a file name, a JSON field and a word, so it counts only where it is
//! used as a key.

use proc_macro2::{Delimiter, TokenTree};
use roce_host::settings;

use crate::{code, files, is};

/// The macros that declare settings, and the words that they take.
const DECLARATIONS: [&str; 4] = ["declare", "options", "parameters", "words"];
/// The methods whose first argument is a key.
const TAKE_A_KEY: [&str; 12] = [
    "assign",
    "bar",
    "contains_key",
    "entry",
    "fail",
    "get",
    "insert",
    "new",
    "old",
    "put",
    "remove",
    "set",
];

/// A string without its quotes.
fn string(token: &TokenTree) -> Option<String> {
    let TokenTree::Literal(literal) = token else {
        return None;
    };
    let source = literal.to_string();
    Some(
        source
            .split_once('"')?
            .1
            .rsplit_once('"')?
            .0
            .replace("\\n", "\n"),
    )
}

/// Whether a text holds `key` in a form that only a key has.
fn mentions(text: &str, key: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || "_/{".contains(c);
    let begun = key.split_once('.').map(|(start, _)| format!("{start}.{{"));
    let is_whole = |(at, _)| {
        let (before, after): (&str, &str) = (&text[..at], &text[at + key.len()..]);
        let is_assigned = after.trim_start().starts_with('=');
        let is_quoted = before.ends_with('`') && after.starts_with('`');
        !before.ends_with(is_part)
            && !after.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            && (key.contains(['.', '_']) || is_assigned || is_quoted)
    };
    text.match_indices(key).any(is_whole) || begun.is_some_and(|begun| text.starts_with(&begun))
}

/// Whether the string at `at` is compared, looked up, stored, or listed with other keys.
fn is_used_as_key(tokens: &[TokenTree], at: usize, delimiter: Delimiter, callee: &str) -> bool {
    let is_at = |offset: isize, texts: &[&str]| {
        let token = at.checked_add_signed(offset).and_then(|at| tokens.get(at));
        token.is_some_and(|token| texts.iter().any(|text| is(token, text)))
    };
    let is_compared = (is_at(-2, &["=", "!"]) && is_at(-1, &["="])) || is_at(1, &["=", "!", "|"]);
    let is_stored = is_at(1, &["."]) && is_at(2, &["into", "to_owned", "to_string"]);
    let is_named = is_at(-2, &["key"]) || (is_at(-1, &["="]) && is_at(-2, &["str"]));
    let is_looked_up = at == 0 && TAKE_A_KEY.contains(&callee);
    let is_listed = delimiter == Delimiter::Bracket
        && callee != "json"
        && (tokens.iter().filter_map(string)).all(|text| settings::find(&text).is_some());
    is_compared || is_stored || is_named || is_looked_up || is_listed
}

/// Each string that spells a key, with its line.
fn spelt(tokens: &[TokenTree], delimiter: Delimiter, callee: &str) -> Vec<(usize, String)> {
    let mut found = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            let name = tokens[..at].iter().rfind(|token| !is(token, "!"));
            let name = match name {
                Some(TokenTree::Ident(name)) => name.to_string(),
                _ => String::new(),
            };
            if group.delimiter() != Delimiter::Brace || !DECLARATIONS.contains(&&*name) {
                let content: Vec<_> = group.stream().into_iter().collect();
                found.extend(spelt(&content, group.delimiter(), &name));
            }
        } else if let Some(text) = string(token)
            && settings::all().any(|setting| {
                mentions(&text, setting.key)
                    || (text == setting.key && is_used_as_key(tokens, at, delimiter, callee))
            })
        {
            found.push((token.span().start().line, text));
        }
    }
    found
}

#[test]
fn keys_are_spelt_only_in_their_declarations() {
    let mut found = String::new();
    for folder in ["roce-host/src", "agent/src"] {
        for (file, tokens) in files(folder) {
            for (line, text) in spelt(&tokens, Delimiter::None, "") {
                found += &format!("\n{folder}/{file}:{line}: {text:?}");
            }
        }
    }
    assert!(found.is_empty(), "use a constant from `keys`:{found}");
}

#[test]
fn the_search_tells_keys_from_words() {
    let count = |source| spelt(&code(source), Delimiter::None, "").len();
    for key in [
        r#"show("cable_length")"#,
        r#"format!("dscp_map.{dscp}")"#,
        r#"format!("ecn.{point}")"#,
        r#""give --set pfc=3""#,
        r#""optional = true\ntrust = 'dscp'""#,
        r#""`priority` moves RoCE""#,
        r#"values.get("mtu")"#,
        r#"values["tos"]"#,
        r#"step.key == "trust""#,
        r#"match key { "dscp" => 1 }"#,
        r#"("mtu".into(), value)"#,
        r#"const KEY: &str = "pause";"#,
        r#"#[cfg(test)] mod tests {} fn f() { set("pfc", 3) }"#,
    ] {
        assert_eq!(count(key), 1, "{key}");
    }
    for word in [
        r#"self.path("mtu")"#,
        r#"format!("/sys/class/infiniband/{name}/tc/1/traffic_class")"#,
        r#"json!({"priority": 3})"#,
        r#"["port", "pause"]"#,
        r#"format!("PFC is on priority {priority} for {cable_length} m")"#,
        r#"#[cfg(test)] mod tests { fn f() { set("pfc", 3) } }"#,
        "/// Sets `cable_length`.\nfn f() {}",
    ] {
        assert_eq!(count(word), 0, "{word}");
    }
}
