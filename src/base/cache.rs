//! A least-recently-used cache bounded by the weight of its values.

use crate::base::Id;
use lru::LruCache;

pub struct Weighed<T> {
    entries: LruCache<Id, (T, usize)>,
    weight: usize,
    capacity: usize,
}

impl<T: Clone> Weighed<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: LruCache::unbounded(),
            weight: 0,
            capacity,
        }
    }

    pub fn get(&mut self, key: &str) -> Option<T> {
        self.entries.get(key).map(|(value, _)| value.clone())
    }

    /// The newest entry always stays, however heavy: its reader is about to page through it.
    pub fn put(&mut self, key: Id, value: T, weight: usize) {
        self.weight += weight;
        self.weight -= self
            .entries
            .put(key, (value, weight))
            .map_or(0, |(_, replaced)| replaced);
        while self.weight > self.capacity && self.entries.len() > 1 {
            self.weight -= self
                .entries
                .pop_lru()
                .map_or(0, |(_, (_, evicted))| evicted);
        }
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.weight = 0;
    }
}
