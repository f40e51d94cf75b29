//! Whether RoCE's traffic class leads to a priority that has PFC, on a port that has any.

use super::libraries::Variables;
use super::{Code, Finding, Rail, Severity};
use crate::model::Typed;
use crate::{PortRole, Trust, Values, keys};

/// `values` are those of the port and its RDMA device.
pub(super) fn judge(
    rail: &Rail,
    values: &Values,
    variables: Option<&Variables>,
) -> Option<Finding> {
    let pfc = keys::PFC.among(values).filter(|pfc| pfc.mask() != 0)?;
    // Under PCP trust, a VLAN's own map decides.
    keys::TRUST.among(values).filter(|it| *it == Trust::Dscp)?;
    let mut senders = Vec::new();
    if let Some(forced) = keys::TRAFFIC_CLASS.among(values).flatten() {
        senders.push(("RoCE", forced, keys::TRAFFIC_CLASS.to_string()));
    } else {
        let default = keys::TOS.among(values);
        senders.extend(default.map(|tos| ("rdma_cm", tos, keys::TOS.to_string())));
        let libraries = variables.filter(|_| rail.role == PortRole::Compute);
        senders.extend(libraries.into_iter().flat_map(Variables::classes));
    }
    let strays = Vec::from_iter(senders.into_iter().filter_map(|(who, tos, source)| {
        let priority = u8::from_value(values.get(keys::DSCP_MAP.at(tos >> 2).as_ref())?)?;
        let evidence = format!("{who} has ToS {tos} from {source}, which is priority {priority}.");
        (!pfc.contains(priority)).then_some((who, evidence))
    }));
    let message = format!("{} runs outside PFC", strays.first()?.0);
    let finding = Finding::new(
        Severity::Warning,
        Code::OutsidePfc,
        &rail.port.name,
        message,
    )
    .evidence(format!("{} is {pfc}.", keys::PFC))
    .fix("Give the profile one class for all senders, and PFC on its priority.")
    .fix("If that traffic is meant to be lossy, waive this.");
    let evidence = strays.into_iter().map(|(_, evidence)| evidence);
    Some(evidence.fold(finding, Finding::evidence))
}
