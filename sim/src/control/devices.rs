//! The scheduler's part in DRA: finding devices for a pod's claims, and allocating them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::claims::{FINALIZER, name_of};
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
    held: BTreeSet<Id>,
}

#[derive(Clone)]
pub struct Pick<'a> {
    claim: usize,
    request: String,
    is_admin: bool,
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
        let (mut slices, mut held) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for slice in objects.all(&Kind::SLICE) {
            slices
                .entry(text(&slice["spec"]["nodeName"]))
                .or_default()
                .push(slice);
        }
        for claim in objects.all(&Kind::DEVICE_CLAIM) {
            let results = items(&claim["status"]["allocation"]["devices"]["results"]).iter();
            let occupying = results.filter(|x| x["adminAccess"] != true);
            held.extend(
                occupying.map(|x| ["driver", "pool", "device"].map(|key| text(&x[key]).into())),
            );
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
        serve(claims, &requests, &mut picks, &mut 0).then_some(picks)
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
                let pick = Pick {
                    claim,
                    request: request.clone(),
                    is_admin,
                    slice,
                    device,
                };
                let is_usable = (is_admin || !self.held.contains(&pick.id()))
                    && items(&device["taints"])
                        .iter()
                        .all(|taint| tolerates(way, taint))
                    && device["consumesCounters"].is_null();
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
                    json!({"request": x.request, "driver": driver, "pool": pool, "device": device, "adminAccess": x.is_admin})
                };
                let here = json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name()]}]}]});
                let nodes = match own.iter().any(|x| x.slice["spec"]["nodeName"].is_string()) {
                    true => Some(&here),
                    false => own.iter().find_map(|x| x.slice["spec"].get("nodeSelector")),
                };
                patch["status"]["allocation"] = json!({"devices": {"results": Vec::from_iter(own.iter().map(result))}, "nodeSelector": nodes});
                patch["metadata"] = json!({"finalizers": [FINALIZER]});
            }
            self.held
                .extend(own.iter().filter(|x| !x.is_admin).map(|x| x.id()));
            store.patch(&Kind::DEVICE_CLAIM, claim, &patch);
        }
    }
}

impl Pick<'_> {
    fn id(&self) -> Id {
        let spec = &self.slice["spec"];
        [&spec["driver"], &spec["pool"]["name"], &self.device["name"]].map(|x| text(x).into())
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
            let (names, attribute) = (items(&rule["requests"]), text(&rule["matchAttribute"]));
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
                        .all(|x| x.attribute(attribute) == value)
        };
        others.iter().all(|x| !std::ptr::eq(x.device, self.device))
            && items(&claim["spec"]["devices"]["constraints"])
                .iter()
                .all(holds)
    }
}

fn serve<'a>(
    claims: &[Object],
    requests: &[Ways<'a>],
    picks: &mut Vec<Pick<'a>>,
    tries: &mut usize,
) -> bool {
    let Some((ways, rest)) = requests.split_first() else {
        return true;
    };
    (ways.iter()).any(|(count, usable)| choose(claims, rest, (*count, usable), picks, tries))
}

fn choose<'a>(
    claims: &[Object],
    rest: &[Ways<'a>],
    (count, usable): (usize, &[Pick<'a>]),
    picks: &mut Vec<Pick<'a>>,
    tries: &mut usize,
) -> bool {
    if count == 0 {
        return serve(claims, rest, picks, tries);
    }
    for (index, pick) in usable
        .iter()
        .enumerate()
        .take_while(|x| usable.len() - x.0 >= count)
    {
        *tries += 1;
        if *tries <= MOST_TRIES && pick.goes_with(picks, &claims[pick.claim]) {
            picks.push(pick.clone());
            if choose(
                claims,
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
