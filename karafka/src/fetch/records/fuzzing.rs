//! Fuzzes the reading of responses and of the batches in them.

use bytes::Bytes;
use kafka_protocol::messages::{FetchRequest, MetadataRequest};

use super::{Output, Scan, Unpacker};
use crate::chunk::{Run, Source};
use crate::fetch::wire::decode;
use crate::header::Headers;
use crate::machine::listener::protocol::{Credit, Fetched};

/// The most that a batch may take here. The fuzz target refuses any larger allocation.
pub const BATCH_LIMIT: usize = 1 << 20;

/// Takes `bytes` as a partition's batches, and as a response whose correlation id is its version.
pub fn fetch_response(bytes: &[u8]) {
    check_batches(bytes);
    let (Some(&version @ 4..=16), frame) = (bytes.get(3), Bytes::copy_from_slice(bytes)) else {
        return;
    };
    let _ = decode::<MetadataRequest>(frame.clone(), version.into(), version.into());
    if let Ok(response) = decode::<FetchRequest>(frame, version.into(), version.into()) {
        let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
        partitions.filter_map(|it| it.records.as_deref()).for_each(check_batches);
    }
}

/// Checksums are off, as they can be in an app, or hardly any input would get past them.
fn check_batches(bytes: &[u8]) {
    let scan = Scan { offset: 1, high_watermark: -1, aborted: vec![(2, 7)], checks_crcs: false };
    let (runs, end, _) = read(scan, bytes, 1 << 16);
    let mut lowest = 1;
    for (chunk, index) in runs.iter().flat_map(|run| run.indices.clone().map(|it| (&run.chunk, it)))
    {
        let message = chunk.get(index);
        assert!((lowest..end).contains(&message.offset));
        assert!(Headers::parse(message.headers).count() <= message.headers.len());
        lowest = message.offset + 1;
    }
}

/// Reads all with this credit for each read. Gives the messages, the offset to fetch next, and what
/// stopped it early.
pub(super) fn read(
    scan: Scan,
    bytes: &[u8],
    credit: usize,
) -> (Vec<Run>, i64, Option<super::BadBatch>) {
    let (mut next, source, scanned) = (scan.offset, Source::example(), scan.run(bytes));
    let (mut unpacker, mut runs) = (Unpacker::new(BATCH_LIMIT), Vec::new());
    for batches in &scanned.batches {
        while next < batches.end {
            let mut output =
                Output::new(source.clone(), Credit { bytes: credit, admits_any_first: true });
            let (before, result) = (next, unpacker.unpack(&batches.bytes, &mut next, &mut output));
            for item in output.into_items() {
                if let Fetched::Messages(run) = item {
                    runs.push(run);
                }
            }
            if result.is_err() {
                return (runs, next, result.err());
            }
            assert!(next > before, "a read has made no progress");
        }
    }
    (runs, scanned.end, scanned.fault)
}
