//! A partition's log as it lies on the broker's disk, so that a test can tell what it has built.

use std::fs;

use super::Broker;
use crate::Topic;

/// The values of `compression.type`, by their number in a batch's attributes.
pub const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

/// A record batch, or in the message formats 0 and 1 an outer message.
#[derive(Clone, Debug)]
pub struct StoredBatch {
    /// The offset of its last record.
    pub last_offset: i64,
    /// The message format.
    pub magic: u8,
    /// One of [`CODECS`].
    pub codec: &'static str,
    /// Its size, with the header.
    pub bytes: usize,
}

impl Broker {
    /// The whole batches of a partition that is not being compacted.
    pub fn stored_batches(&self, topic: &Topic, partition: i32) -> Vec<StoredBatch> {
        let folder = self.folder().join(format!("data/{}-{partition}", topic.name()));
        let files = fs::read_dir(folder).expect("a partition's folder").flatten();
        let mut segments = Vec::from_iter(files.map(|file| file.path()));
        segments.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        segments.sort();

        let mut batches = Vec::new();
        for segment in segments {
            let segment = fs::read(segment).expect("a segment");
            let mut rest = &segment[..];
            while let Some(batch) = first_batch(rest) {
                rest = &rest[batch.bytes..];
                batches.push(batch);
            }
        }
        batches
    }
}

fn first_batch(log: &[u8]) -> Option<StoredBatch> {
    let int_at = |at: usize| Some(i32::from_be_bytes(*log.get(at..)?.first_chunk()?));
    let (offset, bytes) = (i64::from_be_bytes(*log.first_chunk()?), 12 + int_at(8)? as usize);
    let magic = log.get(..bytes)?[16];
    let (attributes, last_offset_delta) = match magic {
        2 => (log[22], int_at(23)?),
        _ => (log[17], 0),
    };
    let codec = CODECS[usize::from(attributes & 7)];
    Some(StoredBatch { last_offset: offset + i64::from(last_offset_delta), magic, codec, bytes })
}
