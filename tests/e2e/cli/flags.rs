//! The command line: Cluster Autoscaler's flags, their syntax, and their page in the manual.

use std::collections::BTreeSet;

use clap::CommandFactory;
use plimsoll::cli::{self, Cli, Command};
use plimsoll::flags::RunArgs;
use plimsoll::serve::assembly::Assembly;
use plimsoll_proto::default_policy;
use plimsoll_proto::v1::{Expander, Limits, Policy, Range};
use plimsoll_sim::manifest::{Group, Workload, cluster_autoscaler};
use plimsoll_sim::{Flavor, Kind, Shape};

use crate::support::{ControlPlane, Folder, PATIENCE, Port, eventually, finish, plimsoll};

/// What OpenShift's operator passes for a ClusterAutoscaler that sets every field, with every gate on.
const OPENSHIFT: &str = "--logtostderr --record-duplicated-events --cloud-provider=openshift
    --namespace=openshift-machine-api --leader-elect-lease-duration=137s
    --leader-elect-renew-deadline=107s --leader-elect-retry-period=26s --max-bulk-soft-taint-count=0
    --kube-api-content-type=application/json
    --node-group-auto-discovery=clusterapi:namespace=openshift-cluster-api
    --enable-provisioning-requests=true --startup-taint=example.com/warming
    --max-graceful-termination-sec=60 --max-node-provision-time=20m
    --expendable-pods-priority-cutoff=-5 --max-nodes-total=3 --cores-total=0:128 --memory-total=4:256
    --gpu-total=a100:0:16 --scale-down-enabled=true --scale-down-delay-after-add=10m
    --scale-down-delay-after-delete=5m --scale-down-delay-after-failure=30s
    --scale-down-unneeded-time=5m --scale-down-utilization-threshold=0.4
    --cordon-node-before-terminating=true --new-pod-scale-up-delay=1s
    --balance-similar-node-groups=true --balancing-ignore-label=topology.gke.io/zone
    --ignore-daemonsets-utilization=true --skip-nodes-with-local-storage=false --v=1
    --expander=priority,least-waste --enforce-node-group-min-size=true";

fn parse(flags: &str) -> Result<RunArgs, String> {
    match cli::parse(
        ["plimsoll", "run"]
            .into_iter()
            .chain(flags.split_whitespace()),
    ) {
        Ok(Cli {
            command: Command::Run(args),
        }) => Ok(args),
        Ok(_) => unreachable!(),
        Err(error) => Err(error.to_string()),
    }
}

fn policy(flags: &str) -> Policy {
    parse(flags).unwrap().collector.policy.policy()
}

#[test]
fn the_commands_are_consistent() {
    Cli::command().debug_assert();
}

#[test]
fn no_flags_give_the_default_policy() {
    assert_eq!(policy(""), default_policy());
}

#[test]
fn go_spellings_mean_the_same() {
    let plain = policy(
        "--enforce-node-group-min-size=true --scale-down-enabled=false --v=4 --scale-down-unneeded-time=90m --expendable-pods-priority-cutoff=-3",
    );
    assert_ne!(plain, default_policy());
    for flags in [
        "--enforce-node-group-min-size --scale-down-enabled=0 -v=4 --scale-down-unneeded-time 1h30m --expendable-pods-priority-cutoff -3",
        "--enforce_node_group_min_size=T --scale-down-enabled --scale-down-enabled=False -v 9 -v4 --scale-down-unneeded-time=1s --scale-down-unneeded-time=1.5h --expendable-pods-priority-cutoff=-3",
    ] {
        assert_eq!(policy(flags), plain, "{flags}");
    }
    assert!(parse("--dry-run").unwrap().actuator.dry_run);
    assert!(!parse("--dry-run --dry-run=false").unwrap().actuator.dry_run);
    assert_eq!(
        parse("").unwrap().server.address.to_string(),
        "0.0.0.0:8085"
    );
}

