//! A table's rows, which one task writes and any thread reads.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// A shard that grows keeps its readers waiting, so each has only a small part of the rows.
const SHARDS: usize = 256;
/// What a row takes beyond its types and its bytes: its `Arc`'s counts and the allocator's headers.
const OVERHEAD: usize = 48;

/// The record that a row comes from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub timestamp: i64,
    pub partition: i32,
    /// Of its key and its payload.
    pub bytes: u32,
}

struct Row<K, V> {
    key: K,
    /// `None` stands for a deletion while the table loads, since another partition may yet bring an
    /// older record of the key.
    value: Option<Arc<V>>,
    origin: Origin,
}

/// On a cache line of its own, since each reader writes to its lock.
#[repr(align(64))]
struct Shard<K, V>(RwLock<HashTable<Row<K, V>>>);

impl<K, V> Shard<K, V> {
    fn read(&self) -> RwLockReadGuard<'_, HashTable<Row<K, V>>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, HashTable<Row<K, V>>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Rows<K, V> {
    hasher: RandomState,
    shards: Box<[Shard<K, V>]>,
}

impl<K: Hash + Eq, V> Rows<K, V> {
    pub fn new(hasher: RandomState) -> Arc<Self> {
        let shards = (0..SHARDS).map(|_| Shard(RwLock::default())).collect();
        Arc::new(Self { hasher, shards })
    }

    #[inline]
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<Arc<V>>
    where
        K: Borrow<Q>,
    {
        let hash = self.hasher.hash_one(key);
        self.shard(hash).read().find(hash, |row| row.key.borrow() == key)?.value.clone()
    }

    pub fn len(&self) -> usize {
        self.shards.iter().map(|shard| shard.read().len()).sum()
    }

    /// A hash table uses the lowest and the highest bits, so this takes others.
    #[inline]
    fn shard(&self, hash: u64) -> &Shard<K, V> {
        &self.shards[(hash >> 40) as usize % SHARDS]
    }
}

/// How many rows a table has, and about how much memory they take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Size {
    pub rows: usize,
    pub bytes: usize,
}

/// Fills rows of its own until they are published, so that readers never see a part of a load.
pub(super) struct Writer<K, V> {
    published: Arc<Rows<K, V>>,
    loading: Option<Arc<Rows<K, V>>>,
    size: Size,
}

impl<K: Hash + Eq, V> Writer<K, V> {
    pub fn new(published: Arc<Rows<K, V>>) -> Self {
        let loading = Some(Rows::new(published.hasher.clone()));
        Self { published, loading, size: Size::default() }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    /// Sets or deletes a key. Added partitions move keys, and only timestamps order the records of
    /// two partitions.
    pub fn write(&mut self, key: K, value: Option<V>, origin: Origin) {
        let rows = self.loading.as_ref().unwrap_or(&self.published);
        let (hash, is_kept) =
            (rows.hasher.hash_one(&key), value.is_some() || self.loading.is_some());
        let row = Row { key, value: value.map(Arc::new), origin };
        let added = if is_kept { row.size() } else { Size::default() };
        let mut shard = rows.shard(hash).write();
        let entry = shard.entry(hash, |it| it.key == row.key, |it| rows.hasher.hash_one(&it.key));
        let replaced = match entry {
            Entry::Occupied(old) if old.get().is_newer_than(origin) => return,
            Entry::Occupied(mut old) if is_kept => Some(std::mem::replace(old.get_mut(), row)),
            Entry::Occupied(old) => Some(old.remove().0),
            Entry::Vacant(free) if is_kept => {
                free.insert(row);
                None
            }
            Entry::Vacant(_) => None,
        };
        // The old row's `Drop` is the user's code, which no reader should wait for.
        drop(shard);
        let removed = replaced.as_ref().map(Row::size).unwrap_or_default();
        self.size.rows = self.size.rows + added.rows - removed.rows;
        self.size.bytes = self.size.bytes + added.bytes - removed.bytes;
    }

    /// Replaces what readers see with the rows so far. Later writes show at once.
    pub fn publish(&mut self) {
        let Some(loaded) = self.loading.take() else { return };
        for (new, old) in loaded.shards.iter().zip(&self.published.shards) {
            let mut new = new.write();
            let deleted = new.extract_if(|row| row.value.is_none());
            self.size.bytes -= deleted.map(|row| row.size().bytes).sum::<usize>();
            new.shrink_to_fit(|row| loaded.hasher.hash_one(&row.key));
            std::mem::swap(&mut *new, &mut *old.write());
        }
    }
}

impl<K, V> Row<K, V> {
    fn is_newer_than(&self, other: Origin) -> bool {
        self.origin.partition != other.partition && self.origin.timestamp > other.timestamp
    }

    /// The record's bytes stand for what the decoded types own. A hash table is about two thirds full.
    fn size(&self) -> Size {
        let fixed = size_of::<Self>() * 3 / 2 + size_of::<V>() + OVERHEAD;
        // A deleted key has a row only during a load.
        Size { rows: self.value.is_some().into(), bytes: fixed + self.origin.bytes as usize }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(partition: i32, timestamp: i64) -> Origin {
        Origin { timestamp, partition, bytes: 10 }
    }

    #[test]
    fn deleted_keys_count_for_as_long_as_a_load_keeps_them() {
        let mut writer = Writer::<u8, ()>::new(Rows::new(RandomState::new()));
        writer.write(1, None, at(0, 0));
        assert!(writer.size().rows == 0 && writer.size().bytes > 0);
        writer.publish();
        writer.write(2, None, at(0, 0));
        assert_eq!(writer.size(), Size::default());
    }

    #[test]
    fn a_load_shows_only_when_it_is_whole_and_then_replaces_the_former() {
        let rows = Rows::new(RandomState::new());
        for (key, former) in [(1, None), (2, Some(1))] {
            let mut writer = Writer::new(rows.clone());
            writer.write(key, Some("row"), at(0, 0));
            assert!(rows.get(&key).is_none() && former.is_none_or(|it| rows.get(&it).is_some()));
            writer.publish();
            assert!(rows.get(&key).is_some() && rows.len() == 1);
            writer.write(9, Some("later"), at(0, 0));
            assert_eq!(rows.len(), 2);
        }
    }

    #[test]
    fn a_key_that_has_moved_gets_its_latest_record_in_any_order_of_reading() {
        for latest in [Some("new"), None] {
            for order in [[0, 1], [1, 0]] {
                let records = [(Some("old"), at(0, 1)), (latest, at(1, 2))];
                let rows = Rows::new(RandomState::new());
                let mut writer = Writer::new(rows.clone());
                order.map(|it| records[it]).into_iter().for_each(|(v, at)| writer.write(7, v, at));
                writer.publish();
                assert_eq!(rows.get(&7).as_deref(), latest.as_ref());
                assert_eq!([rows.len(), writer.size().rows], [latest.iter().len(); 2]);
            }
        }
    }

    #[test]
    fn offsets_order_one_partition_and_a_deletion_frees_its_size() {
        let rows = Rows::new(RandomState::new());
        let mut writer = Writer::new(rows.clone());
        writer.publish();
        writer.write(7, Some("first"), at(0, 9));
        writer.write(7, Some("second"), at(0, 1));
        assert_eq!((rows.get(&7).as_deref(), writer.size().rows), (Some(&"second"), 1));
        writer.write(7, None, at(0, 0));
        writer.write(8, None, at(0, 0));
        assert_eq!((rows.len(), writer.size()), (0, Size::default()));
    }
}
