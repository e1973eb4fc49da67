//! What the chart renders, under Helm 3 and 4.

use std::fs;
use std::process::Command;

use plimsoll::connect::{Credentials, Pem, Role};
use serde_json::Value;

use super::{CHART, ROOT, output};
use crate::support::{Folder, program};

pub(super) const HELMS: [&str; 2] = ["helm", "helm3"];

pub(super) fn helm(version: &str, verb: &str, flags: &str) -> Command {
    let mut command = program(version);
    command.current_dir(CHART).env("KUBECONFIG", "/nonexistent");
    command.args([verb, ".", "--set=image.repository=example/plimsoll"]);
    command.args(flags.split_whitespace());
    command
}

pub(super) fn render(version: &str, flags: &str) -> Vec<Value> {
    let documents: Vec<Value> =
        serde_saphyr::from_multiple(&output(&mut helm(version, "template", flags))).unwrap();
    documents.into_iter().filter(Value::is_object).collect()
}

pub(super) fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

pub(super) fn arguments(object: &Value) -> Option<Vec<&str>> {
    let pod = object.pointer("/spec/template").unwrap_or(object);
    let args = pod.pointer("/spec/containers/0/args")?.as_array()?;
    Some(args.iter().map(|arg| arg.as_str().unwrap()).collect())
}

pub(super) fn arguments_of<'a>(objects: &'a [Value], command: &str) -> Vec<&'a str> {
    objects
        .iter()
        .filter_map(arguments)
        .find(|args| args.first() == Some(&command))
        .unwrap()
}

#[test]
#[ignore = "needs Helm 3 and 4"]
fn every_variant_lints_and_gives_commands_that_the_binary_accepts() {
    let variants = [
        "--set=commonLabels.team=a,podAnnotations.a=b",
        "--set=tls.source=existing -f values-openshift.yaml --set=monitoring.dashboard.enabled=true",
        "--set=tls.source=cert-manager -f values-cluster-api.yaml --set=recording.enabled=true",
        "--set=tls.source=cert-manager,tls.issuerRef.name=mine -f values-management-cluster.yaml",
        "--set=tls.source=none,dryRun=true,tracing.endpoint=http://jaeger:4318,tracing.protocol=http/protobuf,env.A=1",
        "--set=tls.source=existing,engine.external.url=http://engine:1,managementCluster.kubeconfigSecret=m \
         --set=autoDiscovery[0]=clusterapi:clusterName=a --set=settings.leader-elect-resource-name=mine,settings.v=4",
    ];
    for version in HELMS {
        for flags in variants {
            output(helm(version, "lint", flags).arg("--strict"));
            let objects = render(version, flags);
            let commands: Vec<_> = objects.iter().filter_map(arguments).collect();
            assert!(commands.len() >= 4, "{flags}: {commands:?}");
            for args in commands {
                let parsed = plimsoll::cli::parse(["plimsoll"].iter().chain(&args));
                assert_eq!(
                    parsed.err().map(|error| error.to_string()),
                    None,
                    "{args:?}"
                );
            }
            assert!(
                !Value::from(objects).to_string().contains("runAsUser"),
                "OpenShift assigns the user"
            );
        }
    }
}

#[test]
#[ignore = "needs Helm 3 and 4"]
fn it_renders_the_same_bytes_each_time_and_no_secret() {
    for version in HELMS {
        let [first, second] = [(); 2].map(|()| output(&mut helm(version, "template", "")));
        assert!(
            first == second && !first.contains("kind: Secret"),
            "{first}"
        );
    }
}

#[test]
#[ignore = "needs Helm"]
fn a_job_that_changes_gets_another_name_which_is_legal() {
    let names = |flags: &str| {
        let objects = render(
            "helm",
            &format!("--name-template={} {flags}", "a".repeat(53)),
        );
        Vec::from_iter(
            of_kind(&objects, "Job")
                .map(|job| job["metadata"]["name"].as_str().unwrap().to_owned()),
        )
    };
    let (old, new) = (names(""), names("--set=image.tag=next"));
    assert_eq!(new.len(), 2);
    assert!(
        new.iter()
            .all(|name| name.len() <= 63 && !old.contains(name)),
        "{new:?}"
    );
}

#[test]
#[ignore = "needs Helm"]
fn settings_reach_the_service_that_uses_them() {
    let settings = r#"--set-json=settings={"max-nodes-total":1000000,"gpu-total":["a:0:1","b:0:2"],"scale-down-enabled":false,"leader-elect-lease-duration":"137s"}"#;
    let objects = render("helm", &format!("--set=tls.source=none {settings}"));
    let expected = [
        "--gpu-total=a:0:1",
        "--gpu-total=b:0:2",
        "--max-nodes-total=1000000",
        "--scale-down-enabled=false",
    ];
    assert!(arguments_of(&objects, "collector").ends_with(&expected));
    assert!(arguments_of(&objects, "actuator").contains(&"--leader-elect-lease-duration=137s"));
}

