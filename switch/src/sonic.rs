//! SONiC's `config_db.json`, whole or in parts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use crate::budget::Budget;
use crate::document::scalar;
use crate::error::{Invalid, Parsed};
use crate::record::{Rank, Record};
use crate::text::printable;
use crate::{Fact, FactMap, Link, Os, Schedule, Set8, Settings, Trust, range, value};

/// The only tables that are kept. Others hold secrets.
const TABLES: [&str; 15] = [
    "PORT",
    "PORT_QOS_MAP",
    "QUEUE",
    "SCHEDULER",
    "WRED_PROFILE",
    "DSCP_TO_TC_MAP",
    "DOT1P_TO_TC_MAP",
    "TC_TO_QUEUE_MAP",
    "TC_TO_PRIORITY_GROUP_MAP",
    "CABLE_LENGTH",
    "PFC_WD",
    "DEVICE_NEIGHBOR",
    "DEVICE_METADATA",
    "PORTCHANNEL",
    "PORTCHANNEL_MEMBER",
];
/// What a row takes before its fields.
const ROW_BYTES: usize = 640;
/// Some platforms have more than eight classes and queues.
const MAX_CLASS: u8 = 63;

type Fields = BTreeMap<String, String>;
/// The maps parsed so far, by table and name. Most ports share theirs.
type Maps<'a> = BTreeMap<(&'static str, &'a str), FactMap<u8>>;

