//! The hash behind keys and orders. The stored memory holds its results, so it must never change.

use xxhash_rust::xxh3::xxh3_64;

pub(crate) fn digest(bytes: impl AsRef<[u8]>) -> u64 {
    xxh3_64(bytes.as_ref())
}
