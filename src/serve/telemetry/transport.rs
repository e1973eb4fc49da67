//! An exporter for each of OTLP's two transports.

use anyhow::Context;
use hyper_rustls::HttpsConnectorBuilder;
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use super::destination::Destination;
use crate::connect::client_config;

const UNUSABLE: &str = "the OTLP certificates are unusable";

pub(super) fn exporter(to: &Destination) -> anyhow::Result<SpanExporter> {
    if to.is_http {
        over_http(to)
    } else {
        over_grpc(to)
    }
}

fn over_grpc(to: &Destination) -> anyhow::Result<SpanExporter> {
    let mut endpoint =
        (Endpoint::from(to.url.clone()).timeout(to.timeout)).connect_timeout(to.timeout);
    if let Some(tls) = &to.tls {
        let mut config =
            ClientTlsConfig::new().ca_certificate(Certificate::from_pem(&tls.authority));
        if let Some((certificate, key)) = &tls.identity {
            config = config.identity(Identity::from_pem(certificate, key));
        }
        endpoint = endpoint.tls_config(config).context(UNUSABLE)?;
    }
    let builder = SpanExporter::builder().with_tonic();
    Ok(builder.with_channel(endpoint.connect_lazy()).build()?)
}

fn over_http(to: &Destination) -> anyhow::Result<SpanExporter> {
    let mut builder = SpanExporter::builder()
        .with_http()
        .with_endpoint(to.url.to_string());
    if let Some(tls) = &to.tls {
        let identity =
            (tls.identity.as_ref()).map(|(certificate, key)| (&certificate[..], &key[..]));
        let config = client_config(&tls.authority, identity).context(UNUSABLE)?;
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(config)
            .https_only();
        builder = builder.with_http_client(HyperClient::new(
            connector.enable_http1().build(),
            to.timeout,
            None,
        ));
    }
    Ok(builder.build()?)
}
