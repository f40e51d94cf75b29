//! The selectors of sections and exclusions.

use wildmatch::WildMatch;

use crate::{Device, Topology, text};

/// Picks ports by wildcard patterns. Every field that is given must match one of its patterns.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Matcher {
    pub name: Vec<String>,
    pub pci: Vec<String>,
    pub name_or_pci: Vec<String>,
    pub model: Vec<String>,
    /// Where it was written.
    pub origin: String,
}

fn names<'a>(port: &'a Device, rdma: Option<&'a Device>) -> Vec<&'a str> {
    let devices = [port].into_iter().chain(&port.twins).chain(rdma);
    let names = devices.flat_map(|it| [Some(&it.name), it.bond.as_ref(), it.netdev.as_ref()]);
    names.flatten().map(String::as_str).collect()
}

fn addresses(port: &Device) -> Vec<&str> {
    let spellings = port
        .functions()
        .flat_map(|it| [Some(&*it.pci), it.pci.strip_prefix("0000:")]);
    spellings.flatten().collect()
}

fn fits(pattern: &str, texts: &[&str]) -> bool {
    let pattern = WildMatch::new_case_insensitive(pattern);
    texts.iter().any(|text| pattern.matches(text))
}

impl Matcher {
    pub fn matches(&self, port: &Device, rdma: Option<&Device>) -> bool {
        let any = |patterns: &[String], texts: &[&str]| {
            patterns.is_empty() || patterns.iter().any(|pattern| fits(pattern, texts))
        };
        let (names, addresses) = (names(port, rdma), addresses(port));
        any(&self.name, &names)
            && any(&self.pci, &addresses)
            && any(&self.model, &[&port.model])
            && any(&self.name_or_pci, &[names, addresses].concat())
    }

    /// Whether it picks this port by its very name or address, and not by a wildcard or a model.
    pub fn spells_out(&self, port: &Device, rdma: Option<&Device>) -> bool {
        let spellings = [names(port, rdma), addresses(port)].concat();
        let mut patterns = self.name.iter().chain(&self.pci);
        self.matches(port, rdma)
            && patterns.any(|it| spellings.iter().any(|own| own.eq_ignore_ascii_case(it)))
    }

    /// A remark on each name or address that no port has. Models differ between hosts on purpose.
    pub fn misses(&self, topology: &Topology) -> Vec<String> {
        let spellings = |port| [names(port, topology.rdma_of(port)), addresses(port)].concat();
        let known: Vec<_> = topology.ports.iter().flat_map(spellings).collect();
        let patterns = [&self.name, &self.pci, &self.name_or_pci]
            .into_iter()
            .flatten();
        let remark = |pattern: &String| {
            let is_named = |rdma: &&Device| {
                rdma.is_virtual() && fits(pattern, &[names(rdma, None), addresses(rdma)].concat())
            };
            match topology
                .rdma
                .iter()
                .filter(is_named)
                .find_map(|vf| topology.port_of(vf))
            {
                _ if fits(pattern, &known) => None,
                Some(port) => Some(format!(
                    "`{pattern}` names a VF or SF, which follows its port; did you mean `{}`?",
                    port.name
                )),
                None if topology.ports.is_empty() => None,
                None => Some(format!(
                    "`{pattern}` matches no port{}",
                    text::suggestion(pattern, known.iter().copied())
                )),
            }
        };
        patterns
            .filter_map(remark)
            .map(|remark| format!("{}: {remark}", self.origin))
            .collect()
    }
}
