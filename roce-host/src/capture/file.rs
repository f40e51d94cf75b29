//! A capture's file: one JSON document, with one answer on each line.

use std::collections::BTreeMap;
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::exchange::Answer;
use super::stacking;
use crate::snapshot::json_document;
use crate::text::clip;

const FORMAT: u32 = 1;

/// By the text of each one's request.
pub type Answers = BTreeMap<String, Answer>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pub release: String,
    pub taken: Timestamp,
    pub simulated: bool,
    pub identities_kept: bool,
    /// Netlink and ethtool speak in the host's byte order.
    pub little_endian: bool,
    pub state_directory: String,
    /// The client's and the server's address in the connection that the command came through.
    pub ssh: Option<[IpAddr; 2]>,
}

pub struct Content {
    pub host: Header,
    pub answers: Answers,
    /// The second reading of the counters.
    pub later: Answers,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    roce_host_capture: u32,
    /// `null` in a file that its owner has edited. It may not be missing.
    #[serde(deserialize_with = "Option::deserialize")]
    sha256: Option<String>,
    host: Header,
    answers: Answers,
    later: Answers,
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key is a string")
}

/// All but the first lines. The digest is of this form, so it outlasts a change of layout.
fn body(content: &Content) -> String {
    let lines = |answers: &Answers| {
        let line = |(request, answer)| format!("{}: {}", json(request), json(answer));
        Vec::from_iter(answers.iter().map(line)).join(",\n")
    };
    let (answers, later) = (lines(&content.answers), lines(&content.later));
    let host = json(&content.host);
    format!("\"host\": {host},\n\"answers\": {{\n{answers}\n}},\n\"later\": {{\n{later}\n}}\n")
}

fn digest(body: &str) -> String {
    hex::encode(Sha256::digest(body))
}

pub fn print(content: &Content) -> String {
    let body = body(content);
    let digest = digest(&body);
    format!("{{\n\"roce_host_capture\": {FORMAT},\n\"sha256\": \"{digest}\",\n{body}}}\n")
}

pub fn parse(text: &str) -> Result<Content, String> {
    #[derive(Deserialize)]
    struct Version {
        roce_host_capture: u32,
    }
    let (skipped_lines, document) = (json_document(text))
        .filter(|(_, document)| document.contains("\"roce_host_capture\""))
        .ok_or("not a capture; make one with `roce-host capture -o FILE`")?;
    let parsed = serde_json::from_str::<File>(document);
    let format = match &parsed {
        Ok(file) => Some(file.roce_host_capture),
        Err(_) => (serde_json::from_str::<Version>(document).ok()).map(|it| it.roce_host_capture),
    };
    if let Some(other) = format.filter(|&format| format != FORMAT) {
        return Err(format!(
            "has format {other}, and this release reads format {FORMAT}"
        ));
    }
    let file = parsed.map_err(|error| {
        let (message, line) = (error.to_string(), error.line() + skipped_lines);
        match message.rsplit_once(" at line ") {
            _ if error.is_eof() => format!("cut short at line {line}"),
            why => format!(
                "damaged at line {line}, column {}: {}",
                error.column(),
                clip(why.map_or(&message, |(why, _)| why))
            ),
        }
    })?;
    let content = Content {
        host: file.host,
        answers: file.answers,
        later: file.later,
    };
    if file.sha256.is_some_and(|it| it != digest(&body(&content))) {
        return Err("damaged: its content does not match its checksum. \
             If you edited it on purpose, set \"sha256\" to null"
            .into());
    }
    if content.host.little_endian != cfg!(target_endian = "little") {
        return Err("made on a machine of the other byte order".into());
    }
    stacking::check(&content.answers)?;
    stacking::check(&content.later)?;
    Ok(content)
}
