//! The records of `__consumer_offsets`: the brokers' own account of every commit.

use anyhow::{Context, Result, bail};

use super::evidence::StoredCommit;
use super::workload::{Place, Route};
use crate::RawRecord;

/// The other types of keys are about members and their assignments.
const OFFSET_COMMIT: i16 = 1;

/// Gives `None` unless the record is a commit of a route's group.
pub(super) fn parse(record: &RawRecord) -> Result<Option<(Place, StoredCommit)>> {
    let mut key = Fields(record.key.as_deref().unwrap_or_default());
    if i16::from_be_bytes(key.fixed()?) != OFFSET_COMMIT {
        return Ok(None);
    }
    let (group, topic, partition) = (key.text()?, key.text()?, i32::from_be_bytes(key.fixed()?));
    let Some(route) = Route::of(topic).filter(|route| route.group() == group) else {
        return Ok(None);
    };
    // A topic's commits are deleted with it.
    if route.is_fragile() && record.payload.is_none() {
        return Ok(None);
    }
    let mut value = Fields(record.payload.as_deref().context("a commit was deleted")?);
    let version = i16::from_be_bytes(value.fixed()?);
    let (offset, _leader_epoch) = (i64::from_be_bytes(value.fixed()?), value.fixed::<4>()?);
    let metadata = match version {
        3 => value.text()?.to_owned(),
        4 => value.compact_text()?.to_owned(),
        _ => bail!("the brokers store commits in the unknown version {version}"),
    };
    let at = i64::from_be_bytes(value.fixed()?);
    Ok(Some((Place(route, partition), StoredCommit { at, offset, metadata })))
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).context("a stored commit ends early")
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into()?)
    }

    fn text(&mut self) -> Result<&'a str> {
        let length = u16::from_be_bytes(self.fixed()?);
        Ok(str::from_utf8(self.take(length.into())?)?)
    }

    /// Its length plus one comes first, seven bits to a byte.
    fn compact_text(&mut self) -> Result<&'a str> {
        let mut length = 0;
        for shift in [0, 7, 14] {
            let [byte] = self.fixed()?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Ok(str::from_utf8(self.take(length.saturating_sub(1))?)?)
    }
}
