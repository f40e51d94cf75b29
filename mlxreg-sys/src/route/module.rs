//! The route through the kernel module of MFT or of mstflint. The module works the gateway and
//! its semaphore; the mailbox is still ours to run.
//!
//! Only block calls are used: `mstflint_access` answers a single-dword call from the wrong
//! address space when the gateway is unusable.

use std::fs::File;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::ioctl::{self, Abi, BLOCK_DWORDS, Block, Direction};
use super::lock::Lock;
use super::pci::{self, Address, Function};
use super::spaces::{Space, Spaces};
use crate::{Cause, RouteKind, Semaphore};

const MSTFLINT_SUFFIX: &str = "_mstconf";

pub struct Module {
    abi: Abi,
    node: File,
    path: PathBuf,
    lock: Lock,
}

impl Module {
    pub fn open(function: &Function) -> Result<Self, Cause> {
        let (abi, path) = find_node(function)?;
        Ok(Self {
            abi,
            node: pci::open_node(&path)?,
            path,
            lock: function.lock()?,
        })
    }

    fn transfer(&self, direction: Direction, block: &mut Block) -> Result<(), Cause> {
        let Err(errno) = self.abi.transfer(&self.node, direction, block) else {
            return Ok(());
        };
        let probe = || {
            let mut block = Block::new(Space::Semaphore as u32, 0, &[0]);
            self.abi.transfer(&self.node, Direction::Read, &mut block)
        };
        Err(match errno {
            _ if is_gateway_held(self.abi, errno, probe) => {
                self.lock.held_by_another(Semaphore::Gateway)
            }
            Errno::ENOTTY | Errno::EINVAL | Errno::EOPNOTSUPP => {
                Cause::NoRoute(format!("{}: {}", self.path.display(), errno.desc()))
            }
            _ => Cause::io(self.path.display(), errno),
        })
    }
}

/// Whether a module failed because it gave up waiting for the gateway. `probe` makes a harmless call.
fn is_gateway_held(abi: Abi, errno: Errno, probe: impl FnOnce() -> nix::Result<()>) -> bool {
    match (abi, errno) {
        // `mstflint_access` returns a bare -1, which reads as EPERM.
        (_, Errno::EBUSY | Errno::EPERM) => true,
        // MFT's says this of a call that it cannot serve too. But it frees the semaphore as it gives
        // up (nnt_pci_conf_access.c), so only then does the next call work.
        (Abi::Mft, Errno::EINVAL) => probe().is_ok(),
        _ => false,
    }
}

fn find_node(function: &Function) -> Result<(Abi, PathBuf), Cause> {
    let path = function
        .root
        .join(format!("dev/{}{MSTFLINT_SUFFIX}", function.address));
    if path.exists() {
        return Ok((Abi::Mstflint, path));
    }
    let mut cause = Cause::NoRoute("the function has no node of MFT's or mstflint's module".into());
    for path in pci::entries(&function.root.join("dev/mst")) {
        match address_of(&path) {
            Ok(address) if address == function.address => return Ok((Abi::Mft, path)),
            Err(Cause::NeedsRoot) => cause = Cause::NeedsRoot,
            _ => {}
        }
    }
    Err(cause)
}

/// The function behind a node, whose name says which module it belongs to.
pub fn address_of(path: &Path) -> Result<Address, Cause> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if let Some(address) = name.strip_suffix(MSTFLINT_SUFFIX) {
        return address.parse();
    }
    if !is_mft_node(&name) {
        let examples = "/dev/mst/mt4129_pciconf0 or /dev/0000:3b:00.0_mstconf";
        return Err(Cause::Protocol(format!(
            "{path:?} is no node like {examples}"
        )));
    }
    let location = ioctl::mft_location(&pci::open_node(path)?);
    let [domain, bus, device, function] =
        location.map_err(|errno| Cause::io(path.display(), errno))?;
    Ok(Address {
        domain,
        bus,
        device,
        function,
    })
}

/// `mt4129_pciconf0` or `mt4129_pciconf0.1`, and not a cable's node, which starts the same.
fn is_mft_node(name: &str) -> bool {
    name.split_once("_pciconf").is_some_and(|(chip, number)| {
        chip.starts_with("mt")
            && number
                .bytes()
                .all(|byte| byte.is_ascii_digit() || byte == b'.')
    })
}

/// Passes `dwords` through `transfer`, a block at a time.
fn in_blocks(
    space: Space,
    start: u32,
    dwords: &mut [u32],
    mut transfer: impl FnMut(&mut Block) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let addresses = (start..).step_by(4 * BLOCK_DWORDS);
    for (address, part) in addresses.zip(dwords.chunks_mut(BLOCK_DWORDS)) {
        let mut block = Block::new(space as u32, address, part);
        transfer(&mut block)?;
        part.copy_from_slice(&block.dwords[..part.len()]);
    }
    Ok(())
}

impl Spaces for Module {
    const KIND: RouteKind = RouteKind::Module;

    fn lock(&self) -> &Lock {
        &self.lock
    }

    fn read(&mut self, space: Space, start: u32, dwords: &mut [u32]) -> Result<(), Cause> {
        in_blocks(space, start, dwords, |block| {
            self.transfer(Direction::Read, block)
        })
    }

    fn write(&mut self, space: Space, start: u32, dwords: &[u32]) -> Result<(), Cause> {
        in_blocks(space, start, &mut dwords.to_vec(), |block| {
            self.transfer(Direction::Write, block)
        })
    }

    /// The module frees the gateway at the end of each call.
    fn release(&mut self) -> Result<(), Cause> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_register_takes_two_blocks() {
        let mut dwords: Vec<u32> = (0..69).collect();
        let mut seen = Vec::new();
        let doubled = in_blocks(Space::Command, 0x10_0000, &mut dwords, |block| {
            seen.push((block.space, block.address, block.dwords[0]));
            block.dwords = block.dwords.map(|dword| 2 * dword);
            Ok(())
        });
        assert_eq!(
            (doubled, seen),
            (Ok(()), vec![(3, 0x10_0000, 0), (3, 0x10_0100, 64)])
        );
        assert!(dwords.into_iter().eq((0..69).map(|dword| 2 * dword)));
    }

    #[test]
    fn einval_from_mft_is_a_held_gateway_unless_it_lasts() {
        let invalid = Errno::EINVAL;
        assert!(is_gateway_held(Abi::Mft, invalid, || Ok(())));
        assert!(!is_gateway_held(Abi::Mft, invalid, || Err(invalid)));
        assert!(!is_gateway_held(Abi::Mstflint, invalid, || Ok(())));
    }

    #[test]
    fn nodes_are_told_apart_by_name() {
        let address = address_of(Path::new("/dev/0000:3b:00.1_mstconf")).unwrap();
        assert_eq!(address.to_string(), "0000:3b:00.1");
        assert!(is_mft_node("mt4129_pciconf0") && is_mft_node("mt41692_pciconf12.1"));
        for name in [
            "mt4129_pci_cr0",
            "mt4129_pciconf0_cable_0",
            "mtusb-1",
            "null",
        ] {
            let refusal = address_of(Path::new(name)).unwrap_err().to_string();
            assert!(refusal.contains("is no node like"), "{refusal}");
        }
    }
}
