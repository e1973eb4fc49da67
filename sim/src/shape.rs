use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use crate::resources::{self, Amounts, GIB, GPU, UNIT};

/// The DRA driver of [`Shape::devices`].
pub const DRIVER: &str = "gpu.example.com";

/// What the machines of one group turn out to be, and how long they take.
#[derive(Clone, Debug)]
pub struct Shape {
    pub capacity: Amounts,
    /// The part of the capacity that is not allocatable.
    pub reserved: Amounts,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Value>,
    /// From the Machine's creation to its Node's registration.
    pub boot: Duration,
    /// From registration to Ready.
    pub warm_up: Duration,
    /// By DRA driver: the `spec.devices` of each node's ResourceSlice.
    pub devices: BTreeMap<String, Vec<Value>>,
    /// By DRA driver: the `spec.sharedCounters` of that slice.
    pub counters: BTreeMap<String, Vec<Value>>,
    /// `status.declaredFeatures`.
    pub features: Vec<String>,
    /// From registration until the GPUs show in the capacity, and the slices are there.
    pub gpu_driver: Duration,
    /// The key of a taint that a new node carries, and for how long after registration.
    pub startup_taint: Option<(String, Duration)>,
    /// From the Machine's deletion until it and its Node are gone.
    pub shutdown: Duration,
    pub outcome: Outcome,
    /// Whether its Machines repeat their Node's state in conditions, as Cluster API's do.
    pub reports_health: bool,
}

/// How a Machine's boot ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    Joins,
    /// It turns Failed, except on Cluster API v1beta2, which reports no failure.
    OutOfQuota,
    NeverJoins,
}

impl Default for Shape {
    /// 2 CPUs and 8 GiB; boots in 2 s.
    fn default() -> Self {
        Self::new(2, 8)
    }
}

impl Shape {
    pub fn new(cpus: u32, memory_gib: u32) -> Self {
        let capacity = [
            ("cpu", i128::from(cpus) * UNIT),
            ("memory", i128::from(memory_gib) * GIB),
            ("pods", 110 * UNIT),
        ];
        Self {
            capacity: capacity
                .map(|(name, amount)| (name.to_owned(), amount))
                .into(),
            reserved: Amounts::new(),
            labels: BTreeMap::new(),
            taints: Vec::new(),
            boot: Duration::from_secs(2),
            warm_up: Duration::from_millis(500),
            devices: BTreeMap::new(),
            counters: BTreeMap::new(),
            features: Vec::new(),
            gpu_driver: Duration::ZERO,
            startup_taint: None,
            shutdown: Duration::from_millis(500),
            outcome: Outcome::Joins,
            reports_health: false,
        }
    }

    pub fn gpus(mut self, count: u32) -> Self {
        self.capacity.insert(GPU.into(), i128::from(count) * UNIT);
        self
    }

    /// One device of [`DRIVER`] for each of these models.
    pub fn devices(mut self, models: &[&str]) -> Self {
        let device = |(index, model)| json!({"name": format!("gpu-{index}"), "attributes": {"model": {"string": model}, "type": {"string": "gpu"}}});
        self.devices.insert(
            DRIVER.into(),
            models.iter().enumerate().map(device).collect(),
        );
        self
    }

    pub fn reserve(mut self, millicores: u32, memory_mib: u32) -> Self {
        self.reserved.insert("cpu".into(), millicores.into());
        self.reserved
            .insert("memory".into(), i128::from(memory_mib) * (GIB >> 10));
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds a `NoSchedule` taint.
    pub fn taint(mut self, key: &str, value: &str) -> Self {
        self.taints
            .push(json!({"key": key, "value": value, "effect": "NoSchedule"}));
        self
    }

    pub fn boot(mut self, time: Duration) -> Self {
        self.boot = time;
        self
    }

    pub fn amount(&self, resource: &str) -> i128 {
        self.capacity.get(resource).copied().unwrap_or(0)
    }

    /// The `capacity` and `allocatable` of a Node's status.
    pub(crate) fn size(&self, with_gpus: bool) -> Value {
        let mut capacity = self.capacity.clone();
        capacity.retain(|name, _| with_gpus || name != GPU);
        let mut allocatable = capacity.clone();
        for (name, amount) in &mut allocatable {
            *amount = (*amount - self.reserved.get(name).unwrap_or(&0)).max(0);
        }
        json!({"capacity": resources::list(&capacity), "allocatable": resources::list(&allocatable)})
    }
}
