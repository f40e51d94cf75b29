//! From an NVUE configuration to its ports: the mode's defaults, then the `default-global`
//! profiles, then the profiles bound to the port or to its bond.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Config, defaults};
use crate::Fact::{self, Assumed, Stated};
use crate::budget::Budget;
use crate::error::Parsed;
use crate::record::{Rank, Record};
use crate::text::printable;
use crate::{Mode, Os, Schedule, Set8, Settings, value};

const GLOBAL: &str = "default-global";
const KINDS: [&str; 6] = [
    "pfc",
    "mapping",
    "congestion-control",
    "link-pause",
    "egress-scheduler",
    "egress-queue-mapping",
];

impl Config {
    pub fn records(&self, hostname: &Option<String>, budget: &mut Budget) -> Parsed<Vec<Record>> {
        let mode = self.mode();
        let global = Arc::new(self.global(mode));
        let record = |rank, port: Option<&String>, settings| {
            Record::new(
                rank,
                hostname.clone(),
                port.cloned(),
                Some(Os::Cumulus),
                settings,
            )
        };
        let is_closed = self.whole && self.lists_ports;
        let mut records =
            Vec::from_iter((!is_closed).then(|| record(Rank::Config, None, Arc::clone(&global))));
        let members = |bond| {
            self.members(&format!("interface {bond} bond member"))
                .map(move |port| (port, bond))
                .collect::<Vec<_>>()
        };
        let bonds: HashMap<_, _> = self.interfaces.iter().flat_map(members).collect();
        for port in &self.interfaces {
            let bond = bonds.get(port.as_str()).copied();
            if !port.starts_with("swp") && members(port).is_empty() {
                continue;
            }
            let bound = |kind: &str| {
                let mut owners = std::iter::once(port).chain(bond);
                owners.find_map(|owner| {
                    self.get(&format!("interface {owner} qos {kind} profile"), |name| {
                        Ok(name.to_string())
                    })
                })
            };
            let mut own = Settings {
                mtu: self
                    .get(
                        &format!("interface {} link mtu", bond.unwrap_or(port)),
                        value::mtu,
                    )
                    .into(),
                watchdog: self
                    .get(
                        &format!("interface {port} qos pfc-watchdog state"),
                        value::boolean,
                    )
                    .into(),
                ..Settings::default()
            };
            for kind in KINDS {
                if let Some(profile) =
                    bound(kind).filter(|profile| profile != GLOBAL || kind == "link-pause")
                {
                    self.profile(kind, &profile, mode.get(), &mut own);
                    if profile != GLOBAL
                        && self
                            .get(&format!("qos {kind} {profile}"), |_| Ok(()))
                            .is_none()
                    {
                        own.contradictions.push(format!(
                            "the port uses {kind} profile {}, which the input does not define",
                            printable(&profile)
                        ));
                    }
                }
            }
            let mut own = record(Rank::PortConfig, Some(port), Arc::new(own));
            let details = own.details();
            details.bond = bond.cloned();
            [
                details.pfc_profile,
                details.mapping_profile,
                details.ecn_profile,
            ] = ["pfc", "mapping", "congestion-control"]
                .map(|kind| bound(kind).as_deref().map(printable));
            let shared = is_closed.then(|| record(Rank::Config, Some(port), Arc::clone(&global)));
            for record in [own].into_iter().chain(shared) {
                budget.spend(record.weight())?;
                records.push(record);
            }
        }
        Ok(records)
    }

    fn mode(&self) -> Fact<Mode> {
        match self.get("qos roce state", |state| {
            Ok(value::boolean(state).unwrap_or(false))
        }) {
            Some(true) => self
                .get("qos roce mode", value::mode)
                .map_or(Assumed(Mode::Lossless), Stated),
            Some(false) => Stated(Mode::Off),
            None if self.whole && self.has_system => Stated(Mode::Off),
            None if self.whole => Assumed(Mode::Off),
            None => Fact::Unknown,
        }
    }

