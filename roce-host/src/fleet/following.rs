//! Which profiles the hosts follow. Equal settings today say nothing of the next boot.

use std::collections::BTreeMap;

use super::report::Census;
use super::scan::Scan;
use crate::profile::Source;
use crate::{Profile, ProfileVersion};

pub(super) struct Following {
    /// The name and hash of the file, or else the preset, that the fleet is compared with.
    wanted: Option<(String, String)>,
    /// Without one: the hosts' names, by all that they follow.
    hosts: BTreeMap<String, Vec<String>>,
}

impl Following {
    pub fn new(profile: Option<&Profile>) -> Self {
        let label = |profile: &Profile| {
            let named = profile.parts().filter(|(source, _)| *source != Source::Set);
            let (source, name) = named.last()?;
            Some((name.to_owned(), profile.hash(source)))
        };
        Self {
            wanted: profile.and_then(label),
            hosts: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, scan: &Scan, census: &mut Census) {
        let Some(profiles) = &scan.profiles else {
            return;
        };
        let note = match &self.wanted {
            _ if profiles.is_empty() => {
                "follows no profile, so nothing comes back after a reboot".into()
            }
            // The same text may be in `/etc`, or have been given another name.
            Some((_, hash)) if profiles.iter().any(|profile| profile.hash == *hash) => return,
            Some((name, _)) => match profiles.iter().find(|profile| profile.name == *name) {
                Some(other) => format!("follows another version of {}", label(other)),
                None => format!("does not follow {name}, but {}", labels(profiles)),
            },
            None => {
                let hosts = self.hosts.entry(labels(profiles)).or_default();
                return hosts.push(scan.hostname.clone());
            }
        };
        census.note(&note, &scan.hostname);
    }

    pub fn finish(self, census: &mut Census) {
        for (labels, hosts) in self.hosts.iter().filter(|_| self.hosts.len() > 1) {
            let note = format!("follows {labels}");
            hosts.iter().for_each(|host| census.note(&note, host));
        }
    }
}

fn label(profile: &ProfileVersion) -> String {
    format!("{} ({:.12})", profile.name, profile.hash)
}

fn labels(profiles: &[ProfileVersion]) -> String {
    Vec::from_iter(profiles.iter().map(label)).join(", ")
}
