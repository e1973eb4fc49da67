//! Where traces go. The OTLP library reads the headers and the SDK's variables by itself.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use http::Uri;

const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
/// The exporters take no "never".
const NO_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);
const NO_URL: &str = "OTEL_EXPORTER_OTLP_ENDPOINT is no URL like http://HOST:PORT";

pub(super) struct Destination {
    pub url: Uri,
    /// The host and port, without any password that the URL has.
    pub address: String,
    /// Otherwise it is gRPC.
    pub is_http: bool,
    pub timeout: Duration,
    pub tls: Option<Tls>,
    /// What was passed over, for the log.
    pub warnings: Vec<String>,
}

/// In PEM.
pub(super) struct Tls {
    pub authority: Vec<u8>,
    /// A certificate and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Destination {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Option<Self>> {
        let otlp = |name: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is_true = |value: Option<String>| value.is_some_and(|x| x.eq_ignore_ascii_case("true"));
        let mut warnings = Vec::new();
        let word = |value: Option<String>| value.map(|x| x.trim().to_lowercase());
        let protocol = word(otlp("PROTOCOL"));
        let is_http = protocol.as_deref() == Some("http/protobuf");
        let local = format!("http://localhost:{}", if is_http { 4318 } else { 4317 });
        let exporters = word(variable("OTEL_TRACES_EXPORTER"));
        let url = match exporters.as_deref() {
            _ if is_true(variable("OTEL_SDK_DISABLED")) => None,
            Some("none") => None,
            None => otlp("ENDPOINT"),
            Some(list) => {
                let complaint =
                    format!("OTEL_TRACES_EXPORTER is {list:?}, and only otlp is supported");
                ensure!(list.split(',').any(|name| name.trim() == "otlp"), complaint);
                warnings.extend((list != "otlp").then_some(complaint));
                otlp("ENDPOINT").or(Some(local))
            }
        };
        let Some(mut url) = url else { return Ok(None) };
        if let Some(other) = protocol.filter(|name| !is_http && name != "grpc") {
            bail!(
                "OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}, and only grpc and http/protobuf are supported"
            );
        }
        if let Some(other) = word(otlp("COMPRESSION")).filter(|name| name != "none") {
            bail!("OTEL_EXPORTER_OTLP_COMPRESSION is {other:?}, and only none is supported");
        }
        if is_http && variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_none() {
            url = format!("{}/v1/traces", url.trim_end_matches('/'));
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
        let timeout = match word(otlp("TIMEOUT")).map(|millis| millis.parse()) {
            Some(Ok(0)) => NO_LIMIT,
            Some(Ok(millis)) => Duration::from_millis(millis).min(NO_LIMIT),
            Some(Err(_)) => {
                warnings.push(
                    "OTEL_EXPORTER_OTLP_TIMEOUT is no number of milliseconds, so it is ignored"
                        .into(),
                );
                USUAL_TIMEOUT
            }
            None => USUAL_TIMEOUT,
        };
        let url: Uri = url.parse().ok().context(NO_URL)?;
        let authority = url.authority().context(NO_URL)?.as_str();
        Ok(Some(Self {
            address: authority.rsplit('@').next().unwrap_or_default().into(),
            tls: match url.scheme_str() {
                Some("http") => None,
                Some("https") => Some(tls(otlp)?),
                _ => bail!(NO_URL),
            },
            url,
            is_http,
            timeout,
            warnings,
        }))
    }
}

fn tls(otlp: impl Fn(&str) -> Option<String>) -> anyhow::Result<Tls> {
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
    Ok(Tls {
        authority,
        identity: certificate.zip(key),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The address, the URL for HTTP, "off", or the error. `X` stands for `OTEL_EXPORTER_OTLP`.
    fn read(variables: &str) -> String {
        let variables = variables.replace("X_", "OTEL_EXPORTER_OTLP_");
        let variable = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs
                .find(|(key, _)| *key == name)
                .map(|(_, value)| value.into())
        };
        match Destination::read(variable) {
            Ok(Some(found)) if found.is_http => found.url.to_string(),
            Ok(destination) => destination.map_or("off".into(), |x| x.address),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_variables_name_a_backend_or_say_why_not() {
        for (variables, expected) in [
            ("", "off"),
            (
                "X_ENDPOINT=http://a:1 X_TIMEOUT=5s X_PROTOCOL=GRPC X_COMPRESSION=None",
                "a:1",
            ),
            (
                "OTEL_TRACES_EXPORTER=console,OTLP X_TIMEOUT=0",
                "localhost:4317",
            ),
            ("X_PROTOCOL=http/json", "off"),
            ("X_ENDPOINT=http://me:secret@a:1", "a:1"),
            ("X_ENDPOINT=http://a:1 X_TRACES_ENDPOINT=http://b:2", "b:2"),
            (
                "X_ENDPOINT=http://a:1/otlp/ X_PROTOCOL=http/protobuf",
                "http://a:1/otlp/v1/traces",
            ),
            (
                "X_TRACES_ENDPOINT=http://a:1/in X_TRACES_PROTOCOL=http/protobuf X_PROTOCOL=grpc",
                "http://a:1/in",
            ),
            (
                "OTEL_TRACES_EXPORTER=otlp X_PROTOCOL=http/protobuf",
                "http://localhost:4318/v1/traces",
            ),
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
                "X_ENDPOINT=http://a:1 X_PROTOCOL=http/json",
                "only grpc and http/protobuf",
            ),
            ("X_ENDPOINT=http://a:1 X_COMPRESSION=gzip", "only none"),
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
