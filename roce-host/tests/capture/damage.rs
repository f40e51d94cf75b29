//! Files that are damaged, too large, too new or incomplete.

use roce_host::capture::Capture;
use roce_host::{Host, Profile, Result, Selection};
use serde_json::{Value, json};

use crate::rig::Rig;

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let rig = Rig::on("cards=1");
    let good = rig.capture("");
    let nested = format!("\"answers\": {{\"read x\": {}", "[".repeat(100_000));
    for (text, reason) in [
        (String::new(), "not a capture"),
        (rig.ok("snapshot -o -"), "not a capture"),
        (good[..good.len() / 2].into(), "cut short at line"),
        (
            good.replace("1500\\n", "1501\\n"),
            "does not match its checksum",
        ),
        (
            good.replacen("\"sha256\"", "\"sha\"", 1),
            "damaged at line 3",
        ),
        (
            good.replacen("{\"bytes\":\"", "{\"bytes\":\"x", 1),
            "damaged at line",
        ),
        (good.replace("\"answers\": {", &nested), "damaged at line 5"),
        (
            good.replace("_capture\": 1,", "_capture\": 2, \"new\": 1,"),
            "has format 2, and this release reads format 1",
        ),
    ] {
        std::fs::write(rig.path("node.json"), text).unwrap();
        rig.refuses("show", reason);
    }
    let file = std::fs::File::create(rig.path("node.json")).unwrap();
    file.set_len(Capture::LIMIT as u64 + 1).unwrap();
    rig.refuses("show", "larger than the limit of 1024 MiB");
    std::fs::remove_file(rig.path("node.json")).unwrap();
    rig.refuses("show", "No such file");
}

#[test]
fn a_file_outlasts_mail_and_a_formatter() {
    let rig = Rig::on("cards=1");
    let good = rig.capture("");
    let shown = rig.replay("show");
    let sorted = format!("{:#}", serde_json::from_str::<Value>(&good).unwrap());
    for text in [
        format!("\u{feff}{}", good.replace('\n', "\r\n")),
        format!("```\n{sorted}\n```\n"),
    ] {
        std::fs::write(rig.path("node.json"), text).unwrap();
        assert_eq!(rig.replay("show"), shown);
    }
}

#[test]
fn a_missing_answer_is_never_a_result() {
    let rig = Rig::on("cards=1");
    rig.ok("apply lossless");
    let good = rig.capture("");
    assert_eq!(rig.replay("diff").status, 0);
    for start in [
        "register 0000:17:00.0 ROCE_ACCL",
        "read /etc/nccl.conf",
        "writable /etc",
        "netlink route 78",
    ] {
        rig.edit(&good, |json| {
            let answers = json["answers"].as_object_mut().unwrap();
            answers.retain(|request, _| !request.starts_with(start));
        });
        for command in ["diff", "show", "metrics", "snapshot -o out.json"] {
            rig.refuses(command, &format!("it has no answer to `{start}"));
        }
        assert!(!rig.path("out.json").exists());
    }
    let report: Value = serde_json::from_str(&rig.replay("diff --json").stdout).unwrap();
    assert_eq!(report["exit"], 2);
    let mtu = "read /sys/class/net/ens1np0/mtu";
    rig.edit(&good, |json| json["answers"][mtu] = "withheld".into());
    rig.refuses("show", "was withheld");
    rig.edit(&good, |json| json["answers"][mtu] = json!({ "flag": true }));
    rig.refuses("show", "does not fit that request");
}

#[test]
fn devices_that_are_stacked_in_a_circle_are_refused() {
    let rig = Rig::on("cards=1");
    let good = rig.capture("");
    for (request, name) in [
        ("list /sys/class/net/ens1np0", "upper_ens1np0"),
        ("list /sys/class/block/sda1/slaves", "sda1"),
    ] {
        rig.edit(&good, |json| {
            json["answers"][request] = json!({ "names": [name] })
        });
        rig.refuses("show", "stacked in a circle");
    }
}

#[test]
fn its_text_cannot_steer_a_terminal() {
    let rig = Rig::on("cards=1");
    rig.ok("apply lossless");
    let good = rig
        .capture("--keep-identities")
        .replace("\"text\":\"sim", "\"text\":\"\\u001b]0;sim");
    rig.edit(&good, |json| {
        json["host"]["release"] = "\x1b]0;release".into();
        for request in [
            "read /sys/class/infiniband/mlx5_0/fw_ver",
            "read /proc/sys/kernel/osrelease",
        ] {
            json["answers"][request] = json!({ "text": "\x1b]0;title\x07" });
        }
    });
    for command in [
        "show",
        "report",
        "profile export",
        "metrics",
        "snapshot -o -",
        "reg -d mlx5_0 --reg_name PPCNT -i grp=9 --get",
    ] {
        let ran = rig.run(
            &format!("--replay node.json {command}"),
            &[("CLICOLOR_FORCE", "1")],
        );
        let text = ran.stdout + &ran.stderr;
        assert!(
            text.contains("]0;") && !text.contains("\x1b]"),
            "{command}: {text:?}"
        );
    }
}

fn read_all(host: &Host) -> Result<()> {
    let all = Selection::all();
    let planned = host.plan(&Profile::preset("lossless")?, &all);
    let moved = host.observe(&all, Default::default())?;
    host.report(&all, moved, &Default::default(), None)?
        .to_markdown();
    planned.map(drop)
}

/// The kernel's and firmware's answers are well-formed on a real host, but need not be in a file.
#[test]
fn no_malformed_answer_is_a_crash() {
    let rig = Rig::on("cards=1,ofed");
    rig.sim.set_queue_pairs("mlx5_0", 2).unwrap();
    let mut json: Value = serde_json::from_str(&rig.capture("")).unwrap();
    json["sha256"] = Value::Null;
    let requests = Vec::from_iter(json["answers"].as_object().unwrap().keys().cloned());
    let mut refused = 0;
    let mut kinds = std::collections::HashSet::new();
    for request in requests {
        let Some(hex) = json["answers"][&request]["bytes"].as_str() else {
            continue;
        };
        // One request of each kind, since each is another run.
        if !kinds.insert(request[..request.len().min(41)].to_owned()) || request.contains("PPCNT") {
            continue;
        }
        let (half, head) = (hex.len() / 4 * 2, hex.len().min(48));
        for bad in [
            hex[..half].into(),
            "f".repeat(hex.len()),
            format!("{:f<1$}", &hex[..head], hex.len()),
        ] {
            let mut json = json.clone();
            json["answers"][&request]["bytes"] = bad.into();
            let capture = Capture::parse(&json.to_string(), "node.json").unwrap();
            refused += usize::from(capture.replay(read_all).is_err());
        }
    }
    assert!(refused > 10, "{refused}");
}
