//! Every call that the examples of release 0.1.0 make, as they spell it.

use roce_host::{Host, Options, Profile, Selection};

#[test]
fn the_first_examples_still_work() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let host = Host::simulated(&directory)?;
    let ports = Selection::all();
    let before = host.snapshot(&ports)?;

    let profile = Profile::preset("lossless")?.set("mtu", 9000u32)?;
    let plan = host.plan(&profile, &ports)?;
    let mut lines = Vec::new();
    for step in plan.steps.iter().filter(|step| step.is_public()) {
        let warning = if step.drops_link {
            " (drops the link)"
        } else {
            ""
        };
        lines.push(format!(
            "{}: {} {} -> {}{warning}",
            step.device, step.key, step.old, step.new
        ));
    }
    plan.notes.iter().for_each(|note| println!("note: {note}"));
    assert!(lines.contains(&"ens1np0: mtu 1500 -> 9000 (drops the link)".into()));
    assert!(lines.contains(&"ens1np0: pfc none -> 3 (drops the link)".into()));

    host.apply(&profile, &ports, &Options::default())?;
    assert!(host.diff(&profile, &ports)?.is_empty());

    host.restore(&before, &ports, &Options::default())?;
    assert_eq!(host.diff(&before, &ports)?.steps.len(), 0);
    Ok(())
}
