//! How much memory jobs may lock. RDMA pins all that it registers.

use super::{Code, Exam, Finding, Severity};
use crate::Device;
use crate::machine::Machine;
use crate::model::{Attempt, Failure};

/// The programs whose limit jobs inherit.
pub(crate) const LAUNCHERS: [&str; 4] = ["slurmd", "containerd", "crio", "pbs_mom"];
pub(crate) const LIMIT_LINE: &str = "Max locked memory";
/// The capability that overrides the limit, and the one that tells of root, which the agent keeps.
const CAP_IPC_LOCK: u32 = 14;
const CAP_SYS_ADMIN: u32 = 21;

/// The hard limit in bytes, to which a job can raise its own, unless there is none.
fn limit(machine: &dyn Machine, process: &str) -> Attempt<Option<u64>> {
    let path = format!("/proc/{process}/limits");
    let limits = machine.text(&path)?;
    let line = limits
        .lines()
        .find_map(|line| line.strip_prefix(LIMIT_LINE));
    let hard = line.and_then(|line| line.split_whitespace().nth(1));
    Ok(hard
        .ok_or_else(|| Failure::fault(format!("{path} has no such limit")))?
        .parse()
        .ok())
}

pub(super) fn examine(exam: &Exam) {
    let (machine, host) = (exam.machine, Device::host().name);
    let mut whose = Vec::new();
    for pid in machine.names("/proc").unwrap_or_default() {
        // Any process may end, or be hidden, while the list is read.
        let name = pid
            .parse::<u32>()
            .ok()
            .and_then(|_| machine.text(&format!("/proc/{pid}/comm")).ok());
        whose.extend(
            name.filter(|name| LAUNCHERS.contains(&&**name))
                .map(|name| (name, pid)),
        );
    }
    whose.sort();
    whose.dedup_by(|a, b| a.0 == b.0);
    // Root's own limit binds nobody, and a prolog's is not the job's.
    let is_exempt =
        [CAP_IPC_LOCK, CAP_SYS_ADMIN].map(|bit| machine.has_capability(bit).unwrap_or(true));
    if whose.is_empty() && is_exempt == [false; 2] {
        whose.push(("this user".into(), "self".into()));
    }
    for (name, process) in whose {
        let Some(bytes) = exam
            .known(&host, "the memlock limit", limit(machine, &process))
            .flatten()
        else {
            continue;
        };
        let message = format!("{name} may lock only {} KiB", bytes >> 10);
        let fix = match &*process {
            "self" => {
                "Add `* - memlock unlimited` to /etc/security/limits.conf, and log in again.".into()
            }
            _ => format!(
                "Set LimitMEMLOCK=infinity in {name}'s unit. In slurm.conf, also set PropagateResourceLimitsExcept=MEMLOCK."
            ),
        };
        let finding = Finding::new(Severity::Warning, Code::Memlock, &host, message);
        exam.find(
            finding
                .evidence(format!(
                    "/proc/{process}/limits has a hard limit of {bytes} bytes."
                ))
                .fix(fix),
        );
    }
}
