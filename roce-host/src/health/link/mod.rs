//! A port's link: its state, its errors, its module and its card.

use serde::{Deserialize, Serialize};

use super::{Code, Exam, Finding, Rail, Severity};

/// What was read of a port's link.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LinkFacts {
    /// Mbit/s, while the link is up.
    pub speed_mbps: Option<u32>,
}

pub(super) fn examine(exam: &mut Exam, rail: &Rail) -> LinkFacts {
    if !rail.is_up {
        let down = Finding::new(
            Severity::Fault,
            Code::LinkDown,
            &rail.port.name,
            "the link is down",
        );
        exam.find(
            down.evidence(format!("It should be up because {}.", rail.reason))
                .fix("Check the cable."),
        );
    }
    LinkFacts {
        speed_mbps: exam.session.io(rail.port).link().speed(),
    }
}
