//! Who may call which service, with the services as processes of the real binary.

use std::path::PathBuf;

use plimsoll::connect::{Credentials, Pem, Role, channel};
use plimsoll_proto::v1::actuator_service_client::ActuatorServiceClient;
use plimsoll_proto::v1::collector_service_client::CollectorServiceClient;
use plimsoll_proto::v1::history_service_client::HistoryServiceClient;
use plimsoll_proto::v1::{
    ApplyRequest, GetHistoryRequest, GetStatusRequest, ReadRecordingsRequest, SetPausedRequest,
    SyncRequest, WatchSnapshotsRequest,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::support::{ControlPlane, Folder, Port, Process, eventually, plimsoll};

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, role: Role) -> Pem<String> {
        let key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new([role.dns_name().into()])
            .unwrap()
            .signed_by(&key, &self.0);
        Pem {
            cert: cert.unwrap().pem(),
            key: key.serialize_pem(),
            ca: self.0.pem(),
        }
    }

    fn write(&self, role: Role, folder: &Folder) -> Pem<PathBuf> {
        let Pem { cert, key, ca } = self.issue(role);
        let write = |part: &str, text: &str| folder.write(&format!("{}.{part}", role.name()), text);
        Pem {
            cert: write("crt", &cert),
            key: write("key", &key),
            ca: write("ca", &ca),
        }
    }
}

fn connect(port: &Port, server: Role, Pem { cert, key, ca }: Pem<String>) -> Channel {
    let credentials = Credentials::from_pem(Pem {
        cert: cert.into(),
        key: key.into(),
        ca: ca.into(),
    });
    channel(
        &format!("https://{port}"),
        server,
        Some(&credentials.unwrap()),
    )
    .unwrap()
}

async fn start(
    folder: &Folder,
    mut command: std::process::Command,
    files: &Pem<PathBuf>,
    port: &Port,
) -> Process {
    command.args([&format!("--listen={port}"), "--address=127.0.0.1:0"]);
    command
        .arg("--tls-cert")
        .arg(&files.cert)
        .arg("--tls-key")
        .arg(&files.key)
        .arg("--tls-ca")
        .arg(&files.ca);
    let mut process = folder.spawn("plimsoll", &mut command);
    process.until_logged("serving gRPC").await;
    process
}

async fn start_engine(folder: &Folder, files: &Pem<PathBuf>, port: &Port) -> Process {
    let mut command = plimsoll();
    command.arg("engine");
    start(folder, command, files, port).await
}

async fn health(channel: Channel) -> Result<(), Status> {
    HealthClient::new(channel)
        .check(HealthCheckRequest::default())
        .await
        .map(drop)
}

async fn snapshot(channel: Channel) -> Result<(), Status> {
    let mut client = CollectorServiceClient::new(channel);
    let synced = client.sync(SyncRequest { id: 1 }).await;
    let stream = client.watch_snapshots(WatchSnapshotsRequest {}).await;
    assert!(
        stream.is_ok() || synced.is_err(),
        "Sync is open to more callers"
    );
    let (stream, _) = (stream?, synced?);
    assert!(stream.into_inner().message().await?.unwrap().reset);
    Ok(())
}

