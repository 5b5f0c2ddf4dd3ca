//! A route and librdkafka read the same generated logs, and get the same records byte for byte.

use std::collections::HashSet;
use std::sync::mpsc;

use karafka_tests::{
    Broker, CODECS, RawRecord, StoredBatch, Topic, Writer, eventually_eq, fresh_name,
};

use crate::support::{Generator, Journal, TestApp, compact_until, raw_copy};

const COMMITTED: &str = "read_committed";
const UNCOMMITTED: &str = "read_uncommitted";
/// The values of `message.format.version` for the message formats 0, 1 and 2.
const FORMATS: [&str; 3] = ["0.9.0", "0.10.2-IV0", "2.8-IV1"];

/// Makes a test of each scenario, a `fn(&Broker)`, on the shared broker and on the oldest.
macro_rules! on_both_brokers {
    ($($scenario:ident),* $(,)?) => {
        on_both_brokers!(@one shared, $($scenario)*);
        on_both_brokers!(@one oldest, $($scenario)*);
    };
    (@one $broker:ident, $($scenario:ident)*) => {
        mod $broker {
            $(
                #[test]
                fn $scenario() {
                    super::$scenario(karafka_tests::Broker::$broker());
                }
            )*
        }
    };
}

on_both_brokers![
    each_codec_as_librdkafka_writes_it,
    each_codec_as_java_writes_it,
    log_append_time,
    interleaved_aborted_and_open_transactions,
    a_compacted_log,
    a_compacted_log_of_transactions,
];

/// A topic of one partition, and what was written to it.
struct Log {
    broker: &'static Broker,
    topic: Topic,
    generator: Generator,
    /// The offset of the next record or marker.
    end: i64,
}

impl Log {
    fn new(broker: &'static Broker, settings: &[(&str, &str)]) -> Self {
        println!("a log with {settings:?}");
        let topic = Topic::create_with(&broker.address(), &fresh_name(), 1, settings);
        Self { broker, topic, generator: Generator::new(), end: 0 }
    }

    /// Only the oldest broker still writes the formats 0 and 1.
    fn in_format(magic: u8, settings: &[(&str, &str)]) -> Self {
        let format = [("message.format.version", FORMATS[usize::from(magic)])];
        let mut log = Self::new(Broker::oldest(), &[&format, settings].concat());
        log.generator.has_headers = false;
        log
    }

    fn writer(&self, codec: &str, more: &[(&str, &str)]) -> Writer {
        self.topic.writer(&[&[("compression.type", codec), ("linger.ms", "10")], more].concat())
    }

    fn append(&mut self, writer: &Writer, records: Vec<RawRecord>) {
        records.iter().for_each(|record| writer.write(record));
        writer.flush();
        self.end += records.len() as i64;
    }

    fn append_batch(&mut self, writer: &Writer, count: usize) {
        let records = (0..count).map(|_| self.generator.record()).collect();
        self.append(writer, records);
    }

    /// Appends batches from one record to many blocks.
    fn fill(&mut self, writer: &Writer) {
        for count in [1, 20, 700, 2, 70] {
            self.append_batch(writer, count);
        }
        let records = vec![self.generator.large_record(), self.generator.record()];
        self.append(writer, records);
        self.append_batch(writer, 5);
    }

    /// Lets a plain producer and three transactional ones take turns, and ends all transactions.
    fn interleave_transactions(&mut self) {
        let plain = self.writer("none", &[]);
        let mut writers = ["none", "lz4", "zstd"].map(|codec| (self.transactional(codec), false));
        let mut commits = [false, true, false, false, true].into_iter().cycle();
        for _ in 0..40 {
            let (turn, count) = (self.generator.rng.usize(..4), self.generator.rng.usize(1..30));
            let Some((writer, is_open)) = writers.get_mut(turn) else {
                self.append_batch(&plain, count);
                continue;
            };
            if !*is_open {
                writer.begin();
            }
            self.append_batch(writer, count);
            *is_open = self.generator.rng.bool();
            if !*is_open {
                self.end_transaction(writer, commits.next().unwrap());
            }
        }
        for (writer, _) in writers.iter().filter(|(_, is_open)| *is_open) {
            self.end_transaction(writer, commits.next().unwrap());
        }
    }

    fn transactional(&self, codec: &str) -> Writer {
        let id = ("transactional.id", &*fresh_name());
        self.writer(codec, &[id, ("transaction.timeout.ms", "600000"), ("retry.backoff.ms", "10")])
    }

