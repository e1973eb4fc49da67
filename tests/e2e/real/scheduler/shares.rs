//! Random clusters whose devices are shared by their capacity, and claims with a `distinctAttribute`.
//!
//! In 1.34 both are alpha, and the scheduler has three faults that later ones lack or that are not modelled.
//! It reads the capacity of the wrong device of a slice, gives one shared device twice to one request,
//! and takes the attributes of any two devices for distinct. So each slice here has one device, each
//! request is for one, and no two devices of a node have the same `port`.

use plimsoll_sim::manifest::{self, object};
use plimsoll_sim::{Dice, Kind, Shape};
use serde_json::{Value, json};

use super::devices::holder;

pub const REFUSALS: [&str; 1] = ["cannot allocate all claims"];
const DRIVER: &str = "link.example.com";

pub fn draw(seed: u64) -> Vec<Value> {
    let dice = &mut Dice::new(seed);
    let mut objects = Vec::new();
    for (name, test) in [
        ("any", "true"),
        ("shared", "device.allowMultipleAllocations"),
    ] {
        let mut class = object(&Kind::DEVICE_CLASS, "", name);
        class["spec"] = json!({"selectors": [{"cel": {"expression": test}}]});
        objects.push(class);
    }
    for index in 0..dice.count(5..=8) {
        let name = format!("node-{index}");
        let mut node = manifest::node(&name, &Shape::default());
        node["spec"]["taints"] = json!([]);
        objects.push(node);
        for link in 0..dice.count(1..=3) {
            let mut slice =
                manifest::slice(&format!("{name}-{link}"), DRIVER, &[device(dice, link)]);
            slice["spec"]["nodeName"] = name.clone().into();
            if dice.chance(40) {
                objects.push(sharer(dice, objects.len(), &mut slice["spec"]));
            }
            objects.push(slice);
        }
    }
    for index in 0..40 {
        let name = format!("probe-{index}");
        objects.push(claim(dice, &format!("{name}-0")));
        let mut pod = object(&Kind::POD, "red", &name);
        pod["spec"] = json!({"resourceClaims": [{"name": "link", "resourceClaimName": format!("{name}-0")}],
            "preemptionPolicy": "Never", "priorityClassName": "normal", "containers": [{"name": "main", "image": "none"}]});
        objects.push(pod);
    }
    objects
}

fn device(dice: &mut Dice, port: usize) -> Value {
    let is_shared = dice.chance(80);
    let policies = [
        json!({"default": "20", "validValues": ["20", "50", "70"]}),
        json!({"default": "10", "validRange": {"min": "10", "step": "15", "max": "70"}}),
        json!({"default": "30", "validRange": {"min": "30"}}),
    ];
    let policy = dice.maybe(if is_shared { 75 } else { 0 }, |x| x.pick(&policies));
    json!({"name": "d0", "allowMultipleAllocations": is_shared, "attributes": {"switch": {"int": dice.count(0..=2)}, "port": {"int": port}},
        "capacity": {"rate": {"value": dice.pick(&["70", "100"]), "requestPolicy": policy}}})
}

/// A claim that has a share of the slice's device, or all of one that is not shared.
fn sharer(dice: &mut Dice, serial: usize, slice: &mut Value) -> Value {
    let mut claim = holder(dice, &format!("held-{serial}"), slice);
    let result = &mut claim["status"]["allocation"]["devices"]["results"][0];
    if slice["devices"][0]["allowMultipleAllocations"] == true {
        result["shareID"] = "0a1b2c3d-0000-4000-8000-000000000000".into();
        result["consumedCapacity"] = json!({"rate": dice.pick(&["20", "55", "70"])});
    }
    claim
}

fn claim(dice: &mut Dice, name: &str) -> Value {
    let count = dice.pick(&[1, 2, 2, 3]);
    let requests = Vec::from_iter((0..count).map(|index| {
        let capacity = dice.maybe(80, |x| json!({"requests": {"rate": x.pick(&["5", "30", "45", "60", "80"])}}));
        json!({"name": format!("r{index}"), "exactly": {"deviceClassName": dice.pick(&["any", "shared"]), "capacity": capacity}})
    }));
    let (kind, attribute) =
        dice.pick(&[("distinctAttribute", "port"), ("matchAttribute", "switch")]);
    let constraints = dice.maybe(50, |_| json!([{kind: format!("{DRIVER}/{attribute}")}]));
    let mut claim = object(&Kind::DEVICE_CLAIM, "red", name);
    claim["spec"] = json!({"devices": {"requests": requests, "constraints": constraints}});
    claim
}
