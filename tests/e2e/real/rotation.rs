//! Scaling goes on when the credentials in a mounted Secret are replaced.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::ensure;
use plimsoll_sim::manifest::{self, Group, NAMESPACE};
use plimsoll_sim::{Flavor, Kind};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::support::{ControlPlane, Port, eventually, plimsoll};

const FLAVOR: Flavor = Flavor::ClusterApiV1Beta2;
/// The API server has a certificate of its own for this name, so the harness's stays good.
const SERVER_NAME: &str = "rotating.test";
/// The keys of the Secret that are kubeconfigs.
const KUBECONFIGS: [&str; 4] = ["token", "relative", "certificate", "plugin"];

/// A folder that changes as a kubelet's volume does: each key is a link into `..data`, which is swapped.
struct Secret {
    folder: PathBuf,
    keys: Vec<(&'static str, String)>,
    versions: usize,
}

impl Secret {
    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(key)
    }

    fn update(&mut self, keys: Vec<(&'static str, String)>) {
        self.keys.extend(keys);
        self.versions += 1;
        let version = format!("..{}", self.versions);
        fs::create_dir_all(self.path(&version)).unwrap();
        for (key, text) in &self.keys {
            fs::write(self.path(&version).join(key), text).unwrap();
            if !self.path(key).is_symlink() {
                symlink(format!("..data/{key}"), self.path(key)).unwrap();
            }
        }
        symlink(version, self.path("..next")).unwrap();
        fs::rename(self.path("..next"), self.path("..data")).unwrap();
    }
}

fn kubeconfig(address: &str, user: Value) -> String {
    let cluster = json!({
        "server": format!("https://{address}"),
        "tls-server-name": SERVER_NAME, "certificate-authority": "ca.crt",
    });
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    config.to_string()
}

/// Makes this token and a new certificate the only ones that the API server takes after a restart.
fn replace_users(plane: &ControlPlane, secret: &mut Secret, token: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (mut user, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    let name = &mut user.distinguished_name;
    name.push(DnType::CommonName, "plimsoll");
    name.push(DnType::OrganizationName, "system:masters");
    plane.folder.write("clients.crt", &authority.pem());
    let tokens = format!("admin,admin,admin,system:masters\n{token},p,p,system:masters\n");
    plane.folder.write("tokens.csv", &tokens);

    let version = "client.authentication.k8s.io/v1";
    let issued =
        json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    let plugin = json!({
        "apiVersion": version, "interactiveMode": "Never",
        "command": "/bin/cat", "args": [secret.path("issued")],
    });
    let files = json!({"client-certificate": "tls.crt", "client-key": "tls.key"});
    let config = |user| kubeconfig(&plane.address(), user);
    secret.update(vec![
        ("token", config(json!({"token": token}))),
        ("relative", config(json!({"tokenFile": "./token-file"}))),
        ("token-file", format!("{token}\n")),
        ("certificate", config(files)),
        ("tls.crt", user.signed_by(&key, &authority).unwrap().pem()),
        ("tls.key", key.serialize_pem()),
        ("plugin", config(json!({"exec": plugin}))),
        ("issued", issued.to_string()),
    ]);
}

fn replace_authority(plane: &ControlPlane, secret: &mut Secret) {
    let server = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()]).unwrap();
    plane.folder.write("named.crt", &server.cert.pem());
    let key = server.signing_key.serialize_pem();
    plane.folder.write("named.key", &key);
    secret.update(vec![("ca.crt", server.cert.pem())]);
}

/// Also ends every connection that was made with the earlier credentials.
async fn restart(plane: &mut ControlPlane) {
    plane.stop_api_server();
    plane.start_api_server().await;
}

