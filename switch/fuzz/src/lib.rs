//! Formats are recognised by content, so a target reaches its parser through a first line
//! and the fixtures that `run` seeds it with.

use roce_switch::counters::SwitchCounters;
use roce_switch::{Query, Reader};

/// Reads `start` and `data` as one input. Nothing may panic or yield a control character.
pub fn read(start: &[u8], data: &[u8]) {
    let mut reader = Reader::default();
    let switches = match reader
        .add("input", &[start, data].concat())
        .and_then(|()| reader.finish())
    {
        Ok(switches) => switches,
        Err(error) => return assert_printable(&error.to_string()),
    };
    for port in [None, Some("swp1"), Some("etp1")] {
        match switches.port(Query {
            hostname: None,
            port,
        }) {
            Ok(port) => assert!(!serde_json::to_string(&port).unwrap().contains("\\u001b")),
            Err(error) => assert_printable(&error.to_string()),
        }
    }
}

/// As [`read`], for the counter views. The input is added twice, as two readings.
pub fn read_counters(data: &[u8]) {
    let mut counters = SwitchCounters::default();
    let added = counters.add("first", data).and_then(|()| counters.add("second", data));
    match added.and_then(|()| counters.port(Query { hostname: None, port: Some("swp1") })) {
        Ok(port) => assert_printable(&port.to_string()),
        Err(error) => assert_printable(&error.to_string()),
    }
}

fn assert_printable(message: &str) {
    assert!(
        !message.contains(|c: char| c.is_control() && c != '\n'),
        "{message:?}"
    );
}
