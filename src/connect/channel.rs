//! gRPC clients. They connect on first use, and again after a failure.

use std::io;
use std::time::Duration;

use anyhow::{Context, bail};
use http::Uri;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::either::Either;
use tonic::transport::{Channel, Endpoint};

use super::{Credentials, Role};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// When a connection is tried, while no earlier try has an answer. In a rollout a Service may send
/// one to a pod that is gone, and the kernel's own retries follow it there.
const DIAL_AFTER_MS: [u64; 5] = [0, 500, 1000, 2000, 3000];

/// gRPC servers in other languages hang up on a client that pings while idle, so only open calls
/// are probed.
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(20);
pub(super) const PING_TIMEOUT: Duration = Duration::from_secs(20);

/// A channel to `http://HOST:PORT`, or to `https://HOST:PORT`, whose server must prove to be `peer`.
/// A bare `HOST:PORT` uses TLS if there are credentials.
pub fn channel(
    url: &str,
    peer: Role,
    credentials: Option<&Credentials>,
) -> anyhow::Result<Channel> {
    let invalid = || format!("{url:?} is not a URL like http://HOST:PORT or https://HOST:PORT");
    let uri: Uri = url.parse().ok().with_context(invalid)?;
    let (credentials, default_port) = match (uri.scheme_str(), credentials) {
        (Some("http"), _) => (None, Some(80)),
        (Some("https"), None) => bail!("{url} needs --tls-cert, --tls-key and --tls-ca"),
        (Some("https"), _) => (credentials, Some(443)),
        (None, _) => (credentials, None),
        _ => bail!(invalid()),
    };
    let authority = uri.authority().with_context(invalid)?;
    let host = authority.host();
    let port = match authority.port_u16() {
        None if authority.as_str() == host => default_port,
        port => port,
    };
    let port = port.filter(|_| !host.is_empty() && matches!(uri.path(), "" | "/"));
    let address = format!("{host}:{}", port.with_context(invalid)?);
    // The connector does the TLS, so that it can reload certificates. tonic must not add its own.
    let endpoint = Endpoint::from_shared(format!("http://{address}"))?;
    let dial = move || dial(address.clone());
    Ok(lazy(endpoint, dial, peer, credentials.cloned()))
}

/// A channel over any byte stream, such as a forwarded port or a pipe in memory.
pub fn channel_over<S, F>(
    open: impl Fn() -> F + Send + 'static,
    peer: Role,
    credentials: Option<&Credentials>,
) -> Channel
where
    F: Future<Output = io::Result<S>> + Send + 'static,
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    lazy(
        Endpoint::from_static("http://plimsoll"),
        open,
        peer,
        credentials.cloned(),
    )
}

async fn dial(address: String) -> io::Result<TcpStream> {
    let address = address.as_str();
    let tries = DIAL_AFTER_MS.map(|delay| {
        Box::pin(async move {
            tokio::time::sleep(Duration::from_millis(delay)).await;
            TcpStream::connect(address).await
        })
    });
    let (first, ..) = futures::future::select_all(tries).await;
    let stream = first.map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot connect to {address}: {error}"),
        )
    })?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn lazy<S, F>(
    mut endpoint: Endpoint,
    open: impl Fn() -> F + Send + 'static,
    peer: Role,
    credentials: Option<Credentials>,
) -> Channel
where
    F: Future<Output = io::Result<S>> + Send + 'static,
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    if credentials.is_some()
        && let Ok(origin) = format!("https://{}", peer.dns_name()).parse()
    {
        endpoint = endpoint.origin(origin);
    }
    let connector = tower::service_fn(move |_: Uri| {
        let (opening, credentials) = (open(), credentials.clone());
        async move {
            let stream = opening.await?;
            let Some(credentials) = credentials else {
                return Ok::<_, io::Error>(TokioIo::new(Either::Left(stream)));
            };
            let name = ServerName::try_from(peer.dns_name()).map_err(io::Error::other)?;
            let secured = credentials.connector().connect(name, stream).await?;
            Ok(TokioIo::new(Either::Right(secured)))
        }
    });
    endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .connect_with_connector_lazy(connector)
}
