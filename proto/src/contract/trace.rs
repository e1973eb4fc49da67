//! What travels beside a call to the engine, as gRPC metadata, for the decision's trace.

use std::time::Duration;

use tonic::metadata::MetadataMap;

/// In the request: the W3C trace context of the call, if it is traced.
pub const TRACEPARENT: &str = "traceparent";
/// In the response: how long the engine took, in the W3C form `decide;dur=MILLISECONDS`.
const SERVER_TIMING: &str = "server-timing";

pub fn set_time_taken(response: &mut MetadataMap, took: Duration) {
    if let Ok(value) = format!("decide;dur={:.3}", took.as_secs_f64() * 1e3).parse() {
        response.insert(SERVER_TIMING, value);
    }
}

pub fn time_taken(response: &MetadataMap) -> Option<Duration> {
    let mut parts = response
        .get(SERVER_TIMING)?
        .to_str()
        .ok()?
        .split([';', ',']);
    let millis = parts.find_map(|part| part.trim().strip_prefix("dur="))?;
    Duration::try_from_secs_f64(millis.parse::<f64>().ok()? / 1e3).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_comes_back_and_nonsense_does_not() {
        let mut response = MetadataMap::new();
        assert_eq!(time_taken(&response), None);
        set_time_taken(&mut response, Duration::from_micros(1500));
        assert_eq!(time_taken(&response), Some(Duration::from_micros(1500)));
        for text in ["decide", "a;dur=-1", "a;dur=NaN", "a;dur=1e300", "a;dur="] {
            response.insert(SERVER_TIMING, text.parse().unwrap());
            assert_eq!(time_taken(&response), None, "{text}");
        }
    }
}