#[test]
fn limits_are_in_millicores_and_bytes_and_the_default_maximums_are_none() {
    let range = |min, max| Range { min, max };
    let limits = Limits {
        max_nodes: Some(3),
        cpu_millis: Some(range(0, Some(128_000))),
        memory_bytes: Some(range(4 << 30, Some(256 << 30))),
        gpus: [("a100".into(), range(0, Some(16)))].into(),
    };
    assert_eq!(policy(OPENSHIFT).limits, Some(limits));
    assert_eq!(
        policy(OPENSHIFT).scale_up.unwrap().expanders,
        [Expander::Priority as i32, Expander::LeastWaste as i32]
    );

    let open = policy("--max-nodes-total=0 --cores-total=2:320000 --memory-total=0:6400000")
        .limits
        .unwrap();
    assert_eq!(
        (open.max_nodes, open.cpu_millis, open.memory_bytes),
        (None, Some(range(2000, None)), Some(range(0, None)))
    );
    assert_eq!(
        policy("--cores-total=0:0").limits.unwrap().cpu_millis,
        Some(range(0, Some(0)))
    );
}

#[test]
fn consolidation_makes_price_the_default_expander() {
    let policy = |flags: &[&str]| Assembly::from_flags(flags).map(|x| x.collector.policy);
    let expanders = |flags| Vec::from_iter(policy(flags).unwrap().scale_up.unwrap().expanders());
    assert_eq!(expanders(&["--consolidate"]), [Expander::Price]);
    assert_eq!(expanders(&["--consolidate=false"]), [Expander::LeastWaste]);
    assert_eq!(
        expanders(&["--expander=least-waste", "--consolidate"]),
        [Expander::LeastWaste]
    );

    let given = policy(&[
        "--price=M5.large/Spot=0.04",
        "--consolidation-min-saving=10%",
    ])
    .unwrap();
    assert_eq!(given.prices["m5.large/spot"], 40_000);
    assert_eq!(given.scale_down.unwrap().consolidation_min_saving, 0.1);
    assert!(policy(&["--price=m5=1", "--price=M5=2"]).is_err());
}

#[test]
fn a_wrong_unknown_or_unhonoured_flag_is_an_error_that_names_it() {
    let wrong = "--max-nodes-total=-1 --max-nodes-total=ten --max-nodes-total=010 --max-nodes-total=
        --max-nodes-total=99999999999999999999 --cores-total=8 --cores-total=9:8 --memory-total=0:4Gi
        --gpu-total=0:8 --gpu-total=:0:8 --scale-down-unneeded-time=10 --scale-down-unneeded-time=-1m
        --scale-down-unneeded-time= --scale-down-unneeded-time=9999999999999999h --scale-down-enabled=no
        --scale-down-utilization-threshold=NaN --scale-down-utilization-threshold=50 --expander=grpc
        --price=m5 --price=m5=$1 --price==1 --price=m5/reserved=1 --price=m5=0,4 --consolidation-min-saving=5
        --expander= --cloud-provider=aws --node-group-auto-discovery=asg:tag=a --namespace=a/../b
        --address=8085 --max-node-total=3 --nodes=1:5:workers --drain-priority-config=0:60
        --enable-pod-group-support --max-empty-bulk-delete=2";
    for flag in wrong.split_whitespace() {
        let error = parse(flag)
            .err()
            .unwrap_or_else(|| panic!("{flag} is accepted"));
        assert!(
            error.contains(flag.split('=').next().unwrap()),
            "{flag}: {error}"
        );
    }
    assert!(parse("--gpu-total=a:0:1 --gpu-total=a:0:9").is_err());
    assert!(
        parse("--scale-down-enabled false").is_err(),
        "Go would read this as true"
    );
    assert!(parse("--enable-pod-group-support=false --drain-priority-config=").is_ok());
}

#[test]
fn a_flag_without_effect_warns_once() {
    let args = parse("--scan-interval=1s --scan-interval 2s --max-nodes-total=3").unwrap();
    assert!(
        matches!(args.foreign.warnings(), [only] if only.starts_with("--scan-interval has no effect"))
    );
}

