//! The guest's memory, reached through the files that QEMU shares.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

struct Mapping {
    size: u64,
    file: File,
    offset: u64,
}

/// Mappings by guest address.
#[derive(Default)]
pub struct Memory(BTreeMap<u64, Mapping>);

impl Memory {
    pub fn map(&mut self, address: u64, size: u64, file: File, offset: u64) {
        self.0.insert(address, Mapping { size, file, offset });
    }

    pub fn unmap(&mut self, address: u64, size: u64) {
        self.0
            .retain(|start, _| !(address..address + size).contains(start));
    }

    fn find(&self, address: u64) -> io::Result<(&File, u64)> {
        match self.0.range(..=address).next_back() {
            Some((start, mapping)) if address - start < mapping.size => {
                Ok((&mapping.file, mapping.offset + address - start))
            }
            _ => Err(io::Error::other(format!("no memory at {address:#x}"))),
        }
    }

    pub fn read<const N: usize>(&self, address: u64) -> io::Result<[u8; N]> {
        let (file, offset) = self.find(address)?;
        let mut bytes = [0; N];
        file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let (file, offset) = self.find(address)?;
        file.write_all_at(bytes, offset)
    }

    /// Writes a queue entry. Its last byte gives it to the driver, so that goes last.
    pub fn hand_over(&self, address: u64, entry: &[u8; 64]) -> io::Result<()> {
        self.write(address, &entry[..63])?;
        self.write(address + 63, &entry[63..])
    }
}
