//! Divides the messages of a failed call, to find the one at fault in few calls.

use std::cmp::Reverse;

use crate::machine::KeyId;

/// The offsets of these messages in two halves with no key in common, so that lanes can try both at
/// once. `None` if they all have one key.
pub(super) fn by_key(messages: &[(KeyId, i64)]) -> Option<[Vec<i64>; 2]> {
    let mut sorted = messages.to_vec();
    sorted.sort_unstable();
    let mut keys = Vec::from_iter(sorted.chunk_by(|a, b| a.0 == b.0));
    // A key with many messages is set apart early, since it takes further calls to search it.
    keys.sort_unstable_by_key(|of_key| (Reverse(of_key.len()), of_key[0].1));
    let below = (1..keys.len()).scan(0, |below, cut| {
        *below += keys[cut - 1].len();
        Some((cut, *below))
    });
    let (cut, _) = below.min_by_key(|(_, below)| (2 * below).abs_diff(messages.len()))?;
    Some([&keys[..cut], &keys[cut..]].map(|keys| {
        let mut offsets = Vec::from_iter(keys.iter().copied().flatten().map(|message| message.1));
        offsets.sort_unstable();
        offsets
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_halves_share_no_key_and_are_as_even_as_that_allows() {
        let messages = |keys: &[u64]| Vec::from_iter(keys.iter().map(|&key| KeyId(key)).zip(0..));
        assert_eq!(by_key(&messages(&[9, 8, 7, 6])), Some([vec![0, 1], vec![2, 3]]));
        assert_eq!(by_key(&messages(&[1, 5, 5, 2, 5])), Some([vec![1, 2, 4], vec![0, 3]]));
        assert_eq!(by_key(&messages(&[5, 5])), None);
    }
}
