//! The scheduler's part in DRA: finding devices for a pod's claims, and allocating them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::claims::{FINALIZER, name_of};
use super::device_amounts::{capacity_lasts, counters_last, share_of};
use crate::{
    Kind, Object, Objects,
    object::{items, text},
    selector::{selects_node, tolerates},
    store::Store,
};

/// For one pod on one node.
const MOST_TRIES: usize = 20_000;

/// A driver, a pool and a device.
type Id = [String; 3];

/// The devices as one pass of the scheduler sees them.
pub struct Devices<'a> {
    objects: &'a Objects,
    /// By node, and under the empty name those that are no one node's.
    slices: BTreeMap<&'a str, Vec<&'a Object>>,
    /// What the claims that have a device take of its capacities.
    held: BTreeMap<Id, Vec<Value>>,
}

#[derive(Clone)]
pub struct Pick<'a> {
    claim: usize,
    request: String,
    is_admin: bool,
    /// Of each capacity of a shared device.
    share: Value,
    slice: &'a Object,
    device: &'a Value,
}

/// Each way to serve one request: how many, of which.
type Ways<'a> = Vec<(usize, Vec<Pick<'a>>)>;

/// The pod's claims as they are now. `None` if one cannot be used yet.
pub fn claims_of(objects: &Objects, pod: &Object) -> Option<Vec<Object>> {
    let claim = |entry| {
        let claim = objects.get(&Kind::DEVICE_CLAIM, pod.namespace(), name_of(pod, entry)?);
        claim.filter(|x| !x.is_deleting()).cloned()
    };
    let mut claims: Vec<Object> = items(&pod["spec"]["resourceClaims"])
        .iter()
        .map(claim)
        .collect::<Option<_>>()?;
    claims.sort_by(|a, b| a.name().cmp(b.name()));
    claims.dedup_by(|a, b| a.name() == b.name());
    Some(claims)
}

