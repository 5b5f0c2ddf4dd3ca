//! Shows a topic's messages, and searches them within bounds.

#[cfg(feature = "avro")]
mod avro;
mod decode;
#[cfg(feature = "protobuf")]
mod protobuf;
mod source;

use std::ops::Range;
use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use self::decode::Decoder;
pub use self::decode::Shown;
use self::source::Source;
use super::context::cannot_read;
use super::group_offsets::GroupOffsets;
use super::{Context, Deadline, OperationError, Position, Result};
use crate::chunk::Parts;
use crate::fetch::PartitionReader;
use crate::header::Headers;
use crate::time::rfc3339;

const MOST_RECORDS: u64 = 100_000;
const MOST_BYTES: u64 = 64 << 20;
const LONGEST_READ: Duration = Duration::from_secs(10);
const MOST_HEADERS: usize = 100;
const LONGEST_HEADER: usize = 1000;

pub struct MessagesRequest {
    /// Whose formats and cluster to use, where several groups have the topic. Empty for any.
    pub groups: Vec<String>,
    /// A route's topic, a dead-letter topic, an output or a control topic.
    pub topic: String,
    /// `None` reads one partition after the other.
    pub partition: Option<i32>,
    /// `Latest` gives the last `limit` offsets.
    pub from: Position,
    pub limit: usize,
    /// Only messages whose key, as it is shown, is this.
    pub key: Option<String>,
    /// Only messages that have this in their key, their payload or a header.
    pub text: Option<String>,
    /// The most bytes that are shown of a key or a payload.
    pub cut_at: usize,
    /// Whether to fill in [`ShownMessage::raw_payload`], for a download.
    pub with_raw_payloads: bool,
}

#[derive(Serialize)]
pub struct Messages {
    pub topic: String,
    pub messages: Vec<ShownMessage>,
    pub read_records: u64,
    pub read_bytes: u64,
    /// `None` if it came to the end of each partition.
    pub stopped_by: Option<Bound>,
    /// Where to go on.
    pub unread: Vec<Unread>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    Limit,
    Records,
    Bytes,
    Time,
}

#[derive(Serialize)]
pub struct Unread {
    pub partition: i32,
    pub from: i64,
    pub end: i64,
}

#[derive(Serialize)]
pub struct ShownMessage {
    pub partition: i32,
    pub offset: i64,
    pub time: Option<String>,
    pub key: Option<Shown>,
    pub payload: Option<Shown>,
    /// The first 100.
    pub headers: Vec<ShownHeader>,
    #[serde(skip)]
    pub raw_payload: Option<Vec<u8>>,
}

#[derive(Serialize)]
pub struct ShownHeader {
    pub name: String,
    pub value: Option<Shown>,
}

/// A copy of a message, since decoding may wait for the registry.
struct Owned {
    offset: i64,
    timestamp: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<u8>,
}

struct Reading<'a> {
    request: &'a MessagesRequest,
    reader: PartitionReader,
    decoder: Decoder,
    found: Messages,
}

impl MessagesRequest {
    /// Ten messages of any partition, each cut at 4 KiB.
    pub fn new(topic: &str, from: Position) -> Self {
        let (groups, partition, key, text, with_raw_payloads) = Default::default();
        let (topic, limit, cut_at) = (topic.into(), 10, 4096);
        Self { groups, topic, partition, from, limit, key, text, cut_at, with_raw_payloads }
    }

    /// Reads committed messages only, and at most 100,000 of them, 64 MiB, or for 10 s.
    pub async fn read(&self, context: &Context<'_>, deadline: Deadline) -> Result<Messages> {
        let source = Source::find(context, &self.groups, &self.topic)?;
        let group = GroupOffsets::open(context, source.subscription, &source.subscription.group)?;
        let mut ranges = deadline.bound("the offsets are not read", self.ranges(&group)).await?;
        let (messages, read_records, read_bytes, stopped_by, unread) = Default::default();
        let topic = self.topic.clone();
        let found = Messages { topic, messages, read_records, read_bytes, stopped_by, unread };
        let decoder = Decoder::new(context, &source);
        let partitions = Vec::from_iter(ranges.iter().map(|&(partition, _)| partition));
        let reader =
            PartitionReader::of_several(group.reader.properties(), &self.topic, &partitions);
        let reader = reader.map_err(|error| cannot_read(&self.topic, &error))?;
        let mut reading = Reading { request: self, reader, decoder, found };

        let until = Instant::now() + LONGEST_READ.min(deadline.left());
        for (partition, rest) in &mut ranges {
            let read = timeout_at(until, reading.partition(*partition, rest)).await;
            reading.found.stopped_by = read.unwrap_or(Ok(Some(Bound::Time)))?;
            if reading.found.stopped_by.is_some() {
                break;
            }
        }
        let unread = ranges.into_iter().filter(|(_, rest)| !rest.is_empty());
        let unread =
            unread.map(|(partition, it)| Unread { partition, from: it.start, end: it.end });
        Ok(Messages { unread: unread.collect(), ..reading.found })
    }

