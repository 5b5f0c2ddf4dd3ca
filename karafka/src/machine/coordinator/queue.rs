//! A queue of messages.

use std::collections::VecDeque;

use crate::chunk::Run;

pub(super) fn count_messages(runs: &[Run]) -> usize {
    runs.iter().map(Run::len).sum()
}

/// Messages in offset order. Its cost grows with the number of runs, not of messages.
#[derive(Default)]
pub(super) struct Queue {
    runs: VecDeque<Run>,
    len: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn front(&self) -> Option<&Run> {
        self.runs.front()
    }

    pub fn push(&mut self, run: Run) {
        self.len += run.len();
        match self.runs.back_mut() {
            Some(last) if last.is_followed_by(&run) => last.indices.end = run.indices.end,
            _ => self.runs.push_back(run),
        }
    }

    /// Returns messages that were taken from the front.
    pub fn put_back(&mut self, runs: Vec<Run>) {
        for run in runs.into_iter().rev() {
            self.len += run.len();
            self.runs.push_front(run);
        }
    }

    /// Takes one message.
    pub fn pop(&mut self) -> Option<Run> {
        let front = self.runs.front_mut()?;
        self.len -= 1;
        if front.len() > 1 { Some(front.split_front(1)) } else { self.runs.pop_front() }
    }

    /// Takes up to `most` messages from the front, all of them below the offset `end`.
    pub fn take(&mut self, most: usize, end: i64) -> Vec<Run> {
        let mut taken = Vec::new();
        let mut room = most;
        while let Some(front) = self.runs.front_mut()
            && let count @ 1.. = front.count_below(end).min(room)
        {
            match count < front.len() {
                true => taken.push(front.split_front(count)),
                false => taken.extend(self.runs.pop_front()),
            }
            room -= count;
            self.len -= count;
        }
        taken
    }

    /// Takes everything behind the chunk that is at the front.
    pub fn take_later_chunks(&mut self) -> Vec<Run> {
        let Some(front) = self.runs.front() else { return Vec::new() };
        let kept = self.runs.iter().take_while(|run| run.shares_chunk_with(front)).count();
        let taken = Vec::from(self.runs.split_off(kept));
        self.len -= count_messages(&taken);
        taken
    }

    pub fn take_all(&mut self) -> Vec<Run> {
        std::mem::take(self).runs.into()
    }
}
