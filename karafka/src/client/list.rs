//! Lists of partitions, as librdkafka takes and gives them.

use std::ffi::CString;
use std::sync::Arc;

use super::{Code, ffi};
use crate::event::PartitionId;

/// A partition, with the offset, metadata and error code of a request or a response.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub topic: Arc<str>,
    pub partition: i32,
    /// Negative where there is none.
    pub offset: i64,
    pub metadata: Vec<u8>,
    pub leader_epoch: Option<i32>,
    pub code: Code,
}

impl Entry {
    pub fn new(topic: Arc<str>, partition: i32, offset: i64) -> Self {
        Self { topic, partition, offset, ..Self::default() }
    }

    /// An entry for `partition`. Match responses by `key`, since their order may differ.
    pub fn at(partition: &PartitionId, offset: i64) -> Self {
        Self::new(partition.topic.clone(), partition.partition(), offset)
    }

    pub fn key(&self) -> (Arc<str>, i32) {
        (self.topic.clone(), self.partition)
    }
}

pub(super) struct List(*mut ffi::rd_kafka_topic_partition_list_t);

impl List {
    pub fn new(entries: &[Entry]) -> Self {
        let capacity = entries.len().try_into().unwrap_or(0);
        // SAFETY: it has no preconditions, and aborts rather than return null.
        let list = Self(unsafe { ffi::rd_kafka_topic_partition_list_new(capacity) });
        for entry in entries {
            // Names were checked, or came from a C string. The broker would refuse an empty one.
            let topic = CString::new(&*entry.topic).unwrap_or_default();
            // SAFETY: the list is live and copies the name. The element is valid until the next
            // addition, and frees its metadata with the allocator that is used for it here.
            unsafe {
                let element =
                    ffi::rd_kafka_topic_partition_list_add(list.0, topic.as_ptr(), entry.partition);
                (*element).offset = entry.offset;
                if let Some(epoch) = entry.leader_epoch {
                    ffi::rd_kafka_topic_partition_set_leader_epoch(element, epoch);
                }
                if !entry.metadata.is_empty() {
                    let len = entry.metadata.len();
                    let copy = ffi::rd_kafka_mem_malloc(std::ptr::null_mut(), len);
                    copy.cast::<u8>().copy_from_nonoverlapping(entry.metadata.as_ptr(), len);
                    ((*element).metadata, (*element).metadata_size) = (copy, len);
                }
            }
        }
        list
    }

    pub fn ptr(&self) -> *mut ffi::rd_kafka_topic_partition_list_t {
        self.0
    }

    /// The list as a call left it, perhaps in another order.
    pub fn entries(&self) -> Vec<Entry> {
        // SAFETY: the list is live.
        unsafe { entries_at(self.0) }
    }
}

impl Drop for List {
    fn drop(&mut self) {
        // SAFETY: the list is ours; calls that keep one make a copy.
        unsafe { ffi::rd_kafka_topic_partition_list_destroy(self.0) }
    }
}

/// Copies a list.
///
/// # Safety
/// `list` must be null or point to a live list.
pub(super) unsafe fn entries_at(list: *const ffi::rd_kafka_topic_partition_list_t) -> Vec<Entry> {
    if list.is_null() {
        return Vec::new();
    }
    // SAFETY: the list is live, and has `cnt` elements. An empty one's `elems` is not touched.
    unsafe {
        let entry = |index| {
            let element = (*list).elems.offset(index as isize);
            let metadata = ffi::bytes_at((*element).metadata, (*element).metadata_size);
            Entry {
                topic: ffi::string_at((*element).topic).into(),
                partition: (*element).partition,
                offset: (*element).offset,
                metadata: metadata.unwrap_or_default().to_vec(),
                leader_epoch: Some(ffi::rd_kafka_topic_partition_get_leader_epoch(element))
                    .filter(|&epoch| epoch >= 0),
                code: ffi::code_at(&raw const (*element).err),
            }
        };
        (0..(*list).cnt).map(entry).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_lists_leader_epochs_and_binary_metadata_survive() {
        assert_eq!(List::new(&[]).entries(), []);
        let entry = Entry::new("orders".into(), 3, 7);
        let entry = Entry { metadata: b"\xff\0".into(), leader_epoch: Some(4), ..entry };
        let entries = [entry, Entry::new("refunds".into(), 0, -1)];
        assert_eq!(List::new(&entries).entries(), entries);
    }
}
