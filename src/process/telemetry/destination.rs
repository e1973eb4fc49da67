//! Where traces go. The OTLP library reads the headers and the SDK's variables by itself.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

pub(super) struct Destination {
    pub endpoint: Endpoint,
    /// The host and port, without any password that the URL has.
    pub address: String,
}

impl Destination {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Self>> {
        let otlp = |name: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is_true = |value: Option<String>| value.is_some_and(|x| x.eq_ignore_ascii_case("true"));
        let url = match variable("OTEL_TRACES_EXPORTER").as_deref() {
            _ if is_true(variable("OTEL_SDK_DISABLED")) => None,
            Some("none") => None,
            None => otlp("ENDPOINT"),
            Some("otlp") => otlp("ENDPOINT").or(Some("http://localhost:4317".into())),
            Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}, and only otlp is supported"),
        };
        let Some(mut url) = url else { return Ok(None) };
        for (name, only) in [("PROTOCOL", "grpc"), ("COMPRESSION", "none")] {
            if let Some(other) = otlp(name).filter(|value| value != only) {
                bail!("OTEL_EXPORTER_OTLP_{name} is {other:?}, and only {only} is supported");
            }
        }
        if !url.contains("://") {
            url.insert_str(
                0,
                if is_true(otlp("INSECURE")) {
                    "http://"
                } else {
                    "https://"
                },
            );
        }
        let timeout = otlp("TIMEOUT").map_or(Ok(10_000), |millis| millis.parse());
        let timeout = Duration::from_millis(
            timeout.context("OTEL_EXPORTER_OTLP_TIMEOUT is no number of milliseconds")?,
        );
        const NO_URL: &str = "OTEL_EXPORTER_OTLP_ENDPOINT is no URL like http://HOST:4317";
        let mut endpoint = Endpoint::from_shared(url)
            .ok()
            .context(NO_URL)?
            .timeout(timeout)
            .connect_timeout(timeout);
        let authority = endpoint.uri().authority().context(NO_URL)?;
        let address = authority
            .as_str()
            .rsplit('@')
            .next()
            .unwrap_or_default()
            .into();
        match endpoint.uri().scheme_str() {
            Some("http") => {}
            Some("https") => {
                endpoint = endpoint
                    .tls_config(tls(otlp)?)
                    .context("the OTLP certificates are unusable")?
            }
            _ => bail!(NO_URL),
        }
        Ok(Some(Self { endpoint, address }))
    }
}

fn tls(otlp: impl Fn(&str) -> Option<String>) -> anyhow::Result<ClientTlsConfig> {
    let read = |name: &str| {
        let read = |path| {
            std::fs::read(&path)
                .with_context(|| format!("cannot read {path} (OTEL_EXPORTER_OTLP_{name})"))
        };
        otlp(name).map(read).transpose()
    };
    let authority = read("CERTIFICATE")?.context(
        "a backend behind TLS needs OTEL_EXPORTER_OTLP_CERTIFICATE; for plain text, write http://",
    )?;
    let (certificate, key) = (read("CLIENT_CERTIFICATE")?, read("CLIENT_KEY")?);
    ensure!(
        certificate.is_some() == key.is_some(),
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY go together"
    );
    let config = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority));
    Ok(match certificate.zip(key) {
        Some((certificate, key)) => config.identity(Identity::from_pem(certificate, key)),
        None => config,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The address, "off", or the error. `X` stands for `OTEL_EXPORTER_OTLP`.
    fn read(variables: &str) -> String {
        let variables = variables.replace("X_", "OTEL_EXPORTER_OTLP_");
        let variable = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs
                .find(|(key, _)| *key == name)
                .map(|(_, value)| value.into())
        };
        match Destination::read(variable) {
            Ok(destination) => destination.map_or("off".into(), |x| x.address),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_variables_name_a_backend_or_say_why_not() {
        for (variables, expected) in [
            ("", "off"),
            ("X_PROTOCOL=http/json", "off"),
            ("X_ENDPOINT=http://me:secret@a:1", "a:1"),
            ("X_ENDPOINT=http://a:1 X_TRACES_ENDPOINT=http://b:2", "b:2"),
            ("X_ENDPOINT=a:1 X_INSECURE=true", "a:1"),
            ("OTEL_TRACES_EXPORTER=otlp", "localhost:4317"),
            ("X_ENDPOINT=http://a:1 OTEL_TRACES_EXPORTER=none", "off"),
            ("X_ENDPOINT=http://a:1 OTEL_SDK_DISABLED=TRUE", "off"),
        ] {
            assert_eq!(read(variables), expected, "{variables}");
        }
        for (variables, complaint) in [
            ("OTEL_TRACES_EXPORTER=zipkin", "only otlp"),
            (
                "X_ENDPOINT=http://a:1 X_PROTOCOL=http/protobuf",
                "only grpc",
            ),
            ("X_ENDPOINT=http://a:1 X_COMPRESSION=gzip", "only none"),
            ("X_ENDPOINT=http://a:1 X_TIMEOUT=5s", "milliseconds"),
            ("X_ENDPOINT=ftp://a:1", "no URL"),
            ("X_ENDPOINT=a:1", "needs OTEL_EXPORTER_OTLP_CERTIFICATE"),
            (
                "X_ENDPOINT=https://a:1 X_CERTIFICATE=/no/such",
                "cannot read /no/such",
            ),
        ] {
            assert!(read(variables).contains(complaint), "{}", read(variables));
        }
    }
}
