//! What every service offers besides its own calls. The engine needs no cluster, so it stands for all.

use plimsoll::connect::{Role, channel};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{Folder, Port, plimsoll};

async fn get(port: &Port, path: &str) -> String {
    let mut stream = tokio::net::TcpStream::connect(port.to_string())
        .await
        .unwrap();
    stream
        .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
        .await
        .unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

macro_rules! reflected {
    ($version:ident, $channel:expr) => {{
        use tonic_reflection::pb::$version::*;
        let request = ServerReflectionRequest {
            host: String::new(),
            message_request: Some(server_reflection_request::MessageRequest::ListServices(
                String::new(),
            )),
        };
        let mut client = server_reflection_client::ServerReflectionClient::new($channel);
        let answers = client
            .server_reflection_info(tokio_stream::once(request))
            .await
            .unwrap();
        format!(
            "{:?}",
            answers
                .into_inner()
                .message()
                .await
                .unwrap()
                .unwrap()
                .message_response
        )
    }};
}

#[tokio::test]
async fn a_service_answers_probes_and_reflection_logs_json_and_stops_cleanly() {
    let (folder, grpc, http) = (Folder::default(), Port::free(), Port::free());
    let mut command = plimsoll();
    command.args([
        "engine",
        "--logging-format=json",
        &format!("--listen={grpc}"),
        &format!("--address={http}"),
    ]);
    let mut engine = folder.spawn("engine", &mut command);
    engine.until_logged("serving gRPC").await;

    for path in ["/health-check", "/ready", "/metrics"] {
        assert!(get(&http, path).await.starts_with("HTTP/1.0 200"), "{path}");
    }
    let channel = channel(&grpc.url(), Role::Engine, None).unwrap();
    for services in [
        reflected!(v1, channel.clone()),
        reflected!(v1alpha, channel.clone()),
    ] {
        assert!(
            services.contains("plimsoll.v1.EngineService") && !services.contains("Actuator"),
            "{services}"
        );
    }

    let mut rival = folder.spawn("rival", &mut command);
    assert_eq!(rival.wait().await.code(), Some(1));
    assert!(
        rival.log().contains(&format!("cannot listen on {grpc}")),
        "{}",
        rival.log()
    );

    assert!(
        engine.terminate().await.success(),
        "an open connection does not hold it up"
    );
    let last = engine
        .log()
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect::<Vec<_>>()
        .pop();
    assert_eq!(last.unwrap()["message"], "stopped");
}
