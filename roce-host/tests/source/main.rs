//! Rules for the source code that the compiler cannot enforce.

mod keys;
mod layers;

use std::path::Path;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// Each Rust file below a folder of the repository, by its path in that folder.
fn files(folder: &str) -> Vec<(String, Vec<TokenTree>)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("..")
        .join(folder);
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs")
            && !path.ends_with("tests.rs")
        {
            let name = path.strip_prefix(&root).unwrap().display().to_string();
            files.push((name, code(&std::fs::read_to_string(path).unwrap())));
        }
    }
    assert!(!files.is_empty(), "{folder} has no source");
    files
}

/// A file's tokens, without its attributes, documentation and tests.
fn code(source: &str) -> Vec<TokenTree> {
    stripped(source.parse().unwrap())
}

fn stripped(stream: TokenStream) -> Vec<TokenTree> {
    let mut tokens = stream.into_iter().peekable();
    let mut kept = Vec::new();
    while let Some(token) = tokens.next() {
        if is(&token, "#") {
            tokens.next_if(|token| is(token, "!"));
            if tokens
                .next()
                .is_some_and(|attribute| attribute.to_string().replace(' ', "") == "[cfg(test)]")
            {
                tokens.find(|token| is(token, ";") || inside(token, Delimiter::Brace).is_some());
            }
        } else if let TokenTree::Group(group) = token {
            let content = stripped(group.stream()).into_iter().collect();
            kept.push(Group::new(group.delimiter(), content).into());
        } else {
            kept.push(token);
        }
    }
    kept
}

/// Whether it is this word or sign.
fn is(token: &TokenTree, text: &str) -> bool {
    matches!(token, TokenTree::Ident(_) | TokenTree::Punct(_)) && token.to_string() == text
}

fn inside(token: &TokenTree, delimiter: Delimiter) -> Option<Vec<TokenTree>> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => {
            Some(group.stream().into_iter().collect())
        }
        _ => None,
    }
}
