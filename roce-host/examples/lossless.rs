//! Takes a snapshot, plans and applies the `lossless` preset, and restores the snapshot.
//!
//! It runs on a simulated host. For a real one, use `Host::linux()` as root.

use roce_host::{Host, Options, Profile, Selection, keys};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let host = Host::simulated(&directory)?;
    let ports = Selection::all();
    let before = host.snapshot(&ports)?;

    let profile = Profile::preset("lossless")?.with(keys::MTU, 9000)?;
    let plan = host.plan(&profile, &ports)?;
    for step in &plan.steps {
        let warning = if step.drops_link {
            " (drops the link)"
        } else {
            ""
        };
        println!(
            "{}: {} {} -> {}{warning}",
            step.device, step.key, step.old, step.new
        );
    }
    plan.notes.iter().for_each(|note| println!("note: {note}"));

    host.apply(&profile, &ports, &Options::default())?;
    for port in host.snapshot(&ports)?.ports() {
        let (name, pfc, tos) = (port.name(), port.get(keys::PFC), port.get(keys::TOS));
        println!("{name}: ToS {tos}, PFC on {pfc}");
    }
    println!(
        "differences from the profile: {}",
        host.diff(&profile, &ports)?.steps.len()
    );

    host.restore(&before, &ports, &Options::default())?;
    println!(
        "differences from the snapshot: {}",
        host.diff(&before, &ports)?.steps.len()
    );
    Ok(())
}
