//! A real Jaeger. The packaged one is older than OTLP, so a relay here takes our OTLP and
//! hands each span on as Zipkin JSON.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{Span, status::StatusCode};
use serde_json::{Map, Value, json};
use tokio::task::JoinSet;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::transport::{Certificate, Identity, ServerTlsConfig};
use tonic::{Request, Response, Status};

use super::{get, get_data, items, text};
use crate::support::{Folder, Port, Process, eventually, program};

const OTHER_PORTS: [&str; 8] = [
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
];

pub struct Jaeger {
    pub query: Port,
    /// What tells Plimsoll the way here.
    variables: Vec<(&'static str, OsString)>,
    _running: (Process, JoinSet<()>, [Port; 8], Port),
}

pub enum Link {
    Plain,
    MutualTls,
    Http,
}

impl Jaeger {
    pub async fn start(folder: &Folder, link: Link) -> Self {
        let [query, otlp, zipkin] = [(); 3].map(|()| Port::free());
        let others = OTHER_PORTS.map(|_| Port::free());
        let mut command = program("jaeger-all-in-one");
        command.arg(format!("--query.http-server.host-port={query}"));
        command.arg(format!("--collector.zipkin.host-port={zipkin}"));
        command.arg(format!("--reporter.grpc.host-port={}", others[1]));
        command.args(
            OTHER_PORTS
                .iter()
                .zip(&others)
                .map(|(flag, port)| format!("--{flag}={port}")),
        );
        // It would trace its own queries, to a port that is not this test's.
        command.env("JAEGER_DISABLED", "true");
        let process = folder.spawn("jaeger", &mut command);
        eventually("Jaeger answers", async || {
            get(&query, "/api/services").await
        })
        .await;

        let (mut server, mut url, mut variables) = (Server::builder(), otlp.url(), Vec::new());
        if let Link::MutualTls = link {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
            let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(&certificate, &key));
            server = server
                .tls_config(tls.client_ca_root(Certificate::from_pem(&certificate)))
                .unwrap();
            url = format!("https://{otlp}");
            let (certificate, key) = (
                folder.write("otlp.crt", &certificate),
                folder.write("otlp.key", &key),
            );
            variables.extend([
                ("OTEL_EXPORTER_OTLP_CERTIFICATE", certificate.clone().into()),
                ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", certificate.into()),
                ("OTEL_EXPORTER_OTLP_CLIENT_KEY", key.into()),
            ]);
        }
        variables.push(("OTEL_EXPORTER_OTLP_ENDPOINT", url.into()));
        let (relay, mut tasks) = (Arc::new(Relay(zipkin)), JoinSet::new());
        let socket = tokio::net::TcpListener::bind(otlp.to_string())
            .await
            .unwrap();
        if let Link::Http = link {
            variables.push(("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf".into()));
            variables.push(("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b".into()));
            let export = async move |headers: http::HeaderMap, body: axum::body::Bytes| {
                assert_eq!(headers["x-team"], "a b");
                let request = prost::Message::decode(body).unwrap();
                relay.export(Request::new(request)).await.unwrap();
            };
            let routes = axum::Router::new().route("/v1/traces", axum::routing::post(export));
            tasks.spawn(async { axum::serve(socket, routes).await.unwrap() });
        } else {
            let (relay, incoming) = (
                TraceServiceServer::from_arc(relay),
                TcpIncoming::from(socket),
            );
            tasks.spawn(async move { server.serve_with_incoming(relay, incoming).await.unwrap() });
        }
        Self {
            query,
            variables,
            _running: (process, tasks, others, otlp),
        }
    }

    pub fn receive_from<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.envs(self.variables.clone());
        command.env("OTEL_BSP_SCHEDULE_DELAY", "100")
    }

    /// The traces that have a span of this service.
    pub async fn traces(&self, service: &str) -> anyhow::Result<Vec<Trace>> {
        let found = get_data(
            &self.query,
            &format!("/api/traces?service={service}&limit=1000"),
        )
        .await?;
        Ok(items(&found).cloned().map(Trace).collect())
    }
}

