//! What a play used and cost, in the form of `-o json`.

use serde::Serialize;

use super::risk::Risk;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Of all machines that have not failed, and of the nodes that have none.
    pub core_hours: f64,
    pub utilisation: Utilisation,
    /// Without the pods of DaemonSets.
    pub evictions: usize,
    pub risk: Risk,
    pub bill: Bill,
}

/// The requests of the pods that have a node, as a fraction of that capacity.
#[derive(Debug, Serialize)]
pub struct Utilisation {
    pub cpu: f64,
    pub memory: f64,
}

/// What the groups cost. An estimate is in US dollars, and is never added to a given price.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    pub given: f64,
    pub estimated: f64,
    /// The rate of each at the end.
    pub given_hourly: f64,
    pub estimated_hourly: f64,
    /// Those that had a machine.
    pub groups: Vec<GroupBill>,
}

/// These sums make sense only where all groups have prices, or all have estimates.
impl Bill {
    pub fn total(&self) -> f64 {
        self.given + self.estimated
    }

    pub fn hourly(&self) -> f64 {
        self.given_hourly + self.estimated_hourly
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupBill {
    pub name: String,
    pub node_hours: f64,
    pub core_hours: f64,
    /// `None` if the group has no price.
    pub cost: Option<f64>,
    pub estimated: bool,
}
