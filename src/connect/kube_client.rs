//! A client of one API server, which follows its credentials as they are rotated.

#![expect(
    clippy::disallowed_methods,
    reason = "a real client never runs in virtual time"
)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use http::{Request, StatusCode};
use jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::kubeconfig::Source;

const FIRST_ANSWER: Duration = Duration::from_secs(15);
/// The files are read, not watched: a Secret's volume changes by swapping a link above them.
const LOOK_PERIOD: Duration = Duration::from_secs(1);
/// While the files stay the same, a credential plugin is run again no more often than this.
const REBUILD_PERIOD: Duration = Duration::from_secs(5);
const RENEW_BEFORE_EXPIRY: SignedDuration = SignedDuration::from_secs(30);

/// A client whose API server has answered once. `moved` is cancelled if the source comes to name
/// another server. The client never follows that, since what it has read may be another cluster's.
pub(crate) async fn connect(
    mut source: Source,
    moved: CancellationToken,
) -> anyhow::Result<Client> {
    let config = source.read()?;
    let (contents, first) = (contents(&config), build(config.clone())?);
    greet(&first, &config).await?;
    let (latest, current) = watch::channel(first);
    let rejected = Arc::new(AtomicBool::new(false));
    let rotation = Rotation {
        source,
        server: config.cluster_url,
        contents,
        built: Instant::now(),
        latest,
        rejected: rejected.clone(),
        moved,
        complaint: None,
    };
    tokio::spawn(rotation.follow());
    let send = tower::service_fn(move |request: Request<Body>| {
        let (client, rejected) = (current.borrow().clone(), rejected.clone());
        async move {
            let response = client.send(request).await?;
            if response.status() == StatusCode::UNAUTHORIZED {
                rejected.store(true, Ordering::Relaxed);
            }
            Ok::<_, kube::Error>(response)
        }
    });
    Ok(Client::new(send, config.default_namespace))
}

struct Rotation {
    source: Source,
    server: http::Uri,
    /// What a client was last built from, or failed to be.
    contents: Value,
    built: Instant,
    latest: watch::Sender<Client>,
    /// Whether the server has answered 401 since.
    rejected: Arc<AtomicBool>,
    moved: CancellationToken,
    /// Why the last look failed.
    complaint: Option<String>,
}

impl Rotation {
    /// Ends with the last user of the client.
    async fn follow(mut self) {
        while !self.latest.is_closed() {
            sleep(LOOK_PERIOD).await;
            // Files and credential plugins may be slow.
            let looked = spawn_blocking(move || {
                if let Err(error) = self.look() {
                    self.complain(crate::show::text::describe(error.as_ref()));
                }
                self
            });
            let Ok(rotation) = looked.await else { return };
            self = rotation;
        }
    }

    fn look(&mut self) -> anyhow::Result<()> {
        let config = self.source.read()?;
        if config.cluster_url != self.server {
            self.moved.cancel();
            bail!(
                "the kubeconfig of {} now names {}",
                self.server,
                config.cluster_url
            );
        }
        let contents = contents(&config);
        let is_spent = config.auth_info.exec.is_some() && self.is_rejected_or_expiring();
        let is_due = is_spent || self.complaint.is_some();
        if contents != self.contents || (is_due && self.built.elapsed() >= REBUILD_PERIOD) {
            (self.contents, self.built) = (contents, Instant::now());
            self.latest.send_replace(build(config)?);
            self.rejected.store(false, Ordering::Relaxed);
            self.complaint = None;
            tracing::info!(server = %self.server, "read the credentials again");
        }
        Ok(())
    }

    /// kube renews a plugin's token that has an expiry, but no other token and no certificate.
    fn is_rejected_or_expiring(&self) -> bool {
        let expiry = *self.latest.borrow().valid_until();
        self.rejected.load(Ordering::Relaxed)
            || expiry.is_some_and(|end| Timestamp::now().duration_until(end) < RENEW_BEFORE_EXPIRY)
    }

    fn complain(&mut self, complaint: String) {
        if self.complaint.as_ref() != Some(&complaint) {
            tracing::warn!("{complaint}; the last good credentials stay in use");
        }
        self.complaint = Some(complaint);
    }
}

/// All that a client is built from, to tell when it changes. It holds secrets.
fn contents(config: &Config) -> Value {
    let user = &config.auth_info;
    let files = [&user.client_certificate, &user.client_key];
    json!([
        user,
        files.map(|path| std::fs::read_to_string(path.as_ref()?).ok()),
        config.root_cert,
        config.accept_invalid_certs,
        config.tls_server_name,
        config.proxy_url.as_ref().map(ToString::to_string),
    ])
}

fn build(mut config: Config) -> anyhow::Result<Client> {
    // A disruption budget refuses with 429, and a write must never be repeated unseen.
    config.default_retry = false;
    let agent = concat!("plimsoll/", env!("CARGO_PKG_VERSION"));
    config.headers.push((
        http::header::USER_AGENT,
        http::HeaderValue::from_static(agent),
    ));
    let server = route(&config);
    (super::socks::client(&config).unwrap_or_else(|| Client::try_from(config)))
        .map_err(|error| match error {
            // Its own message quotes the proxy's password.
            kube::Error::ProxyProtocolUnsupported { .. } => {
                anyhow!("the proxy's scheme is not http, https or socks5")
            }
            error => error.into(),
        })
        .with_context(|| format!("cannot make a client for the API server at {server}"))
}

/// The server, and its proxy without the password.
fn route(config: &Config) -> String {
    let proxy = config.proxy_url.as_ref().and_then(http::Uri::authority);
    match proxy.and_then(|proxy| proxy.as_str().rsplit('@').next()) {
        Some(proxy) => format!("{} through the proxy {proxy}", config.cluster_url),
        None => config.cluster_url.to_string(),
    }
}

async fn greet(client: &Client, config: &Config) -> anyhow::Result<()> {
    let server = route(config);
    match timeout(FIRST_ANSWER, client.apiserver_version()).await {
        Ok(Err(kube::Error::Api(status))) if status.code == 401 => bail!(
            "the API server at {server} rejects the credentials: {}",
            status.message
        ),
        // Any other answer, even "busy", shows that the address and the credentials are right.
        Ok(Ok(_) | Err(kube::Error::Api(_))) => Ok(()),
        Ok(Err(error)) => bail!(
            "cannot reach the API server at {server}: {}",
            anyhow::Error::from(error).root_cause()
        ),
        Err(_) => bail!("cannot reach the API server at {server}: no answer in {FIRST_ANSWER:?}"),
    }
}

/// The API server's own sentence, without the library's wrapping.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!("{}", status.message),
        error => error.into(),
    }
}