#[derive(Debug)]
pub struct Trace(Value);

impl Trace {
    pub fn id(&self) -> &str {
        text(&self.0["traceID"])
    }

    /// Each span as `service: name`, with its ancestors' names before its own.
    pub fn outline(&self) -> Vec<String> {
        let line = |span: &Value| {
            let service = &self.0["processes"][text(&span["processID"])]["serviceName"];
            format!("{}: {}", text(service), self.path(span))
        };
        items(&self.0["spans"]).map(line).collect()
    }

    fn path(&self, span: &Value) -> String {
        let (name, parent) = (
            text(&span["operationName"]),
            &span["references"][0]["spanID"],
        );
        match items(&self.0["spans"]).find(|other| other["spanID"] == *parent) {
            Some(parent) => format!("{} > {name}", self.path(parent)),
            None if parent.is_null() => name.into(),
            None => format!("(missing) > {name}"),
        }
    }

    /// The values of a tag, on the spans whose names start so.
    pub fn tags(&self, name: &str, key: &str) -> Vec<&str> {
        let spans =
            items(&self.0["spans"]).filter(|span| text(&span["operationName"]).starts_with(name));
        let tags = spans
            .flat_map(|span| items(&span["tags"]))
            .filter(|tag| tag["key"] == key);
        tags.map(|tag| text(&tag["value"])).collect()
    }
}

struct Relay(Port);

#[tonic::async_trait]
impl TraceService for Relay {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let mut spans = Vec::new();
        for batch in request.into_inner().resource_spans {
            let resource = tags(&batch.resource.unwrap_or_default().attributes);
            let all = batch.scope_spans.iter().flat_map(|scope| &scope.spans);
            spans.extend(all.map(|span| zipkin(span, &resource["service.name"])));
        }
        let request =
            http::Request::post("/api/v2/spans").header("content-type", "application/json");
        let sent = self
            .0
            .send(request.body(json!(spans).to_string().into()).unwrap())
            .await;
        sent.inspect_err(|error| eprintln!("Jaeger refused spans: {error:#}"))
            .map_err(|error| Status::unavailable(format!("{error:#}")))?;
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

fn zipkin(span: &Span, service: &Value) -> Value {
    let hex = |id: &[u8]| {
        id.iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    };
    let mut own = tags(&span.attributes);
    if let Some(status) = span
        .status
        .as_ref()
        .filter(|x| x.code() == StatusCode::Error)
    {
        own.insert("error".into(), json!("true"));
        own.insert("otel.status_description".into(), json!(status.message));
    }
    let events = span.events.iter().zip(0..).map(|(event, index)| {
        let mut fields = tags(&event.attributes);
        fields.insert("event".into(), json!(event.name));
        // Zipkin refuses a span with two equal annotations, which OTLP allows.
        json!({"timestamp": event.time_unix_nano / 1000 + index, "value": json!(fields).to_string()})
    });
    json!({
        "traceId": hex(&span.trace_id),
        "id": hex(&span.span_id),
        "parentId": Some(hex(&span.parent_span_id)).filter(|id| !id.is_empty()),
        "name": span.name,
        "timestamp": span.start_time_unix_nano / 1000,
        "duration": (span.end_time_unix_nano.saturating_sub(span.start_time_unix_nano) / 1000).max(1),
        "localEndpoint": {"serviceName": service},
        "tags": own,
        "annotations": events.collect::<Vec<_>>(),
    })
}

fn tags(attributes: &[KeyValue]) -> Map<String, Value> {
    let tag = |attribute: &KeyValue| {
        let value = match attribute.value.clone().and_then(|x| x.value) {
            Some(any_value::Value::StringValue(text)) => text,
            Some(any_value::Value::IntValue(number)) => number.to_string(),
            other => format!("{other:?}"),
        };
        (attribute.key.clone(), json!(value))
    };
    attributes.iter().map(tag).collect()
}
