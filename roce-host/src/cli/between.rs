//! `diff` of two snapshots.

use serde_json::json;

use super::output::{GOOD, WARN, paint, plural};
use super::{Context, Status, plan, source};
use crate::{Result, Selection};

pub fn run(context: &Context, names: [&String; 2], selection: &Selection) -> Result<Status> {
    let host = context.host()?;
    let [first, second] = names.map(|name| source::snapshot(name, &host));
    let found = first?.diff(&second?, selection)?;
    let (status, verdict) = if !found.is_empty() {
        let count = plural(plan::count(&found.steps), "difference");
        (Status::Found, paint(WARN, format_args!("{count}.")))
    } else if found.has_unknowns() || found.devices.is_empty() {
        let verdict = "No difference was found, but not everything could be compared.";
        (Status::CouldNotTell, paint(WARN, verdict))
    } else {
        (Status::Fine, paint(GOOD, "No differences."))
    };
    let mut report = json!(found);
    report["matches"] = json!((status != Status::CouldNotTell).then_some(status == Status::Fine));
    (context.out).result(&report, || format!("{}{verdict}\n", plan::render(&found)))?;
    Ok(status)
}