impl<'a> Devices<'a> {
    pub fn new(objects: &'a Objects) -> Self {
        let (mut slices, mut held) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<Id, Vec<_>>::new());
        for slice in objects.all(&Kind::SLICE) {
            slices
                .entry(text(&slice["spec"]["nodeName"]))
                .or_default()
                .push(slice);
        }
        for claim in objects.all(&Kind::DEVICE_CLAIM) {
            let results = items(&claim["status"]["allocation"]["devices"]["results"]).iter();
            for result in results.filter(|x| x["adminAccess"] != true) {
                let id = ["driver", "pool", "device"].map(|key| text(&result[key]).into());
                held.entry(id)
                    .or_default()
                    .push(result["consumedCapacity"].clone());
            }
        }
        Self {
            objects,
            slices,
            held,
        }
    }

    pub fn find(
        &self,
        store: &mut Store,
        claims: &[Object],
        node: &Object,
    ) -> Option<Vec<Pick<'a>>> {
        let reaches = |selector: &Value| selector.is_null() || selects_node(selector, node);
        let slices = [node.name(), ""]
            .into_iter()
            .filter_map(|x| self.slices.get(x))
            .flatten();
        let slices = Vec::from_iter(
            slices
                .copied()
                .filter(|x| reaches(&x["spec"]["nodeSelector"])),
        );
        let mut requests = Vec::new();
        for (index, claim) in claims.iter().enumerate() {
            let allocation = &claim["status"]["allocation"];
            if !reaches(&allocation["nodeSelector"]) {
                return None;
            }
            for request in items(&claim["spec"]["devices"]["requests"])
                .iter()
                .filter(|_| allocation.is_null())
            {
                requests.push(self.ways(store, index, request, &slices)?);
            }
        }
        let mut picks = Vec::new();
        let allows = |pick: &Pick, others: &[Pick]| {
            pick.goes_with(others, &claims[pick.claim]) && self.has_room(pick, others, &slices)
        };
        serve(&allows, &requests, &mut picks, &mut 0).then_some(picks)
    }

    /// `None` if a selector fails, or a class is missing.
    fn ways(
        &self,
        store: &mut Store,
        claim: usize,
        request: &Value,
        slices: &[&'a Object],
    ) -> Option<Ways<'a>> {
        let name = text(&request["name"]);
        let exact = Some((name.to_owned(), &request["exactly"])).filter(|x| x.1.is_object());
        let others = items(&request["firstAvailable"])
            .iter()
            .map(|x| (format!("{name}/{}", text(&x["name"])), x));
        let mut ways = Ways::new();
        for (request, way) in exact.into_iter().chain(others) {
            let class = self
                .objects
                .get(&Kind::DEVICE_CLASS, "", text(&way["deviceClassName"]))?;
            let selectors = [items(&class["spec"]["selectors"]), items(&way["selectors"])].concat();
            let (takes_all, is_admin) =
                (way["allocationMode"] == "All", way["adminAccess"] == true);
            let (mut matching, mut usable) = (0, Vec::new());
            for (slice, device) in slices
                .iter()
                .flat_map(|x| items(&x["spec"]["devices"]).iter().map(move |y| (*x, y)))
            {
                let Some(share) = share_of(device, &way["capacity"]["requests"]) else {
                    continue;
                };
                let pick = Pick {
                    claim,
                    share,
                    request: request.clone(),
                    is_admin,
                    slice,
                    device,
                };
                let is_usable =
                    (is_admin || pick.is_shared() || !self.held.contains_key(&pick.id()))
                        && self.taints(&pick).all(|taint| tolerates(way, taint));
                let mut verdicts = (selectors.iter()).map(|x| {
                    (store.selects)(
                        text(&x["cel"]["expression"]),
                        text(&slice["spec"]["driver"]),
                        device,
                    )
                });
                if (is_usable || takes_all)
                    && verdicts.find(|x| *x != Some(true)).unwrap_or(Some(true))?
                {
                    matching += 1;
                    usable.extend(is_usable.then_some(pick));
                }
            }
            let count = if takes_all {
                matching
            } else {
                way["count"].as_u64().unwrap_or(1) as usize
            };
            ways.push((count.max(1), usable));
        }
        Some(ways)
    }

    /// Those of its slice, and those of the rules that select it.
    fn taints<'p>(&'p self, pick: &'p Pick) -> impl Iterator<Item = &'p Value> {
        let selects = |rule: &&Object| {
            let (selector, keys) = (
                &rule["spec"]["deviceSelector"],
                ["driver", "pool", "device"],
            );
            selector.is_object()
                && keys
                    .iter()
                    .zip(pick.id())
                    .all(|(key, own)| selector.get(key).is_none_or(|x| *x == own))
        };
        let rules = self.objects.all(&Kind::DEVICE_RULE).filter(selects);
        let all = items(&pick.device["taints"])
            .iter()
            .chain(rules.map(|x| &x["spec"]["taint"]));
        all.filter(|taint| taint["effect"] != "None")
    }

    /// Whether the device's capacities and its pool's counters last, beside the other picks.
    fn has_room(&self, pick: &Pick, others: &[Pick], slices: &[&Object]) -> bool {
        let held = self.held.get(&pick.id()).into_iter().flatten();
        let picked = others
            .iter()
            .filter(|x| std::ptr::eq(x.device, pick.device));
        let shares = Vec::from_iter(held.chain(picked.chain([pick]).map(|x| &x.share)));
        if !capacity_lasts(pick.device, &shares) {
            return false;
        } else if pick.device["consumesCounters"].is_null() {
            return true;
        }
        let pool = slices.iter().map(|x| &x["spec"]).filter(|x| {
            x["driver"] == pick.slice["spec"]["driver"] && x["pool"] == pick.slice["spec"]["pool"]
        });
        let is_in_use = |device: &&Value| {
            let [driver, pool, _] = pick.id();
            self.held
                .contains_key(&[driver, pool, text(&device["name"]).into()])
                || others
                    .iter()
                    .chain([pick])
                    .any(|x| std::ptr::eq(x.device, *device))
        };
        let in_use = pool
            .clone()
            .flat_map(|x| items(&x["devices"]))
            .filter(is_in_use);
        counters_last(pool.flat_map(|x| items(&x["sharedCounters"])), in_use)
    }

    /// Reserves the claims for the pod, and allocates those that were not.
    pub fn allocate(
        &mut self,
        store: &mut Store,
        claims: &[Object],
        (pod, node): (&Object, &Object),
        picks: &[Pick],
    ) {
        for (index, claim) in claims.iter().enumerate() {
            let mut users = items(&claim["status"]["reservedFor"]).to_vec();
            users.push(json!({"resource": "pods", "name": pod.name(), "uid": pod.uid()}));
            let mut patch = json!({"status": {"reservedFor": users}});
            let own = Vec::from_iter(picks.iter().filter(|x| x.claim == index));
            if claim["status"]["allocation"].is_null() {
                let result = |x: &&Pick| {
                    let [driver, pool, device] = x.id();
                    let mut result = json!({"request": x.request, "driver": driver, "pool": pool, "device": device, "adminAccess": x.is_admin});
                    if x.is_shared() {
                        result["shareID"] = format!("{}-{}", claim.uid(), x.request).into();
                        result["consumedCapacity"] = x.share.clone();
                    }
                    result
                };
                let here = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name()]}]}]});
                let nodes = match own.iter().any(|x| x.slice["spec"]["nodeName"].is_string()) {
                    true => Some(&here),
                    false => own.iter().find_map(|x| x.slice["spec"].get("nodeSelector")),
                };
                patch["status"]["allocation"] = json!({"devices": {"results": Vec::from_iter(own.iter().map(result))}, "nodeSelector": nodes});
                patch["metadata"] = json!({"finalizers": [FINALIZER]});
            }
            for pick in own.iter().filter(|x| !x.is_admin) {
                self.held
                    .entry(pick.id())
                    .or_default()
                    .push(pick.share.clone());
            }
            store.patch(&Kind::DEVICE_CLAIM, claim, &patch);
        }
    }
}

