use std::path::PathBuf;

use crate::connect::{Credentials, Pem};

/// The files of one identity for mutual TLS.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct TlsFlags {
    /// Certificate of this identity, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "tls_ca"], help_heading = "TLS")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "TLS")]
    pub tls_key: Option<PathBuf>,
    /// Authorities that sign the peers' certificates
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = "TLS")]
    pub tls_ca: Option<PathBuf>,
}

impl TlsFlags {
    /// `None` if the flags were not given.
    pub fn credentials(&self) -> anyhow::Result<Option<Credentials>> {
        let Self {
            tls_cert: Some(cert),
            tls_key: Some(key),
            tls_ca: Some(ca),
        } = self.clone()
        else {
            return Ok(None);
        };
        Credentials::from_files(Pem { cert, key, ca }).map(Some)
    }
}