/// Table, then key, then field.
#[derive(Default)]
pub struct Database(BTreeMap<&'static str, BTreeMap<String, Fields>>);

impl Database {
    /// Takes the tables of interest, nested or in the flat `TABLE|key` form of a database dump.
    pub fn parse(document: &Value, budget: &mut Budget) -> Parsed<Option<Self>> {
        let mut database = Self::default();
        for (name, content) in document.as_object().into_iter().flatten() {
            let (table, key) = name
                .split_once('|')
                .map_or((name.as_str(), None), |(table, key)| (table, Some(key)));
            let Some(table) = TABLES.into_iter().find(|&known| known == table) else {
                continue;
            };
            let entries = content
                .as_object()
                .ok_or_else(|| Invalid::new("expected an object").within(table))?;
            let rows = database.0.entry(table).or_default();
            let inserted = match key {
                Some(key) => insert(
                    table,
                    rows,
                    key,
                    content.get("value").unwrap_or(content),
                    budget,
                ),
                None => entries
                    .iter()
                    .try_for_each(|(key, fields)| insert(table, rows, key, fields, budget)),
            };
            inserted.map_err(|error| error.within(table))?;
        }
        Ok((!database.0.is_empty()).then_some(database))
    }

    pub fn hostname(&self) -> Option<String> {
        self.field("DEVICE_METADATA", "localhost", "hostname")
            .map(printable)
    }

    /// Adds a further file, as `config load` would.
    pub fn merge(&mut self, other: Self) {
        for (table, rows) in other.0 {
            let known = self.0.entry(table).or_default();
            rows.into_iter()
                .for_each(|(key, fields)| known.entry(key).or_default().extend(fields));
        }
    }

    pub fn records(&self, budget: &mut Budget) -> Parsed<Vec<Record>> {
        let keys = |table| self.0.get(table).into_iter().flat_map(BTreeMap::keys);
        let ports: BTreeSet<_> = keys("PORT")
            .chain(keys("PORT_QOS_MAP"))
            .filter(|port| *port != "global")
            .collect();
        if ports.len() > range::MAX_PORTS {
            return Err(Invalid::new(format!(
                "more than {} ports",
                range::MAX_PORTS
            )));
        }
        let bonds: BTreeMap<_, _> = keys("PORTCHANNEL_MEMBER")
            .filter_map(|key| key.split_once('|'))
            .map(|(bond, port)| (port, bond))
            .collect();
        let cables = self
            .0
            .get("CABLE_LENGTH")
            .into_iter()
            .flat_map(BTreeMap::values)
            .flatten()
            .collect::<BTreeMap<_, _>>();
        let mut maps = Maps::new();
        let mut record = |port: &String| {
            let bond = bonds.get(port.as_str()).copied();
            let mut settings = self.settings(port, bond, &mut maps)?;
            let cable = cables
                .get(port)
                .map(|length| value::metres(length))
                .transpose();
            settings.cable_length_m = cable.map_err(|error| error.within("CABLE_LENGTH"))?.into();
            let mut record = Record::new(
                Rank::Config,
                self.hostname(),
                Some(printable(port)),
                Some(Os::Sonic),
                Arc::new(settings),
            );
            let name = |table, field| self.field(table, port, field).map(printable);
            let details = record.details();
            details.alias = name("PORT", "alias");
            details.bond = bond.map(printable);
            details.mapping_profile = self.map_name(port, "dscp_to_tc_map").map(printable);
            details.neighbor = name("DEVICE_NEIGHBOR", "name")
                .zip(name("DEVICE_NEIGHBOR", "port"))
                .map(|(name, port)| Link { name, port });
            budget.spend(record.weight())?;
            Ok(record)
        };
        ports
            .into_iter()
            .map(|port| record(port).map_err(|error: Invalid| error.within(port)))
            .collect()
    }

    fn settings<'a>(
        &'a self,
        port: &str,
        bond: Option<&str>,
        maps: &mut Maps<'a>,
    ) -> Parsed<Settings> {
        // An absent table means "none" in a whole configuration, and nothing in a part of one.
        let whole = self.0.contains_key("DEVICE_METADATA") && self.0.contains_key("PORT");
        let covers = |table| whole || self.0.contains_key(table);
        let mut settings = Settings {
            dscp_priority: self.map(port, "dscp_to_tc_map", "DSCP_TO_TC_MAP", maps)?,
            pcp_priority: self.map(port, "dot1p_to_tc_map", "DOT1P_TO_TC_MAP", maps)?,
            priority_class: self.map(port, "tc_to_queue_map", "TC_TO_QUEUE_MAP", maps)?,
            priority_group: self.map(port, "tc_to_pg_map", "TC_TO_PRIORITY_GROUP_MAP", maps)?,
            ..Settings::default()
        };
        if settings.priority_class.is_empty() {
            settings.priority_class = FactMap::assumed((0..8).map(|class| (class, class)));
        }
        if covers("PORT_QOS_MAP") {
            let pfc = self
                .parsed("PORT_QOS_MAP", port, "pfc_enable", value::set8)?
                .unwrap_or_default();
            settings.pfc_priorities = Fact::Stated(pfc);
            settings.pfc_tx = Fact::Stated(!pfc.is_empty());
            settings.pfc_rx =
                Fact::Stated(!pfc.is_empty() || self.field("PORT", port, "pfc_asym") == Some("on"));
        }
        let [pcp, dscp] =
            ["dot1p_to_tc_map", "dscp_to_tc_map"].map(|map| self.map_name(port, map).is_some());
        settings.trust = (pcp || dscp).then_some(Trust { pcp, dscp }).into();
        if covers("QUEUE") {
            self.queues(port, &mut settings)?;
        }
        let bond_mtu = bond
            .map(|bond| self.parsed("PORTCHANNEL", bond, "mtu", value::mtu))
            .transpose()?
            .flatten();
        settings.mtu = match bond_mtu.or(self.parsed("PORT", port, "mtu", value::mtu)?) {
            None if self.row("PORT", port).is_some() => Fact::Assumed(9100),
            stated => stated.into(),
        };
        settings.watchdog = covers("PFC_WD")
            .then(|| self.row("PFC_WD", port).is_some())
            .into();
        Ok(settings)
    }

    fn queues(&self, port: &str, settings: &mut Settings) -> Parsed<()> {
        let mut marking = Some(Set8::default());
        for queue in 0..8 {
            let key = format!("{port}|{queue}");
            if let Some(profile) = self.field("QUEUE", &key, "wred_profile").map(reference) {
                // Traffic that no policer has coloured is green.
                let marks = |ecn: &str| ecn == "ecn_all" || ecn.contains("green");
                match self
                    .row("WRED_PROFILE", profile)
                    .map(|fields| fields.get("ecn").is_some_and(|ecn| marks(ecn)))
                {
                    Some(marks) => {
                        marking = marking.map(|set| Set8(set.0 | u8::from(marks) << queue))
                    }
                    None => marking = None,
                }
            }
            let Some(scheduler) = self.field("QUEUE", &key, "scheduler").map(reference) else {
                continue;
            };
            if self
                .field("SCHEDULER", scheduler, "type")
                .is_some_and(|kind| kind.eq_ignore_ascii_case("STRICT"))
            {
                settings.class_schedule.state(queue, Schedule::Strict);
            } else if let Some(weight) = self.parsed("SCHEDULER", scheduler, "weight", |text| {
                value::up_to(text, 255)
            })? {
                settings
                    .class_schedule
                    .state(queue, Schedule::Weight(weight));
            }
        }
        settings.ecn_classes = marking.into();
        Ok(())
    }

    fn map_name(&self, port: &str, field: &str) -> Option<&str> {
        [port, "global"]
            .into_iter()
            .find_map(|key| self.field("PORT_QOS_MAP", key, field))
            .map(reference)
    }

    fn map<'a>(
        &'a self,
        port: &str,
        field: &str,
        table: &'static str,
        maps: &mut Maps<'a>,
    ) -> Parsed<FactMap<u8>> {
        let Some(name) = self.map_name(port, field) else {
            return Ok(FactMap::default());
        };
        if let Some(map) = maps.get(&(table, name)) {
            return Ok(map.clone());
        }
        let mut map = FactMap::default();
        for (from, to) in self.row(table, name).into_iter().flatten() {
            let [from, to] = [from, to]
                .map(|text| value::up_to(text, MAX_CLASS).map_err(|error| error.within(table)));
            map.state(from?, to?);
        }
        maps.insert((table, name), map.clone());
        Ok(map)
    }

    fn row(&self, table: &str, key: &str) -> Option<&Fields> {
        self.0.get(table)?.get(key)
    }

    fn field(&self, table: &str, key: &str, field: &str) -> Option<&str> {
        self.row(table, key)?
            .get(field)
            .map(String::as_str)
            .filter(|text| !text.is_empty())
    }

    fn parsed<T>(
        &self,
        table: &str,
        key: &str,
        field: &str,
        parse: impl Fn(&str) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        self.field(table, key, field)
            .map(parse)
            .transpose()
            .map_err(|error| error.within(&format!("{table} {field}")))
    }
}

