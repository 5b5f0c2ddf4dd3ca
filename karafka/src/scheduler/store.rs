//! The records of a scheduler's store. `docs/scheduled-messages.md` has their format.

use crate::chunk::Parts;
use crate::client::TopicId;
use crate::header::Headers;
use crate::machine::timetable::{Change, DueKey, Schedule};
use crate::record::Record;
use crate::schedule::Envelope;
use crate::time::LATEST;

const RETRY_HEADER: &str = "karafka-retry";
const POSITION_1: &str = "karafka-store:1:";

/// The most bytes of the floor's id that are stored. Truncating only lowers the floor: safe.
const FLOOR_ID: usize = 100;

/// How far the inbox has been copied, and the schedules have been dispatched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub inbox: TopicId,
    pub offset: i64,
    /// No pending schedule with a version 1 envelope sorts before this key.
    pub floor: DueKey,
}

/// The topic's id, or `None` if `known` and `current` show that it was recreated. Brokers too old
/// for topic ids report zero, which matches any id: an upgrade does not recreate a topic.
pub(super) fn same_topic(known: TopicId, current: TopicId) -> Option<TopicId> {
    match (known, current) {
        ([0, 0], id) | (id, [0, 0]) => Some(id),
        _ => (known == current).then_some(known),
    }
}

impl Position {
    /// False if the inbox was recreated, since its offsets then start over.
    pub fn is_in(&self, inbox: TopicId) -> bool {
        same_topic(self.inbox, inbox).is_some()
    }

    /// The position record's value, without the floor's id that ends it.
    fn numbers(&self) -> String {
        let Self { inbox: [high, low], offset, floor: (due, _) } = self;
        format!("{POSITION_1}{high:016x}{low:016x}:{offset}:{due}:")
    }
}

pub(crate) enum Stored<'a> {
    Change(&'a [u8], Change<'a>),
    /// `None` if it cannot be read, and so neither can the store.
    Position(Option<Position>),
}

pub(crate) fn read(message: Parts<'_>) -> Stored<'_> {
    let id = match message.key {
        None | Some([]) => return Stored::Position(message.value.and_then(read_position)),
        Some(id) => id,
    };
    let mut change = change_of(message.value);
    if let Change::Set { due, refusals, .. } = &mut change
        && let Some((at, count)) =
            Headers::parse(message.headers).last_value(RETRY_HEADER).and_then(read_retry)
    {
        (*due, *refusals) = (at.clamp(*due, LATEST), count);
    }
    Stored::Change(id, change)
}

/// What a record with this value does to its id.
pub(super) fn change_of(value: Option<&[u8]>) -> Change<'_> {
    match value.map(|envelope| (envelope, Envelope::open(envelope))) {
        None => Change::Remove,
        Some((envelope, Ok(Envelope { due, .. }))) => Change::Set { due, refusals: 0, envelope },
        Some((_, Err(_))) => Change::Hold,
    }
}

fn read_retry(text: &[u8]) -> Option<(i64, u32)> {
    let (at, refusals) = str::from_utf8(text).ok()?.split_once(':')?;
    Some((at.parse().ok()?, refusals.parse().ok()?))
}

fn read_position(value: &[u8]) -> Option<Position> {
    let mut fields = value.strip_prefix(POSITION_1.as_bytes())?.splitn(4, |&byte| byte == b':');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let id = u128::from_str_radix(text()?, 16).ok()?;
    let offset = text()?.parse().ok().filter(|&offset| offset >= 0)?;
    let floor = (text()?.parse().ok()?, fields.next()?.into());
    let position = Position { inbox: [(id >> 64) as i64, id as i64], offset, floor };
    // An id that has lost a digit would pass for that of a recreated inbox.
    value.starts_with(position.numbers().as_bytes()).then_some(position)
}

/// Makes the records of one partition of a store.
pub(crate) struct Store<'a> {
    pub topic: &'a str,
    pub partition: i32,
}

impl Store<'_> {
    /// Without a value, it is a tombstone for the id.
    pub fn record(&self, id: &[u8], value: Option<&[u8]>) -> Record {
        Record {
            payload: value.map(Vec::from),
            ..Record::new(self.topic).partition(self.partition).key(id)
        }
    }

    pub fn postponed(&self, schedule: &Schedule) -> Record {
        let retry = format!("{}:{}", schedule.due, schedule.refusals);
        self.record(&schedule.id, Some(&schedule.envelope)).header(RETRY_HEADER, retry)
    }

    pub fn position(&self, position: Position) -> Record {
        let (text, (_, id)) = (position.numbers(), position.floor);
        self.record(b"", Some(&[text.as_bytes(), &id[..id.len().min(FLOOR_ID)]].concat()))
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    const STORE: Store<'_> = Store { topic: "schedules.store", partition: 0 };

    /// A stored format: these samples must open in every release.
    #[test]
    fn the_position_is_written_and_read_as_the_golden_sample() {
        let golden = b"karafka-store:1:0000000000000001fffffffffffffffe:42:7000:a:\xff";
        let position = Position { inbox: [1, -2], offset: 42, floor: (7000, b"a:\xff"[..].into()) };
        assert!(STORE.position(position.clone()) == STORE.record(b"", Some(golden)));
        assert_eq!(read_position(golden), Some(position));
        assert_eq!(read_position(b"karafka-store:2:00:42"), None);
        assert_eq!(read_position(b"karafka-store:1:1fffffffffffffffe:42:7000:a"), None);
    }

    #[test]
    fn a_postponed_schedule_is_written_and_read_as_the_golden_sample() {
        let envelope = Envelope::seal(UNIX_EPOCH, &Record::new("orders"), None).unwrap();
        let schedule =
            Schedule { id: b"a"[..].into(), due: 7000, refusals: 3, envelope: envelope[..].into() };
        let golden = STORE.record(b"a", Some(&envelope)).header("karafka-retry", "7000:3");
        assert!(STORE.postponed(&schedule) == golden);

        let headers = crate::header::encode(&[(b"karafka-retry", Some(b"7000:3"))]);
        let message = Parts {
            key: Some(b"a"),
            value: Some(&envelope),
            headers: &headers,
            ..Parts::default()
        };
        assert!(matches!(
            read(message),
            Stored::Change(b"a", Change::Set { due: 7000, refusals: 3, .. })
        ));
    }
}
