//! The kernel's wire formats and files, encoded and decoded over a [`crate::machine::Machine`].

pub mod address;
pub mod cmdline;
pub mod configfs;
pub mod dcb;
pub mod ethtool;
pub mod generic;
pub mod gid;
pub mod link;
pub mod netlink;
pub mod pci;
pub mod rdma;
pub mod root;
pub mod route;
pub mod statistics;
pub mod sysfs;
