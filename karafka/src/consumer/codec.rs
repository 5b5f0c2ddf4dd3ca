//! How the messages of a batch are decoded.

use std::sync::Arc;

use crate::error::Result;
use crate::format::{BorrowedRaw, NoFormat};
use crate::machine::Epoch;

/// What all messages of a batch share.
pub(super) struct Origin<T, K> {
    pub epoch: Epoch,
    pub codec: Arc<dyn Codec<T, K>>,
}

/// A route's two formats, with their own types erased.
pub(crate) trait Codec<T, K>: Send + Sync {
    fn payload(&self, raw: BorrowedRaw<'_>) -> Result<T>;
    fn key(&self, raw: BorrowedRaw<'_>) -> Result<K>;
}

impl Codec<(), ()> for NoFormat {
    fn payload(&self, _: BorrowedRaw<'_>) -> Result {
        Ok(())
    }

    fn key(&self, _: BorrowedRaw<'_>) -> Result {
        Ok(())
    }
}
