//! Pages of the manual that follow from the product. `SNAPSHOTS=overwrite` writes them anew.

use std::fmt::Write;
use std::path::Path;

use roce_host::settings::{self, Entries, Setting};
use roce_host::{PRESETS, Profile, Scope};
use snapbox::{Data, assert_data_eq};

use crate::shell::{Shell, repository, sh};

const SETTINGS_INTRODUCTION: &str = "\
# Settings

Every key that a [profile](profiles.md) and `--set` take. `roce-host profile keys` prints the same list.
`N` is a number or a range, as in `dscp_map.24-31`. A list may be written `[0, 1]` or `\"0,1\"`.

This page is generated from the declarations in `roce-host/src/settings`:

    SNAPSHOTS=overwrite cargo test -p roce-host --test habits manual::settings
";

fn page(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("docs/{name}"))).unwrap()
}

fn expected(name: &str) -> Data {
    Data::read_from(&repository(&format!("docs/{name}")), None).raw()
}

fn row(setting: &Setting) -> String {
    let entry = match setting.entries {
        None => String::new(),
        Some(Entries::Numbered(_)) => ".N".into(),
        Some(Entries::Named(form)) => format!(".{form}"),
    };
    let needs = setting
        .mlxconfig
        .map(|needs| format!(" In `mlxconfig`: {needs}."));
    let (key, kind, help) = (setting.key, setting.kind, setting.help);
    format!(
        "| `{key}{entry}` | {kind} | {help}{} |\n",
        needs.unwrap_or_default()
    )
}

#[test]
fn settings_page_is_current() {
    let mut page = SETTINGS_INTRODUCTION.to_owned();
    for (scope, title, about) in [
        (
            Scope::Port,
            "Port",
            "Each physical port has its own. Its VFs and SFs share them.",
        ),
        (
            Scope::Rdma,
            "RDMA device",
            "A hardware bond has one set, and so has each VF and SF; `--vfs` includes those.",
        ),
        (
            Scope::Host,
            "Host",
            "They cannot stand in a `[[port]]` section.",
        ),
    ] {
        write!(
            page,
            "\n## {title}\n\n{about}\n\n| Key | Values | Meaning |\n|---|---|---|\n"
        )
        .unwrap();
        let own =
            settings::all().filter(|setting| setting.is_settable() && setting.scope() == scope);
        page.extend(own.map(row));
    }
    assert_data_eq!(page, expected("settings.md"));
}

/// Runs a command of the page, and gives what it prints. `...` in `shown` stands for any lines.
fn replay(folder: &Path, command: &str, shown: &str) -> String {
    let (status, output) = sh(folder, command);
    let stated = command
        .split_once("# exits ")
        .map_or("0", |(_, status)| status);
    assert_eq!(status.to_string(), stated, "{command}\n{output}");
    let output = output.replace("Simulated host: no real NIC is involved.\n", "");
    match shown.split_once("...\n") {
        Some((head, tail)) if output.starts_with(head) && output.ends_with(tail) => shown.into(),
        _ => output,
    }
}

#[test]
fn bring_up_runs_as_printed() {
    assert_runs_as_printed("bring-up.md");
}

#[test]
fn eight_rails_runs_as_printed() {
    assert_runs_as_printed("eight-rails.md");
}

#[test]
fn replacing_a_card_runs_as_printed() {
    assert_runs_as_printed("replacing-a-card.md");
}

#[test]
fn network_managers_runs_as_printed() {
    assert_runs_as_printed("network-managers.md");
}

/// A `toml` or `yaml` block that starts with `# PATH` is that file. `/` is the simulated host's.
fn write_shown_file(folder: &Path, block: &str) {
    if let Some((path, _)) = block
        .strip_prefix("# ")
        .and_then(|rest| rest.split_once('\n'))
    {
        let path = match path.strip_prefix('/') {
            Some(path) => folder.join("host/root").join(path),
            None => folder.join(path),
        };
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, block).unwrap();
    }
}

fn assert_runs_as_printed(name: &str) {
    let folder = tempfile::tempdir().unwrap();
    let page = page(name);
    let mut lines = page.split_inclusive('\n').peekable();
    let mut replayed = String::new();
    while let Some(line) = lines.next() {
        replayed += line;
        if matches!(line, "```toml\n" | "```yaml\n") {
            let block: String =
                std::iter::from_fn(|| lines.next_if(|line| *line != "```\n")).collect();
            write_shown_file(folder.path(), &block);
            replayed += &block;
        }
        if let Some(command) = line.strip_prefix("$ ") {
            let is_output = |line: &&str| !line.starts_with("$ ") && !line.starts_with("```");
            let shown: String = std::iter::from_fn(|| lines.next_if(is_output)).collect();
            replayed += &replay(folder.path(), command.trim_end(), &shown);
        }
    }
    assert_data_eq!(replayed, expected(name));
}

#[test]
fn profiles_page_has_valid_profiles_and_every_preset_and_example() {
    let page = page("profiles.md");
    let blocks: Vec<_> = page.split("```toml\n").skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        let toml = block.split("```").next().unwrap();
        assert_eq!(
            Profile::parse(toml, "profiles.md")
                .unwrap()
                .validate()
                .unwrap(),
            [""; 0]
        );
    }
    for (name, _) in PRESETS {
        assert!(page.contains(&format!("| `{name}` |")), "{name}");
    }
    for file in repository("examples/profiles").read_dir().unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        assert!(page.contains(&name), "{name}");
    }
}

#[test]
fn migration_commands_work() {
    let page = page("migration.md");
    let in_tables = page.lines().filter(|line| line.starts_with('|'));
    let commands: Vec<_> = in_tables
        .flat_map(|row| {
            row.split('`')
                .filter_map(|code| code.strip_prefix("roce-host "))
        })
        .collect();
    assert!(commands.len() > 20);
    let shell = Shell::on("ofed,cards=1");
    shell.sim.rename("ens1np0", "eth0").unwrap();
    commands.iter().for_each(|command| drop(shell.ok(command)));
}
