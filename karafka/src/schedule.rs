//! The envelope of a scheduled record. `docs/scheduled-messages.md` has its format.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::record::Record;
use crate::time::{LATEST, from_millis};

const MAGIC: &[u8] = b"KSCH";
const VERSION: u8 = 1;

/// A valid envelope, borrowed from a record's value.
#[derive(Clone, Copy)]
pub(crate) struct Envelope<'a> {
    /// In milliseconds since 1970, from 0 to [`LATEST`].
    pub due: i64,
    pub topic: &'a str,
    pub partition: Option<i32>,
    pub timestamp: Option<SystemTime>,
    pub key: Option<&'a [u8]>,
    payload: Option<&'a [u8]>,
    headers: Fields<'a>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("its version, {0}, is not known to this release")]
    UnknownVersion(u8),
    #[error("{0}")]
    Invalid(&'static str),
}

impl<'a> Envelope<'a> {
    /// `timestamp` is the record's, as Kafka writes it.
    pub fn seal(
        at: SystemTime,
        record: &Record,
        timestamp: Option<i64>,
    ) -> Result<Vec<u8>, String> {
        // Rounded up, so that it is never early.
        let due = at.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().div_ceil(1_000_000);
        let due = (i64::try_from(due).ok().filter(|&due| due <= LATEST))
            .ok_or("the time cannot be stored; give one before the year 10000")?;
        let mut bytes = [MAGIC, &[VERSION]].concat();
        bytes.extend(due.to_be_bytes());
        bytes.extend(record.partition.unwrap_or(-1).to_be_bytes());
        bytes.extend(timestamp.unwrap_or(-1).to_be_bytes());
        let fields =
            [Some(record.topic.as_bytes()), record.key.as_deref(), record.payload.as_deref()];
        let headers =
            record.headers.iter().flat_map(|(name, value)| [Some(&name[..]), value.as_deref()]);
        for field in fields.into_iter().chain(headers) {
            let len = field.map_or(Ok(-1), |field| i32::try_from(field.len()));
            bytes.extend(
                len.map_err(|_| "the record is too large for a schedule; send less")?.to_be_bytes(),
            );
            bytes.extend_from_slice(field.unwrap_or_default());
        }
        Ok(bytes)
    }

    pub fn open(bytes: &'a [u8]) -> Result<Self, Flaw> {
        let rest =
            bytes.strip_prefix(MAGIC).ok_or(Flaw::Invalid("it does not begin with `KSCH`"))?;
        let mut fields = Fields(rest);
        match fields.fixed()? {
            [VERSION] => {}
            [other] => return Err(Flaw::UnknownVersion(other)),
        }
        let due = match i64::from_be_bytes(fields.fixed()?) {
            due @ ..=LATEST => due.max(0),
            _ => return Err(Flaw::Invalid("its time lies after the year 9999")),
        };
        let partition = match i32::from_be_bytes(fields.fixed()?) {
            -1 => None,
            partition @ 0.. => Some(partition),
            _ => return Err(Flaw::Invalid("its partition is below -1")),
        };
        let timestamp = match i64::from_be_bytes(fields.fixed()?) {
            -1 => None,
            millis => Some(
                (from_millis(millis).filter(|_| millis > 0))
                    .ok_or(Flaw::Invalid("its timestamp is neither -1 nor positive"))?,
            ),
        };
        let topic = (fields.sized()?.and_then(|name| str::from_utf8(name).ok()))
            .filter(|name| karafka_rules::check_topic(name).is_ok())
            .ok_or(Flaw::Invalid("its topic is not a legal name"))?;
        let (key, payload, headers) = (fields.sized()?, fields.sized()?, fields);
        while !fields.0.is_empty() {
            fields.header()?;
        }
        Ok(Self { due, topic, partition, timestamp, key, payload, headers })
    }

    pub fn record(mut self) -> Record {
        let headers = std::iter::from_fn(|| self.headers.header().ok());
        Record {
            headers: headers.map(|(name, value)| (name.into(), value.map(Vec::from))).collect(),
            key: self.key.map(Vec::from),
            payload: self.payload.map(Vec::from),
            partition: self.partition,
            timestamp: self.timestamp,
            ..Record::new(self.topic)
        }
    }
}

/// What is still to be read.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8]);

const CUT_SHORT: Flaw = Flaw::Invalid("it ends in the middle of a field");

impl<'a> Fields<'a> {
    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Flaw> {
        let (field, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*field)
    }

    fn sized(&mut self) -> Result<Option<&'a [u8]>, Flaw> {
        match i32::from_be_bytes(self.fixed()?) {
            -1 => Ok(None),
            len @ 0.. => self.0.split_off(..len as usize).map(Some).ok_or(CUT_SHORT),
            _ => Err(Flaw::Invalid("a length is below -1")),
        }
    }

    fn header(&mut self) -> Result<(&'a [u8], Option<&'a [u8]>), Flaw> {
        Ok((self.sized()?.ok_or(Flaw::Invalid("a header has no name"))?, self.sized()?))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// A stored format: this sample must open in every release.
    const GOLDEN: &[u8] = b"KSCH\x01\0\0\0\0\0\0\x03\xe9\0\0\0\x02\0\0\0\0\0\0\0\x07\
        \0\0\0\x06orders\0\0\0\0\xff\xff\xff\xff\0\0\0\x01a\0\0\0\x011\0\0\0\x01\xff\xff\xff\xff\xff";

    fn golden_record() -> Record {
        let record = Record::new("orders").key("").partition(2).header("a", "1");
        let mut record = record.timestamp(UNIX_EPOCH + Duration::from_millis(7));
        record.headers.push((b"\xff".into(), None));
        record
    }

    #[test]
    fn version_1_is_written_and_read_as_the_golden_sample() {
        let at = UNIX_EPOCH + Duration::from_micros(1_000_001);
        assert_eq!(Envelope::seal(at, &golden_record(), Some(7)).unwrap(), GOLDEN);
        let envelope = Envelope::open(GOLDEN).unwrap();
        assert_eq!(envelope.due, 1001);
        assert!(envelope.record() == golden_record());
    }

    #[test]
    fn a_cut_envelope_opens_only_between_headers() {
        let opens = |end: &usize| Envelope::open(&GOLDEN[..*end]).is_ok();
        assert_eq!(Vec::from_iter((0..GOLDEN.len()).filter(opens)), [43, 53]);
    }

    #[test]
    fn another_version_is_told_from_damage() {
        assert_eq!(Envelope::open(b"KSCH\x02").err(), Some(Flaw::UnknownVersion(2)));
        assert!(matches!(Envelope::open(b"{}"), Err(Flaw::Invalid(_))));
    }

    #[test]
    fn a_time_before_1970_is_overdue_and_one_after_9999_is_refused() {
        let seal = |at| Envelope::seal(at, &Record::new("orders"), None);
        let overdue = seal(UNIX_EPOCH - Duration::from_secs(1)).unwrap();
        assert_eq!(Envelope::open(&overdue).unwrap().due, 0);
        assert!(seal(from_millis(LATEST).unwrap()).is_ok());
        assert!(seal(from_millis(LATEST + 1).unwrap()).unwrap_err().contains("10000"));
    }
}
