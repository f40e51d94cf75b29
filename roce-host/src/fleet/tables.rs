//! The two tables that let a fleet do each piece of work once.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

/// Remembers results. It starts afresh when full, so hosts that all differ cannot fill the memory.
pub(super) struct Memo<K, V> {
    results: HashMap<K, V>,
    bytes: usize,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self {
            results: HashMap::new(),
            bytes: 0,
        }
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    const MOST_BYTES: usize = 4 << 20;

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.results.get(key).cloned()
    }

    /// `bytes` is what the entry holds beyond its own size, roughly.
    pub fn keep(&mut self, key: K, bytes: usize, result: V) -> V {
        if self.bytes > Self::MOST_BYTES {
            self.results.clear();
            self.bytes = 0;
        }
        self.bytes += size_of::<(K, V)>() + bytes;
        self.results.insert(key, result.clone());
        result
    }
}

/// Gives each distinct item a number.
pub(super) struct Numbering<T> {
    numbers: HashMap<Arc<T>, u32>,
    items: Vec<Arc<T>>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self {
            numbers: HashMap::new(),
            items: Vec::new(),
        }
    }
}

impl<T: Hash + Eq> Numbering<T> {
    pub fn number(&mut self, item: T) -> u32 {
        if let Some(&number) = self.numbers.get(&item) {
            return number;
        }
        let (number, item) = (self.items.len() as u32, Arc::new(item));
        self.items.push(item.clone());
        self.numbers.insert(item, number);
        number
    }

    pub fn item(&self, number: u32) -> &T {
        &self.items[number as usize]
    }
}