async fn require_growth_to(plane: &ControlPlane, size: usize) {
    let path = FLAVOR.machine_deployment().path(NAMESPACE, "a");
    let bounds = json!({"metadata": {"annotations": manifest::bounds(FLAVOR, size, 9)}});
    eventually("the minimum is raised", async || {
        Ok(plane.api.patch(&path, &bounds).await?)
    })
    .await;
    eventually("the group grows to it", async || {
        let replicas = plane.api.get(&path).await?.replicas();
        ensure!(replicas == size, "it has {replicas}");
        Ok(())
    })
    .await;
}

/// `plan` with an earlier version of the Secret.
fn require_refusal(secret: &Secret, version: usize, key: &str, cause: &str) {
    let mut plan = plimsoll();
    plan.args(["plan", "--kubeconfig"]);
    let done = plan
        .arg(secret.path(&format!("..{version}/{key}")))
        .output();
    let errors = String::from_utf8(done.unwrap().stderr).unwrap();
    assert!(errors.contains(cause), "{key}: {errors}");
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn scaling_goes_on_after_tokens_certificates_and_the_authority_are_replaced() {
    let mut plane = ControlPlane::bare().await;
    plane.install(FLAVOR).await;
    for object in [
        manifest::object(&Kind::NAMESPACE, "", NAMESPACE),
        manifest::control_plane_node("master"),
        Group::new("a", 0).bounds(0, 9).manifest(FLAVOR),
    ] {
        plane.api.apply(&object).await.unwrap();
    }
    plane.more_flags = vec![
        "--client-ca-file=clients.crt".into(),
        format!("--tls-sni-cert-key=named.crt,named.key:{SERVER_NAME}"),
    ];
    let mut secret = Secret {
        folder: plane.folder.path().join("secret"),
        keys: Vec::new(),
        versions: 0,
    };
    replace_authority(&plane, &mut secret);
    replace_users(&plane, &mut secret, "first");
    restart(&mut plane).await;

    let [token, relative, certificate, plugin] = KUBECONFIGS.map(|key| secret.path(key));
    let [collecting, deciding] = [(); 2].map(|()| Port::free());
    let [mut collector, mut engine, mut actuator] =
        ["collector", "engine", "actuator"].map(|name| {
            let mut command = plimsoll();
            command.args([name, "--address=127.0.0.1:0"]);
            command
        });
    collector
        .env("KUBECONFIG", token)
        .arg("--cloud-config")
        .arg(relative);
    collector.args([
        "--cloud-provider=clusterapi",
        "--enforce-node-group-min-size",
    ]);
    collector.arg(format!("--listen={collecting}"));
    engine.arg(format!("--listen={deciding}"));
    actuator.arg("--kubeconfig").arg(certificate);
    actuator.arg("--cloud-config").arg(plugin);
    actuator.args([
        "--collector",
        &collecting.url(),
        "--engine",
        &deciding.url(),
    ]);
    let mut collector = plane.folder.spawn("collector", &mut collector);
    let _engine = plane.folder.spawn("engine", &mut engine);
    let mut actuator = plane.folder.spawn("actuator", &mut actuator);
    require_growth_to(&plane, 1).await;

    let old = secret.versions;
    secret.update(vec![("token", "users: [{token: hunter2".into())]);
    collector.until_logged("the last good credentials").await;
    assert!(!collector.log().contains("hunter2"));
    require_growth_to(&plane, 2).await;

    replace_users(&plane, &mut secret, "second");
    restart(&mut plane).await;
    for key in ["token", "relative", "certificate"] {
        require_refusal(&secret, old, key, "rejects the credentials");
    }
    require_growth_to(&plane, 3).await;

    let old = secret.versions;
    replace_authority(&plane, &mut secret);
    restart(&mut plane).await;
    require_refusal(&secret, old, "token", "certificate");
    require_growth_to(&plane, 4).await;

    let elsewhere = Port::free();
    let moved = kubeconfig(&elsewhere.to_string(), json!({"token": "second"}));
    secret.update(vec![("relative", moved)]);
    assert_eq!(collector.wait().await.code(), Some(1));
    assert!(collector.log().contains("names another API server"));
    assert!(actuator.terminate().await.success());
}
