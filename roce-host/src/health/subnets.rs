//! Rails that share an IPv4 subnet. By default Linux answers ARP for any of its addresses on every
//! port, and sends all replies through the first.

use std::collections::BTreeMap;

use super::rails::Address;
use super::{Code, Exam, Finding, Node, Severity};
use crate::kernel::address::{SourceRules, Subnet};
use crate::model::Attempt;

/// What decides who answers ARP on one interface, and which way its replies go.
struct Manners {
    arp_ignore: u8,
    arp_announce: u8,
    arp_filter: u8,
    rp_filter: u8,
    /// Whether its replies leave by itself: by a rule, or because its route is the first.
    is_routed_right: bool,
}

impl Manners {
    fn read(
        exam: &Exam,
        node: &Node,
        rules: &SourceRules,
        address: &Address,
        subnet: Subnet,
    ) -> Attempt<Self> {
        let setting = |name| {
            let read = |of: &str| {
                exam.machine
                    .number::<u8>(&format!("/proc/sys/net/ipv4/conf/{of}/{name}"))
            };
            Ok(read("all")?.max(read(&address.netdev)?))
        };
        Ok(Self {
            arp_ignore: setting("arp_ignore")?,
            arp_announce: setting("arp_announce")?,
            arp_filter: setting("arp_filter")?,
            rp_filter: setting("rp_filter")?,
            is_routed_right: node.routes.is_first(address.interface, address.own, subnet)
                || node
                    .routes
                    .routes_by_source(rules, address.interface, address.own.address),
        })
    }

    /// ARP does harm only where the ports share a segment, which cannot be seen from here.
    fn trouble(&self) -> Option<(Severity, &'static str)> {
        let keeps_to_itself = matches!(self.arp_ignore, 1 | 2) && self.arp_announce == 2;
        let is_strict = self.rp_filter == 1;
        match (self.is_routed_right, keeps_to_itself) {
            (true, _) if keeps_to_itself || is_strict || self.arp_filter > 0 => None,
            (false, true) if is_strict || self.arp_filter > 0 => {
                Some((Severity::Fault, "only one port can answer"))
            }
            (false, true) => Some((Severity::Note, "IP replies leave by one port")),
            _ => Some((Severity::Warning, "ARP may name the wrong port")),
        }
    }
}

pub(super) fn examine(exam: &Exam, node: &Node) {
    // By VRF and subnet, the first address of each rail there.
    let mut shared = BTreeMap::<(u32, Subnet), Vec<(&str, &Address)>>::new();
    for rail in &node.rails {
        for address in rail.addresses.iter().filter(|it| it.own.address.is_ipv4()) {
            let Some(subnet) = node.routes.subnet(address.interface, address.own.address) else {
                continue;
            };
            let members = shared.entry((address.own.table, subnet)).or_default();
            // A bond has one interface for several ports, and one port's macvlans lead to the same wire.
            let is_known = |(port, known): &(&str, &Address)| {
                known.interface == address.interface
                    || (*port == rail.port.name && rail.port.twins.is_empty())
            };
            if !members.iter().any(is_known) {
                members.push((&rail.port.name, address));
            }
        }
    }
    for ((_, subnet), members) in shared.iter().filter(|(_, members)| members.len() > 1) {
        let manners = SourceRules::read(exam.machine).and_then(|rules| {
            let read =
                |(_, address): &(_, &Address)| Manners::read(exam, node, &rules, address, *subnet);
            members.iter().map(read).collect::<Attempt<Vec<_>>>()
        });
        let manners = exam
            .known(members[0].0, "the ARP settings", manners)
            .unwrap_or_default();
        let troubles = members
            .iter()
            .zip(&manners)
            .filter_map(|(it, own)| Some((own.trouble()?, it.0)));
        let Some(((severity, effect), name)) = troubles.max_by_key(|((severity, _), _)| *severity)
        else {
            continue;
        };
        let mut finding = Finding::new(
            severity,
            Code::SharedSubnet,
            name,
            format!("{effect} in {subnet}"),
        );
        for ((_, address), own) in members.iter().zip(&manners) {
            let Manners {
                arp_ignore,
                arp_announce,
                arp_filter,
                rp_filter,
                ..
            } = own;
            let rule = if own.is_routed_right {
                "itself"
            } else {
                "another port"
            };
            finding = finding.evidence(format!(
                "{} has {}, arp_ignore={arp_ignore}, arp_announce={arp_announce}, arp_filter={arp_filter}, and rp_filter={rp_filter}. Its replies leave by {rule}.",
                address.netdev, address.own.address
            ));
        }
        finding =
            finding.fix("sysctl net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2");
        for (
            (
                _,
                Address {
                    netdev,
                    interface,
                    own,
                },
            ),
            _,
        ) in members
            .iter()
            .zip(&manners)
            .filter(|it| !it.1.is_routed_right)
        {
            let (table, address) = (1000 + interface, own.address);
            finding = finding.fix(format!("ip route add {subnet} dev {netdev} src {address} table {table}; ip rule add from {address} table {table}"));
        }
        exam.find(finding.fix("Keep those in the network's configuration. If the ports share no segment, waive this; `roce-host probe` can tell."));
    }
}
