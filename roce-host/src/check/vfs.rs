//! A VF does not inherit its port's marking, and a check covers VFs only when it is asked to.

use super::{Finding, Level, Report, assignment};
use crate::settings::Need;
use crate::{Host, Result, Snapshot, keys, text};

impl Host {
    /// Adds a note to the report of a check of `snapshot`, for each marked port that has VFs or
    /// SFs with no DSCP.
    pub fn note_unmarked_vfs(&self, snapshot: &Snapshot, report: &mut Report) -> Result<()> {
        let (topology, mut session) = (self.topology()?, self.session());
        for found in &mut report.ports {
            let Some((port, tos)) = (snapshot.port(&found.device))
                .and_then(|port| Some((port, port.tos()?)))
                .filter(|(_, tos)| tos >> 2 != 0)
            else {
                continue;
            };
            let mut unmarked = Vec::new();
            let vfs = topology.rdma.iter().filter(|rdma| rdma.is_virtual());
            for vf in vfs.filter(|vf| vf.uses(port.device())) {
                let record = session.io(vf).read(&Need::All, |group| !group.is_for_vfs);
                if snapshot.view(&record).dscp() == Some(0) {
                    unmarked.push(vf.name.clone());
                }
            }
            if !unmarked.is_empty() {
                let finding = Finding::new(
                    Level::Note,
                    "unmarked-vfs",
                    format!(
                        "its VFs and SFs are not marked: {}",
                        text::some_of(&unmarked)
                    ),
                    "they send DSCP 0 unless a program sets its own, and miss the port's class",
                );
                let names = unmarked.join(",");
                found
                    .add(finding.host(super::apply_command(&names, &[assignment(keys::TOS, tos)])));
            }
        }
        Ok(())
    }
}