/// The codes of GetStatus, SetPaused, and an Apply that lacks its key.
async fn operate(channel: Channel) -> [Code; 3] {
    let mut client = ActuatorServiceClient::new(channel);
    [
        client.get_status(GetStatusRequest {}).await.map(drop),
        client
            .set_paused(SetPausedRequest {
                paused: false,
                ..Default::default()
            })
            .await
            .map(drop),
        client.apply(ApplyRequest::default()).await.map(drop),
    ]
    .map(|result| result.map_or_else(|status| status.code(), |()| Code::Ok))
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn each_service_answers_only_the_identities_that_need_it() {
    let (plane, authority) = (ControlPlane::bare().await, Authority::new());
    let [collector, engine, actuator] = [(); 3].map(|()| Port::free());
    let files = |role| authority.write(role, &plane.folder);
    let in_default = |name| {
        let mut command = plane.plimsoll(name);
        command.arg("--namespace=default");
        command
    };
    let mut acting = in_default("actuator");
    acting.args([
        format!("--collector=https://{collector}"),
        format!("--engine=https://{engine}"),
    ]);
    let mut processes = [
        start(
            &plane.folder,
            in_default("collector"),
            &files(Role::Collector),
            &collector,
        )
        .await,
        start_engine(&plane.folder, &files(Role::Engine), &engine).await,
        start(&plane.folder, acting, &files(Role::Actuator), &actuator).await,
    ];
    let to_collector = |role| connect(&collector, Role::Collector, authority.issue(role));
    let to_actuator = |role| connect(&actuator, Role::Actuator, authority.issue(role));

    eventually("the operator is served", async || {
        let codes = operate(to_actuator(Role::Operator)).await;
        anyhow::ensure!(
            codes == [Code::Ok, Code::Ok, Code::InvalidArgument],
            "{codes:?}"
        );
        Ok(())
    })
    .await;
    let mut past = HistoryServiceClient::new(to_actuator(Role::Operator));
    let history = past
        .get_history(GetHistoryRequest::default())
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        history.pauses[0].asked_by,
        "the certificate for operator.plimsoll"
    );
    assert_eq!(
        operate(to_actuator(Role::Viewer)).await,
        [Code::Ok, Code::PermissionDenied, Code::PermissionDenied]
    );
    let mut past = HistoryServiceClient::new(to_actuator(Role::Viewer));
    past.get_history(GetHistoryRequest::default())
        .await
        .unwrap();
    let recordings = past.read_recordings(ReadRecordingsRequest {}).await;
    assert_eq!(recordings.unwrap_err().code(), Code::PermissionDenied);
    let engine_for_viewer = connect(&engine, Role::Engine, authority.issue(Role::Viewer));
    assert_eq!(
        health(engine_for_viewer).await.unwrap_err().code(),
        Code::PermissionDenied
    );
    for role in [Role::Actuator, Role::Operator] {
        snapshot(to_collector(role)).await.unwrap();
    }
    for role in [Role::Engine, Role::Collector, Role::Viewer] {
        assert_eq!(
            snapshot(to_collector(role)).await.unwrap_err().code(),
            Code::PermissionDenied
        );
    }
    for role in [Role::Engine, Role::Collector, Role::Actuator] {
        assert_eq!(
            operate(to_actuator(role)).await,
            [Code::PermissionDenied; 3]
        );
    }

    for (port, role, index) in [
        (&collector, Role::Collector, 0),
        (&actuator, Role::Actuator, 2),
    ] {
        let trusting = ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(authority.0.pem()))
            .domain_name(role.dns_name());
        let nameless = Endpoint::from_shared(format!("https://{port}"))
            .unwrap()
            .tls_config(trusting)
            .unwrap();
        health(nameless.connect_lazy()).await.unwrap_err();
        processes[index]
            .until_logged("peer sent no certificates")
            .await;

        let stranger = Pem {
            ca: authority.0.pem(),
            ..Authority::new().issue(Role::Operator)
        };
        health(connect(port, role, stranger)).await.unwrap_err();
        processes[index]
            .until_logged("invalid peer certificate")
            .await;

        health(channel(&port.url(), role, None).unwrap())
            .await
            .unwrap_err();
    }
    for process in processes.iter_mut().rev() {
        assert!(process.terminate().await.success());
    }
}

#[tokio::test]
async fn a_client_refuses_a_server_in_another_role() {
    let (folder, port, authority) = (Folder::default(), Port::free(), Authority::new());
    let _engine = start_engine(&folder, &authority.write(Role::Engine, &folder), &port).await;
    let call = |expected| health(connect(&port, expected, authority.issue(Role::Actuator)));
    call(Role::Engine).await.unwrap();
    let refusal = plimsoll::show::text::describe(&call(Role::Collector).await.unwrap_err());
    assert!(refusal.contains("collector.plimsoll"), "{refusal}");
}

#[tokio::test]
async fn certificates_are_reloaded_and_a_broken_one_is_passed_over() {
    let (folder, port) = (Folder::default(), Port::free());
    let (old, new) = (Authority::new(), Authority::new());
    let mut engine = start_engine(&folder, &old.write(Role::Engine, &folder), &port).await;
    let client = Credentials::from_files(old.write(Role::Actuator, &folder)).unwrap();
    let call = || health(channel(&format!("https://{port}"), Role::Engine, Some(&client)).unwrap());
    call().await.unwrap();

    folder.write("engine.key", &new.issue(Role::Engine).key);
    call().await.unwrap();
    engine
        .until_logged("keeping the previous certificate")
        .await;

    new.write(Role::Engine, &folder);
    call().await.unwrap_err();
    new.write(Role::Actuator, &folder);
    call().await.unwrap();
    assert!(engine.terminate().await.success());
}
