//! Finds the schedules to blame for an aborted transaction. Brokers refuse whole batches.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;

use crate::client::{ClientError, Code};
use crate::machine::timetable::Schedule;
use crate::producer::SendError;
use crate::schedule::Envelope;

/// How long the search for the records at fault may keep later schedules waiting.
const LONGEST_SEARCH: Duration = Duration::from_secs(1);

/// Limits the tries that one dispatch spends on telling refused records from sound ones.
pub(super) struct Search {
    began: Instant,
    divided: HashSet<String>,
}

impl Search {
    pub fn begin() -> Self {
        Self { began: Instant::now(), divided: HashSet::new() }
    }

    /// A topic's first split usually finds the fault, so it is allowed even after the time limit.
    pub fn may_divide(&mut self, topic: &str) -> bool {
        self.divided.insert(topic.to_owned()) || self.began.elapsed() < LONGEST_SEARCH
    }
}

/// Why a transaction was aborted.
pub(super) struct AbortCause {
    /// For each schedule, whether it may be the cause.
    pub suspects: Vec<bool>,
    pub reason: String,
    /// The fault lies with single records, not with their whole topic.
    pub blames_records: bool,
    code: Option<Code>,
}

pub(super) fn envelope(schedule: &Schedule) -> Envelope<'_> {
    Envelope::open(&schedule.envelope).expect("only sound envelopes are put in the due index")
}

impl AbortCause {
    /// Per schedule, `errors` has `None` if no delivery report came, or else its error, if any.
    pub fn new(errors: &[Option<Option<SendError>>], cause: Option<ClientError>) -> Self {
        let own =
            |error: &Option<Option<SendError>>| error.clone().flatten().filter(SendError::is_own);
        let first = errors.iter().find_map(own);
        let mut suspects: Vec<_> = match first {
            Some(_) => errors.iter().map(|error| own(error).is_some()).collect(),
            None => errors.iter().map(Option::is_none).collect(),
        };
        // An unauthorized topic fails the transaction before any record is sent.
        if !suspects.contains(&true) {
            suspects.fill(true);
        }
        let blames_records = first.as_ref().is_some_and(SendError::blames_record);
        let (code, reason) = (first.map(|error| (error.code(), error.to_string())))
            .or(cause.map(|error| (error.code, error.with_fix())))
            .unzip();
        Self {
            suspects,
            blames_records,
            code,
            reason: reason.unwrap_or("its broker does not answer".into()),
        }
    }

    /// A refused batch leaves a gap in its partition's sequence numbers, so the next one there is
    /// refused too, in whatever transaction. Aborting that one closes the gap.
    pub fn follows_from_an_earlier_one(&self) -> bool {
        self.code == Some(Code::OUT_OF_ORDER)
    }

    /// Splits two or more suspects into those before, in and after the first likely run. Each try
    /// can take half a second, so plain bisection is only for when the error gives no hint.
    pub fn divide(&self, mut suspects: Vec<Schedule>) -> [Vec<Schedule>; 3] {
        let largest = suspects.iter().map(|it| it.envelope.len()).max().unwrap_or(0);
        let is_likely = |schedule: &Schedule| match self.code {
            Some(Code::INVALID_TIMESTAMP) => envelope(schedule).timestamp.is_some(),
            // A compacted topic wants a key.
            Some(Code::INVALID_RECORD | Code::CORRUPT_MESSAGE) => envelope(schedule).key.is_none(),
            _ => schedule.envelope.len() > largest / 8 * 7,
        };
        let start = suspects.iter().position(is_likely).unwrap_or(0);
        let end = match start + suspects[start..].iter().take_while(|it| is_likely(it)).count() {
            end if end == start || end - start == suspects.len() => suspects.len() / 2,
            end => end,
        };
        let (after, likely) = (suspects.split_off(end), suspects.split_off(start));
        [suspects, likely, after]
    }
}
