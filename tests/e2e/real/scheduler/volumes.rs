//! Random claims: bound and unbound, zonal and local, shared and exclusive.

use plimsoll_sim::{Dice, Kind, manifest::object};
use serde_json::{Value, json};

use super::clusters::{HOST, STORAGE_CLASS, ZONE, ZONES};

pub const DRIVERS: [&str; 2] = ["disk.example.com", "file.example.com"];

pub fn classes() -> Vec<Value> {
    let class = |name: &str, driver: &str, mode: &str, zones: &[&str]| {
        let mut class = object(&STORAGE_CLASS, "", name);
        class["provisioner"] = driver.into();
        class["volumeBindingMode"] = mode.into();
        if !zones.is_empty() {
            class["allowedTopologies"] =
                json!([{"matchLabelExpressions": [{"key": ZONE, "values": zones}]}]);
        }
        class
    };
    vec![
        class("anywhere", DRIVERS[0], "WaitForFirstConsumer", &[]),
        class("zonal", DRIVERS[0], "WaitForFirstConsumer", &ZONES[..2]),
        class("files", DRIVERS[1], "WaitForFirstConsumer", &[]),
        class("immediate", DRIVERS[0], "Immediate", &[]),
    ]
}

/// The claims and volumes drawn so far.
#[derive(Default)]
pub struct Storage {
    pub objects: Vec<Value>,
    /// The namespace and name of each bound claim.
    bound: Vec<(String, String)>,
}

impl Storage {
    /// Gives the pod one or two claims. Only a pod without a node may have unbound ones.
    pub fn mount(&mut self, dice: &mut Dice, pod: &mut Value, nodes: &[String]) {
        let namespace = pod["metadata"]["namespace"]
            .as_str()
            .expect("a namespace")
            .to_owned();
        let is_waiting = pod["spec"]["nodeName"].is_null();
        let mut names: Vec<String> = Vec::new();
        for _ in 0..dice.count(1..=2) {
            let others = self.bound.iter().filter(|(home, _)| *home == namespace);
            let others: Vec<_> = others.map(|(_, name)| name.clone()).collect();
            names.push(match dice.count(0..=19) {
                0 if is_waiting => "missing".into(),
                1..=7 if is_waiting => self.unbound(dice, &namespace),
                8..=11 if !others.is_empty() => dice.pick(&others),
                _ => self.bind(dice, &namespace, nodes),
            });
        }
        let mount = |(index, name)| json!({"name": format!("v{index}"), "persistentVolumeClaim": {"claimName": name}});
        pod["spec"]["volumes"] = names.iter().enumerate().map(mount).collect();
    }

    fn claim(&self, namespace: &str, mode: &str) -> (String, Value) {
        let name = format!("data-{}", self.objects.len());
        let mut claim = object(&Kind::CLAIM, namespace, &name);
        claim["spec"] =
            json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
        (name, claim)
    }

    fn unbound(&mut self, dice: &mut Dice, namespace: &str) -> String {
        let (name, mut claim) = self.claim(namespace, "ReadWriteOnce");
        let class = dice.pick(&[
            "anywhere",
            "anywhere",
            "zonal",
            "zonal",
            "files",
            "immediate",
        ]);
        claim["spec"]["storageClassName"] = class.into();
        self.objects.push(claim);
        name
    }

    fn bind(&mut self, dice: &mut Dice, namespace: &str, nodes: &[String]) -> String {
        let mode = dice.pick(&[
            "ReadWriteOnce",
            "ReadWriteMany",
            "ReadWriteMany",
            "ReadWriteOncePod",
        ]);
        let (name, mut claim) = self.claim(namespace, mode);
        claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
        claim["spec"]["volumeName"] = name.clone().into();
        claim["status"] = json!({"phase": "Bound"});
        let mut volume = object(&Kind::VOLUME, "", &name);
        volume["spec"] = json!({
            "accessModes": [mode], "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": namespace, "name": name},
            "csi": {"driver": dice.pick(&[DRIVERS[0], DRIVERS[0], DRIVERS[1]]), "volumeHandle": name},
        });
        volume["status"] = json!({"phase": "Bound"});
        let within = |key: &str, values: Value| {
            let term =
                json!({"matchExpressions": [{"key": key, "operator": "In", "values": values}]});
            json!({"required": {"nodeSelectorTerms": [term]}})
        };
        match dice.count(0..=9) {
            0 => volume["spec"]["nodeAffinity"] = within(HOST, dice.some(nodes).into()),
            1..=2 => volume["spec"]["nodeAffinity"] = within(ZONE, dice.some(&ZONES).into()),
            3..=5 => {
                let key = dice.pick(&[ZONE, "failure-domain.beta.kubernetes.io/zone"]);
                volume["metadata"]["labels"] = json!({key: dice.some(&ZONES).join("__")});
            }
            _ => {}
        }
        self.objects.extend([volume, claim]);
        self.bound.push((namespace.into(), name.clone()));
        name
    }
}