    fn end_transaction(&mut self, writer: &Writer, commit: bool) {
        writer.end(commit);
        let last_offset = || self.batches().pop().map(|batch| batch.last_offset);
        eventually_eq("the marker's offset", Some(self.end), last_offset);
        self.end += 1;
    }

    /// Waits until each key is left once, after which the cleaner changes no committed record.
    fn compact(&mut self) {
        let roll = || self.topic.write([RawRecord::new(0, "").with_key(fresh_name())]);
        compact_until(&self.topic, roll, || {
            let records = self.topic.read_committed(0);
            let keys = HashSet::<_>::from_iter(records.iter().map(|record| &record.key));
            if keys.len() == records.len() { Ok(()) } else { Err(records.len()) }
        });
        self.end = self.topic.end_offset(0);
    }

    fn batches(&self) -> Vec<StoredBatch> {
        self.broker.stored_batches(&self.topic, 0)
    }

    #[track_caller]
    fn assert_stored_as(&self, magic: u8, codec: &str) {
        let largest = self.batches().into_iter().max_by_key(|batch| batch.bytes).unwrap();
        assert_eq!((largest.magic, largest.codec), (magic, codec));
    }

    /// An offset halfway through the batch with the most records.
    fn mid_batch(&self) -> i64 {
        let ends = Vec::from_iter(self.batches().iter().map(|batch| batch.last_offset + 1));
        let longest = ends.windows(2).max_by_key(|pair| pair[1] - pair[0]).unwrap();
        longest[0].midpoint(longest[1])
    }

    #[track_caller]
    fn assert_read_alike(&self) {
        let count = self.assert_read_alike_between(self.mid_batch(), self.end, COMMITTED);
        assert_eq!(count as i64, self.end);
    }

    /// Reads all up to `end`, and gives the count. Then it reads from `middle`, in fetches so small
    /// that they cut batches off and split transactions.
    #[track_caller]
    fn assert_read_alike_between(&self, middle: i64, end: i64, isolation: &str) -> usize {
        let counts = [(0, 1 << 20), (middle, 10_000)].map(|(start, fetch_bytes)| {
            let ours = self.read_by_route(start, end, isolation, fetch_bytes);
            let theirs = self.topic.read_from(0, start, isolation);
            let what = format!("{isolation} from {start} of {}", self.topic.name());
            for (ours, theirs) in ours.iter().zip(&theirs) {
                assert!(ours == theirs, "{what}: {}", difference(ours, theirs));
            }
            assert_eq!(ours.len(), theirs.len(), "{what}");
            assert!(!ours.is_empty(), "{what}");
            ours.len()
        });
        counts[0]
    }

    #[track_caller]
    fn read_by_route(
        &self,
        start: i64,
        end: i64,
        isolation: &str,
        fetch_bytes: usize,
    ) -> Vec<(i64, RawRecord)> {
        let (group, (seen, copies)) = (self.broker.group(), mpsc::channel());
        group.commit(&self.topic, 0, start, "");
        let member =
            TestApp::new(&self.broker.address(), group.id(), self.topic.name(), Journal::new())
                .kafka("isolation.level", isolation)
                .kafka("max.partition.fetch.bytes", fetch_bytes)
                .kafka("fetch.wait.max.ms", 50)
                .each(move |_, message| Ok(seen.send((message.offset(), raw_copy(message)))?))
                .start();
        group.wait_for_offsets(&self.topic, &[end]);
        member.stop();
        copies.try_iter().collect()
    }
}

/// Leaves out most of a large record.
fn difference(ours: &(i64, RawRecord), theirs: &(i64, RawRecord)) -> String {
    let [ours, theirs] = [ours, theirs].map(|(offset, record)| {
        format!("offset {offset} at {:?}: {:.2000}", record.timestamp, format!("{record:?}"))
    });
    format!("the route got\n{ours}\nand librdkafka got\n{theirs}")
}

fn each_codec_as_librdkafka_writes_it(broker: &'static Broker) {
    for codec in CODECS {
        let mut log = Log::new(broker, &[]);
        log.fill(&log.writer(codec, &[]));
        log.assert_stored_as(2, codec);
        log.assert_read_alike();
    }
}

/// A topic's own codec makes the broker compress each batch.
fn each_codec_as_java_writes_it(broker: &'static Broker) {
    for codec in &CODECS[1..] {
        let mut log = Log::new(broker, &[("compression.type", codec)]);
        log.fill(&log.writer("none", &[]));
        log.assert_stored_as(2, codec);
        log.assert_read_alike();
    }
}

