//! The GID that NCCL and UCX choose, from their variables and a port's table. The rules are those of
//! NCCL 2.21 and later (`net_ib/connect.cc`, `misc/param.cc`) and of UCX (`ib_device.c`).

use std::collections::HashMap;

use crate::kernel::address::{Subnet, is_link_local};
use crate::kernel::gid::{Entry, Version};
use crate::machine::Machine;
use crate::model::{Attempt, Failure, if_present};
use crate::settings::{NCCL_PATH, UCX_PATH, ini};

pub(crate) const ENVIRONMENT: &str = "/proc/self/environ";
/// The variables that bear on the choice, and on the traffic class.
pub(crate) const VARIABLES: [&str; 10] = [
    NCCL_CLASS,
    UCX_CLASS,
    NCCL_INDEX,
    NCCL_FAMILY,
    NCCL_RANGE,
    NCCL_VERSION,
    NCCL_DEVICES,
    UCX_INDEX,
    UCX_SUBNETS,
    UCX_DEVICES,
];
const NCCL_CLASS: &str = "NCCL_IB_TC";
const UCX_CLASS: &str = "UCX_IB_TRAFFIC_CLASS";
const NCCL_INDEX: &str = "NCCL_IB_GID_INDEX";
const NCCL_FAMILY: &str = "NCCL_IB_ADDR_FAMILY";
const NCCL_RANGE: &str = "NCCL_IB_ADDR_RANGE";
const NCCL_VERSION: &str = "NCCL_IB_ROCE_VERSION_NUM";
const NCCL_DEVICES: &str = "NCCL_IB_HCA";
const UCX_INDEX: &str = "UCX_IB_GID_INDEX";
const UCX_SUBNETS: &str = "UCX_IB_ROCE_SUBNETS";
const UCX_DEVICES: &str = "UCX_NET_DEVICES";