#[test]
fn the_flags_of_newer_releases_and_their_libraries_warn() {
    let flags = "--leader-elect-resource-namespace=a --legacy-stderr-threshold-behavior
        --alsologtostderrthreshold=INFO --pending-pods-batching-timeout=4m --enable-graceful-degradation
        --enable-inter-pod-affinity-hostname-fast-path=true --scheduler-verbosity=-1
        --max-concurrent-nodes-tainting=5 --enable-lazy-schedulable-pod-groups";
    let args = parse(flags).unwrap();
    assert_eq!(
        args.foreign.warnings().len(),
        flags.split_whitespace().count()
    );
    let args = parse("--kube-api-content-type=application/json").unwrap();
    assert!(args.foreign.warnings()[0].contains("pods in protobuf"));
}

#[test]
fn the_manual_lists_every_flag_and_field() {
    let manual = include_str!("../../../docs/configuration.md");
    let rows = || manual.lines().filter(|line| line.starts_with("| `"));
    let quoted: BTreeSet<_> = rows()
        .flat_map(|row| row.split('`').skip(1).step_by(2))
        .collect();
    let listed: BTreeSet<_> = quoted
        .iter()
        .filter_map(|word| word.strip_prefix("--"))
        .collect();
    let cli = Cli::command();
    let services = ["run", "collector", "engine", "actuator", "clean-up"]
        .map(|name| cli.find_subcommand(name).unwrap());
    let flags: BTreeSet<_> = services
        .iter()
        .flat_map(|command| command.get_arguments())
        .filter_map(clap::Arg::get_long)
        .collect();
    assert_eq!(
        Vec::from_iter(flags.symmetric_difference(&listed)),
        [&""; 0]
    );

    for row in rows() {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        for flag in cells[1].split('`').filter(|word| word.starts_with("--")) {
            let parsed = parse(&format!("{flag}=1"));
            let warns = parsed
                .as_ref()
                .is_ok_and(|args| !args.foreign.warnings().is_empty());
            let refused = parsed.is_err_and(|error| error.contains("cannot honour"));
            assert_eq!(
                (warns, refused),
                (
                    cells[4].starts_with("Warns"),
                    cells[4].starts_with("Refused")
                ),
                "{flag}"
            );
        }
    }

    let fields = "resourceLimits.maxNodesTotal resourceLimits.cores resourceLimits.memory resourceLimits.gpus
        scaleDown.enabled scaleDown.delayAfterAdd scaleDown.delayAfterDelete scaleDown.delayAfterFailure
        scaleDown.unneededTime scaleDown.utilizationThreshold scaleDown.cordonNodeBeforeTerminating
        scaleUp.newPodScaleUpDelay maxPodGracePeriod maxNodeProvisionTime podPriorityThreshold
        balanceSimilarNodeGroups balancingIgnoredLabels ignoreDaemonsetsUtilization skipNodesWithLocalStorage
        logVerbosity expanders enforceNodeGroupMinSize startupTaints";
    for field in fields.split_whitespace() {
        assert!(quoted.contains(field), "{field} is not in the table");
    }
}

#[test]
fn the_defaults_in_the_manual_are_the_defaults() {
    let rows = include_str!("../../../docs/configuration.md")
        .lines()
        .filter(|line| line.starts_with("| `--"));
    let mut checked = 0;
    for row in rows {
        let cells: Vec<_> = row
            .split('|')
            .map(|cell| cell.trim().trim_matches('`'))
            .collect();
        if row.contains(&format!("| `{}` |", cells[3]))
            && parse(&format!("{}={}", cells[1], cells[3])).is_ok()
        {
            assert_eq!(
                policy(&format!("{}={}", cells[1], cells[3])),
                default_policy(),
                "{row}"
            );
            checked += 1;
        }
    }
    assert!(checked > 40, "{checked}");
}

/// The one line that a failed start prints after its log.
fn failure(command: &mut std::process::Command) -> String {
    let done = finish(command.args(["--address=127.0.0.1:0", "--v=0"]));
    assert_eq!((done.code, done.errors.lines().count()), (1, 1), "{done:?}");
    done.errors
}