fn log_append_time(broker: &'static Broker) {
    assert_append_times_read_alike(Log::new(broker, &[APPEND_TIME]));
}

const APPEND_TIME: (&str, &str) = ("message.timestamp.type", "LogAppendTime");

fn assert_append_times_read_alike(mut log: Log) {
    for codec in ["none", "gzip"] {
        log.fill(&log.writer(codec, &[]));
    }
    log.assert_read_alike();
}

fn interleaved_aborted_and_open_transactions(broker: &'static Broker) {
    let mut log = Log::new(broker, &[]);
    log.interleave_transactions();
    let (aborted, open) = (log.transactional("gzip"), log.transactional("snappy"));
    aborted.begin();
    log.append_batch(&aborted, 200);
    let middle = log.mid_batch();
    log.append_batch(&log.writer("none", &[]), 10);
    let last_stable = log.end;
    open.begin();
    log.append_batch(&open, 10);
    // Its marker lies beyond what a `read_committed` reader may see.
    log.end_transaction(&aborted, false);
    log.interleave_transactions();

    let stable = log.assert_read_alike_between(middle, last_stable, COMMITTED);
    let all = log.assert_read_alike_between(middle, log.end, UNCOMMITTED);
    log.end_transaction(&open, true);
    let committed = log.assert_read_alike_between(middle, log.end, COMMITTED);

    assert!(stable < committed && committed < all, "{stable}, {committed} and {all}");
}

fn a_compacted_log(broker: &'static Broker) {
    assert_compacted_read_alike(Log::new(broker, &[]), &CODECS);
}

/// Batches lose records at their start, in their middle and at their end, or all of them.
fn assert_compacted_read_alike(mut log: Log, codecs: &[&str]) {
    log.generator.keys = Some(250);
    for codec in codecs {
        let writer = log.writer(codec, &[]);
        [60, 1, 30].into_iter().for_each(|count| log.append_batch(&writer, count));
    }
    let middle = log.mid_batch();
    log.compact();
    log.assert_read_alike_between(middle, log.end, COMMITTED);
}

/// The cleaner keeps markers, and an empty batch for a producer whose records are all gone.
fn a_compacted_log_of_transactions(broker: &'static Broker) {
    let mut log = Log::new(broker, &[]);
    log.generator.keys = Some(100);
    let (idempotent, doomed) = (("enable.idempotence", "true"), log.generator.record());
    log.append(&log.writer("none", &[idempotent]), vec![doomed.clone(); 3]);
    log.interleave_transactions();
    log.append(&log.writer("none", &[]), vec![doomed]);
    let middle = log.mid_batch();
    log.compact();
    log.assert_read_alike_between(middle, log.end, COMMITTED);
}

/// zstd came with format 2.
const OLD_CODECS: &[&str] = CODECS.split_last().unwrap().1;

fn each_codec_in_format(magic: u8, producer: &[(&str, &str)]) {
    for codec in OLD_CODECS {
        let mut log = Log::in_format(magic, &[]);
        log.fill(&log.writer(codec, producer));
        log.assert_stored_as(magic, codec);
        log.assert_read_alike();
    }
}

/// The broker converts each batch, and so compresses it again.
#[test]
fn each_codec_in_format_0() {
    each_codec_in_format(0, &[]);
}

#[test]
fn each_codec_in_format_1_as_java_writes_it() {
    each_codec_in_format(1, &[]);
}

#[test]
fn each_codec_in_format_1_as_librdkafka_writes_it() {
    let as_of_old = [("api.version.request", "false"), ("broker.version.fallback", "0.10.2")];
    each_codec_in_format(1, &as_of_old);
}

#[test]
fn log_append_time_in_format_1() {
    assert_append_times_read_alike(Log::in_format(1, &[APPEND_TIME]));
}

#[test]
fn compacted_logs_in_formats_0_and_1() {
    for magic in [0, 1] {
        assert_compacted_read_alike(Log::in_format(magic, &[]), OLD_CODECS);
    }
}

#[test]
fn a_log_that_went_through_all_formats() {
    let mut log = Log::in_format(0, &[]);
    for (magic, format) in (0..).zip(FORMATS) {
        log.topic.configure(&[("message.format.version", format)]);
        // ZooKeeper has a setting before the log does.
        eventually_eq("the format", Some(magic), || {
            log.append_batch(&log.writer("none", &[]), 1);
            log.batches().pop().map(|batch| batch.magic)
        });
        for codec in OLD_CODECS {
            log.append_batch(&log.writer(codec, &[]), 20);
        }
    }
    log.assert_read_alike();
}
