//! Serves each PCI function to QEMU over vfio-user.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use vfio_bindings::bindings::vfio::{
    VFIO_IRQ_INFO_EVENTFD, VFIO_PCI_BAR0_REGION_INDEX as BAR0,
    VFIO_PCI_CONFIG_REGION_INDEX as CONFIG, VFIO_PCI_ERR_IRQ_INDEX as ERROR,
    VFIO_PCI_MSIX_IRQ_INDEX as MSIX, VFIO_PCI_NUM_IRQS, VFIO_PCI_NUM_REGIONS,
    VFIO_REGION_INFO_FLAG_READ, VFIO_REGION_INFO_FLAG_WRITE, vfio_region_info,
};
use vfio_user::{DmaMapFlags, DmaUnmapFlags, IrqInfo, Server, ServerBackend, ServerRegion};

use super::function::{BAR_BYTES, Function};
use super::{Card, Nic, SharedNic, config};

/// How soon the driver hears of a link that returns by itself, or of firmware that answers again.
const LINK_POLL: Duration = Duration::from_millis(10);

/// The threads that serve all cards. Drop this after QEMU has ended.
pub struct Slots {
    servers: Vec<(PathBuf, JoinHandle<()>)>,
    _watching: mpsc::Sender<()>,
}

impl Slots {
    pub fn socket(card: usize, function: usize) -> String {
        format!("nic{card}.{function}")
    }

    pub fn serve(folder: &Path, nics: &[SharedNic]) -> io::Result<Self> {
        let (watching, dropped) = mpsc::channel();
        let watched = nics.to_vec();
        thread::spawn(move || {
            while dropped.recv_timeout(LINK_POLL) == Err(RecvTimeoutError::Timeout) {
                watched.iter().for_each(|nic| catch_up(&mut nic.lock()));
            }
        });
        let mut slots = Self {
            servers: Vec::new(),
            _watching: watching,
        };
        for (card, nic) in nics.iter().enumerate() {
            let functions = nic.lock().functions.len();
            for number in 0..functions {
                let path = folder.join(Self::socket(card, number));
                let server = listen(&path).map_err(io::Error::other)?;
                let nic = nic.clone();
                // A killed QEMU resets the connection, which is no news.
                let thread = thread::spawn(move || drop(server.run(&mut Backend { nic, number })));
                slots.servers.push((path, thread));
            }
        }
        Ok(slots)
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        for (path, thread) in self.servers.drain(..) {
            // Releases a server that QEMU never reached.
            drop(UnixStream::connect(path));
            drop(thread.join());
        }
    }
}

fn catch_up(nic: &mut Nic) {
    for function in &mut nic.functions {
        // This fails only when the guest's memory is gone, and the guest with it.
        let _ = function.run_waiting(&mut nic.card);
    }
    nic.watch_links();
}

fn listen(path: &Path) -> Result<Server, vfio_user::Error> {
    let irqs = (0..VFIO_PCI_NUM_IRQS).map(|index| IrqInfo {
        index,
        flags: VFIO_IRQ_INFO_EVENTFD,
        count: match index {
            MSIX => config::VECTORS,
            ERROR => 1,
            _ => 0,
        },
    });
    let regions = (0..VFIO_PCI_NUM_REGIONS).map(|index| ServerRegion {
        region_info: vfio_region_info {
            argsz: size_of::<vfio_region_info>() as u32,
            flags: VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE,
            index,
            size: match index {
                BAR0 => BAR_BYTES,
                CONFIG => config::BYTES as u64,
                _ => 0,
            },
            ..Default::default()
        },
        sparse_areas: Vec::new(),
        mmap_fd: None,
    });
    Server::new(path, true, irqs.collect(), regions.collect())
}

struct Backend {
    nic: SharedNic,
    number: usize,
}

impl Backend {
    fn with(&self, action: impl FnOnce(&mut Function, &mut Card)) -> io::Result<()> {
        let Nic { card, functions } = &mut *self.nic.lock();
        action(&mut functions[self.number], card);
        Ok(())
    }
}

impl ServerBackend for Backend {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        self.with(|function, card| match region {
            CONFIG => function.read_config(card, offset as usize, data),
            _ => function.read_bar(card, offset as usize, data),
        })
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        if region == CONFIG {
            (self.nic.lock()).write_config(self.number, offset as usize, data);
            return Ok(());
        }
        self.with(|function, card| {
            if let Err(error) = function.write_bar(card, offset as usize, data) {
                // QEMU expects no reply to this write, not even an error.
                eprintln!("lab: {error}");
            }
        })
    }

    fn dma_map(
        &mut self,
        _: DmaMapFlags,
        offset: u64,
        address: u64,
        size: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        // ROMs come without a file.
        file.map_or(Ok(()), |file| {
            self.with(|function, _| function.memory.map(address, size, file, offset))
        })
    }

    fn dma_unmap(&mut self, _: DmaUnmapFlags, address: u64, size: u64) -> io::Result<()> {
        self.with(|function, _| function.memory.unmap(address, size))
    }

    fn reset(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn set_irqs(
        &mut self,
        index: u32,
        _: u32,
        start: u32,
        count: u32,
        files: Vec<File>,
    ) -> io::Result<()> {
        self.with(|function, _| {
            if index == MSIX {
                // A count of 0 stands for all, and a vector without a file is turned off.
                let vectors = &mut function.queues.vectors;
                vectors.retain(|vector, _| count > 0 && !(start..start + count).contains(vector));
                vectors.extend((start..).zip(files));
            }
        })
    }
}
