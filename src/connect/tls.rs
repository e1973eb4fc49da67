//! Identities, and certificates that are read again when their files change.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

const MAX_PEM_BYTES: u64 = 1 << 20;
const MISMATCH: &str = "the key does not suit the certificate";

/// Who a peer is. A certificate proves a role by having the role's name among its DNS names, so
/// it holds at any address, a forwarded port included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Collector,
    Engine,
    Actuator,
    /// A person, or their tools.
    Operator,
    /// A person who may ask the actuator, and change nothing.
    Viewer,
}

impl Role {
    pub fn name(self) -> &'static str {
        self.dns_name().trim_end_matches(".plimsoll")
    }

    pub fn dns_name(self) -> &'static str {
        match self {
            Self::Collector => "collector.plimsoll",
            Self::Engine => "engine.plimsoll",
            Self::Actuator => "actuator.plimsoll",
            Self::Operator => "operator.plimsoll",
            Self::Viewer => "viewer.plimsoll",
        }
    }

    /// Whether a certificate, already verified against the authority, has this role.
    pub fn is_named_in(self, certificate: &CertificateDer<'_>) -> bool {
        match (
            ParsedCertificate::try_from(certificate),
            ServerName::try_from(self.dns_name()),
        ) {
            (Ok(parsed), Ok(name)) => rustls::client::verify_server_name(&parsed, &name).is_ok(),
            _ => false,
        }
    }
}

/// The three parts of a TLS Secret, as paths or as contents.
#[derive(Clone, PartialEq)]
pub struct Pem<T> {
    pub cert: T,
    pub key: T,
    pub ca: T,
}

/// One identity's certificate and key, and the authorities that it trusts.
#[derive(Clone)]
pub struct Credentials {
    files: Option<Pem<PathBuf>>,
    loaded: Arc<Mutex<Loaded>>,
}

#[derive(Clone)]
struct Loaded {
    pem: Pem<Vec<u8>>,
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
}

impl Credentials {
    pub fn from_pem(pem: Pem<Vec<u8>>) -> anyhow::Result<Self> {
        Ok(Self {
            files: None,
            loaded: Arc::new(Mutex::new(load(pem)?)),
        })
    }

    /// Each new connection uses what the files hold at that moment.
    pub fn from_files(files: Pem<PathBuf>) -> anyhow::Result<Self> {
        let credentials = Self::from_pem(read(&files)?)
            .with_context(|| format!("cannot use {}", files.cert.display()))?;
        Ok(Self {
            files: Some(files),
            ..credentials
        })
    }

    /// Whether peers would take these credentials for a role's.
    pub fn proves(&self, role: Role) -> bool {
        CertificateDer::from_pem_slice(&self.current().pem.cert)
            .is_ok_and(|leaf| role.is_named_in(&leaf))
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.current().server.into()
    }

    pub fn connector(&self) -> TlsConnector {
        self.current().client.into()
    }

    fn current(&self) -> Loaded {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(files) = &self.files
            && let Err(error) = reload(files, &mut loaded)
        {
            // A renewal may be half written, with the new key beside the old certificate.
            tracing::warn!(
                error = format!("{error:#}"),
                "keeping the previous certificate"
            );
        }
        loaded.clone()
    }
}

fn reload(files: &Pem<PathBuf>, loaded: &mut Loaded) -> anyhow::Result<()> {
    let pem = read(files)?;
    if pem != loaded.pem {
        *loaded = load(pem)?;
        tracing::info!(file = %files.cert.display(), "reloaded the certificate");
    }
    Ok(())
}

fn read(files: &Pem<PathBuf>) -> anyhow::Result<Pem<Vec<u8>>> {
    Ok(Pem {
        cert: read_file(&files.cert)?,
        key: read_file(&files.key)?,
        ca: read_file(&files.ca)?,
    })
}

fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let size = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_PEM_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        size as u64 <= MAX_PEM_BYTES,
        "{} is larger than 1 MiB",
        path.display()
    );
    Ok(bytes)
}

fn certificates(pem: &[u8], what: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    let found = found.with_context(|| format!("the {what} is not valid PEM"))?;
    ensure!(!found.is_empty(), "the {what} holds no PEM certificate");
    Ok(found)
}

fn identity(
    cert: &[u8],
    key: &[u8],
) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let chain = certificates(cert, "certificate file")?;
    let key = PrivateKeyDer::from_pem_slice(key).ok();
    Ok((chain, key.context("the key file holds no PEM private key")?))
}

fn roots(pem: &[u8]) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for authority in certificates(pem, "authority file")? {
        roots
            .add(authority)
            .context("an authority's certificate is invalid")?;
    }
    Ok(roots)
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with cargo alone"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// A client that trusts `ca`, and may have a certificate and a key.
pub(crate) fn client_config(
    ca: &[u8],
    own: Option<(&[u8], &[u8])>,
) -> anyhow::Result<ClientConfig> {
    let own = own.map(|(cert, key)| identity(cert, key)).transpose()?;
    let client = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots(ca)?);
    match own {
        Some((chain, key)) => client.with_client_auth_cert(chain, key).context(MISMATCH),
        None => Ok(client.with_no_client_auth()),
    }
}

fn load(pem: Pem<Vec<u8>>) -> anyhow::Result<Loaded> {
    let mut client = client_config(&pem.ca, Some((&pem.cert, &pem.key)))?;
    let (chain, key) = identity(&pem.cert, &pem.key)?;
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots(&pem.ca)?.into(), provider()).build()?;
    let mut server = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .context(MISMATCH)?;
    client.alpn_protocols = vec![b"h2".into()];
    server.alpn_protocols = vec![b"h2".into()];
    Ok(Loaded {
        pem,
        client: client.into(),
        server: server.into(),
    })
}
