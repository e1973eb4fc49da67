//! What operators have asked for: a pause, policies, quotas and buffers.

use plimsoll_proto::v1::{GetStatusResponse, LimitStatus, Pause};

use super::{Grid, Page, Tone, sentence, time};

pub fn pause_in_words(pause: &Pause) -> String {
    let what = match pause.removals_only {
        true => "no removal starts",
        false => "no new work starts",
    };
    let end = pause.until_unix_ms.map(|end| format!("{}, or ", time(end)));
    let reason = Some(&pause.reason).filter(|x| !x.is_empty());
    let reason = reason.map(|reason| format!(" Reason: {reason}"));
    format!(
        "Paused: {what} until {}`plimsoll resume`.{}",
        end.unwrap_or_default(),
        reason.unwrap_or_default()
    )
}

/// Each limit of each quota, with its name.
pub fn quota_limits(status: &GetStatusResponse) -> impl Iterator<Item = (String, &LimitStatus)> {
    status.quotas.iter().flat_map(|quota| {
        let limits = quota.limits.iter();
        limits.map(|x| (format!("{}: {}", quota.id, x.resource), x))
    })
}

/// Buffers, requests and policies.
pub fn wish_grids(status: &GetStatusResponse) -> [Grid; 3] {
    let buffers = (status.buffers.iter()).map(|x| [x.id.clone(), x.replicas.to_string()]);
    let requests = status.requests.iter().map(|x| {
        let until = x.booked_until_unix_ms.map_or("-".into(), time);
        [x.id.clone(), x.pods.to_string(), until]
    });
    let policies = status.policies.iter().map(|policy| {
        let drains = match policy.forbidden.is_empty() {
            true => "allowed",
            false => "forbidden",
        };
        [
            policy.id.clone(),
            policy.groups.to_string(),
            drains.into(),
            match policy.schedules.join(", ") {
                none if none.is_empty() => "-".into(),
                names => format!("{} ({names})", policy.min_replicas),
            },
            policy.next_change_unix_ms.map_or("-".into(), time),
        ]
    });
    [
        Grid::new(["BUFFER", "PODS"], buffers),
        Grid::new(["REQUEST", "PODS", "BOOKED UNTIL"], requests),
        Grid::new(
            ["POLICY", "GROUPS", "DRAINS", "MINIMUM", "NEXT CHANGE"],
            policies,
        ),
    ]
}

impl Page {
    pub fn wishes(&mut self, status: &GetStatusResponse) {
        self.limit_table("QUOTA", quota_limits(status));
        wish_grids(status).iter().for_each(|grid| self.grid(grid));
        for policy in status.policies.iter().filter(|x| !x.forbidden.is_empty()) {
            self.item(Tone::Plain, "  ", &sentence(&policy.forbidden));
        }
    }
}
