//! A capture of the real driver, replayed outside its guest.

mod lab {
    use roce_lab::Options;

    use crate::guest::Guest;
    use crate::rig::{Rig, assert_has, local_sh};

    const SWITCH: &str = include_str!("../../../switch/tests/fixtures/nv-set.txt");
    const HOSTNAME: &str = "gpu-node-17";
    const ADDRESSES: [&str; 3] = ["198.51.100.17", "203.0.113.17", "2001:db8:77::17"];
    const REPORT: &str = "report --switch switch.txt --port swp1";
    const COMMANDS: [&str; 9] = [
        "show",
        "show -d eth0",
        "diff",
        "diff lossy",
        "check --switch switch.txt --port swp1",
        "check --lldp --wait 1s",
        "apply lossy --dry-run --set mtu=4200",
        "rollback --dry-run",
        "reg -d eth0 --reg_name PBMC --get",
    ];

    /// A text with each address and host name as `_`, and without the blanks that align it.
    fn anonymous(text: &str) -> String {
        let is_identity = |word: &str| {
            word.parse::<std::net::IpAddr>().is_ok()
                || (word.len() == 17 && word.split(':').count() == 6)
                || (word == HOSTNAME || word.starts_with("host-"))
        };
        let words = text.split(|c: char| c.is_whitespace() || "/,()`".contains(c));
        let words = words.filter(|word| !word.is_empty());
        Vec::from_iter(words.map(|word| if is_identity(word) { "_" } else { word })).join(" ")
    }

    /// The parts of a report that do not depend on when it was made.
    fn without(report: &str, starts: &[&str]) -> String {
        let mut parts: Vec<_> = report
            .split("\n## ")
            .flat_map(|it| it.split("\n\nTaken "))
            .collect();
        assert!(parts.remove(1).ends_with("Z.\n"), "{report}");
        parts.retain(|part| !starts.iter().any(|start| part.starts_with(start)));
        parts.join("\n## ")
    }

    #[test]
    #[ignore = "boots QEMU"]
    fn a_capture_replays_alike_outside() {
        let options = Options {
            nics: 2,
            ..Options::default()
        };
        let (guest, folder) = (
            Guest::boot(options, "gateway"),
            tempfile::tempdir().unwrap(),
        );
        let inside = |line: &str| guest.sh(&format!("cd $WORK; {line}"));
        let outside =
            |line: &str| local_sh(&format!("cd {}; {line}", folder.path().display()), &[]);
        let fetch = |name: &str| {
            let text = guest.ok(&format!("cat $WORK/{name}"));
            std::fs::write(folder.path().join(name), &text).unwrap();
            text
        };
        let [rail, management, ipv6] = ADDRESSES;
        guest.ok(&format!(
            "set -e; cd $WORK; echo {HOSTNAME} >/proc/sys/kernel/hostname; cat >switch.txt <<'END'\n{SWITCH}END
            ip address add {rail}/24 dev eth0; ip address add {ipv6}/64 dev eth0 nodad
            ip address add {management}/24 dev eth1; ip route add default via 203.0.113.1
            roce-host apply lossless --set mtu=9000; dcb pfc set dev eth0 prio-pfc 4:on
            roce-host counters --json >first.json; roce-host counters --json >second.json
            roce-host capture --for 1s --wait 1s --keep-identities -o kept.json 2>warnings
            roce-host capture --for 1s --wait 1s -o replaced.json 2>>warnings
            su user -c '/usr/local/bin/roce-host capture --for 1s -o -' >user.json"
        ));
        assert_eq!(fetch("warnings"), "");
        for name in ["switch.txt", "first.json", "second.json", "user.json"] {
            fetch(name);
        }
        let (kept, replaced) = (fetch("kept.json"), fetch("replaced.json"));
        let macs = guest.ok("cat /sys/class/net/eth[01]/address");
        for identity in macs.lines().chain([HOSTNAME, management]) {
            let bytes = match identity.parse::<std::net::Ipv4Addr>() {
                Ok(address) => format!("{:08x}", address.to_bits()),
                Err(_) => identity.replace(':', ""),
            };
            assert_has(&kept, &bytes);
            assert!(
                !replaced.contains(identity) && !replaced.contains(&bytes),
                "{identity}"
            );
        }

        for command in COMMANDS {
            let live = inside(&format!("roce-host {command}"));
            assert!(
                !live.stdout.is_empty() || command.contains("lldp"),
                "{command}: {}",
                live.stderr
            );
            let replay = |file| outside(&format!("roce-host --replay {file} {command}"));
            let (kept, replaced) = (replay("kept.json"), replay("replaced.json"));
            assert!(!kept.stderr.contains("error: kept.json"), "{}", kept.stderr);
            assert_eq!(
                (kept.status, &kept.stdout),
                (live.status, &live.stdout),
                "{command}"
            );
            assert_eq!(
                (replaced.status, anonymous(&replaced.stdout)),
                (live.status, anonymous(&live.stdout)),
                "{command}"
            );
        }
        assert_has(
            &outside("roce-host --replay replaced.json apply lossy --dry-run").stdout,
            "the default route",
        );

        let report = format!("{REPORT} --between first.json second.json");
        let live = inside(&format!("roce-host {report}")).stdout;
        let kept = outside(&format!("roce-host --replay kept.json {report}")).stdout;
        assert_eq!(without(&kept, &[]), without(&live, &[]));
        // Those two readings know the ports by their real addresses, so this takes its own.
        let replaced = outside(&format!("roce-host --replay replaced.json {REPORT}")).stdout;
        let [replaced, live] =
            [replaced, live].map(|it| anonymous(&without(&it, &["Diagnosis", "Counter changes"])));
        assert_eq!(replaced, live);
        let whole = format!("roce-host --replay kept.json {REPORT}");
        assert_eq!(outside(&whole).stdout, inside(&whole).stdout);

        let live = inside("su user -c '/usr/local/bin/roce-host show -d eth0'").stdout;
        assert_has(&live, "root");
        assert_eq!(
            anonymous(&outside("roce-host --replay user.json show -d eth0").stdout),
            anonymous(&live)
        );
    }
}