    /// Without a mode the input is a fragment, and nothing is assumed about the rest.
    fn global(&self, mode: Fact<Mode>) -> Settings {
        let defaults = |mode| Settings {
            mtu: Assumed(defaults::MTU),
            watchdog: Assumed(false),
            ..defaults::of_mode(mode)
        };
        let mut settings = Settings {
            mode,
            ..mode.get().map(defaults).unwrap_or_default()
        };
        set(
            &mut settings.cable_length_m,
            self.get("qos roce cable-length", value::metres),
        );
        for kind in KINDS {
            let exists = |key| {
                self.get(&format!("qos {kind} {GLOBAL} {key}"), value::boolean)
                    .is_some()
            };
            if kind != "link-pause" || exists("rx") || exists("tx") {
                self.profile(kind, GLOBAL, mode.get(), &mut settings);
            }
        }
        settings
    }

    fn profile(&self, kind: &str, name: &str, mode: Option<Mode>, settings: &mut Settings) {
        let path = format!("qos {kind} {name}");
        let flag = |key| self.get(&format!("{path} {key}"), value::boolean);
        let numbers = |by| {
            self.members(&format!("{path} {by}"))
                .filter_map(|number| number.parse::<u8>().ok())
                .collect::<Vec<_>>()
        };
        let map = |by, to, map: &mut crate::FactMap<u8>| {
            for from in numbers(by) {
                if let Some(to) = self.get(&format!("{path} {by} {from} {to}"), value::priority) {
                    map.state(from, to);
                }
            }
        };
        match kind {
            "pfc" => {
                let priorities: Set8 = numbers("switch-priority").into_iter().collect();
                if !priorities.is_empty() {
                    settings.pfc_priorities = Stated(priorities);
                    if mode.is_some() {
                        (settings.pfc_rx, settings.pfc_tx) = (Assumed(true), Assumed(true));
                        if settings.cable_length_m == Fact::Unknown {
                            settings.cable_length_m = Assumed(defaults::CABLE_LENGTH_M);
                        }
                    }
                }
                set(&mut settings.pfc_rx, flag("rx"));
                set(&mut settings.pfc_tx, flag("tx"));
            }
            "link-pause" => {
                [settings.link_pause_rx, settings.link_pause_tx] =
                    ["rx", "tx"].map(|key| flag(key).map_or(Assumed(true), Stated));
            }
            "mapping" => {
                set(
                    &mut settings.trust,
                    self.get(&format!("{path} trust"), value::trust),
                );
                set(
                    &mut settings.default_priority,
                    self.get(&format!("{path} port-default-sp"), value::priority),
                );
                if mode == Some(Mode::Off) && settings.trust.get().is_some_and(|trust| trust.dscp) {
                    settings.dscp_priority = defaults::dscp_by_eights();
                }
                map("dscp", "switch-priority", &mut settings.dscp_priority);
                map("pcp", "switch-priority", &mut settings.pcp_priority);
            }
            "egress-queue-mapping" => map(
                "switch-priority",
                "traffic-class",
                &mut settings.priority_class,
            ),
            "egress-scheduler" => {
                for class in numbers("traffic-class") {
                    let path = format!("{path} traffic-class {class}");
                    let strict = self
                        .get(&format!("{path} mode"), value::schedule)
                        .filter(|&mode| mode == Schedule::Strict);
                    if let Some(schedule) =
                        strict.or_else(|| self.get(&format!("{path} bw-percent"), value::schedule))
                    {
                        settings.class_schedule.state(class, schedule);
                    }
                }
            }
            _ => self.ecn(
                &path,
                numbers("traffic-class").into_iter().collect(),
                name == GLOBAL,
                settings,
            ),
        }
        set(
            &mut settings.cable_length_m,
            self.get(&format!("{path} cable-length"), value::metres),
        );
    }

    /// A listed class marks unless told not to. The global profile leaves the mode's other classes alone.
    fn ecn(&self, path: &str, listed: Set8, is_global: bool, settings: &mut Settings) {
        let marks = |class: &u8| {
            self.get(&format!("{path} traffic-class {class} ecn"), value::boolean) != Some(false)
        };
        let marking: Set8 = listed.iter().filter(marks).collect();
        let others = settings.ecn_classes.get().unwrap_or_default().0 & !listed.0;
        if !listed.is_empty() {
            settings.ecn_classes = if is_global {
                Assumed(Set8(marking.0 | others))
            } else {
                Stated(marking)
            };
        }
    }
}

fn set<T>(fact: &mut Fact<T>, stated: Option<T>) {
    if let Some(value) = stated {
        *fact = Stated(value);
    }
}
