//! The host profile that matches a switch port. What the input does not settle is asked for.

use std::fmt::Write;

use roce_switch::{Fact, Mode, Os, Set8, Settings, SwitchPort, Switches};

use super::Options;
use super::host::assignment;
use super::pairing::{Pairing, pair};
use super::route::{CnpService, Route, USUAL_DSCP, USUAL_PRIORITY, best_cnp};
use crate::settings::{self, roce_mtu};
use crate::{
    Detail, Error, Key, Pause, Port, Priorities, Profile, Result, Scope, Snapshot, Trust, Value,
    Values, keys,
};

const USUAL_MTU: u32 = 9000;
const CUMULUS_DEFAULT_CABLE_M: u32 = 100;

/// What a person supplies where the switch's input is silent, or prefers to its choice.
#[derive(Clone, Debug, Default)]
pub struct Given(Values);

impl Given {
    /// From `KEY=VALUE` assignments, such as `dscp=26`.
    pub fn new(assignments: &[String]) -> Result<Self> {
        let profile = Profile::new().assign_all(assignments)?;
        Ok(Self(profile.assigned()))
    }

    /// The assignments that belong to the whole host, or the others.
    fn for_host(&self, wanted: bool) -> Values {
        let mut values = self.0.clone();
        values.retain(|key, _| {
            settings::find(key).is_some_and(|setting| setting.scope() == Scope::Host) == wanted
        });
        values
    }

    fn dscp(&self) -> Option<u8> {
        let tos = keys::TOS.among(&self.0);
        keys::DSCP.among(&self.0).or(tos.map(|tos| tos >> 2))
    }

    fn pfc(&self) -> Option<Set8> {
        keys::PFC.among(&self.0).map(Set8::from)
    }
}

/// A profile that was derived from a switch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Derived {
    /// As a file would hold it.
    pub toml: String,
    /// The ports that it leaves alone, and the faults of the switch that no host setting mends.
    pub warnings: Vec<String>,
}

impl Derived {
    /// The profile that matches one switch port, for any host.
    pub fn from_port(port: &SwitchPort, given: &Given) -> Result<Self> {
        let values = values(port, given, None).map_err(Error::invalid)?;
        Ok(Self {
            toml: head(&[port], &[&values], given) + &Profile::toml_lines(&values),
            warnings: Vec::new(),
        })
    }

