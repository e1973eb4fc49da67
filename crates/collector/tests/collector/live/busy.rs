//! An API server that turns requests away is asked again when it says, and for no more than before.

use std::collections::BTreeMap;
use std::io;

use super::*;

#[derive(Clone, Copy, Debug)]
enum Trouble {
    /// A status, with this many seconds in `Retry-After`.
    Status(u16, u64),
    /// A 429 as the first event of a watch, with this many seconds in its details.
    InWatch(u64),
    Refused,
}

#[derive(Default)]
struct Door {
    /// What happens to requests whose URL contains the text.
    trouble: Option<(&'static str, Trouble)>,
    asked: Vec<(Instant, String)>,
}

impl Trouble {
    fn answer(self) -> kube::Result<http::Response<Body>> {
        let response = http::Response::builder();
        let response = match self {
            Self::Status(code, seconds) => response
                .status(code)
                .header(http::header::RETRY_AFTER, seconds)
                .body(Body::empty()),
            Self::InWatch(seconds) => {
                let status = json!({"code": 429, "details": {"retryAfterSeconds": seconds}});
                let event = json!({"type": "ERROR", "object": status});
                response.body(format!("{event}\n").into_bytes().into())
            }
            Self::Refused => {
                let error = io::Error::from(io::ErrorKind::ConnectionRefused);
                return Err(kube::Error::Service(error.into()));
            }
        };
        Ok(response.unwrap())
    }
}

fn behind_a_door(inner: kube::Client) -> (kube::Client, Arc<Mutex<Door>>) {
    let door = Arc::new(Mutex::new(Door::default()));
    let kept = door.clone();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (mut door, url) = (kept.lock().unwrap(), request.uri().to_string());
        let (trouble, inner) = (door.trouble.filter(|x| url.contains(x.0)), inner.clone());
        door.asked.push((Instant::now(), url));
        async move {
            match trouble {
                Some((_, trouble)) => trouble.answer(),
                None => inner.send(request).await,
            }
        }
    });
    (kube::Client::new(service, "default"), door)
}

/// The number of lists of pods from the start of the trouble, and the least time between two
/// watches of them.
async fn outage(trouble: Trouble, time: Duration) -> (usize, Duration) {
    let server = server(Flavor::MachineApi.kinds());
    crowd(1).for_each(|object| server.load(object));
    let link = server.link("collector", Role::Person, 1);
    let (client, door) = behind_a_door(link.client());
    let collector = Collector::new(Settings::default(), client.clone(), client);
    let (mut running, runner) = (JoinSet::new(), collector.clone());
    running.spawn(async move { runner.run(CancellationToken::new()).await.unwrap() });
    sleep(5 * SECOND).await;

    *door.lock().unwrap() = Door {
        trouble: Some(("watch=true", trouble)),
        asked: Vec::new(),
    };
    link.cut_watches(false);
    sleep(time).await;
    assert!(collector.stale().is_some(), "{trouble:?}");
    door.lock().unwrap().trouble = None;
    sleep(61 * SECOND).await;
    assert_eq!(collector.stale(), None, "{trouble:?}");

    let asked = std::mem::take(&mut door.lock().unwrap().asked);
    let of_pods = asked.into_iter().filter(|(_, url)| url.contains("/pods?"));
    let (watches, lists): (Vec<_>, Vec<_>) = of_pods.partition(|x| x.1.contains("watch=true"));
    let gaps = watches.windows(2).map(|pair| pair[1].0 - pair[0].0);
    (lists.len(), gaps.min().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_turned_away_resumes_without_a_list_when_the_server_says() {
    for (trouble, seconds) in [
        (Trouble::Status(429, 7), 7),
        (Trouble::Status(429, u64::MAX), 60),
        (Trouble::Status(503, 5), 5),
        (Trouble::Status(401, 0), 0),
        (Trouble::InWatch(4), 4),
        (Trouble::Refused, 0),
    ] {
        let (lists, gap) = outage(trouble, 45 * SECOND).await;
        assert_eq!((lists, gap.as_secs()), (0, seconds), "{trouble:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_that_a_restore_may_have_undone_is_given_up() {
    assert_eq!(outage(Trouble::Status(504, 1), 20 * SECOND).await.0, 1);
    assert_ne!(outage(Trouble::Refused, 310 * SECOND).await.0, 0);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_meets_a_429_goes_on_from_the_same_page() {
    let server = server(Flavor::MachineApi.kinds());
    crowd(600).for_each(|object| server.load(object));
    let (client, door) = behind_a_door(server.client("plan"));
    door.lock().unwrap().trouble = Some(("continue=", Trouble::Status(429, 2)));
    let relent = async {
        sleep(3 * SECOND).await;
        door.lock().unwrap().trouble = None;
    };
    let settings = Settings::default();
    let (snapshot, ()) = tokio::join!(read_snapshot(&settings, client.clone(), client), relent);
    assert_eq!(snapshot.unwrap().pods.len(), 600);

    let mut times_asked = BTreeMap::new();
    for (_, url) in &door.lock().unwrap().asked {
        if url.contains("/pods?") {
            *times_asked.entry(url.contains("continue=")).or_insert(0) += 1;
        }
    }
    assert_eq!(times_asked, [(false, 1), (true, 3)].into());
}