#[test]
#[ignore = "needs Helm"]
fn only_an_actuator_that_acts_may_write() {
    let writers = |flags: &str| {
        let objects = render("helm", &format!("--set=tls.source=none {flags}"));
        let writes = |role: &&Value| {
            let mut verbs = role["rules"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|rule| rule["verbs"].as_array().unwrap());
            verbs.any(|verb| !matches!(verb.as_str(), Some("get" | "list" | "watch")))
        };
        let roles = of_kind(&objects, "ClusterRole").chain(of_kind(&objects, "Role"));
        let component = |role: &Value| {
            role["metadata"]["labels"]["app.kubernetes.io/component"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        Vec::from_iter(
            roles
                .filter(writes)
                .map(component)
                .collect::<std::collections::BTreeSet<_>>(),
        )
    };
    assert_eq!(writers(""), ["actuator", "clean-up"]);
    assert_eq!(writers("--set=dryRun=true"), [""; 0]);
}

#[test]
#[ignore = "needs Helm 3 and 4"]
fn wrong_values_are_refused_by_name() {
    let cases = [
        ("--set=image.repository=", "image.repository"),
        ("--set=dryrun=true", "dryrun"),
        ("--set=engine.delegate=true", "needs engine.image"),
        ("--set=cloudProvider=aws", "cloudProvider"),
        ("--set=settings.dry-run=true", "dry-run"),
        ("--set=settings.max-node-total=3", "max-node-total"),
        ("--set=settings.nodes=1:5:a", "nodes"),
        ("--set=settings.scale-down-enabled=no", "scale-down-enabled"),
        ("--set=settings.max-inactivity=10", "max-inactivity"),
        ("--set=priorities.high[0]=spot", "high"),
        (
            "-f values-management-cluster.yaml --set=priorities.1[0]=spot",
            "in the workload cluster",
        ),
        (
            "--set=engine.image=a,engine.external.url=http://b:1",
            "not both",
        ),
        ("--set=workloadCluster.kubeconfigSecret=a", "autoDiscovery"),
        ("--set=workloadCluster.namespace=", "namespace"),
        (
            "--set=engine.external.url=https://a:1",
            "engine.external.url",
        ),
        ("--set=engine.external.url=http://a:b", "url"),
        ("--set=settings.engine-timeout=0s", "engine-timeout"),
        (
            "--set=settings.leader-elect-lease-duration=10s",
            "must be below",
        ),
        (
            "--set=settings.leader-elect-retry-period=0.2m",
            "must be below",
        ),
        ("--set=settings.allow-plaintext=false", "allow-plaintext"),
        ("--set=settings.tls-cert=a", "go together"),
        ("--set=prices.a=1,prices.A=2", "two prices for a"),
        ("--set=prices.a=1000001", "prices"),
        ("--set=autoDiscovery[0]=clusterapi:a", "autoDiscovery"),
        (r"--set=autoDiscovery[0]=clusterapi:a=1\,a=2", "given twice"),
        (
            "--set=autoDiscovery[0]=clusterapi:namespace=A",
            "autoDiscovery",
        ),
        (
            "--set=env.CAPI_SCALE_ZERO_DEFAULT_ARCH=x86",
            "CAPI_SCALE_ZERO_DEFAULT_ARCH",
        ),
        (
            "--set=tls.source=existing,tls.secrets.operator=a,tls.secrets.viewer=a",
            "a Secret of its own",
        ),
    ];
    for version in HELMS {
        for (flags, named) in cases {
            let done = helm(
                version,
                "template",
                &format!("--set=tls.source=none {flags}"),
            )
            .output()
            .unwrap();
            let errors = String::from_utf8_lossy(&done.stderr);
            assert!(
                !done.status.success() && errors.contains(named),
                "{version} {flags}: {errors}"
            );
        }
    }
}

#[test]
#[ignore = "needs Helm"]
fn the_plain_manifests_match_the_chart() {
    let folder = Folder::default();
    let mut render = Command::new(format!("{ROOT}/deploy/render"));
    output(
        render
            .arg(folder.path())
            .env("HELM", program("helm").get_program()),
    );
    for name in ["openshift.yaml", "cluster-api.yaml"] {
        let [fresh, kept] = [
            folder.path().join(name),
            format!("{ROOT}/deploy/{name}").into(),
        ]
        .map(|path| fs::read_to_string(path).unwrap());
        assert!(
            fresh == kept,
            "deploy/{name} differs from the chart: run deploy/render"
        );
    }
}

#[test]
#[ignore = "needs openssl"]
fn the_secrets_for_the_plain_manifests_prove_their_roles() {
    let text = output(&mut Command::new(format!("{ROOT}/deploy/certificates")));
    let secrets: Vec<k8s_openapi::api::core::v1::Secret> =
        serde_saphyr::from_multiple(&text).unwrap();
    let manifests = fs::read_to_string(format!("{ROOT}/deploy/openshift.yaml")).unwrap();
    let roles = [
        Role::Collector,
        Role::Engine,
        Role::Actuator,
        Role::Operator,
        Role::Viewer,
    ];
    assert_eq!(secrets.len(), roles.len());
    for (secret, role) in secrets.into_iter().zip(roles) {
        assert!(manifests.contains(&secret.metadata.name.unwrap()));
        let data = secret.data.unwrap();
        let [cert, key, ca] = ["tls.crt", "tls.key", "ca.crt"].map(|name| data[name].0.clone());
        assert!(
            Credentials::from_pem(Pem { cert, key, ca })
                .unwrap()
                .proves(role)
        );
    }
}
