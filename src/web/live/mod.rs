//! The dashboard's server. It only reads, and answers only to the names of this machine.

mod feed;
mod verdict;
mod views;

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use http::uri::Authority;
use http::{HeaderValue, StatusCode, Uri, header};
use tokio::net::TcpListener;

use super::parts::STYLE;
use crate::client::Target;
use feed::Feed;
use views::{Content, View};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub async fn serve(socket: TcpListener, target: Target) -> anyhow::Result<()> {
    let feed = Arc::<Feed>::default();
    let page = |content: fn(&View) -> Content| {
        let feed = feed.clone();
        get(async move |uri: Uri| {
            let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
            let query = query.into_owned().collect();
            Html(views::page(&feed.known().await, &query, content))
        })
    };
    let asset = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind)], text))
    };
    let routes = Router::new()
        .route("/", page(views::overview))
        .route("/why", page(views::why))
        .route("/list", page(views::all))
        .route("/find", page(views::find))
        .route("/style.css", asset("text/css; charset=utf-8", STYLE))
        .route(
            "/live.js",
            asset("text/javascript", include_str!("live.js")),
        )
        .layer(middleware::from_fn(guard));
    tokio::select! {
        ended = axum::serve(socket, routes) => ended.context("the dashboard's server failed"),
        never = feed.keep_fresh(target) => match never {},
    }
}

/// Another site can point its own name at this machine, and would then be let read the page.
async fn guard(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST);
    let mut response = match host
        .and_then(|host| host.to_str().ok())
        .is_some_and(is_local)
    {
        true => next.run(request).await,
        false => (
            StatusCode::FORBIDDEN,
            "The Host must be localhost or a loopback address.\n",
        )
            .into_response(),
    };
    response.headers_mut().extend(
        [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-store"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}

/// Any port will do, since it may be forwarded.
fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        let is_loopback = name
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback());
        !host.contains('@') && (is_loopback || name.eq_ignore_ascii_case("localhost"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_this_machines_own_names_are_local() {
        for host in ["localhost", "LOCALHOST:9", "127.0.0.1:8087", "[::1]:8087"] {
            assert!(super::is_local(host), "{host}");
        }
        for host in [
            "",
            "example.test",
            "localhost.example.test",
            "127.0.0.1.example.test:1",
            "a@localhost",
            "0.0.0.0:1",
        ] {
            assert!(!super::is_local(host), "{host}");
        }
    }
}
