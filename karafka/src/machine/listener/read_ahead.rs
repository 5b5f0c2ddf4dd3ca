//! How much a partition holds before it pauses, even where the budget has more.

const FIRST: usize = 2 << 20;
const LONGEST: usize = 32 << 20;

/// Its methods take `received`: all the bytes that the partition's connection has brought so far.
#[derive(Debug, Default)]
pub(super) struct ReadAhead {
    doublings: u32,
    /// `received` when the fetch was restarted, until something arrives.
    restarted_at: Option<u64>,
}

impl ReadAhead {
    pub fn bytes(&self) -> usize {
        FIRST << self.doublings
    }

    pub fn restart_after_pause(&mut self, received: u64) {
        self.restarted_at = Some(received);
    }

    pub fn forget_restart(&mut self) {
        self.restarted_at = None;
    }

    /// Doubles the read-ahead if the consumer ran out of messages while the fetch restarted, unless
    /// the connection was busy with other partitions: then more would only cost memory.
    pub fn note_arrival(&mut self, ran_dry: bool, received: u64) {
        let Some(restarted_at) = self.restarted_at.take() else { return };
        if ran_dry && received - restarted_at < FIRST as u64 && self.bytes() < LONGEST {
            self.doublings += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_pauses(count: u64, ran_dry: bool, brought_for_others: u64) -> usize {
        let mut read_ahead = ReadAhead::default();
        for pause in 0..count {
            read_ahead.restart_after_pause(pause * brought_for_others);
            read_ahead.note_arrival(ran_dry, (pause + 1) * brought_for_others);
            read_ahead.note_arrival(true, (pause + 1) * brought_for_others);
        }
        read_ahead.bytes()
    }

    #[test]
    fn it_grows_only_while_consumer_and_connection_both_wait() {
        assert_eq!(after_pauses(2, true, 1000), 4 * FIRST);
        assert_eq!(after_pauses(100, true, 1000), LONGEST);
        assert_eq!(after_pauses(100, false, 1000), FIRST);
        assert_eq!(after_pauses(100, true, 6 << 20), FIRST);
    }
}
