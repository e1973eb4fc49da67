//! Random pods, with every constraint that the scheduler's filters read.

use plimsoll_sim::Dice;
use serde_json::{Value, json};

use super::clusters::{DEVICE, HOST, NAMESPACES, RUNTIME, TAINT_KEYS, ZONE, ZONES};

const APPS: [&str; 3] = ["web", "db", "cache"];
const TOPOLOGIES: [&str; 4] = [ZONE, ZONE, HOST, "rack"];

/// A pod that the scheduler will judge. Each has few constraints, so that many fit.
pub fn probe(dice: &mut Dice, name: &str, nodes: &[String]) -> Value {
    let mut pod = resident(dice, name);
    let spec = &mut pod["spec"];
    spec["tolerations"] = dice.maybe(50, |dice| dice.list(1..=3, toleration));
    spec["nodeSelector"] = dice.maybe(10, |dice| match dice.chance(50) {
        true => json!({ZONE: dice.pick(&ZONES)}),
        false => json!({"disk": "ssd", "kubernetes.io/os": "linux"}),
    });
    spec["affinity"]["nodeAffinity"] = dice.maybe(20, |dice| {
        let terms = dice.list(1..=2, |dice| node_term(dice, nodes));
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}})
    });
    spec["affinity"]["podAffinity"] = dice.maybe(15, pod_terms);
    spec["affinity"]["podAntiAffinity"] = dice.maybe(15, pod_terms);
    spec["topologySpreadConstraints"] = dice.maybe(35, |dice| {
        let keys = dice.some(&TOPOLOGIES);
        keys.into_iter()
            .map(|key| spread(dice, key))
            .collect::<Value>()
    });
    pod
}

