//! A service's gRPC port, and who may call it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::{Extension, Router};
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use plimsoll_actuator::Caller;
use plimsoll_proto::words::brief;
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::server::TlsStream;
use tonic::Status;
use tonic::service::Routes;
use tonic::transport::Channel;
use tonic::transport::server::{TcpConnectInfo, TlsConnectInfo};

use super::{Credentials, Role, grpc, local_user};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 256;
/// Each takes a thread while it reads the kernel's list of sockets.
const MAX_USER_LOOKUPS: usize = 4;

/// A bound port.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    role: Role,
    callers: Vec<Role>,
    credentials: Option<Credentials>,
    /// Without credentials: whether it answers anyone, and not only this process's user.
    allow_plaintext: bool,
}

impl Listener {
    pub async fn bind(
        role: Role,
        address: SocketAddr,
        credentials: Option<Credentials>,
        allow_plaintext: bool,
    ) -> anyhow::Result<Self> {
        ensure!(
            credentials.is_some() || allow_plaintext || address.ip().to_canonical().is_loopback(),
            "--listen={address} is not on loopback, so it needs --tls-cert, --tls-key and \
             --tls-ca, or else --allow-plaintext"
        );
        ensure!(
            credentials
                .as_ref()
                .is_none_or(|credentials| credentials.proves(role)),
            "--tls-cert must have the DNS name {}",
            role.dns_name()
        );
        let bound = Self::open(role, address, credentials, allow_plaintext).await;
        bound.with_context(|| format!("cannot listen on {address} (--listen)"))
    }

    /// The port on which `run` serves its own engine to another. It has no certificate for that.
    pub(crate) async fn bind_upstream(
        address: SocketAddr,
        allow_plaintext: bool,
    ) -> anyhow::Result<Self> {
        let flag = format!("--upstream-listen={address}");
        ensure!(
            address.ip().to_canonical().is_loopback(),
            "{flag} is not on loopback"
        );
        let bound = Self::open(Role::Engine, address, None, allow_plaintext).await;
        bound.with_context(|| format!("cannot listen on {flag}"))
    }

    async fn open(
        role: Role,
        address: SocketAddr,
        credentials: Option<Credentials>,
        allow_plaintext: bool,
    ) -> io::Result<Self> {
        let socket = TcpListener::bind(address).await?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            role,
            callers: callers(role).into(),
            credentials,
            allow_plaintext,
        })
    }

    pub(crate) fn admit(&mut self, caller: Role) {
        self.callers.push(caller);
    }

    /// A plaintext port on loopback, of the system's choosing.
    pub async fn local(role: Role) -> anyhow::Result<Self> {
        Self::bind(role, (Ipv4Addr::LOCALHOST, 0).into(), None, false).await
    }

    pub fn url(&self) -> String {
        let scheme = if self.credentials.is_some() {
            "https"
        } else {
            "http"
        };
        format!("{scheme}://{}", self.address)
    }

    /// A client of this port, for use in the same process.
    pub fn channel(&self) -> anyhow::Result<Channel> {
        super::channel(&self.url(), self.role, self.credentials.as_ref())
    }

    /// Serves the routes, with health and reflection, until it is dropped.
    pub async fn serve(self, routes: Routes) -> anyhow::Result<()> {
        tracing::info!(service = self.role.name(), url = %self.url(), "serving gRPC");
        let routes = grpc::with_introspection(routes, self.role).await?;
        let connections = accept(self.socket);
        let Some(credentials) = self.credentials else {
            if self.allow_plaintext {
                let routes = called_by(routes, "an unidentified caller".into());
                return grpc::serve(routes, connections.map(Ok)).await;
            }
            let serve = |stream| serve_own_user(stream, routes.clone());
            return (connections
                .map(Ok)
                .try_for_each_concurrent(MAX_USER_LOOKUPS, serve))
            .await;
        };
        let gate = middleware::from_fn_with_state((self.role, self.callers), admit);
        let secured = connections
            .map(move |stream| handshake(stream, credentials.clone()))
            .buffer_unordered(MAX_HANDSHAKES)
            .filter_map(|stream| future::ready(stream.map(Ok)));
        grpc::serve(routes.into_axum_router().layer(gate).into(), secured).await
    }
}