impl Pick<'_> {
    fn id(&self) -> Id {
        let spec = &self.slice["spec"];
        [&spec["driver"], &spec["pool"]["name"], &self.device["name"]].map(|x| text(x).into())
    }

    fn is_shared(&self) -> bool {
        self.device["allowMultipleAllocations"] == true
    }

    fn attribute(&self, qualified: &str) -> &Value {
        let own = qualified
            .strip_prefix(text(&self.slice["spec"]["driver"]))
            .and_then(|x| x.strip_prefix('/'));
        let attributes = &self.device["attributes"];
        attributes
            .get(qualified)
            .unwrap_or(&attributes[own.unwrap_or_default()])
    }

    fn goes_with(&self, others: &[Self], claim: &Object) -> bool {
        let holds = |rule: &Value| {
            let (names, must_match) =
                (items(&rule["requests"]), rule["matchAttribute"].is_string());
            let attribute = text(
                &rule[if must_match {
                    "matchAttribute"
                } else {
                    "distinctAttribute"
                }],
            );
            let binds = |x: &Self| {
                let is_named = |name: &Value| {
                    *name == *x.request || x.request.split('/').next() == name.as_str()
                };
                x.claim == self.claim && (names.is_empty() || names.iter().any(is_named))
            };
            let value = self.attribute(attribute);
            !binds(self)
                || !value.is_null()
                    && others
                        .iter()
                        .filter(|x| binds(x))
                        .all(|x| (x.attribute(attribute) == value) == must_match)
        };
        (self.is_shared() || others.iter().all(|x| !std::ptr::eq(x.device, self.device)))
            && items(&claim["spec"]["devices"]["constraints"])
                .iter()
                .all(holds)
    }
}

fn serve<'a>(
    allows: &impl Fn(&Pick, &[Pick]) -> bool,
    requests: &[Ways<'a>],
    picks: &mut Vec<Pick<'a>>,
    tries: &mut usize,
) -> bool {
    let Some((ways, rest)) = requests.split_first() else {
        return true;
    };
    (ways.iter()).any(|(count, usable)| choose(allows, rest, (*count, usable), picks, tries))
}

fn choose<'a>(
    allows: &impl Fn(&Pick, &[Pick]) -> bool,
    rest: &[Ways<'a>],
    (count, usable): (usize, &[Pick<'a>]),
    picks: &mut Vec<Pick<'a>>,
    tries: &mut usize,
) -> bool {
    if count == 0 {
        return serve(allows, rest, picks, tries);
    }
    for (index, pick) in usable
        .iter()
        .enumerate()
        .take_while(|x| usable.len() - x.0 >= count)
    {
        *tries += 1;
        if *tries <= MOST_TRIES && allows(pick, picks) {
            picks.push(pick.clone());
            if choose(
                allows,
                rest,
                (count - 1, &usable[index + 1..]),
                picks,
                tries,
            ) {
                return true;
            }
            picks.pop();
        }
    }
    false
}
