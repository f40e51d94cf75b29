//! Keeping a world in a directory that several processes share.
//!
//! Each part has two files. The lock file lists a generation for each part, whose parity names the
//! current file. A change writes the other files and then that list, so a killed process leaves
//! either the old world or the new one.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::Layout;
use crate::fs::Tree;
use crate::world::{FIRST_NIC, LIVE, SYSTEM, World};

pub struct Store {
    lock: File,
    cache: Cache,
}

struct Cache {
    dir: PathBuf,
    /// The generations that `world` was read from. Empty when it cannot be trusted.
    generations: Vec<[u8; 8]>,
    world: World,
    tree: OnceCell<Tree>,
}

struct Locked<'a>(&'a File);

impl<'a> Locked<'a> {
    fn new(file: &'a File) -> io::Result<Self> {
        file.lock()?;
        Ok(Self(file))
    }

    fn generations(&self) -> io::Result<Vec<[u8; 8]>> {
        let mut bytes = [0; 1024];
        let length = self.0.read_at(&mut bytes, 0)?;
        Ok(bytes[..length].as_chunks().0.to_vec())
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn open_in_place(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
}

impl Store {
    /// Opens the world in `dir`. It is made from `layout` if there is none, or if `replace` says so.
    pub fn open(dir: PathBuf, layout: &Layout, replace: bool) -> io::Result<Self> {
        fs::create_dir_all(&dir)?;
        let lock = open_in_place(&dir.join("lock"))?;
        let mut cache = Cache {
            dir,
            generations: Vec::new(),
            world: World::default(),
            tree: OnceCell::new(),
        };
        {
            let locked = Locked::new(&lock)?;
            let generations = locked.generations()?;
            if replace || generations.is_empty() {
                cache.world = World::new(layout);
                cache.save(&locked, generations)?;
            } else {
                cache.refresh(&generations)?;
                cache.generations = generations;
            }
        }
        Ok(Self { lock, cache })
    }

    /// Runs one operation on the newest world, alone, and saves what it changed.
    pub fn transact<T>(&mut self, operation: impl FnOnce(&mut World, &Tree) -> T) -> io::Result<T> {
        let locked = Locked::new(&self.lock)?;
        let cache = &mut self.cache;
        let generations = locked.generations()?;
        if generations != cache.generations {
            cache.refresh(&generations)?;
        }
        // Until the end, so that an error or a panic has the next operation read everything again.
        cache.generations.clear();
        let outcome = operation(&mut cache.world, cache.tree.get_or_init(Tree::new));
        cache.save(&locked, generations)?;
        Ok(outcome)
    }
}

impl Cache {
    fn path(&self, part: usize, generation: [u8; 8]) -> PathBuf {
        let copy = generation[0] % 2;
        self.dir.join(match part {
            SYSTEM => format!("system.{copy}.json"),
            LIVE => format!("live.{copy}.json"),
            _ => format!("card{}.{copy}.json", part - FIRST_NIC),
        })
    }

    fn load<T: DeserializeOwned>(&self, part: usize, generation: [u8; 8]) -> io::Result<T> {
        let path = self.path(part, generation);
        let loaded = fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        loaded.map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
    }

    fn refresh(&mut self, generations: &[[u8; 8]]) -> io::Result<()> {
        let known = std::mem::take(&mut self.generations);
        self.world.unsaved.clear();
        self.world
            .nics
            .truncate(generations.len().saturating_sub(FIRST_NIC));
        for (part, &generation) in generations.iter().enumerate() {
            match part {
                _ if known.get(part) == Some(&generation) => {}
                SYSTEM => {
                    self.world.system = self.load(part, generation)?;
                    self.world.index.take();
                    self.tree.take();
                }
                LIVE => self.world.live = self.load(part, generation)?,
                _ => {
                    let nic = self.load(part, generation)?;
                    match self.world.nics.get_mut(part - FIRST_NIC) {
                        Some(slot) => *slot = nic,
                        None => self.world.nics.push(nic),
                    }
                }
            }
        }
        Ok(())
    }

    fn save(&mut self, locked: &Locked, mut generations: Vec<[u8; 8]>) -> io::Result<()> {
        let unsaved = std::mem::take(&mut self.world.unsaved);
        if !unsaved.is_empty() {
            let newest = generations.iter().copied().map(u64::from_le_bytes).max();
            let unused = (newest.unwrap_or(0) | 1) + 1;
            generations.resize(FIRST_NIC + self.world.nics.len(), [0; 8]);
            for &part in &unsaved {
                let bytes = match part {
                    SYSTEM => serde_json::to_vec(&self.world.system),
                    LIVE => serde_json::to_vec(&self.world.live),
                    _ => serde_json::to_vec(&self.world.nics[part - FIRST_NIC]),
                }?;
                let other_copy = 1 - generations[part][0] % 2;
                generations[part] = (unused + u64::from(other_copy)).to_le_bytes();
                // Emptying a file first, or renaming over it, has ext4 flush it.
                let mut file = open_in_place(&self.path(part, generations[part]))?;
                file.write_all(&bytes)?;
                file.set_len(bytes.len() as u64)?;
            }
            let list = generations.as_flattened();
            locked.0.write_all_at(list, 0)?;
            if unsaved.contains(&SYSTEM) {
                locked.0.set_len(list.len() as u64)?;
                self.world.index.take();
                self.tree.take();
            }
        }
        self.generations = generations;
        Ok(())
    }
}