/// `AZURE` from `AZURE` or from the older `[DSCP_TO_TC_MAP|AZURE]`.
fn reference(text: &str) -> &str {
    text.strip_prefix('[')
        .and_then(|text| text.strip_suffix(']')?.split_once('|'))
        .map_or(text, |(_, name)| name)
}

/// Stores one entry under each key that it stands for, as in `Ethernet0,Ethernet4|3-4`.
fn insert(
    table: &str,
    rows: &mut BTreeMap<String, Fields>,
    key: &str,
    entry: &Value,
    budget: &mut Budget,
) -> Parsed<()> {
    let text = |value: &Value| match value {
        Value::Array(items) => Some(
            items
                .iter()
                .filter_map(scalar)
                .collect::<Vec<_>>()
                .join(","),
        ),
        _ => scalar(value),
    };
    let fields = entry
        .as_object()
        .ok_or_else(|| Invalid::new("expected an object for each key"))?;
    let fields: Fields = fields
        .iter()
        .filter(|(field, _)| {
            *field != "NULL" && (table != "DEVICE_METADATA" || *field == "hostname")
        })
        .filter_map(|(field, value)| Some((printable(field), printable(&text(value)?))))
        .collect();
    let (ports, suffixes) = match key.rsplit_once('|') {
        Some((ports, queues)) if table == "QUEUE" => (
            ports,
            range::numbers(queues, MAX_CLASS)?
                .iter()
                .map(|queue| format!("|{queue}"))
                .collect(),
        ),
        _ => (key, vec![String::new()]),
    };
    for port in ports.split(',').map(printable) {
        for suffix in &suffixes {
            budget.spend(ROW_BYTES + port.len())?;
            budget.keep(fields.keys().chain(fields.values()))?;
            rows.entry(format!("{port}{suffix}"))
                .or_default()
                .extend(fields.clone());
        }
    }
    Ok(())
}
