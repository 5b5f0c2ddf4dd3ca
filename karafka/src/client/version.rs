//! The releases of librdkafka that may be linked.

use std::ffi::c_int;

use super::{ClientError, ffi};

/// The major and minor number of the tested release. Many causes of failure are known only from
/// librdkafka's wording, which others may change. `Cargo.toml` pins the one that is built in.
const TESTED: [u8; 2] = [2, 16];

/// Fails if another release is linked dynamically.
pub(crate) fn check_version() -> Result<(), ClientError> {
    // SAFETY: it has no preconditions.
    check(unsafe { ffi::rd_kafka_version() })
}

fn check(version: c_int) -> Result<(), ClientError> {
    let ([major, minor, patch, _], [our_major, our_minor]) = (version.to_be_bytes(), TESTED);
    if [major, minor] == TESTED {
        return Ok(());
    }
    Err(ClientError::invalid(format!(
        "librdkafka {major}.{minor}.{patch} is linked, and this release of karafka works only with \
         {our_major}.{our_minor}; install that, or build without rdkafka's feature `dynamic-linking`"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tested_release_and_its_patches_are_taken() {
        assert_eq!(check_version().and(check(0x0210_01ff)), Ok(()));
        assert!(check(0x0211_00ff).unwrap_err().text.contains("librdkafka 2.17.0 is linked"));
        assert!(check(0x020f_03ff).is_err());
    }
}
