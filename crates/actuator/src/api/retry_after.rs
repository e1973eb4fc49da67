//! Obeys `Retry-After`, whichever loop repeats the request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, header};
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use kube::core::response::StatusDetails;
use parking_lot::Mutex;
use tokio::time::Instant;

/// A longer wait is cut to this.
pub(super) const MOST_SECONDS: u32 = 60;

/// When each request, by method and path, may be sent again. The server limits kinds of request
/// apart, so an eviction that must wait does not hold up the Lease.
type Waits = Mutex<BTreeMap<String, Instant>>;

/// A client that answers a request with 429 itself if it comes again too soon. To hold it back
/// instead would let a write leave after the Lease has run out.
pub(crate) fn obeying_retry_after(client: Client) -> Client {
    let (namespace, waits) = (
        client.default_namespace().to_owned(),
        Arc::<Waits>::default(),
    );
    let service = tower::service_fn(move |request| send(client.clone(), waits.clone(), request));
    Client::new(service, namespace)
}

async fn send(
    client: Client,
    waits: Arc<Waits>,
    request: Request<Body>,
) -> kube::Result<Response<Body>> {
    let key = format!("{} {}", request.method(), request.uri().path());
    if let Some(seconds) = seconds_left(&waits, &key) {
        let status = Status::failure("the API server has asked for a pause", "TooManyRequests");
        return Err(refusal(status.with_code(429), seconds));
    }
    let response = client.send(request).await?;
    let Some(seconds) = seconds_asked(&response) else {
        return Ok(response);
    };
    let until = Instant::now() + Duration::from_secs(seconds.into());
    waits.lock().insert(key, until);
    // kube drops the headers of a refusal, and flow control says how long only there.
    let code = response.status().as_u16();
    let body = response
        .into_body()
        .collect_bytes()
        .await
        .unwrap_or_default();
    let status = serde_json::from_slice(&body)
        .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&body).trim(), ""));
    Err(refusal(status.with_code(code), seconds))
}

fn seconds_left(waits: &Waits, key: &str) -> Option<u32> {
    let (mut waits, now) = (waits.lock(), Instant::now());
    waits.retain(|_, until| *until > now);
    Some((*waits.get(key)? - now).as_secs_f64().ceil() as u32)
}

fn seconds_asked(response: &Response<Body>) -> Option<u32> {
    let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    let seconds = text.parse::<u64>().ok()?.min(MOST_SECONDS.into()) as u32;
    (response.status().as_u16() >= 400).then_some(seconds)
}

fn refusal(status: Status, seconds: u32) -> kube::Error {
    let details = StatusDetails {
        name: String::new(),
        group: String::new(),
        kind: String::new(),
        uid: String::new(),
        causes: Vec::new(),
        retry_after_seconds: seconds,
    };
    kube::Error::Api(status.with_details(details).boxed())
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use tokio::time::sleep;

    use super::*;
    use crate::api::{Cause, Fault};

    #[tokio::test(start_paused = true)]
    async fn a_request_is_not_sent_again_before_its_time_and_others_are() {
        let sent = Arc::new(Mutex::new(Vec::new()));
        let record = sent.clone();
        let server = tower::service_fn(move |request: Request<Body>| {
            let path = request.uri().path().to_owned();
            let response = Response::builder().status(429);
            let response = response.header(header::RETRY_AFTER, &path[1..]);
            record.lock().push(path);
            let body = Body::from(b"Too many requests".to_vec());
            async { Ok::<_, Infallible>(response.body(body).unwrap()) }
        });
        let client = obeying_retry_after(Client::new(server, "default"));
        let wait_after = async |path: &str| {
            let request = Request::get(path).body(Vec::new()).unwrap();
            let fault = Fault::of("read", &client.request_text(request).await.unwrap_err());
            assert_eq!(fault.cause, Cause::Later);
            fault.retry_after.as_secs()
        };
        assert_eq!(wait_after("/8").await, 8);
        sleep(Duration::from_secs(5)).await;
        assert_eq!(wait_after("/8").await, 3);
        assert_eq!(wait_after("/99999999999").await, 60);
        assert_eq!(wait_after("/soon").await, 0);
        sleep(Duration::from_secs(3)).await;
        assert_eq!(wait_after("/8").await, 8);
        assert_eq!(*sent.lock(), ["/8", "/99999999999", "/soon", "/8"]);
    }
}
