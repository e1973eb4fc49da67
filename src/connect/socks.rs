//! A client for a SOCKS5 proxy that wants a password, which kube's own does not send.

use http::Uri;
use hyper_util::client::legacy::connect::{HttpConnector, proxy::SocksV5};
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use tower::{BoxError, ServiceBuilder};

/// `None` if the configuration names no such proxy.
pub(super) fn client(config: &Config) -> Option<kube::Result<Client>> {
    let proxy = config.proxy_url.as_ref();
    let proxy = proxy.filter(|url| matches!(url.scheme_str(), Some("socks5" | "socks5h")))?;
    let (credentials, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    Some(build(
        config,
        proxy,
        [user, password].map(|x| percent_decode_str(x).decode_utf8_lossy().into()),
    ))
}

fn build(config: &Config, proxy: &Uri, [user, password]: [String; 2]) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let tunnel = SocksV5::new(proxy.clone(), tcp).with_auth(user, password);
    let tls = config.rustls_https_connector_with_connector(tunnel)?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(tls));
    Ok(Client::new(service, &config.default_namespace))
}
