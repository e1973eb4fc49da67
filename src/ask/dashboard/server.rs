//! The dashboard's server. It only reads, and answers only to its secret address on this machine.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next, map_response};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use http::uri::Authority;
use http::{HeaderValue, StatusCode, Uri, header};
use plimsoll_proto::v1::ExplainRequest;
use tokio::net::TcpListener;

use super::feed::Feed;
use super::secret::Secret;
use super::subject;
use super::views::{self, Content, Query, View};
use crate::ask::client::Target;
use crate::show::web::parts::STYLE;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub async fn serve(socket: TcpListener, secret: Secret, target: Target) -> anyhow::Result<()> {
    let feed = Arc::<Feed>::default();
    let asking = |question: fn(&Query) -> Option<ExplainRequest>, content: fn(&View) -> Content| {
        let feed = feed.clone();
        get(async move |uri: Uri| {
            let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
            let (query, known) = (Query(query.into_owned().collect()), feed.known().await);
            let answer = match question(&query) {
                Some(request) => known.explain(request).await,
                None => None,
            };
            Html(views::page(&known, (&query, &answer), content))
        })
    };
    let page = |content| asking(|_| None, content);
    let not_found = map_response(async |mut page: Response| {
        *page.status_mut() = StatusCode::NOT_FOUND;
        page
    });
    let asset = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind)], text))
    };
    // Links between pages are relative, so they keep the secret.
    let add_slash = async |uri: Uri| Redirect::temporary(&format!("{}/", uri.path()));
    let routes = Router::new()
        .route("/{secret}", get(add_slash))
        .route("/{secret}/", page(views::overview))
        .route("/{secret}/why", asking(subject::ask_why, subject::why))
        .route("/{secret}/list", page(views::all))
        .route(
            "/{secret}/find",
            asking(subject::ask_for_pods, subject::find),
        )
        .route("/{secret}/history", page(views::history))
        .route("/{secret}/{other}", page(views::missing).layer(not_found))
        .fallback(async || {
            (
                StatusCode::NOT_FOUND,
                "Nothing is here. Open the address that plimsoll dashboard printed.\n",
            )
        })
        .route(
            "/{secret}/style.css",
            asset("text/css; charset=utf-8", STYLE),
        )
        .route(
            "/{secret}/live.js",
            asset("text/javascript", include_str!("live.js")),
        )
        .layer(middleware::from_fn_with_state(secret, guard));
    tokio::select! {
        ended = axum::serve(socket, routes) => ended.context("the dashboard's server failed"),
        never = feed.keep_fresh(target) => match never {},
    }
}

async fn guard(State(secret): State<Secret>, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST);
    let refuse = |why: &'static str| (StatusCode::FORBIDDEN, why).into_response();
    // Another site can point its own name at this machine.
    let mut response = if !host
        .and_then(|host| host.to_str().ok())
        .is_some_and(is_local)
    {
        refuse("The Host must be localhost or a loopback address.\n")
    } else if !secret.starts(request.uri().path()) {
        refuse(
            "Open the whole address that plimsoll dashboard printed. It has a secret, which is new at each start.\n",
        )
    } else {
        next.run(request).await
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