    /// The profile that matches each of a host's ports to its own switch port.
    pub fn for_host(
        snapshot: &Snapshot,
        switches: &Switches,
        options: &Options,
        given: &Given,
    ) -> Result<Self> {
        let hosts = snapshot.ports().collect::<Vec<_>>();
        options.validate(&hosts)?;
        let (mut matched, mut unmatched, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        for &host in &hosts {
            let refuse = |why: Detail| Error::invalid(Detail::on(host.device(), why));
            match pair(host, &hosts, switches, options)? {
                Pairing::Found(port) => matched.push((
                    host,
                    values(&port, given, Some(host)).map_err(refuse)?,
                    port,
                )),
                Pairing::Miscabled(why) => return Err(refuse(why.into())),
                Pairing::Unknown(why) => {
                    unmatched.push(Value::from(host.device().pci.as_str()));
                    left_out.push(format!("{}: {why}", host.name()));
                }
            }
        }
        let Some((_, first, _)) = matched.first() else {
            return Err(Error::invalid(left_out.join("\n")));
        };
        let (all, ports): (Vec<_>, Vec<_>) = matched
            .iter()
            .map(|(_, values, port)| (values, &**port))
            .unzip();
        let mut toml = head(&ports, &all, given);
        if !unmatched.is_empty() {
            toml +=
                &Profile::toml_lines(&Values::from([("exclude".into(), Value::List(unmatched))]));
        }
        if all.iter().all(|values| *values == first) {
            toml += &Profile::toml_lines(first);
        } else {
            for (host, values, _) in &matched {
                let _ = write!(
                    toml,
                    "\n[[port]]\npci = {:?}\n{}",
                    host.device().pci,
                    Profile::toml_lines(values)
                );
            }
        }
        let mut warnings: Vec<_> = left_out
            .iter()
            .map(|why| format!("left alone: {why}"))
            .collect();
        for port in ports {
            let switch = &port.settings;
            let is_one_way = switch
                .pfc_rx
                .get()
                .zip(switch.pfc_tx.get())
                .is_some_and(|(rx, tx)| rx != tx);
            let faults = switch
                .contradictions
                .iter()
                .map(String::as_str)
                .chain(is_one_way.then_some("PFC works in one direction only"));
            warnings.extend(faults.map(|fault| format!("{}: {fault}", port.identity)));
        }
        warnings.dedup();
        Ok(Self { toml, warnings })
    }

    /// Ready for [`crate::Host::apply`].
    pub fn profile(&self) -> Result<Profile> {
        Profile::parse(&self.toml, "from the switch")
    }
}

fn head(ports: &[&SwitchPort], values: &[&Values], given: &Given) -> String {
    let mut names: Vec<_> = ports.iter().map(|port| port.identity.to_string()).collect();
    names.dedup();
    // A host whose DSCP map cannot be read still has the usual one.
    let is_usual = |values: &&Values| {
        !values.contains_key(keys::PRIORITY.name())
            || keys::PRIORITY.among(values) == keys::DSCP.among(values).map(|dscp| dscp / 8)
    };
    let mut optional = vec![keys::CABLE_LENGTH.name(), "cnp.*", "ecn.*"];
    optional.extend(values.iter().all(is_usual).then_some(keys::PRIORITY.name()));
    format!(
        "# Matches {}.\noptional = {optional:?}\n{}",
        names.join(", "),
        Profile::toml_lines(&given.for_host(true))
    )
}

/// The settings for one port. With the `host`, what already fits is kept.
pub(super) fn values(
    port: &SwitchPort,
    given: &Given,
    host: Option<Port>,
) -> Result<Values, Detail> {
    let switch = &port.settings;
    let pfc = given
        .pfc()
        .or(switch.pfc_in_effect())
        .ok_or_else(|| ask("which priorities have PFC", keys::PFC, &["3", "none"]))?;
    let mut values = Values::new();
    keys::PFC.put(&mut values, Priorities::from_mask(pfc.0));
    if !pfc.is_empty() {
        keys::PAUSE.put(&mut values, Pause::Off);
    } else if let Some((rx, tx)) = switch.link_pause_rx.get().zip(switch.link_pause_tx.get()) {
        keys::PAUSE.put(&mut values, Pause::of(tx, rx));
    }
    if let Some((dscp, priority)) = marking(switch, pfc, given)? {
        keys::TRUST.put(&mut values, Trust::Dscp);
        keys::DSCP.put(&mut values, dscp);
        priority.inspect(|&priority| keys::PRIORITY.put(&mut values, priority));
        if let Some((cnp, route, CnpService::Shared | CnpService::Strict)) =
            best_cnp(switch, Route::of(switch, Some(dscp), false))
        {
            keys::CNP_DSCP.put(&mut values, cnp);
            route
                .host_priority()
                .inspect(|&priority| keys::CNP_PRIORITY.put(&mut values, priority));
        }
    }
    let priority = keys::PRIORITY.among(&values).unwrap_or(0);
    for key in [keys::ECN_RP, keys::ECN_NP] {
        if let Some(enabled) = host
            .and_then(|host| host.get(key).known())
            .filter(|enabled| !enabled.contains(priority))
        {
            key.put(
                &mut values,
                Priorities::from_mask(enabled.mask() | 1 << priority),
            );
        }
    }
    let own_mtu = host.and_then(|host| host.get(keys::MTU).known());
    let mtu = match switch.mtu {
        Fact::Stated(limit) => own_mtu
            .is_none_or(|own| own > limit || roce_mtu(own) < roce_mtu(limit))
            .then_some(limit),
        // A default is reason to lower an MTU that cannot work, but not to raise one that does.
        Fact::Assumed(limit) => own_mtu.is_some_and(|own| own > limit).then_some(limit),
        Fact::Unknown => None,
    };
    mtu.inspect(|&limit| keys::MTU.put(&mut values, fitting_mtu(limit)));
    if let Fact::Stated(metres @ 1..=999) = switch.cable_length_m
        && !pfc.is_empty()
        && (port.identity.os, metres) != (Some(Os::Cumulus), CUMULUS_DEFAULT_CABLE_M)
    {
        keys::CABLE_LENGTH.put(&mut values, metres);
    }
    values.extend(given.for_host(false));
    Ok(values)
}

pub(super) fn fitting_mtu(switch: u32) -> u32 {
    switch.min(USUAL_MTU)
}

fn ask<T>(what: &str, key: Key<T>, examples: &[&str]) -> Detail {
    let option = |value| format!("`--set {}`", assignment(key, value));
    let options = examples.iter().map(option).collect::<Vec<_>>().join(" or ");
    let why = format!(
        "the input does not say {what}; add more of the switch's output, or give {options}"
    );
    Detail::from(why).with_key(key)
}

/// RoCE's DSCP and priority on a port with this PFC. `None` if the switch has no use for a marking.
pub(super) fn marking(
    switch: &Settings,
    pfc: Set8,
    given: &Given,
) -> Result<Option<(u8, Option<u8>)>, Detail> {
    if given.dscp().is_none() && switch.trust.get().is_some_and(|trust| !trust.dscp) {
        if pfc.is_empty() {
            return Ok(None);
        } else if Route::of(switch, None, false).lossless != Some(true) {
            return Err("the switch port has PFC but does not trust DSCP, so untagged RoCE cannot be lossless; make it trust DSCP".into());
        }
    }
    let dscp = given.dscp().map_or_else(|| choose_dscp(switch, pfc), Ok)?;
    let advertised = switch
        .roce_priority
        .get()
        .filter(|&priority| pfc.is_empty() || pfc.contains(priority));
    let priority = keys::PRIORITY
        .among(&given.0)
        .or(Route::of(switch, Some(dscp), false).host_priority())
        .or(advertised)
        .or(only(pfc));
    if priority.is_none() && !pfc.is_empty() {
        return Err(ask(
            &format!("which of the priorities {pfc} carries RoCE"),
            keys::PRIORITY,
            &["N"],
        ));
    }
    Ok(Some((dscp, priority)))
}

fn only(set: Set8) -> Option<u8> {
    set.iter().next().filter(|_| set.0.is_power_of_two())
}

fn choose_dscp(switch: &Settings, pfc: Set8) -> Result<u8, Detail> {
    if switch.mode.get() == Some(Mode::LossyMultiTc) && switch.roce_dscp.get().is_none() {
        return Err(ask(
            "which of lossy-multi-tc's data classes (DSCP 1-6) is yours",
            keys::DSCP,
            &["N"],
        ));
    }
    let route = |dscp| Route::of(switch, Some(dscp), false);
    let serves = |route: Route| {
        if pfc.is_empty() {
            route.marks_ecn
        } else {
            route.pause_priority.map(|priority| pfc.contains(priority))
        }
    };
    if let Some(named) = switch
        .roce_dscp
        .get()
        .filter(|&named| pfc.is_empty() || serves(route(named)) != Some(false))
    {
        return Ok(named);
    }
    let mut fitting: Vec<_> = (0..64)
        .filter(|&dscp| serves(route(dscp)) == Some(true))
        .collect();
    if fitting
        .iter()
        .any(|&dscp| route(dscp).marks_ecn == Some(true))
    {
        fitting.retain(|&dscp| route(dscp).marks_ecn == Some(true));
    }
    // Any DSCP of one lossless priority does as well as another. Between priorities only the switch can choose.
    let priorities: Set8 = fitting
        .iter()
        .filter_map(|&dscp| route(dscp).host_priority())
        .collect();
    let usual = route(USUAL_DSCP)
        .host_priority()
        .filter(|_| fitting.contains(&USUAL_DSCP));
    let favoured = [switch.roce_priority.get(), usual, Some(USUAL_PRIORITY)]
        .into_iter()
        .flatten()
        .find(|&priority| priorities.contains(priority));
    let priority = favoured
        .or(only(priorities))
        .ok_or_else(|| match priorities.is_empty() {
            true => ask(
                if pfc.is_empty() {
                    "which DSCP RoCE should use"
                } else {
                    "which DSCP reaches a PFC priority"
                },
                keys::DSCP,
                &["N"],
            ),
            false => ask(
                &format!("which of the priorities {priorities} is meant for RoCE"),
                keys::DSCP,
                &["N"],
            ),
        })?;
    fitting.retain(|&dscp| route(dscp).host_priority() == Some(priority));
    Ok([USUAL_DSCP, priority * 8 + 2]
        .into_iter()
        .find(|dscp| fitting.contains(dscp))
        .unwrap_or(fitting[0]))
}
