//! What operators have asked for: a pause, policies, quotas and buffers.

use plimsoll_proto::v1::{GetStatusResponse, Pause};

use super::{Page, Tone, sentence, time};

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

impl Page {
    pub fn wishes(&mut self, status: &GetStatusResponse) {
        let limits = (status.quotas.iter()).flat_map(|quota| {
            quota
                .limits
                .iter()
                .map(|x| (format!("{}: {}", quota.id, x.resource), x))
        });
        self.limit_table("QUOTA", limits);
        let buffers = status.buffers.iter();
        self.table(
            ["BUFFER", "PODS"],
            buffers.map(|x| [x.id.clone(), x.replicas.to_string()]),
        );
        let requests = status.requests.iter();
        self.table(
            ["REQUEST", "PODS", "BOOKED UNTIL"],
            requests.map(|x| {
                [
                    x.id.clone(),
                    x.pods.to_string(),
                    x.booked_until_unix_ms.map_or("-".into(), time),
                ]
            }),
        );
        let policies = status.policies.iter().map(|policy| {
            [
                policy.id.clone(),
                policy.groups.to_string(),
                if policy.forbidden.is_empty() {
                    "allowed"
                } else {
                    "forbidden"
                }
                .into(),
                match policy.schedules.join(", ") {
                    none if none.is_empty() => "-".into(),
                    names => format!("{} ({names})", policy.min_replicas),
                },
                policy.next_change_unix_ms.map_or("-".into(), time),
            ]
        });
        self.table(
            ["POLICY", "GROUPS", "DRAINS", "MINIMUM", "NEXT CHANGE"],
            policies,
        );
        for policy in status.policies.iter().filter(|x| !x.forbidden.is_empty()) {
            self.item(Tone::Plain, "  ", &sentence(&policy.forbidden));
        }
    }
}
