//! The pieces from which /sys and /proc are declared.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use crate::Kernel;
use crate::world::World;

type Reader = dyn Fn(&mut World) -> Kernel<String> + Send + Sync;
type Writer = dyn Fn(&mut World, &str) -> Kernel + Send + Sync;
type Bytes = dyn Fn(&World) -> Vec<u8> + Send + Sync;
type Lister = dyn Fn(&World) -> Entries + Send + Sync;

#[derive(Clone)]
pub enum Node {
    Dir(Arc<Dir>),
    File(File),
    /// A binary attribute, which cannot be written.
    Binary(Arc<Bytes>),
    /// With the absolute path of its target.
    Link(String),
}

/// A directory's contents.
#[derive(Default)]
pub struct Entries(pub BTreeMap<String, Node>);

pub struct Dir {
    list: Box<Lister>,
    /// Filled at the first visit, and good until the devices change. `None` is listed every time.
    kept: Option<OnceLock<Arc<Entries>>>,
    pub root_only: bool,
}

/// Who may open a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    RootWrites,
    NetAdminWrites,
    /// Lockdown closes it even for reading.
    Debugfs,
}

#[derive(Clone)]
pub struct File {
    pub read: Arc<Reader>,
    pub write: Option<Arc<Writer>>,
    pub guard: Guard,
}

impl Dir {
    pub fn entries(&self, world: &World) -> Arc<Entries> {
        let list = || Arc::new((self.list)(world));
        self.kept
            .as_ref()
            .map_or_else(list, |kept| kept.get_or_init(list).clone())
    }
}

fn new_dir(kept: bool, root_only: bool, list: Box<Lister>) -> Node {
    Node::Dir(Arc::new(Dir {
        list,
        kept: kept.then(OnceLock::new),
        root_only,
    }))
}

/// A directory whose names change only when devices do.
pub fn dir(list: impl Fn(&World) -> Entries + Send + Sync + 'static) -> Node {
    new_dir(true, false, Box::new(list))
}

/// A directory whose names can change at any time.
pub fn live_dir(list: impl Fn(&World) -> Entries + Send + Sync + 'static) -> Node {
    new_dir(false, false, Box::new(list))
}

pub fn root_only_dir(list: impl Fn(&World) -> Entries + Send + Sync + 'static) -> Node {
    new_dir(true, true, Box::new(list))
}

/// A directory that holds only `node`, at the end of `path`.
pub fn holding(path: &str, node: Node) -> Node {
    path.rsplit('/').fold(node, |inner, name| {
        let name = name.to_owned();
        dir(move |_| Entries::default().with(&name, inner.clone()))
    })
}

/// A file of one line, or of none if the text is empty.
pub fn file<T: Display>(read: impl Fn(&mut World) -> Kernel<T> + Send + Sync + 'static) -> File {
    let line = move |world: &mut World| {
        let text = read(world)?.to_string();
        Ok(if text.is_empty() { text } else { text + "\n" })
    };
    File {
        read: Arc::new(line),
        write: None,
        guard: Guard::RootWrites,
    }
}

pub fn binary(read: impl Fn(&World) -> Vec<u8> + Send + Sync + 'static) -> Node {
    Node::Binary(Arc::new(read))
}

pub fn text(line: impl Display) -> File {
    let line = line.to_string();
    file(move |_| Ok(line.clone()))
}

/// A file that exists but cannot be read.
pub fn failing(errno: i32) -> File {
    file(move |_| Err::<u8, _>(errno))
}

impl File {
    pub fn on_write(
        self,
        write: impl Fn(&mut World, &str) -> Kernel + Send + Sync + 'static,
    ) -> Self {
        Self {
            write: Some(Arc::new(write)),
            ..self
        }
    }

    pub fn guarded(self, guard: Guard) -> Self {
        Self { guard, ..self }
    }
}

impl From<File> for Node {
    fn from(file: File) -> Self {
        Self::File(file)
    }
}

impl Entries {
    pub fn add(&mut self, name: impl Display, node: impl Into<Node>) {
        self.0.insert(name.to_string(), node.into());
    }

    pub fn with(mut self, name: impl Display, node: impl Into<Node>) -> Self {
        self.add(name, node);
        self
    }
}

impl<S: Display, N: Into<Node>> FromIterator<(S, N)> for Entries {
    fn from_iter<I: IntoIterator<Item = (S, N)>>(entries: I) -> Self {
        entries
            .into_iter()
            .fold(Self::default(), |all, (name, node)| all.with(name, node))
    }
}
