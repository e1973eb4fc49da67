//! What a provider's own settings say about the node that they make. Machine API has them in
//! `providerSpec.value`, and Cluster API in the infrastructure template.

use plimsoll_proto::Labels;
use plimsoll_proto::keys::{INSTANCE_TYPE_LABEL, OS_LABEL, REGION_LABEL, WORKER_LABEL, ZONE_LABEL};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::decode::quantity::Quantity;
use crate::decode::{at, salvage};

const SPOT_LABEL: &str = "machine.openshift.io/interruptible-instance";

// The providers' field names do not clash, so one list for each fact serves them all.
const INSTANCE_TYPE: [&str; 6] = [
    "/instanceType",
    "/sku",
    "/vmSize",
    "/machineType",
    "/flavor",
    "/profile",
];
const REGION: [&str; 3] = ["/placement/region", "/location", "/region"];
const ZONE: [&str; 3] = ["/placement/availabilityZone", "/zone", "/availabilityZone"];
const OS: [&str; 3] = ["/osDisk/osType", "/osType", "/os"];
const DISK_GIB: [&str; 6] = [
    "/osDisk/diskSizeGB",
    "/diskGiB",
    "/rootDeviceSize",
    "/rootVolume/size",
    "/rootVolume/sizeGiB",
    "/rootVolume/diskSize",
];

/// Zero stands for an amount that is not stated. A field of another form than is known here is
/// passed over, since it is the provider's to define.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Provider {
    pub labels: Labels,
    pub cpu_millis: i64,
    pub memory_bytes: i64,
    pub disk_bytes: i64,
    pub is_spot: bool,
}

impl Provider {
    pub(crate) fn read(spec: &Value) -> Self {
        let text = |pointers: &[&str]| {
            let mut found = pointers.iter().filter_map(|x| at(spec, x)?.as_str());
            found.find(|text| !text.is_empty()).map(str::to_owned)
        };
        let region = text(&REGION).map(|name| name.to_lowercase().replace(' ', ""));
        let os = text(&OS).map(|name| name.to_lowercase());
        let labels = [
            (INSTANCE_TYPE_LABEL, text(&INSTANCE_TYPE)),
            (REGION_LABEL, region),
            (ZONE_LABEL, text(&ZONE)),
            (OS_LABEL, os.filter(|name| name == "windows")),
        ];
        let stated = labels.into_iter();
        let count = |pointer| number(spec, pointer).unwrap_or(0);
        let bytes = |pointer| salvage::<Quantity>(spec, pointer).units();
        let sockets = count("/vcpuSockets").saturating_mul(count("/vcpusPerSocket"));
        Self {
            labels: stated
                .filter_map(|(key, value)| Some((key.into(), value?)))
                .collect(),
            cpu_millis: count("/numCPUs").max(sockets).saturating_mul(1000),
            memory_bytes: (count("/memoryMiB").saturating_mul(1 << 20)).max(bytes("/memorySize")),
            disk_bytes: (disk_gib(spec).unwrap_or(0).saturating_mul(1 << 30))
                .max(bytes("/systemDiskSize")),
            is_spot: is_spot(spec),
        }
    }

    /// With what `more` states, where this states nothing.
    pub(crate) fn or(self, mut more: Self) -> Self {
        let either = |own: i64, other: i64| if own > 0 { own } else { other };
        more.labels.extend(self.labels);
        Self {
            labels: more.labels,
            cpu_millis: either(self.cpu_millis, more.cpu_millis),
            memory_bytes: either(self.memory_bytes, more.memory_bytes),
            disk_bytes: either(self.disk_bytes, more.disk_bytes),
            is_spot: self.is_spot || more.is_spot,
        }
    }

    /// Whether the two state something, and differently.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        let amounts = |x: &Self| [x.cpu_millis, x.memory_bytes, x.disk_bytes];
        let mut pairs = amounts(self).into_iter().zip(amounts(other));
        let mut labels = self.labels.iter();
        pairs.any(|(mine, theirs)| mine > 0 && theirs > 0 && mine != theirs)
            || labels.any(|(key, mine)| other.labels.get(key).is_some_and(|x| x != mine))
    }
}

/// Empty options ask for spot too. Null ones do not.
fn is_spot(spec: &Value) -> bool {
    let says_spot = |name: &str| {
        spec[name]
            .as_str()
            .is_some_and(|x| x.eq_ignore_ascii_case("spot"))
    };
    let mix = &spec["mixedInstancesPolicy"]["instancesDistribution"];
    spec["spotMarketOptions"].is_object()
        || spec["spotVMOptions"].is_object()
        || spec["preemptible"] == true
        || spec["spot"] == true
        || mix["onDemandPercentageAboveBaseCapacity"] == 0
            && number(mix, "/onDemandBaseCapacity").is_none()
        || [
            "marketType",
            "provisioningModel",
            "capacityType",
            "scaleSetPriority",
        ]
        .into_iter()
        .any(says_spot)
}

fn number(spec: &Value, pointer: &str) -> Option<i64> {
    at(spec, pointer)?.as_i64().filter(|number| *number > 0)
}

fn disk_gib(spec: &Value) -> Option<i64> {
    let listed = |name: &str| spec[name].as_array().into_iter().flatten();
    // On AWS the root device is the one without a name.
    let is_root = |device: &&Value| device["deviceName"].as_str().is_none_or(str::is_empty);
    let aws = listed("blockDevices").find(is_root);
    let gcp = listed("disks").find(|disk| disk["boot"] == true);
    (aws.and_then(|device| number(device, "/ebs/volumeSize")))
        .or_else(|| number(gcp?, "/sizeGb"))
        .or_else(|| DISK_GIB.iter().find_map(|pointer| number(spec, pointer)))
}

/// A `providerSpec`, of which only the facts are kept.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct ProviderSpec(pub Provider);

impl<'de> Deserialize<'de> for ProviderSpec {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let whole = Value::deserialize(from)?;
        let spec = &whole["value"];
        let mut provider = Provider::read(spec);
        // The Ignition config in this Secret makes the kubelet register as a worker.
        let is_worker = spec["userDataSecret"]["name"]
            .as_str()
            .is_some_and(|name| name.starts_with("worker-user-data"));
        for (key, applies) in [(SPOT_LABEL, provider.is_spot), (WORKER_LABEL, is_worker)] {
            if applies {
                provider.labels.insert(key.into(), String::new());
            }
        }
        Ok(Self(provider))
    }
}