#[test]
fn a_start_that_cannot_work_says_why_in_one_line() {
    let (folder, closed) = (Folder::default(), Port::free());
    let unreachable = format!(
        "{{current-context: a, contexts: [{{name: a, context: {{cluster: a, user: a}}}}], users: [{{name: a, user: {{}}}}], clusters: [{{name: a, cluster: {{server: '{}'}}}}]}}",
        closed.url()
    );
    folder.write("unreachable", &unreachable);
    folder.write("broken", "users:\n- user: {token: hunter2\n  name: [");
    let cases = [
        (
            "run --kubeconfig=absent",
            "cannot use the kubeconfig absent".to_owned(),
        ),
        (
            "run --kubeconfig=broken",
            "cannot use the kubeconfig broken".into(),
        ),
        ("run", "$KUBECONFIG".into()),
        (
            "run --kubeconfig=unreachable --context=other",
            "other".into(),
        ),
        (
            "collector --kubeconfig=unreachable",
            format!("cannot reach the API server at {}", closed.url()),
        ),
        ("run --engine=ftp://127.0.0.1:1", "is not a URL".into()),
        ("run --engine=http://127.0.0.1:99999", "is not a URL".into()),
        ("run --engine=https://127.0.0.1:1", "--tls-cert".into()),
        (
            "run --leader-elect-renew-deadline=20s",
            "--leader-elect-lease-duration".into(),
        ),
        ("engine --listen=192.0.2.1:8086", "--allow-plaintext".into()),
        (
            "engine --tls-cert=broken --tls-key=broken --tls-ca=broken",
            "no PEM certificate".into(),
        ),
    ];
    for (args, cause) in cases {
        let error = failure(plimsoll().current_dir(folder.path()).args(args.split(' ')));
        assert!(
            error.contains(&cause) && !error.contains("hunter2"),
            "{args}: {error}"
        );
    }
}

#[cfg(unix)]
#[test]
fn it_works_as_a_kubectl_plugin_and_completes_commands() {
    let folder = Folder::default();
    let plugin = folder.path().join("kubectl-plimsoll");
    std::os::unix::fs::symlink(plimsoll().get_program(), &plugin).unwrap();
    let print = |args: &[&str]| finish(std::process::Command::new(&plugin).args(args)).output;
    assert!(print(&["run", "--help"]).contains("Usage: kubectl plimsoll run"));
    assert!(print(&["completions", "bash"]).contains("--max-nodes-total"));
}

#[tokio::test]
#[ignore = "needs a control plane"]
async fn the_command_line_of_openshifts_operator_starts_it() {
    let plane = ControlPlane::start(Flavor::MachineApi).await;
    let stage = plane.stage(Flavor::MachineApi).await;
    stage
        .add_group(
            &Group::new("worker", 0)
                .bounds(0, 9)
                .shape(Shape::new(4, 16)),
        )
        .await
        .unwrap();
    plane
        .api
        .create(&Workload::new("app", 5).cpu("3").manifest())
        .await
        .unwrap();

    let mut command = plimsoll();
    command
        .arg("run")
        .args(OPENSHIFT.split_whitespace())
        .arg("--address=127.0.0.1:0");
    command
        .env("KUBECONFIG", &plane.kubeconfig)
        .env("CAPI_SCALE_ZERO_DEFAULT_ARCH", "amd64");
    let mut process = plane.folder.spawn("plimsoll", &mut command);
    stage
        .until("it grows to the ceiling", PATIENCE, |view| {
            view.hosts("app").len() == 3
        })
        .await
        .unwrap();
    assert_eq!(
        process.log().matches("has no effect").count(),
        3,
        "{}",
        process.log()
    );

    let path = Kind::LEASE.path("openshift-machine-api", "cluster-autoscaler");
    assert_eq!(
        plane.api.get(&path).await.unwrap()["spec"]["leaseDurationSeconds"],
        137
    );
    let verbose = cluster_autoscaler(serde_json::json!({"logVerbosity": 4}));
    plane.api.create(&verbose).await.unwrap();
    process.until_logged("verbosity=4").await;

    assert!(process.terminate().await.success());
    eventually("the Lease is free", async || {
        let holder = plane.api.get(&path).await?["spec"]["holderIdentity"].clone();
        anyhow::ensure!(
            holder.as_str().is_none_or(str::is_empty),
            "{holder} holds it"
        );
        Ok(())
    })
    .await;
}
