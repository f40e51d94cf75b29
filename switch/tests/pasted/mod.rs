//! The ways in which one text reaches us.

pub fn ways(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let each_line = |change: &dyn Fn(&str) -> String| {
        text.lines()
            .map(|line| change(line) + "\n")
            .collect::<String>()
    };
    let mut ways = vec![
        ("CRLF", text.replace('\n', "\r\n")),
        ("CR", text.replace('\n', "\r")),
        ("byte-order mark", format!("\u{feff}{text}")),
        ("blank rows", text.replace('\n', "\n \n")),
        ("no blank rows", text.replace("\n\n", "\n")),
        ("title", format!("Leaf 1, Tuesday's state\n=====\n\n{text}")),
        (
            "prompts",
            format!("admin@switch:~$ cat saved\n{text}\nadmin@switch:~$ "),
        ),
        ("code fence", format!("```text\n{text}\n```\n")),
        ("indented", each_line(&|line| format!("    {line}"))),
        ("padded", each_line(&|line| format!("{line}   "))),
        (
            "coloured",
            each_line(&|line| format!("\x1b[01;32m{line}\x1b[0m")),
        ),
    ];
    // Indentation is meaning in YAML only.
    if !text.contains("- set:") {
        ways.push((
            "collapsed blanks",
            each_line(&|line| line.split_whitespace().collect::<Vec<_>>().join(" ")),
        ));
    }
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    ways.into_iter()
        .map(|(way, text)| (way, text.into_bytes()))
        .chain([("UTF-16", utf16)])
        .collect()
}
