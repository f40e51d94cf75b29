use roce_switch::{Error, Query, Reader, SwitchPort};

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!(
        "{}/tests/fixtures/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

/// Reads `inputs` for the port `"HOSTNAME PORT"`, `"PORT"` or `""`.
pub fn read(inputs: &[impl AsRef<[u8]>], port: &str) -> Result<SwitchPort, Error> {
    let mut reader = Reader::default();
    for (number, input) in (1..).zip(inputs) {
        reader.add(&format!("input{number}"), input.as_ref())?;
    }
    let mut names = port.split_whitespace().rev();
    reader.finish()?.port(Query {
        port: names.next(),
        hostname: names.next(),
    })
}
