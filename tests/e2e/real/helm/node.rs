//! A control plane with one real node: kubelet, containerd, kube-proxy and CoreDNS.

use std::process::Command;

use anyhow::ensure;
use kube::client::ClientBuilder;
use kube::config::{KubeConfigOptions, Kubeconfig};
use plimsoll_sim::{Api, Clock, Flavor, Kind, Stage};
use serde_json::json;
use tower::util::MapRequestLayer;

use super::{ROOT, images, output};
use crate::support::{Folder, Process, eventually, program};

const NODE: &str = "master";
/// The bridge's address, as `isolate` sets it.
const ADDRESS: &str = "192.0.2.1";
const ISOLATED: &str = "PLIMSOLL_TEST_ISOLATED";
const CONTROLLERS: &str = "deployment,replicaset,job,disruption,garbagecollector,serviceaccount,\
    endpointslice,root-ca-cert-publisher";

/// Outside the namespaces, runs the test again inside new ones and returns false. When that run
/// ends, so does every process, mount and address that it made.
pub fn is_isolated(test: &str) -> bool {
    if std::env::var_os(ISOLATED).is_some() {
        return true;
    }
    let mut command = program("unshare");
    command.args([
        "--net",
        "--mount",
        "--pid",
        "--ipc",
        "--uts",
        "--fork",
        "--mount-proc",
        "--kill-child",
    ]);
    command.arg(format!("{ROOT}/tests/e2e/real/helm/isolate"));
    command.arg(std::env::current_exe().unwrap());
    command
        .args(["--exact", test, "--ignored", "--nocapture"])
        .env(ISOLATED, "1");
    for proxy in ["http_proxy", "https_proxy", "all_proxy"] {
        command.env_remove(proxy).env_remove(proxy.to_uppercase());
    }
    let report = output(&mut command);
    assert!(report.contains("1 passed"), "{report}");
    println!("{report}");
    false
}

pub struct Lab {
    pub api: Api,
    config: kube::Config,
    processes: Vec<Process>,
    pub folder: Folder,
}

impl Lab {
    pub async fn start() -> Self {
        let folder = Folder::default();
        let config = write_credentials(&folder).await;
        let api = Api(config.clone().try_into().unwrap());
        let mut lab = Self {
            api,
            config,
            processes: Vec::new(),
            folder,
        };
        lab.start_api_server();
        lab.start_containerd();
        lab.until("containerd answers", |lab| {
            lab.ctr().arg("version").output().unwrap().status.success()
        })
        .await;
        images::pause(&lab);
        lab.until("the API server is ready", |lab| {
            lab.kubectl()
                .args(["get", "--raw=/readyz"])
                .output()
                .unwrap()
                .status
                .success()
        })
        .await;
        output(
            lab.kubectl()
                .args(["create", "-f", &format!("{ROOT}/tests/crds/openshift")]),
        );
        lab.start_controllers();
        lab.start_node();
        lab
    }

