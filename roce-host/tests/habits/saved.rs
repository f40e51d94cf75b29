//! `saved`, `forget` and `--name`.

use crate::shell::Shell;

fn words(output: &str) -> String {
    output.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_name_is_replaced_listed_and_forgotten() {
    let shell = Shell::on("cards=1");
    assert!(shell.ok("saved").contains("follows no profile"));
    let piped =
        |arguments: &str, toml: &str| format!("{arguments} - --name site <<END\n{toml}\nEND");
    shell.ok(&piped("apply", "mtu = 9000\ncable_length = 30"));
    shell.ok("apply --set tcp_ecn=1");
    let foreseen = words(&shell.exits(1, &piped("diff", "mtu = 9000")));
    assert!(foreseen.contains("cable_length 30 -> 7"), "{foreseen}");
    shell.ok(&piped("apply", "mtu = 9000"));

    let saved = words(&shell.ok("saved"));
    assert!(
        saved.ends_with("host tcp_ecn 1 set ens1np0 mtu 9000 site"),
        "{saved}"
    );
    let shown = shell.ok("show");
    assert!(
        shown.contains("This host follows set (") && shown.contains(", site ("),
        "{shown}"
    );

    let before = shell.state();
    shell.refuses("forget stie", "did you mean `site`?");
    shell.refuses("apply lossless --name site", "only a profile from a file");
    assert!(
        shell
            .ok("forget site tcp-ecn")
            .contains("follows no profile")
    );
    assert_eq!(shell.state(), before);
    assert!(shell.ok("forget mtu").contains("Nothing of that is saved"));
}

#[test]
fn a_reapply_names_the_part_that_it_had_to_leave() {
    let shell = Shell::on("cards=1");
    for step in [
        "apply lossless",
        "sim reboot",
        "sim fault refuse-writes=ROCE_ACCL",
    ] {
        shell.ok(step);
    }
    let output = shell.exits(1, "reapply");
    assert!(output.contains("refused: ens1np0: accl."), "{output}");
    shell.exits(1, "diff");
}
