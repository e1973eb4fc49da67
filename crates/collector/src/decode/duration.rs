//! Durations in Go's syntax.

use std::time::Duration;

use plimsoll_proto::words::brief;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{text}\" {why}")]
pub struct DurationError {
    text: String,
    why: &'static str,
}

/// Parses `90s`, `1h30m` or `1.5h`. A negative duration is refused.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let wrong = |why| DurationError {
        text: brief(text, 40),
        why,
    };
    let parsed = text.parse::<kube::core::Duration>().ok();
    let parsed = parsed
        .filter(|_| text.contains(|c: char| c.is_ascii_digit()))
        .ok_or_else(|| wrong("is not a duration such as 90s, 10m or 1h30m"))?;
    let length = Duration::from(parsed);
    if parsed.is_negative() && !length.is_zero() {
        Err(wrong("is negative"))
    } else if length.as_nanos() > i64::MAX as u128 {
        Err(wrong("is longer than 292 years"))
    } else {
        Ok(length)
    }
}

pub(crate) fn parse_millis(text: &str) -> Result<i64, String> {
    let length = parse_duration(text).map_err(|error| error.to_string())?;
    Ok(i64::try_from(length.as_millis()).unwrap_or(i64::MAX))
}
