//! The unit of an NVUE configuration, whether typed or saved.

use serde_json::Value;

use crate::budget::Budget;
use crate::document::scalar;
use crate::error::Parsed;
use crate::text::printable;

/// The longest statement that is read has seven words.
const MAX_WORDS: usize = 8;

/// The words after `nv set` or `nv unset`, or the path to one leaf of the YAML.
pub struct Statement {
    pub(super) unset: bool,
    pub(super) words: Vec<String>,
    pub(super) line: Option<usize>,
}

impl Statement {
    pub fn new(unset: bool, words: &[String], line: Option<usize>) -> Self {
        let mut words: Vec<_> = words.iter().take(MAX_WORDS).cloned().collect();
        let kept = match words.first().map(|word| word.to_lowercase()).as_deref() {
            Some("qos" | "interface") => MAX_WORDS,
            Some("system")
                if words
                    .get(1)
                    .is_some_and(|key| key.eq_ignore_ascii_case("hostname")) =>
            {
                3
            }
            _ => 1,
        };
        words.truncate(kept);
        Self { unset, words, line }
    }

    pub fn hostname(&self) -> Option<String> {
        match &self.words[..] {
            [system, _, name] if !self.unset && system.eq_ignore_ascii_case("system") => {
                Some(printable(name))
            }
            _ => None,
        }
    }
}

/// The statements of `startup.yaml` or `nv config show`. None, if this is another document.
pub fn statements(document: &Value, budget: &mut Budget) -> Parsed<Vec<Statement>> {
    let sections = document
        .as_array()
        .map_or(std::slice::from_ref(document), Vec::as_slice);
    let mut statements = Vec::new();
    for (key, tree) in sections.iter().filter_map(Value::as_object).flatten() {
        let mut path = match key.as_str() {
            "set" | "unset" => Vec::new(),
            "header" | "qos" | "interface" | "system" if tree.is_object() => vec![key.clone()],
            _ => continue,
        };
        leaves(tree, &mut path, &mut |path| {
            budget.keep(path.iter().take(MAX_WORDS))?;
            statements.push(Statement::new(key == "unset", path, None));
            Ok(())
        })?;
    }
    Ok(statements)
}

fn leaves(
    tree: &Value,
    path: &mut Vec<String>,
    leaf: &mut impl FnMut(&[String]) -> Parsed<()>,
) -> Parsed<()> {
    let mut descend = |word: String, tree: &Value| {
        path.push(word);
        let result = leaves(tree, path, leaf);
        path.pop();
        result
    };
    match (tree, scalar(tree)) {
        (Value::Object(children), _) if !children.is_empty() => children
            .iter()
            .try_for_each(|(key, child)| descend(key.clone(), child)),
        (Value::Array(items), _) => items.iter().try_for_each(|item| leaves(item, path, leaf)),
        (_, Some(value)) => descend(value, &Value::Null),
        _ => leaf(path),
    }
}
