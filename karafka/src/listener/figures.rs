//! What a listener publishes for health and metrics.
//!
//! Readers get a periodic snapshot and never lock a coordinator, so that whatever blocks a listener
//! cannot also block the health probe that should report it.

use std::sync::Arc;
use std::time::Instant;

use crate::cluster::ConnectionHealth;
use crate::event::PartitionId;
use crate::machine::PartitionStats;
use crate::worker::meter::{Schedules, TaskFigures, Timings};

#[derive(Clone, Default)]
pub(crate) struct ListenerFigures {
    /// When it last published a snapshot.
    pub turned_at: Option<Instant>,
    pub partitions: Arc<[PartitionFigures]>,
    pub connection: ConnectionHealth,
}

pub(crate) struct PartitionFigures {
    pub id: PartitionId,
    pub figures: PartitionStats,
    /// As of the last fetch.
    pub high_watermark: Option<i64>,
    pub is_denied: bool,
    pub buffered_bytes: usize,
    pub timings: Arc<Timings>,
    /// Only for a scheduler.
    pub schedules: Option<Schedules>,
    pub task: Option<TaskFigures>,
    /// The contract of a table that its route waits for.
    pub awaited_table: Option<&'static str>,
}
