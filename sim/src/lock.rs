//! Locking without a second panic.

use std::sync::{Mutex, MutexGuard};

/// Locks a mutex. Poison only follows a panic, which is reported where it happened.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poison| poison.into_inner())
}
