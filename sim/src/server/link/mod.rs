//! One client's connection to the server, and all that can go wrong on it.

mod watch;

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use bytes::Bytes;
use futures::stream;
use http::{Method, Request, Response, StatusCode, request::Parts};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use tokio::time::sleep;

use super::{
    routes::{self, Reply},
    verbs::Refusal,
};
use crate::signal::{Listener, Signal};
use crate::store::{Author, Store};
use crate::{Clock, Kind, Object, lock::lock};
use watch::Watch;

type Body = UnsyncBoxBody<Bytes, std::convert::Infallible>;

/// How long after its faults end a client may still be catching up.
const RECOVERY: Duration = Duration::from_secs(10);

/// What goes wrong on a link. Chances are for each request, from 0 to 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults {
    /// Answered with 409, 429, 500, 503 or 504, and not carried out.
    pub refused: f64,
    /// Carried out, but answered with a 5xx or a broken connection.
    pub lost_reply: f64,
    pub late_reply: f64,
    /// Carried out late, even if the client has given up or died by then.
    pub late_request: f64,
    /// The most by which a late reply or request is late.
    pub lateness: Duration,
    /// The least, for a test that needs it to be late enough.
    pub least_lateness: Duration,
    /// How late watches are, by the name of their kind.
    pub watch_lag: Vec<(&'static str, Duration)>,
    /// Only requests whose path contains this are at risk.
    pub path: &'static str,
    /// Every write is answered with this status, unless its path contains this text.
    pub barred_writes: Option<(u16, &'static str)>,
}

impl Faults {
    pub(super) fn lag_of(&self, kind: &Kind) -> Duration {
        self.watch_lag
            .iter()
            .find(|(name, _)| kind.name == *name)
            .map_or(Duration::ZERO, |(_, lag)| *lag)
    }
}

/// Strikes as the client sends a certain write. That write is on the wire, and still arrives.
#[derive(Clone, Debug)]
pub struct Ambush {
    /// How many writes pass first. Those to Leases and Events do not count.
    pub after: u32,
    /// Only writes whose path contains this count.
    pub path: &'static str,
    /// For how long the link freezes, holding the write.
    pub freeze: Duration,
    pub kill: bool,
}

pub(super) struct State {
    pub faults: Faults,
    pub cuts: u64,
    pub cut_expires: bool,
    random: fastrand::Rng,
    frozen_until: Duration,
    /// When the latest run of faults began, and when the client has recovered from it.
    trouble: (Duration, Duration),
    ambush: Option<Ambush>,
    is_dead: bool,
}

/// The fate that was drawn for one request.
struct Fate {
    way_there: Duration,
    way_back: Duration,
    refusal: Option<u16>,
    /// The status that replaces the reply; 0 breaks the connection.
    loss: Option<u16>,
}

#[derive(Clone)]
pub struct Link(Arc<Inner>);

struct Inner {
    store: Arc<Mutex<Store>>,
    clock: Clock,
    author: Author,
    state: Mutex<State>,
    troubles: Signal,
}

impl Link {
    pub(super) fn new(store: Arc<Mutex<Store>>, author: Author, seed: u64) -> Self {
        let clock = lock(&store).clock;
        let state = Mutex::new(State {
            faults: Faults::default(),
            cuts: 0,
            cut_expires: false,
            random: fastrand::Rng::with_seed(seed),
            frozen_until: Duration::ZERO,
            trouble: Default::default(),
            ambush: None,
            is_dead: false,
        });
        Self(Arc::new(Inner {
            store,
            clock,
            author,
            state,
            troubles: Signal::default(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.0.author.name
    }

    pub fn client(&self) -> kube::Client {
        let link = self.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let link = link.clone();
            async move {
                let (parts, body) = request.into_parts();
                let body = body.collect_bytes().await.map_err(io::Error::other)?;
                #[expect(
                    clippy::disallowed_methods,
                    reason = "a request on the wire arrives even if its sender has gone"
                )]
                tokio::spawn(link.exchange(parts, body))
                    .await
                    .map_err(io::Error::other)?
            }
        });
        kube::Client::new(service, "default")
    }

    /// What the server holds now, with no request and no fault.
    pub(crate) fn stored(&self, kind: &Kind, namespace: &str, name: &str) -> Option<Object> {
        lock(self.store())
            .objects
            .get(kind, namespace, name)
            .cloned()
    }

    /// Replaces the link's faults. The default value ends them.
    pub fn set_faults(&self, faults: Faults) {
        self.trouble(|state| state.faults = faults);
    }

    /// Holds every request, reply and watch event for a time, as stopping the process would.
    pub fn freeze(&self, time: Duration) {
        let until = self.0.clock.elapsed() + time;
        self.trouble(|state| state.frozen_until = state.frozen_until.max(until));
    }

    /// Ends the open watches: with 410 Gone if `expire`, so that the client must list again.
    pub fn cut_watches(&self, expire: bool) {
        self.trouble(|state| (state.cuts, state.cut_expires) = (state.cuts + 1, expire));
    }

    /// Lays an ambush, or with `None` calls it off.
    pub fn set_ambush(&self, ambush: Option<Ambush>) {
        self.state().ambush = ambush;
    }

    fn spring_ambush(&self, request: &Parts) {
        let (path, mut state) = (request.uri.path(), self.state());
        let counts =
            request.method != Method::GET && !path.contains("/leases") && !path.contains("/events");
        let Some(ambush) = state
            .ambush
            .take_if(|ambush| counts && path.contains(ambush.path))
        else {
            return;
        };
        if let Some(after) = ambush.after.checked_sub(1) {
            state.ambush = Some(Ambush { after, ..ambush });
            return;
        }
        drop(state);
        self.freeze(ambush.freeze);
        if ambush.kill {
            self.kill();
        }
    }

    pub fn kill(&self) {
        self.trouble(|state| state.is_dead = true);
    }

    /// Resolves when the link dies. Its owner should then drop the process that uses it.
    pub async fn killed(&self) {
        let mut troubles = self.troubles();
        while !self.state().is_dead {
            troubles.raised().await;
        }
    }

    fn trouble(&self, change: impl FnOnce(&mut State)) {
        let (now, mut state) = (self.0.clock.elapsed(), self.state());
        change(&mut state);
        let began = if now < state.trouble.1 {
            state.trouble.0
        } else {
            now
        };
        let lag = state
            .faults
            .watch_lag
            .iter()
            .map(|(_, lag)| *lag)
            .max()
            .unwrap_or_default();
        let is_calm = state.faults == Faults::default();
        let ends = if is_calm {
            now.max(state.frozen_until) + RECOVERY
        } else {
            Duration::MAX
        };
        state.trouble = (began.min(now.saturating_sub(lag)), ends);
        self.0.troubles.raise();
    }

    async fn exchange(self, request: Parts, body: Bytes) -> io::Result<Response<Body>> {
        let (fate, author) = self
            .send(&request)
            .ok_or(io::ErrorKind::ConnectionAborted)?;
        self.spring_ambush(&request);
        sleep(fate.way_there).await;
        self.thawed().await;
        let reply = match fate.refusal {
            Some(code) => Err(Refusal::new(code, "an injected refusal")),
            None => {
                let mut store = lock(&self.0.store);
                store.author = author;
                routes::handle(&mut store, &request, &body)
            }
        };
        sleep(fate.way_back).await;
        self.thawed().await;
        match fate.loss {
            Some(0) => Err(io::ErrorKind::ConnectionReset.into()),
            Some(code) => Ok(refuse(&Refusal::new(code, "an injected loss of the reply"))),
            None => Ok(reply
                .and_then(|reply| self.respond(reply))
                .unwrap_or_else(|refusal| refuse(&refusal))),
        }
    }

    /// Draws a request's fate. A dead client sends nothing.
    fn send(&self, request: &Parts) -> Option<(Fate, Author)> {
        let (now, path) = (self.0.clock.elapsed(), request.uri.path());
        let state = &mut *self.state();
        if state.is_dead {
            return None;
        }
        let is_write = request.method != Method::GET;
        let (faults, random) = (&state.faults, &mut state.random);
        let risk = if path.contains(faults.path) { 1.0 } else { 0.0 };
        let mut way = |chance: f64| {
            let late = if random.f64() < chance * risk {
                faults
                    .lateness
                    .mul_f64(random.f64())
                    .max(faults.least_lateness)
            } else {
                Duration::ZERO
            };
            Duration::from_millis(random.u64(1..4)) + late
        };
        let (way_there, way_back) = (way(faults.late_request), way(faults.late_reply));
        let mut draw = |chance: f64, codes: &[u16]| {
            (random.f64() < chance * risk)
                .then(|| random.choice(codes).copied())
                .flatten()
        };
        let refusal = draw(
            faults.refused,
            if is_write {
                &[409, 429, 500, 503, 504]
            } else {
                &[429, 500, 503, 504]
            },
        );
        let bar = (faults.barred_writes)
            .filter(|(_, spared)| is_write && risk > 0.0 && !path.contains(spared));
        let refusal = bar.map(|(code, _)| code).or(refusal);
        let loss = draw(faults.lost_reply, &[0, 500, 504]);
        let informed_at = if now < state.trouble.1 {
            state.trouble.0
        } else {
            now
        };
        Some((
            Fate {
                way_there,
                way_back,
                refusal,
                loss,
            },
            Author {
                informed_at,
                sent_at: now,
                ..self.0.author.clone()
            },
        ))
    }

    fn respond(&self, reply: Reply) -> Result<Response<Body>, Refusal> {
        Ok(Response::new(match reply {
            Reply::Json(text) => Full::from(text).boxed_unsync(),
            Reply::Watch(query) => {
                let frames = stream::unfold(Watch::open(self.clone(), query)?, |mut watch| async {
                    Some((Ok(Frame::data(Bytes::from(watch.next().await?))), watch))
                });
                StreamBody::new(futures::StreamExt::fuse(frames)).boxed_unsync()
            }
        }))
    }

    pub(super) async fn thawed(&self) {
        loop {
            let wait = self
                .state()
                .frozen_until
                .saturating_sub(self.0.clock.elapsed());
            if wait.is_zero() {
                return;
            }
            sleep(wait).await;
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    pub(super) fn store(&self) -> &Mutex<Store> {
        &self.0.store
    }

    pub(super) fn troubles(&self) -> Listener {
        self.0.troubles.listen()
    }
}

fn refuse(refusal: &Refusal) -> Response<Body> {
    let mut response = Response::new(Full::from(refusal.status().to_string()).boxed_unsync());
    *response.status_mut() =
        StatusCode::from_u16(refusal.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}