    async fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        eventually(what, async || {
            self.processes.iter_mut().for_each(Process::assert_running);
            ensure!(holds(self), "not yet");
            Ok(())
        })
        .await;
    }

    /// Waits for the node, and makes it look like OpenShift's control plane.
    pub async fn await_node(&mut self) {
        let path = Kind::NODE.path("", NODE);
        eventually("the node is ready", async || {
            self.processes.iter_mut().for_each(Process::assert_running);
            ensure!(self.api.get(&path).await?.is_ready(), "not yet");
            Ok(())
        })
        .await;
        let role = "node-role.kubernetes.io/master";
        let patch = json!({"metadata": {"labels": {role: ""}}, "spec": {"taints": [{"key": role, "effect": "NoSchedule"}]}});
        self.api.patch(&path, &patch).await.unwrap();
    }

    /// The stand-in machine controllers and kubelets, blind to the real node and its pods.
    pub async fn stage(&self) -> Stage {
        let hide = MapRequestLayer::new(|mut request: http::Request<kube::client::Body>| {
            let uri = request.uri();
            let field = match uri.path() {
                "/api/v1/nodes" => "metadata.name",
                "/api/v1/pods" => "spec.nodeName",
                _ => return request,
            };
            let query = uri.query().unwrap_or_default();
            if query.contains("fieldSelector") {
                return request;
            }
            *request.uri_mut() = format!("{}?fieldSelector={field}!%3D{NODE}&{query}", uri.path())
                .parse()
                .unwrap();
            request
        });
        let client = ClientBuilder::try_from(self.config.clone())
            .unwrap()
            .with_layer(&hide)
            .build();
        let start =
            async || Ok(Stage::start(client.clone(), Flavor::MachineApi, Clock::system()).await?);
        eventually("the machine API is served", start).await
    }

    /// A command that talks to this cluster, and keeps its caches in the test's folder.
    pub fn client(&self, mut command: Command) -> Command {
        command
            .env("KUBECONFIG", self.folder.path().join("kubeconfig"))
            .env("HOME", self.folder.path());
        command
    }

    pub fn kubectl(&self) -> Command {
        self.client(program("kubectl"))
    }

    pub fn ctr(&self) -> Command {
        let mut command = program("ctr");
        command.args(["--address", &self.socket(), "--namespace=k8s.io"]);
        command
    }

    fn socket(&self) -> String {
        format!("{}/containerd.sock", self.folder.path().display())
    }

    fn spawn(&mut self, name: &str, flags: &str) {
        let mut command = program(name);
        command
            .current_dir(self.folder.path())
            .args(flags.split_whitespace());
        self.processes.push(self.folder.spawn(name, &mut command));
    }

    fn start_api_server(&mut self) {
        self.spawn("etcd", "--data-dir=/var/lib/etcd --unsafe-no-fsync");
        // No controller here would lift the not-ready taint that TaintNodesByCondition adds.
        // OpenShift checks who sets an owner.
        let flags = format!(
            "--etcd-servers=http://127.0.0.1:2379 --bind-address={ADDRESS} --advertise-address={ADDRESS}
            --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv
            --authorization-mode=RBAC --disable-admission-plugins=TaintNodesByCondition
            --enable-admission-plugins=OwnerReferencesPermissionEnforcement
            --service-account-key-file=server.crt --service-account-signing-key-file=server.key
            --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16
            --kubelet-preferred-address-types=InternalIP"
        );
        self.spawn("kube-apiserver", &flags);
    }

    fn start_controllers(&mut self) {
        let common = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0";
        self.spawn("kube-scheduler", common);
        self.spawn(
            "kube-controller-manager",
            &format!("{common} --controllers={CONTROLLERS} --root-ca-file=server.crt"),
        );
    }

    fn start_containerd(&mut self) {
        let network = json!({
            "cniVersion": "0.4.0", "name": "pods", "type": "bridge", "bridge": "pods",
            "isDefaultGateway": true, "hairpinMode": true,
            "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"},
        });
        std::fs::create_dir(self.folder.path().join("cni")).unwrap();
        self.folder.write("cni/pods.conf", &network.to_string());
        let (folder, socket, pause) = (self.folder.path().display(), self.socket(), images::PAUSE);
        let config = format!(
            r#"version = 2
            root = "/var/lib/containerd"
            state = "/run/containerd"
            grpc.address = "{socket}"
            plugins."io.containerd.internal.v1.opt".path = "/var/lib/opt"
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{pause}"
            restrict_oom_score_adj = true
            disable_apparmor = true
            cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni" }}
            "#
        );
        self.folder.write("containerd.toml", &config);
        self.spawn("containerd", "--config=containerd.toml --log-level=warn");
    }

    fn start_node(&mut self) {
        let kubelet = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": format!("unix://{}", self.socket()),
            "cgroupDriver": "cgroupfs", "cgroupsPerQOS": false, "enforceNodeAllocatable": [],
            "failSwapOn": false, "failCgroupV1": false, "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "10Mi"}, "makeIPTablesUtilChains": false,
            "clusterDNS": [ADDRESS], "clusterDomain": "cluster.local", "resolvConf": "",
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
        });
        self.folder.write("kubelet.json", &kubelet.to_string());
        let common = format!("--kubeconfig=kubeconfig --hostname-override={NODE}");
        self.spawn(
            "kubelet",
            &format!("{common} --config=kubelet.json --node-ip={ADDRESS}"),
        );
        // Masquerading makes replies from a pod on the same bridge come back through the rewrite.
        self.spawn("kube-proxy", &format!("{common} --proxy-mode=nftables --conntrack-max-per-core=0 --masquerade-all --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0"));
        let zone = format!(
            ".:53 {{\n bind {ADDRESS}\n kubernetes cluster.local {{\n kubeconfig kubeconfig lab\n }}\n}}\n"
        );
        self.folder.write("Corefile", &zone);
        self.spawn("coredns", "-conf=Corefile");
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = "kubectl get pods -A; kubectl get events -A --field-selector=type=Warning; tail -n 25 /var/log/pods/*/*/*.log";
            if let Ok(done) = self.client(program("sh")).args(["-c", logs]).output() {
                eprintln!("{}", String::from_utf8_lossy(&done.stdout));
            }
        }
    }
}

async fn write_credentials(folder: &Folder) -> kube::Config {
    let identity =
        rcgen::generate_simple_self_signed([ADDRESS.to_owned(), "10.96.0.1".to_owned()]).unwrap();
    let authority = folder.write("server.crt", &identity.cert.pem());
    folder.write("server.key", &identity.signing_key.serialize_pem());
    folder.write(
        "tokens.csv",
        "admin,admin,admin,system:masters\nguest,guest,guest\n",
    );
    let cluster =
        json!({"server": format!("https://{ADDRESS}:6443"), "certificate-authority": authority});
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": {"token": "admin"}}, {"name": "guest", "user": {"token": "guest"}}],
        "contexts": [
            {"name": "lab", "context": {"cluster": "lab", "user": "lab"}},
            {"name": "guest", "context": {"cluster": "lab", "user": "guest"}},
        ],
    });
    let file = Kubeconfig::read_from(folder.write("kubeconfig", &kubeconfig.to_string())).unwrap();
    kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
        .await
        .unwrap()
}
