//! RoCE's class as later profiles give it, which an earlier one's `"roce"` and `priority` follow.

use super::resolve::{self, ROCE};
use super::{Layer, Profile, Source, Wanted};
use crate::Device;
use crate::keys::{DSCP, DSCP_MAP, PRIORITY, TOS};

#[derive(Default)]
pub(crate) struct Marking(Layer);

fn is_class(key: &str) -> bool {
    key == TOS.name() || key == DSCP.name()
}

impl Marking {
    /// DSCP 0 is no marking, and must not draw PFC onto the priority of all unmarked traffic.
    pub fn is_marked(&self) -> bool {
        let value = |key: &str| self.0.get(key)?.value.int();
        let dscp = value(DSCP.name()).or(value(TOS.name()).map(|tos| tos >> 2));
        dscp.is_some_and(|dscp| dscp != 0)
    }

    fn has_class(&self) -> bool {
        self.0.keys().any(|key| is_class(key))
    }

    /// Adds what one part of a profile says of a port, beneath all that it has. `false` if that is nothing.
    pub fn add_below(
        &mut self,
        profile: &Profile,
        source: Source,
        port: &Device,
        rdma: Option<&Device>,
        is_kept: impl Fn(&str) -> bool,
    ) -> bool {
        let count = self.0.len();
        for layer in Vec::from_iter(profile.layers_for(port, rdma))
            .into_iter()
            .rev()
        {
            let has_class = self.has_class();
            let counts = |key: &str| match is_class(key) {
                true => !has_class && is_kept(TOS.name()),
                false => {
                    (key == PRIORITY.name() || DSCP_MAP.entry_of(key).is_some()) && is_kept(key)
                }
            };
            for (key, entry) in layer
                .iter()
                .filter(|(key, entry)| entry.source == source && counts(key))
            {
                self.0.entry(key.clone()).or_insert_with(|| entry.clone());
            }
        }
        self.0.len() > count
    }
}

impl Profile {
    /// Whether one part has a value that depends on the class.
    pub(crate) fn follows_class(&self, source: Source) -> bool {
        let mut own = self.entries().filter(|(_, entry)| entry.source == source);
        own.any(|(key, entry)| key == PRIORITY.name() || entry.value.text() == Some(ROCE))
    }

    /// What it wants of a port, as if `later` had been set over it. None of that counts as its
    /// part `source`. `None` where the two contradict each other.
    pub(crate) fn for_port_under(
        &self,
        later: &Marking,
        source: Source,
        port: &Device,
        rdma: Option<&Device>,
    ) -> Option<Wanted> {
        let mut later = later.0.clone();
        let other = if source == Source::Set {
            Source::File
        } else {
            Source::Set
        };
        later.values_mut().for_each(|entry| entry.source = other);
        resolve::resolve(self.layers_for(port, rdma).chain([&later])).ok()
    }
}