fn accept(socket: TcpListener) -> impl Stream<Item = TcpStream> {
    stream::unfold(socket, |socket| async {
        loop {
            match socket.accept().await {
                Ok((stream, _)) => {
                    // This fails only on a connection that is already dead.
                    let _ = stream.set_nodelay(true);
                    return Some((stream, socket));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    })
}

/// Hands a connection over to be served. Another user's calls are all answered with the refusal.
async fn serve_own_user(stream: TcpStream, routes: Routes) -> anyhow::Result<()> {
    let (Ok(local), Ok(peer)) = (stream.local_addr(), stream.peer_addr()) else {
        return Ok(());
    };
    let routes = match local_user::require_own(local, peer).await {
        Ok(uid) => called_by(routes, local_user::describe(uid).await),
        Err(why) => {
            let refusal = format!(
                "{why:#}; without TLS or --allow-plaintext, Plimsoll answers only the user who started it"
            );
            let refuse = async move || -> Response {
                tracing::warn!(%peer, "refused a call: {refusal}");
                Status::permission_denied(refusal).into_http()
            };
            Router::new().fallback(refuse).into()
        }
    };
    grpc::serve(routes, stream::iter([Ok(stream)])).await
}

fn called_by(routes: Routes, caller: String) -> Routes {
    routes
        .into_axum_router()
        .layer(Extension(Caller(caller)))
        .into()
}

/// A person's certificate can have a name of their own beside that of their role.
fn holder_of(certificate: &CertificateDer) -> Caller {
    let parsed = webpki::EndEntityCert::try_from(certificate);
    let names = Vec::from_iter(parsed.iter().flat_map(|x| x.valid_dns_names()));
    Caller(format!(
        "the certificate for {}",
        brief(&names.join(" and "), 200)
    ))
}

async fn handshake(stream: TcpStream, credentials: Credentials) -> Option<TlsStream<TcpStream>> {
    let peer = stream.peer_addr().ok()?;
    let accepted = tokio::time::timeout(HANDSHAKE_TIMEOUT, credentials.acceptor().accept(stream));
    match accepted
        .await
        .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
    {
        Ok(stream) => return Some(stream),
        // A TCP probe looks like this.
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
        Err(error) => tracing::warn!(%peer, %error, "refused a TLS connection"),
    }
    None
}

/// Snapshots describe every workload, and the actuator spends money. The engine may be anyone's
/// code, so it may call nothing unless it is admitted.
fn callers(server: Role) -> &'static [Role] {
    match server {
        Role::Collector | Role::Engine => &[Role::Actuator, Role::Operator],
        Role::Actuator => &[Role::Operator, Role::Viewer],
        Role::Operator | Role::Viewer => &[],
    }
}

/// A method that is not named here is closed to viewers. Recordings are, since they hold snapshots.
fn is_for_viewers(path: &str) -> bool {
    matches!(
        path,
        "/plimsoll.v1.ActuatorService/GetStatus"
            | "/plimsoll.v1.ActuatorService/Explain"
            | "/plimsoll.v1.ActuatorService/GetSavings"
            | "/plimsoll.v1.ActuatorService/ListDecisions"
            | "/plimsoll.v1.HistoryService/GetHistory"
    ) || path.starts_with("/grpc.health.")
        || path.starts_with("/grpc.reflection.")
}

async fn admit(
    State((server, mut allowed)): State<(Role, Vec<Role>)>,
    mut request: Request,
    next: Next,
) -> Response {
    allowed.retain(|role| *role != Role::Viewer || is_for_viewers(request.uri().path()));
    let connection = request.extensions().get::<TlsConnectInfo<TcpConnectInfo>>();
    let chain = connection.and_then(TlsConnectInfo::peer_certs);
    let leaf = chain.as_ref().and_then(|chain| chain.first());
    if let Some(leaf) = leaf.filter(|leaf| allowed.iter().any(|role| role.is_named_in(leaf))) {
        request.extensions_mut().insert(holder_of(leaf));
        return next.run(request).await;
    }
    let names: Vec<_> = allowed.iter().map(|role| role.dns_name()).collect();
    let refusal = format!(
        "the {} answers this call only with a certificate for {}",
        server.name(),
        names.join(" or ")
    );
    Status::permission_denied(refusal).into_http()
}