/// Each variable that is set, with where.
pub(super) struct Variables(HashMap<&'static str, (String, String)>);

/// What a library would use on one port.
pub(super) struct Choice {
    pub library: &'static str,
    /// `None` if it finds nothing, and fails.
    pub index: Option<u32>,
    /// Whether a variable gives that index.
    pub is_pinned: bool,
    /// The variables that have steered it, each with its value and place.
    pub steered_by: Vec<String>,
    /// The other addresses that it could as well have chosen.
    pub rivals: usize,
}

fn assignments(text: &str, end: char) -> impl Iterator<Item = (&str, &str)> {
    text.split(end)
        .filter_map(|line| line.trim_end_matches('\r').split_once('='))
}

impl Variables {
    /// The environment wins, then a user's file for NCCL, and then the files in `/etc`.
    pub fn read(machine: &dyn Machine) -> Attempt<Self> {
        let read = |path: &str| {
            let bytes = if_present(
                machine
                    .read(path.as_ref())
                    .map_err(|error| Failure::io(path, &error)),
            )?;
            Ok::<_, Failure>(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
        };
        let environment = read(ENVIRONMENT)?;
        let get = |name| {
            assignments(&environment, '\0')
                .find(|it| it.0 == name && !it.1.is_empty())
                .map(|it| it.1)
        };
        let users = get("NCCL_CONF_FILE")
            .map(Into::into)
            .or(get("HOME").map(|home| format!("{home}/.nccl.conf")));
        let mut this = Self(HashMap::new());
        this.add(assignments(&environment, '\0'), "", "the environment");
        // NCCL passes over a file that it cannot open, and a service may have no home to look in.
        if let Some((text, path)) = users.and_then(|path| Some((read(&path).ok()?, path))) {
            this.add(assignments(&text, '\n'), "NCCL_", &path);
        }
        this.add(assignments(&read(NCCL_PATH)?, '\n'), "NCCL_", NCCL_PATH);
        let lines = Vec::from_iter(read(UCX_PATH)?.split_inclusive('\n').map(Vec::from));
        let entries = ini::entries(&lines, |name| VARIABLES.contains(&name));
        let entries = entries.iter().rev().filter(|entry| entry.filter.is_none());
        this.add(
            entries.map(|entry| (&*entry.name, &*entry.value)),
            "UCX_",
            UCX_PATH,
        );
        Ok(this)
    }

    fn add<'t>(
        &mut self,
        all: impl Iterator<Item = (&'t str, &'t str)>,
        prefix: &str,
        place: &str,
    ) {
        for (name, value) in all.filter(|(name, _)| name.starts_with(prefix)) {
            if let Some(name) = VARIABLES.into_iter().find(|known| *known == name) {
                self.0
                    .entry(name)
                    .or_insert((value.trim().into(), place.into()));
            }
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        Some(&*self.0.get(name)?.0).filter(|value| !value.is_empty())
    }

    fn told(&self, names: &[&str]) -> Vec<String> {
        let told = |name| Some(format!("{name}={} in {}", self.get(name)?, self.0[name].1));
        names.iter().copied().filter_map(told).collect()
    }

    /// Each library whose ToS is set, with that and where. A job may bring what is not set here.
    pub fn classes(&self) -> Vec<(&'static str, u8, String)> {
        let class = |(library, name)| {
            Some((
                library,
                self.get(name)?.parse().ok()?,
                self.told(&[name]).pop()?,
            ))
        };
        Vec::from_iter(
            [("NCCL", NCCL_CLASS), ("UCX", UCX_CLASS)]
                .into_iter()
                .filter_map(class),
        )
    }

    fn nccl_uses(&self, rdma: &str) -> bool {
        self.get(NCCL_DEVICES).is_none_or(|list| {
            let (is_inverse, list) = inverse(list);
            is_inverse
                != match list.strip_prefix('=') {
                    Some(exact) => devices(exact).any(|name| rdma == name),
                    None => devices(list).any(|start| rdma.starts_with(start)),
                }
        })
    }

    fn ucx_uses(&self, rdma: &str) -> bool {
        self.get(UCX_DEVICES)
            .filter(|list| *list != "all")
            .is_none_or(|list| {
                let (is_inverse, list) = inverse(list);
                is_inverse != devices(list).any(|name| name == rdma)
            })
    }

    /// The libraries whose list has none of these RDMA devices, each with that list and its place.
    pub fn empty_lists(&self, all: &[String]) -> Vec<(&'static str, String)> {
        // A list of netdevs alone is how UCX is told to use TCP.
        let ucx_wants_rdma = self.get(UCX_DEVICES).is_some_and(|list| list.contains(':'));
        let lists = [
            (
                "NCCL",
                NCCL_DEVICES,
                !all.iter().any(|it| self.nccl_uses(it)),
            ),
            (
                "UCX",
                UCX_DEVICES,
                ucx_wants_rdma && !all.iter().any(|it| self.ucx_uses(it)),
            ),
        ];
        let empty = lists.into_iter().filter(|(.., is_empty)| *is_empty);
        Vec::from_iter(
            empty.filter_map(|(library, name, _)| Some((library, self.told(&[name]).pop()?))),
        )
    }

    /// The choices of the libraries that would use this RDMA device. Storage is no job of NCCL's.
    pub fn choices(&self, rdma: &str, table: &[Entry], is_compute: bool) -> Vec<Choice> {
        let (nccl, ucx) = (self.nccl_uses(rdma), self.ucx_uses(rdma));
        let choices = [
            (nccl && is_compute).then(|| self.nccl(table)),
            ucx.then(|| self.ucx(table)),
        ];
        choices.into_iter().flatten().collect()
    }

    fn pinned(&self, library: &'static str, variable: &str) -> Option<Choice> {
        Some(Choice {
            library,
            index: Some(self.get(variable)?.parse().ok()?),
            is_pinned: true,
            steered_by: self.told(&[variable]),
            rivals: 0,
        })
    }

    fn nccl(&self, table: &[Entry]) -> Choice {
        self.pinned("NCCL", NCCL_INDEX).unwrap_or_else(|| {
            let is_v4 = self.get(NCCL_FAMILY) != Some("AF_INET6");
            let range = self
                .get(NCCL_RANGE)
                .and_then(Subnet::parse)
                .filter(|it| it.first.is_ipv4() == is_v4);
            let version = if self.get(NCCL_VERSION) == Some("1") {
                Version::V1
            } else {
                Version::V2
            };
            let fitting = table.iter().filter(|it| {
                it.gid.address.is_ipv4() == is_v4
                    && !is_link_local(it.gid.address)
                    && range.is_none_or(|range| range.has(it.gid.address))
            });
            let best = Vec::from_iter(fitting.clone().filter(|it| it.version == version));
            // Index 0 is an IPv6 address, which only a change of family displaces whatever the version.
            let first = best.first().copied().or(fitting.clone().find(|_| is_v4));
            Choice {
                library: "NCCL",
                index: Some(first.map_or(0, |it| it.gid.index)),
                is_pinned: false,
                steered_by: self.told(&[NCCL_FAMILY, NCCL_RANGE, NCCL_VERSION]),
                rivals: best.len().saturating_sub(1),
            }
        })
    }

    fn ucx(&self, table: &[Entry]) -> Choice {
        self.pinned("UCX", UCX_INDEX).unwrap_or_else(|| {
            let is_allowed = |it: &&Entry| {
                self.get(UCX_SUBNETS)
                    .filter(|list| *list != "all")
                    .is_none_or(|list| {
                        let (is_inverse, list) = inverse(list);
                        is_inverse
                            != list
                                .split(',')
                                .filter_map(Subnet::parse)
                                .any(|subnet| subnet.has(it.gid.address))
                    })
            };
            let allowed = table.iter().filter(is_allowed);
            let class = |it: &Entry| (it.version != Version::V2, it.gid.rank());
            let first = allowed.clone().min_by_key(|it| class(it));
            Choice {
                library: "UCX",
                index: first.map(|it| it.gid.index),
                is_pinned: false,
                steered_by: self.told(&[UCX_SUBNETS]),
                rivals: allowed
                    .filter(|it| Some(class(it)) == first.map(class))
                    .count()
                    .saturating_sub(1),
            }
        })
    }
}

fn inverse(list: &str) -> (bool, &str) {
    list.strip_prefix('^')
        .map_or((false, list), |rest| (true, rest))
}

/// The names in a list such as `mlx5_0:1,mlx5_1`.
fn devices(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .filter_map(|item| item.split(':').next())
        .filter(|name| !name.is_empty())
}