    async fn ranges(&self, group: &GroupOffsets) -> Result<Vec<(i32, Range<i64>)>> {
        let (mut topic_list, topic) = (group.topic_list().await?, &self.topic);
        let count = topic_list.get(topic).map_or(0, |partitions| partitions.len());
        if let (Some(wanted), Some(partitions)) = (self.partition, topic_list.get_mut(topic)) {
            partitions.retain(|partition, _| *partition == wanted);
        }
        let all = group.partition_offsets(&topic_list, std::slice::from_ref(topic)).await?;
        if count == 0 {
            let cause = format!("the topic `{topic}` does not exist");
            return Err(OperationError::failed(cause, "give this command the app's settings"));
        }
        if let (Some(unknown), []) = (self.partition, &all[..]) {
            let cause = format!("--partition: `{topic}` has no partition {unknown}");
            return Err(OperationError::invalid(cause, format!("give one below {count}")));
        }
        let starts = group.locate(self.from, &all).await?;
        let (stable, mut ranges) = (group.last_stable_offsets(&all).await?, Vec::new());
        for (it, start) in all.iter().zip(starts) {
            let log = it.require_log()?;
            let end = stable.get(&it.partition).map_or(log.end, |&end| end.min(log.end));
            let start = match self.from {
                Position::Latest => end.saturating_sub_unsigned(self.limit as u64),
                _ => start,
            };
            ranges.push((it.partition, start.max(log.start)..end));
        }
        self.from.check("offset", &Vec::from_iter(all.into_iter().filter_map(|it| it.log)))?;
        Ok(ranges)
    }
}

impl Reading<'_> {
    /// Moves the start of `rest` past what it has looked at, also if it is cancelled.
    async fn partition(&mut self, partition: i32, rest: &mut Range<i64>) -> Result<Option<Bound>> {
        if rest.is_empty() {
            return Ok(None);
        }
        let topic = &self.request.topic;
        let failed = |error| cannot_read(topic, &error);
        self.reader.switch_to(partition, rest.clone());
        while !rest.is_empty() {
            let mut batch = Vec::new();
            let mut copy = |message: Parts<'_>| batch.push(Owned::of(message));
            self.reader.read_to(rest.start + 1, &mut copy).await.map_err(failed)?;
            for message in batch {
                if message.offset >= rest.end {
                    break;
                }
                if let Some(bound) = self.bound() {
                    return Ok(Some(bound));
                }
                rest.start = self.look_at(partition, message).await + 1;
            }
            rest.start = self.reader.position().min(rest.end);
        }
        Ok(None)
    }

    fn bound(&self) -> Option<Bound> {
        let Messages { messages, read_records, read_bytes, .. } = &self.found;
        let bounds = [
            (messages.len() >= self.request.limit, Bound::Limit),
            (*read_records >= MOST_RECORDS, Bound::Records),
            (*read_bytes >= MOST_BYTES, Bound::Bytes),
        ];
        bounds.into_iter().find_map(|(is_reached, bound)| is_reached.then_some(bound))
    }

    /// Returns the message's offset.
    async fn look_at(&mut self, partition: i32, message: Owned) -> i64 {
        let Owned { offset, timestamp, key, value, headers } = message;
        let size = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        self.found.read_records += 1;
        self.found.read_bytes += (size(&key) + size(&value) + headers.len()) as u64;

        let request = self.request;
        let shown_key = self.decoder.show(key.as_deref(), &headers, true).await;
        if request.key.is_some() && shown_key.as_ref().map(|it| &it.text) != request.key.as_ref() {
            return offset;
        }
        let payload = self.decoder.show(value.as_deref(), &headers, false).await;
        if let Some(text) = &request.text {
            let raw = [key.as_deref(), value.as_deref()].into_iter().flatten();
            let mut raw = raw.chain(Headers::parse(&headers).filter_map(|it| it.value()));
            let mut shown = shown_key.iter().chain(&payload);
            if !shown.any(|it| it.text.contains(text))
                && !raw.any(|bytes| String::from_utf8_lossy(bytes).contains(text))
            {
                return offset;
            }
        }
        let shown_headers = Headers::parse(&headers).take(MOST_HEADERS).map(|header| ShownHeader {
            name: crate::text::excerpt(header.raw_name()),
            value: header.value().map(|value| Shown::plain(value).cut_at(LONGEST_HEADER)),
        });
        self.found.messages.push(ShownMessage {
            partition,
            offset,
            time: (timestamp >= 0).then(|| rfc3339(timestamp)),
            key: shown_key.map(|it| it.cut_at(request.cut_at)),
            payload: payload.map(|it| it.cut_at(request.cut_at)),
            headers: shown_headers.collect(),
            raw_payload: value.filter(|_| request.with_raw_payloads),
        });
        offset
    }
}

impl Owned {
    fn of(Parts { offset, timestamp, key, value, headers }: Parts<'_>) -> Self {
        let (key, value) = (key.map(Vec::from), value.map(Vec::from));
        Self { offset, timestamp, key, value, headers: headers.into() }
    }
}
