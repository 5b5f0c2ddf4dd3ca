//! Checkpoints: typed values that are committed beside the offset.

use super::{Ctx, Position, Revoked};
use crate::error::BoxError;
use crate::machine::envelope;
use crate::text::{Escaped, shortened};

/// The most bytes of a stored text that an error quotes.
const QUOTE_LIMIT: usize = 256;

/// A checkpoint was refused, or the stored one cannot be given.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MetadataError {
    /// The value's text does not fit in a commit.
    #[error("the checkpoint has {size} bytes, and the limit on this route is {limit}; store less")]
    #[non_exhaustive]
    TooLarge {
        /// Its size in bytes.
        size: usize,
        /// The most bytes that fit.
        limit: usize,
    },
    /// The format could not make a text of the value that can be stored.
    #[error("the checkpoint cannot be encoded: {source}")]
    #[non_exhaustive]
    Unencodable {
        /// Why not.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The stored text is not a value of this consumer's.
    #[error(
        "the stored offset metadata \"{}\" does not decode (commit the offset again without it, \
         or read it with a `metadata_format` of your own): {source}",
        Escaped(.text)
    )]
    #[non_exhaustive]
    Undecodable {
        /// The start of the text.
        text: String,
        /// Why not.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The route has `#[retry_later]`.
    #[error(
        "a route with `#[retry_later]` takes no checkpoints, since a parked message is handled \
         after later ones; use `mark` in place of `checkpoint`"
    )]
    WithRetryLater,
    /// The partition is no longer this process's.
    #[error(transparent)]
    Revoked(#[from] Revoked),
}

impl<M: 'static> Ctx<M> {
    /// Like [`mark_through`](Self::mark_through), and stores `value` with that same commit. Plain
    /// marks keep the last value.
    ///
    /// Its text may have 4,096 bytes, or 1,024 with virtual partitions. If it is refused, nothing
    /// is marked.
    pub fn checkpoint(&self, message: impl Into<Position>, value: &M) -> Result<(), MetadataError> {
        if self.host.policy().parks() {
            return Err(MetadataError::WithRetryLater);
        }
        let unencodable = |source| MetadataError::Unencodable { source };
        let text = self.format.encode(value).map_err(|error| unencodable(error.into_inner()))?;
        let (size, limit) = (text.len(), self.host.policy().checkpoint_limit());
        if size > limit {
            return Err(MetadataError::TooLarge { size, limit });
        }
        if text.starts_with(envelope::PREFIX) {
            return Err(unencodable(
                format!("the prefix `{}` is reserved", envelope::PREFIX).into(),
            ));
        }
        self.add_mark(super::ctx::Mark::Checkpoint(message.into(), text.into_bytes()));
        Ok(())
    }

    /// The value that belongs to the point where a new instance resumes: the stored one at first,
    /// then that of the latest checkpoint that the next commit will have.
    ///
    /// With `#[offset_metadata(cache = false)]` it asks the broker first.
    pub async fn offset_metadata(&self) -> Result<Option<M>, MetadataError> {
        if !self.host.policy().options.offset_metadata_cache {
            self.host.fetch_metadata().await.ok_or_else(|| self.gone())?;
        }
        self.decode(self.host.cached_metadata().await)
    }

    /// The value that the broker has now, which trails checkpoints that are not yet committed.
    pub async fn fetch_offset_metadata(&self) -> Result<Option<M>, MetadataError> {
        self.decode(self.host.fetch_metadata().await)
    }

    fn decode(&self, stored: Option<Vec<u8>>) -> Result<Option<M>, MetadataError> {
        let stored = stored.ok_or_else(|| self.gone())?;
        let decode = || -> Result<M, BoxError> {
            match str::from_utf8(&stored)? {
                text if text.starts_with(envelope::PREFIX) => {
                    Err("it is damaged, or a newer karafka wrote it".into())
                }
                text => self.format.decode(text).map_err(|error| error.into_inner()),
            }
        };
        (!stored.is_empty()).then(decode).transpose().map_err(|source| {
            let text = shortened(String::from_utf8_lossy(&stored).into_owned(), QUOTE_LIMIT);
            MetadataError::Undecodable { text, source }
        })
    }

    /// The error tells the call to stop, just as the stop signal would have.
    fn gone(&self) -> Revoked {
        let _ = self.check_stop();
        Revoked(self.host.id().clone())
    }
}
