//! Kernel attributes as text and numbers, with failures that name the path.

use std::path::Path;
use std::str::FromStr;

use crate::machine::Machine;
use crate::model::{Attempt, Failure, if_present};

impl dyn Machine + '_ {
    pub(crate) fn text(&self, path: &str) -> Attempt<String> {
        let bytes = self
            .read(Path::new(path))
            .map_err(|error| Failure::io(path, &error))?;
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    pub(crate) fn number<T: FromStr>(&self, path: &str) -> Attempt<T> {
        let text = self.text(path)?;
        text.parse()
            .map_err(|_| Failure::fault(format!("{path}: {text:?} is not a number")))
    }

    pub(crate) fn set(&self, path: &str, value: impl std::fmt::Display) -> Attempt {
        (self.write(Path::new(path), format!("{value}\n").as_bytes()))
            .map_err(|error| Failure::io(format_args!("writing {value} to {path}"), &error))
    }

    /// The sorted names in a directory; none if there is no such directory.
    pub(crate) fn names(&self, path: &str) -> Attempt<Vec<String>> {
        let listed = self
            .list(Path::new(path))
            .map_err(|error| Failure::io(path, &error));
        let mut names = if_present(listed)?.unwrap_or_default();
        names.sort();
        Ok(names)
    }

    /// The last part of a link's target, if there is such a link.
    pub(crate) fn link_name(&self, path: &str) -> Attempt<Option<String>> {
        let target = self
            .read_link(Path::new(path))
            .map_err(|error| Failure::io(path, &error));
        Ok(if_present(target)?
            .and_then(|target| Some(target.file_name()?.to_string_lossy().into_owned())))
    }

    /// The netdevs stacked directly on (`"upper_"`) or under (`"lower_"`) this one.
    pub(crate) fn stacked(&self, netdev: &str, prefix: &str) -> Attempt<Vec<String>> {
        let names = self.names(&format!("/sys/class/net/{netdev}"))?;
        Ok(names
            .iter()
            .filter_map(|name| name.strip_prefix(prefix))
            .map(str::to_owned)
            .collect())
    }

    /// Every netdev stacked on this one, nearest first.
    pub(crate) fn above(&self, netdev: &str) -> Attempt<Vec<String>> {
        let mut netdevs = self.stacked(netdev, "upper_")?;
        let mut next = 0;
        while let Some(netdev) = netdevs.get(next) {
            netdevs.extend(self.stacked(netdev, "upper_")?);
            next += 1;
        }
        Ok(netdevs)
    }

    pub(crate) fn boot_id(&self) -> Attempt<String> {
        self.text("/proc/sys/kernel/random/boot_id")
    }

    /// The first number of the kernel's release.
    pub(crate) fn linux_major(&self) -> Attempt<u32> {
        let release = self.text("/proc/sys/kernel/osrelease")?;
        let major = release.split('.').next().and_then(|it| it.parse().ok());
        major.ok_or_else(|| Failure::fault(format!("the kernel's release is {release:?}")))
    }

    pub(crate) fn uptime_ms(&self) -> Attempt<u64> {
        let uptime = self.text("/proc/uptime")?;
        let seconds = uptime.split(' ').next().and_then(|s| s.parse::<f64>().ok());
        seconds
            .map(|seconds| (seconds * 1000.0) as u64)
            .ok_or_else(|| Failure::fault(format!("/proc/uptime reads {uptime:?}")))
    }

    pub(crate) fn has_net_admin(&self) -> Attempt<bool> {
        const CAP_NET_ADMIN: u32 = 12;
        self.has_capability(CAP_NET_ADMIN)
    }

    pub(crate) fn has_capability(&self, bit: u32) -> Attempt<bool> {
        let status = self.text("/proc/self/status")?;
        let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
        let bits = effective.and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok());
        Ok(bits.is_some_and(|bits| bits >> bit & 1 == 1))
    }
}
