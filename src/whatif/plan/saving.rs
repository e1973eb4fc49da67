//! What the bill would come to, with these settings and with `--consolidate`.

use plimsoll_engine::{Outlook, outlook};
use plimsoll_proto::Cluster;
use plimsoll_proto::rules::bill;
use plimsoll_proto::v1::Bill;
use serde_json::{Value, json};

use crate::show::text::{HOURS_IN_A_MONTH, bill_in_words, count, json_of};

/// A move takes longer to find in a larger cluster. This is the most of nodes times moves.
const EFFORT: usize = 15_000;

pub struct Saving {
    now: Bill,
    /// `None` if the settings consolidate.
    pub plain: Option<Outlook>,
    pub consolidated: Outlook,
}

impl Saving {
    /// `None` if nothing has a price, or no search is wanted.
    pub fn find(cluster: &Cluster, now: i64, moves: Option<usize>) -> Option<Self> {
        let moves = moves.unwrap_or((EFFORT / cluster.nodes().len().max(1)).clamp(3, 30));
        bill_in_words(bill(cluster)).filter(|_| moves > 0)?;
        let [plain, consolidated] = outlook(cluster, now, moves);
        Some(Self {
            now: bill(cluster),
            plain: (!cluster.scale_down_policy().consolidate).then_some(plain),
            consolidated,
        })
    }

    /// By how much the bill falls, in words. `None` if it does not.
    pub fn fall(&self, outlook: &Outlook) -> Option<String> {
        let fall = |from: i64, to: i64, kind: &str| {
            let month = (from - to) as f64 / 1e6 * HOURS_IN_A_MONTH;
            let share = (from - to) as f64 / from as f64 * 100.0;
            (to < from).then(|| format!("{share:.0}% less, which saves {kind}{month:.0} a month"))
        };
        let (now, then) = (self.now, outlook.bill);
        let given = fall(now.given_micros, then.given_micros, "");
        let estimated = fall(now.estimated_micros, then.estimated_micros, "an estimated ");
        let falls = Vec::from_iter(given.into_iter().chain(estimated));
        (!falls.is_empty()).then(|| falls.join(", and "))
    }

    pub fn sentences(&self) -> Vec<String> {
        let sentence = |how: &str, outlook: &Outlook| {
            let (machines, pods) = (
                count(outlook.machines, "machine"),
                count(outlook.moved_pods, "pod"),
            );
            let bill = bill_in_words(outlook.bill).unwrap_or("nothing".into());
            let more = if outlook.is_final {
                ""
            } else {
                " The search stopped early; a larger --moves may find more."
            };
            match self.fall(outlook) {
                Some(fall) => format!(
                    "{how} would bring the hourly bill to {bill} ({fall}), on {machines}, by moving {pods}.{more}"
                ),
                None => format!("{how} would save nothing.{more}"),
            }
        };
        let plain = self
            .plain
            .iter()
            .filter(|outlook| self.fall(outlook).is_some())
            .map(|x| sentence("Removing unneeded nodes", x));
        plain
            .chain([sentence("With --consolidate, Plimsoll", &self.consolidated)])
            .collect()
    }

    pub fn data(&self) -> anyhow::Result<Value> {
        let data = |x: &Outlook| {
            let bill = json_of(&x.bill)?;
            anyhow::Ok(
                json!({"bill": bill, "machines": x.machines, "movedPods": x.moved_pods, "final": x.is_final}),
            )
        };
        Ok(
            json!({"plain": self.plain.as_ref().map(data).transpose()?, "consolidated": data(&self.consolidated)?}),
        )
    }
}
