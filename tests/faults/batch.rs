//! DRA devices and the pods that claim them; ProvisioningRequests and the queue that makes them.

use std::convert::Infallible;

use plimsoll_sim::{
    Dice, Error, Kind, Shape, Stage,
    manifest::{self, CAPACITY, CONSUMES, DRIVER, RUN_SECONDS, Workload, ZONE},
    resources::{GPU, UNIT},
};
use serde_json::json;
use tokio::time::sleep;

use crate::world::World;

const MODELS: [&str; 2] = ["t4", "h100"];
const FLAG: &str = "--enable-provisioning-requests";
const TEMPLATES: [&str; 2] = ["member0", "member1"];

pub fn has_devices(world: &World) -> bool {
    world.groups.iter().any(|x| !x.shape.devices.is_empty())
}

pub fn has_requests(world: &World) -> bool {
    world.flags.iter().any(|flag| flag == FLAG)
}

pub fn kinds(world: &World) -> Vec<Kind> {
    let devices = Kind::DRA.into_iter().filter(|_| has_devices(world));
    devices
        .chain(has_requests(world).then_some(Kind::REQUEST))
        .collect()
}

pub fn add(dice: &mut Dice, world: &mut World) {
    if dice.chance(world.contested(25)) {
        add_devices(dice, world);
    }
    if dice.chance(world.contested(20)) {
        world.flags.push(FLAG.into());
        for name in TEMPLATES {
            let mut pods = Workload::new(name, 0)
                .cpu("200m")
                .memory(dice.pick(&["3Gi", "6Gi"]));
            if has_devices(world) && dice.chance(40) {
                pods = pods.claims("gpu0");
            } else if dice.chance(50) {
                pods = pods.pool(&dice.pick(&world.groups).name);
            }
            if dice.chance(25) {
                pods = pods.annotation("kueue.x-k8s.io/podset-required-topology", ZONE);
            }
            world.manifests.push(pods.template());
        }
    }
}

fn add_devices(dice: &mut Dice, world: &mut World) {
    for (index, group) in world.groups.iter_mut().enumerate() {
        if index > 0 && dice.chance(40) {
            continue;
        }
        let (model, count) = (dice.pick(&MODELS), dice.pick(&[1, 2, 4]));
        // Where a plugin offers GPUs too, the driver's are the same ones.
        let offered = (group.shape.amount(GPU) / UNIT) as usize;
        let models = vec![model; if offered > 0 { offered } else { count }];
        group.shape = group.shape.clone().devices(&models);
        if offered == 0 {
            divide(dice, &mut group.shape);
        }
        group.shape.gpu_driver = dice.time(0..=if world.is_fair { 40 } else { 8 });
        if offered == 0 && dice.chance(40) {
            *group = (group
                .clone()
                .annotation(&format!("{CAPACITY}/dra-driver"), DRIVER))
            .annotation(&format!("{CAPACITY}/gpu-count"), &models.len().to_string());
        }
    }
    world.manifests.push(manifest::device_class());
    for index in 0..dice.count(1..=2) {
        let (name, is_shared) = (format!("gpu{index}"), index > 0 && dice.chance(40));
        let kind = if is_shared {
            Kind::DEVICE_CLAIM
        } else {
            Kind::DEVICE_TEMPLATE
        };
        let model = dice.chance(50).then(|| dice.pick(&MODELS));
        (world.manifests).push(manifest::device_claim(
            &kind,
            &name,
            model,
            dice.pick(&[1, 1, 2]),
        ));
        let pods = Workload::new(&name, dice.count(0..=3))
            .cpu("200m")
            .memory("1Gi")
            .stop_time(dice.time(0..=3));
        let pods = match is_shared {
            true => {
                pods.spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}))
            }
            false => pods.claims(&name),
        };
        world.manifests.push(pods.manifest());
        world.apps.push((Kind::DEPLOYMENT, name));
    }
}

/// Sometimes makes the devices partitions of which only two fit their card, or lets two claims share each.
fn divide(dice: &mut Dice, shape: &mut Shape) {
    let memory = |amount: &str| json!({"memory": {"value": amount}});
    let devices = shape.devices.values_mut().flatten();
    match dice.count(0..=5) {
        0 => {
            devices.for_each(|x| {
                x["consumesCounters"] = json!([{"counterSet": "card", "counters": memory("1")}])
            });
            let card = json!({"name": "card", "counters": memory("2")});
            shape.counters.insert(DRIVER.into(), vec![card]);
        }
        1 => devices.for_each(|x| {
            x["allowMultipleAllocations"] = true.into();
            x["capacity"] = json!({"memory": {"value": "2", "requestPolicy": {"default": "1"}}});
        }),
        _ => {}
    }
}

/// Asks for one gang after another, and starts each that is provisioned.
pub async fn queue(mut dice: Dice, world: &World, stage: &Stage) -> Infallible {
    if !has_requests(world) {
        return std::future::pending().await;
    }
    let mut waiting = Vec::new();
    for serial in 0.. {
        sleep(dice.time(1..=6)).await;
        if dice.chance(25) {
            let sets = TEMPLATES.map(|name| (name, dice.count(1..=3)));
            let request = manifest::request(
                &format!("gang{serial}"),
                dice.chance(80),
                &sets[..dice.count(1..=2)],
            );
            waiting.push(stage.api.create(&request).await.unwrap().path());
        }
        for path in std::mem::take(&mut waiting) {
            let has_ended = follow(&mut dice, stage, &path).await.unwrap();
            waiting.extend((!has_ended).then_some(path));
        }
    }
    std::future::pending().await
}

/// Tells whether the queue is done with the request.
async fn follow(dice: &mut Dice, stage: &Stage, path: &str) -> Result<bool, Error> {
    let request = stage.api.get(path).await?;
    if dice.chance(4) {
        return stage.api.delete(path).await.map(|()| true);
    } else if request
        .condition("Provisioned")
        .is_none_or(|x| x["status"] != "True")
    {
        return Ok(false);
    }
    for (index, set) in request["spec"]["podSets"]
        .as_array()
        .unwrap()
        .iter()
        .enumerate()
    {
        let template =
            Kind::POD_TEMPLATE.path("default", set["podTemplateRef"]["name"].as_str().unwrap());
        let mut pod = stage.api.get(&template).await?["template"].clone();
        pod["metadata"]["annotations"] =
            json!({CONSUMES: request.name(), RUN_SECONDS: dice.count(5..=40).to_string()});
        let spec = json!({"parallelism": set["count"], "template": pod});
        stage
            .api
            .create(&manifest::wish(
                &Kind::JOB,
                &format!("{}-{index}", request.name()),
                spec,
            ))
            .await?;
    }
    Ok(true)
}
