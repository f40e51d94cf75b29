//! What a reader hands over.

use std::sync::Arc;

use crate::{Identity, Os, Settings};

/// How far an input is trusted. The later wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Config,
    SwitchState,
    /// Above the switch-wide view, which does not show a port's own profiles.
    PortConfig,
    Lldp,
    PortState,
}

/// What one input says about one port or, without a port, about all.
pub(crate) struct Record {
    pub rank: Rank,
    pub hostname: Option<String>,
    pub port: Option<String>,
    pub os: Option<Os>,
    pub details: Option<Box<Identity>>,
    pub settings: Arc<Settings>,
    pub source: Option<Arc<str>>,
}

impl Record {
    pub fn new(
        rank: Rank,
        hostname: Option<String>,
        port: Option<String>,
        os: Option<Os>,
        settings: Arc<Settings>,
    ) -> Self {
        Self {
            rank,
            hostname,
            port,
            os,
            details: None,
            settings,
            source: None,
        }
    }

    pub fn details(&mut self) -> &mut Identity {
        self.details.get_or_insert_default()
    }

    pub fn from(self, source: &Arc<str>) -> Self {
        Self {
            source: Some(Arc::clone(source)),
            ..self
        }
    }

    /// About the bytes that it takes, its place in the index included.
    pub fn weight(&self) -> usize {
        let text = |text: &Option<String>| text.as_ref().map_or(0, |text| 32 + text.len());
        let details = self.details.as_deref().map_or(0, |it| {
            let names = [
                &it.alias,
                &it.bond,
                &it.pfc_profile,
                &it.mapping_profile,
                &it.ecn_profile,
            ];
            let neighbor = it
                .neighbor
                .as_ref()
                .map_or(0, |end| end.name.len() + end.port.len());
            size_of::<Identity>() + names.map(text).iter().sum::<usize>() + neighbor
        });
        let it = &self.settings;
        let maps = [
            &it.dscp_priority,
            &it.pcp_priority,
            &it.priority_group,
            &it.priority_class,
        ];
        let settings = size_of::<Settings>()
            + 16 * maps.iter().flat_map(|map| map.iter()).count()
            + it.contradictions
                .iter()
                .map(|text| 64 + text.len())
                .sum::<usize>();
        2 * (size_of::<Self>() + text(&self.hostname) + text(&self.port))
            + details
            + settings / Arc::strong_count(it)
    }

    pub fn is_on(&self, hostname: Option<&str>) -> bool {
        self.hostname
            .as_deref()
            .zip(hostname)
            .is_none_or(|(own, wanted)| same_host(own, wanted))
    }
}

/// Whether two names are one machine's, with or without its domain.
pub fn same_host(a: &str, b: &str) -> bool {
    a.split('.')
        .zip(b.split('.'))
        .all(|(a, b)| a.eq_ignore_ascii_case(b))
}
