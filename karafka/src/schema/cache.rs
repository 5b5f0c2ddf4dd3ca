//! The schemas that messages have named, up to a limit.

use std::collections::HashMap;
use std::sync::Arc;

use super::frame::SchemaId;
use super::{Memo, ParsedSchema};

/// Unknown ids count too, since damaged messages can name any number of them.
const MOST_IDS: usize = 2000;
/// Of the schemas' texts.
const MOST_BYTES: usize = 32 << 20;

pub(super) type Entry = Arc<Memo<Arc<ParsedSchema>>>;

#[derive(Default)]
pub(super) struct Cache {
    /// Each with the number of its last use.
    entries: HashMap<SchemaId, (Entry, u64)>,
    uses: u64,
}

impl Cache {
    pub fn get(&mut self, id: SchemaId) -> Option<Entry> {
        let (entry, last_use) = self.entries.get_mut(&id)?;
        self.uses += 1;
        *last_use = self.uses;
        Some(entry.clone())
    }

    pub fn get_or_add(&mut self, id: SchemaId) -> Entry {
        self.get(id).unwrap_or_else(|| {
            self.make_room();
            self.uses += 1;
            self.entries.entry(id).or_insert((Entry::default(), self.uses)).0.clone()
        })
    }

    /// Drops the entries that were used longest ago.
    fn make_room(&mut self) {
        let size = |entry: &Entry| entry.value().map_or(0, |schema| schema.size());
        let mut bytes: usize = self.entries.values().map(|(entry, _)| size(entry)).sum();
        while (self.entries.len() >= MOST_IDS || bytes > MOST_BYTES)
            && let Some((&id, _)) = self.entries.iter().min_by_key(|(_, (_, last_use))| *last_use)
        {
            bytes = bytes.saturating_sub(self.entries.remove(&id).map_or(0, |it| size(&it.0)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_within_its_limit_and_keeps_what_is_in_use() {
        let mut cache = Cache::default();
        let busy = cache.get_or_add(SchemaId::Number(0));
        for id in 1..MOST_IDS as u32 + 10 {
            cache.get_or_add(SchemaId::Number(id));
            assert!(Arc::ptr_eq(&busy, &cache.get_or_add(SchemaId::Number(0))));
        }
        assert_eq!(cache.entries.len(), MOST_IDS);
        assert!(cache.get(SchemaId::Number(1)).is_none());
    }
}
