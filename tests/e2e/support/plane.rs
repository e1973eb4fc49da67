use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::ensure;
use kube::config::{KubeConfigOptions, Kubeconfig};
use plimsoll_sim::{Api, Clock, Flavor, Kind, Stage, manifest::NAMESPACE};
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Crds, Folder, Port, Process, eventually, plimsoll, program};

/// More control planes than this at once starve each other on two cores.
static ROOM: Semaphore = Semaphore::const_new(3);

/// Each user's token is their name. `guest` has no rights until a test grants some.
const TOKENS: &str = "admin,admin,admin,system:masters\nguest,guest,guest\n";
const CONTROLLERS: &str = "deployment,replicaset,daemonset,statefulset,job,disruption,\
    garbagecollector,persistentvolume-binder,horizontalpodautoscaling,resourceclaim-controller";

/// etcd, kube-apiserver, kube-scheduler and kube-controller-manager. Dropping it kills them.
pub struct ControlPlane {
    pub api: Api,
    /// The administrator's.
    pub kubeconfig: PathBuf,
    /// Added to the API server's flags from its next start.
    pub more_flags: Vec<String>,
    controllers: Vec<Process>,
    api_server: Option<Process>,
    etcd: Process,
    pub folder: Folder,
    ports: Ports,
    _room: SemaphorePermit<'static>,
}

struct Ports {
    api: Port,
    etcd: Port,
    peer: Port,
}

impl ControlPlane {
    /// All four programs, and the CRDs of one machine API.
    pub async fn start(crds: impl Into<Crds>) -> Self {
        let mut plane = Self::bare().await;
        plane.install(crds).await;
        plane.start_scheduler(&[]);
        plane.start_controller_manager();
        plane
    }

    /// Only etcd and the API server.
    pub async fn bare() -> Self {
        Self::bare_with(&[]).await
    }