/// A pod with only what matters once it is bound.
pub fn resident(dice: &mut Dice, name: &str) -> Value {
    let mut labels = json!({"app": dice.pick(&APPS)});
    if dice.chance(70) {
        labels["release"] = dice.pick(&["old", "new"]).into();
    }
    let mut containers = vec![container(dice, "main")];
    containers.extend(dice.chance(20).then(|| container(dice, "second")));
    let starters = (0..dice.pick(&[0, 0, 0, 1, 2, 3])).map(|index| {
        let mut starter = container(dice, &format!("init-{index}"));
        starter["restartPolicy"] = dice.maybe(50, |_| "Always");
        starter
    });
    let mut spec = json!({"initContainers": starters.collect::<Value>(), "containers": containers});
    keep_ports_apart(&mut spec);
    spec["runtimeClassName"] = dice.maybe(15, |_| RUNTIME);
    // The pod's own requests must cover its containers'.
    spec["resources"] = dice.maybe(10, |dice| {
        for list in ["initContainers", "containers"] {
            for container in spec[list].as_array_mut().expect("a list") {
                container["resources"] = json!({"requests": {"cpu": "100m", "memory": "64Mi"}});
            }
        }
        let (resource, amount) = dice.pick(&[("cpu", "1500m"), ("cpu", "3"), ("memory", "5Gi")]);
        json!({dice.pick(&["requests", "limits"]): {resource: amount}})
    });
    spec["affinity"] = json!({"podAntiAffinity": dice.maybe(6, pod_terms)});
    let namespace = dice.pick(&[NAMESPACES[0], NAMESPACES[0], NAMESPACES[0], NAMESPACES[1]]);
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// Round amounts, so that sums often land exactly on a node's allocatable.
pub fn requests(dice: &mut Dice) -> Value {
    let cpu = dice.pick(&["0", "250m", "250m", "0.5", "500m", "1", "1001m"]);
    let memory = dice.pick(&["0", "256Mi", "512Mi", "1Gi", "1G", "2Gi", "1e9"]);
    json!({"cpu": cpu, "memory": memory})
}

fn container(dice: &mut Dice, name: &str) -> Value {
    let mut resources = json!({dice.pick(&["requests", "requests", "limits"]): requests(dice)});
    if dice.chance(5) {
        resources["limits"][DEVICE] = dice.count(1..=2).into();
    }
    if dice.chance(8) {
        resources["requests"]["ephemeral-storage"] = dice.pick(&["5Gi", "10Gi"]).into();
    }
    if dice.chance(2) {
        resources["limits"]["hugepages-2Mi"] = "512Mi".into();
    }
    let ports = dice.maybe(18, |dice| {
        let protocol = dice.pick(&["TCP", "TCP", "TCP", "UDP"]);
        let address = dice.pick(&["", "", "0.0.0.0", "127.0.0.1", "127.0.0.2"]);
        let port = dice.pick(&[8080, 8080, 8080, 9090]);
        json!([{"containerPort": 80, "hostPort": port, "hostIP": address, "protocol": protocol}])
    });
    json!({"name": name, "image": "example/app", "resources": resources, "ports": ports})
}

/// The API server refuses a pod whose containers ask for the same host port.
fn keep_ports_apart(spec: &mut Value) {
    if spec["containers"][0]["ports"].is_array()
        && let Some(second) = spec["containers"].get_mut(1)
    {
        second["ports"] = Value::Null;
    }
}

fn toleration(dice: &mut Dice) -> Value {
    let effect = dice.pick(&["", "", "NoSchedule", "NoExecute"]);
    let key = dice.pick(&TAINT_KEYS);
    match dice.count(0..=9) {
        0 => json!({"operator": "Exists", "effect": effect}),
        1 => {
            json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": effect})
        }
        2..=5 => json!({"key": key, "operator": "Exists", "effect": effect}),
        _ => json!({"key": key, "value": dice.pick(&["", "x", "y"]), "effect": effect}),
    }
}

fn node_term(dice: &mut Dice, nodes: &[String]) -> Value {
    let labels = dice.list(1..=2, |dice| match dice.count(0..=3) {
        0 => json!({"key": "disk", "operator": dice.pick(&["Exists", "DoesNotExist"])}),
        1 => {
            let bound = dice.count(1..=4).to_string();
            json!({"key": "generation", "operator": dice.pick(&["Gt", "Lt"]), "values": [bound]})
        }
        _ => json!({"key": ZONE, "operator": dice.pick(&["In", "NotIn"]), "values": dice.some(&ZONES)}),
    });
    let operator = dice.pick(&["In", "NotIn"]);
    let fields =
        json!([{"key": "metadata.name", "operator": operator, "values": [dice.pick(nodes)]}]);
    match dice.count(0..=11) {
        0 => json!({}),
        1 => json!({"matchFields": fields}),
        2 => json!({"matchFields": fields, "matchExpressions": labels}),
        _ => json!({"matchExpressions": labels}),
    }
}

fn selector(dice: &mut Dice) -> Value {
    match dice.count(0..=19) {
        0 => Value::Null,
        1 => json!({}),
        2 => {
            json!({"matchExpressions": [{"key": "app", "operator": dice.pick(&["Exists", "DoesNotExist"])}]})
        }
        3 => json!({"matchLabels": {"app": "lonely"}}),
        4..=8 => {
            let operator = dice.pick(&["In", "NotIn"]);
            json!({"matchExpressions": [{"key": "app", "operator": operator, "values": dice.some(&APPS)}]})
        }
        _ => json!({"matchLabels": {"app": dice.pick(&APPS)}}),
    }
}

fn pod_terms(dice: &mut Dice) -> Value {
    let term = |dice: &mut Dice| {
        let mut term = json!({
            "labelSelector": selector(dice),
            "topologyKey": dice.pick(&[ZONE, HOST, HOST, "rack"]),
            "namespaces": dice.maybe(20, |dice| dice.some(&NAMESPACES)),
            "namespaceSelector": dice.maybe(20, |dice| dice.pick(&[json!({}), json!({"matchLabels": {"team": "blue"}})])),
        });
        if !term["labelSelector"].is_null() && dice.chance(25) {
            term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["release"]);
        }
        term
    };
    if dice.chance(10) {
        let wish = json!({"weight": 100, "podAffinityTerm": term(dice)});
        return json!({"preferredDuringSchedulingIgnoredDuringExecution": [wish]});
    }
    let most = dice.pick(&[1, 1, 2]);
    json!({"requiredDuringSchedulingIgnoredDuringExecution": dice.list(1..=most, term)})
}

fn spread(dice: &mut Dice, key: &str) -> Value {
    let mut spread = json!({
        "topologyKey": key,
        "maxSkew": dice.pick(&[1, 1, 1, 2]),
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector(dice),
        "nodeAffinityPolicy": dice.maybe(50, |dice| dice.pick(&["Honor", "Ignore"])),
        "nodeTaintsPolicy": dice.maybe(50, |dice| dice.pick(&["Honor", "Ignore"])),
    });
    if !spread["labelSelector"].is_null() {
        spread["matchLabelKeys"] = dice.maybe(25, |_| ["release"]);
    }
    match dice.count(0..=9) {
        0 => spread["whenUnsatisfiable"] = "ScheduleAnyway".into(),
        1 | 2 => spread["minDomains"] = dice.count(2..=4).into(),
        _ => {}
    }
    spread
}