    /// The same, with more flags for the API server.
    pub async fn bare_with(flags: &[&str]) -> Self {
        let room = ROOM.acquire().await.expect("the semaphore stays open");
        let folder = Folder::default();
        let [api, etcd, peer] = [(); 3].map(|()| Port::free());
        let ports = Ports { api, etcd, peer };
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]);
        let identity = identity.expect("make a certificate");
        folder.write("server.crt", &identity.cert.pem());
        folder.write("server.key", &identity.signing_key.serialize_pem());
        folder.write("tokens.csv", TOKENS);
        let kubeconfig = write_kubeconfig(&folder, &ports.api, "admin");
        let mut plane = Self {
            api: Api(client_of(&kubeconfig).await),
            kubeconfig,
            more_flags: flags.iter().map(|flag| flag.to_string()).collect(),
            controllers: Vec::new(),
            api_server: None,
            etcd: folder.spawn("etcd", &mut etcd_command(&folder, &ports)),
            folder,
            ports,
            _room: room,
        };
        plane.start_api_server().await;
        plane
    }

    /// Starts the API server, again after [`Self::stop_api_server`], and waits until it is ready.
    pub async fn start_api_server(&mut self) {
        let mut command = program("kube-apiserver");
        command.current_dir(self.folder.path()).args([
            &format!("--etcd-servers={}", self.ports.etcd.url()),
            &format!("--secure-port={}", self.ports.api.number),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
            "--service-account-key-file=server.crt",
            "--service-account-signing-key-file=server.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
        ]);
        command.args(&self.more_flags);
        let server = self.folder.spawn("kube-apiserver", &mut command);
        let server = self.api_server.insert(server);
        eventually("the API server is ready", async || {
            self.etcd.assert_running();
            server.assert_running();
            let ready = http::Request::get("/readyz").body(Vec::new())?;
            self.api.0.request_text(ready).await?;
            Ok(self.api.get(&Kind::NAMESPACE.path("", "default")).await?)
        })
        .await;
    }

    /// Kills the API server. What etcd holds stays.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// The API server's `HOST:PORT`.
    pub fn address(&self) -> String {
        self.ports.api.to_string()
    }

    pub fn start_scheduler(&mut self, flags: &[&str]) {
        self.start_controller("kube-scheduler", flags);
    }

    pub fn start_controller_manager(&mut self) {
        let controllers = format!("--controllers={CONTROLLERS}");
        self.start_controller(
            "kube-controller-manager",
            &[&controllers, "--horizontal-pod-autoscaler-sync-period=1s"],
        );
    }

    /// Kills the scheduler and the controller manager.
    pub fn stop_controllers(&mut self) {
        self.controllers.clear();
    }

    fn start_controller(&mut self, name: &str, flags: &[&str]) {
        let mut command = program(name);
        command
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .args(flags);
        command.args(["--leader-elect=false", "--secure-port=0"]);
        command.args(["--kube-api-qps=500", "--kube-api-burst=500"]);
        self.controllers.push(self.folder.spawn(name, &mut command));
    }

    /// Creates CRDs, and waits until they are served.
    pub async fn install(&self, crds: impl Into<Crds>) {
        let mut created = Vec::new();
        for manifest in crds.into().manifests() {
            created.push(self.api.create(&manifest).await.expect("create a CRD"));
        }
        for crd in created {
            let text = |pointer| {
                crd.pointer(pointer)
                    .and_then(|text| text.as_str())
                    .expect(pointer)
            };
            let versions = crd["spec"]["versions"].as_array().expect("versions");
            let stored = versions.iter().find(|version| version["storage"] == true);
            let version = stored.and_then(|version| version["name"].as_str());
            let api_version = format!("{}/{}", text("/spec/group"), version.expect("a version"));
            let kind = Kind::new(&api_version, text("/spec/names/kind"));
            eventually(&format!("{} is served", crd.name()), async || {
                self.api.list(&kind, "", "").await?;
                let discovered = self.api.0.list_api_group_resources(&api_version).await?;
                let mut resources = discovered.resources.iter();
                ensure!(
                    resources.any(|resource| resource.kind == kind.name),
                    "not in discovery"
                );
                Ok(())
            })
            .await;
        }
    }

    /// Starts the stand-in machine controllers and kubelets.
    pub async fn stage(&self, flavor: Flavor) -> Stage {
        let stage = Stage::start(self.api.0.clone(), flavor, Clock::system()).await;
        stage.expect("start the stand-in controllers")
    }

    /// A kubeconfig for the user `guest`, or for a ServiceAccount's token.
    pub fn kubeconfig_with(&self, token: &str) -> PathBuf {
        write_kubeconfig(&self.folder, &self.ports.api, token)
    }

    pub fn kubectl(&self) -> Command {
        let mut command = program("kubectl");
        command.arg("--kubeconfig").arg(&self.kubeconfig);
        command
            .arg("--cache-dir")
            .arg(self.folder.path().join("kubectl"));
        command
    }

    /// `plimsoll SUBCOMMAND`, as the administrator, in the namespace of the stand-in's groups.
    pub fn plimsoll(&self, subcommand: &str) -> Command {
        let mut command = plimsoll();
        command
            .arg(subcommand)
            .arg("--kubeconfig")
            .arg(&self.kubeconfig);
        command.args(["--namespace", NAMESPACE]);
        command
    }

    /// Starts `plimsoll run`. Its metrics are on a port of the system's choosing, unless `flags` say otherwise.
    pub fn run_plimsoll(&self, flavor: Flavor, flags: &[&str]) -> Process {
        let mut command = self.plimsoll("run");
        command
            .args(["--cloud-provider", flavor.provider()])
            .args(flags);
        if !flags.iter().any(|flag| flag.starts_with("--address")) {
            command.arg("--address=127.0.0.1:0");
        }
        self.folder.spawn("plimsoll", &mut command)
    }
}

impl Drop for ControlPlane {
    /// etcd's files are large, and of no use beside the logs of a failed test.
    fn drop(&mut self) {
        std::fs::remove_dir_all(self.folder.path().join("etcd")).ok();
    }
}

fn etcd_command(folder: &Folder, ports: &Ports) -> Command {
    let mut command = program("etcd");
    command.current_dir(folder.path()).args([
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        &format!("--listen-client-urls={}", ports.etcd.url()),
        &format!("--advertise-client-urls={}", ports.etcd.url()),
        &format!("--listen-peer-urls={}", ports.peer.url()),
    ]);
    command
}

fn write_kubeconfig(folder: &Folder, port: &Port, token: &str) -> PathBuf {
    let authority = folder.path().join("server.crt");
    let cluster = json!({"server": format!("https://{port}"), "certificate-authority": authority});
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    let tail = &token[token.len().saturating_sub(12)..];
    folder.write(&format!("{tail}.kubeconfig"), &config.to_string())
}

async fn client_of(kubeconfig: &Path) -> kube::Client {
    let file = Kubeconfig::read_from(kubeconfig).expect("read the kubeconfig");
    let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
    kube::Client::try_from(config.expect("a valid kubeconfig")).expect("a client")
}
