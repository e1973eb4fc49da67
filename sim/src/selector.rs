//! Label selectors, node affinity and tolerations.

use serde_json::{Value, json};

use crate::{
    Object,
    object::{entries, items, text},
};

/// Whether a `LabelSelector` picks these labels. An absent selector picks nothing.
pub fn selects(selector: &Value, labels: &Value) -> bool {
    selector.is_object()
        && has_all(labels, &selector["matchLabels"])
        && all_hold(&selector["matchExpressions"], labels)
}

impl Object {
    /// Whether a MachineSet counts this Machine: it owns it, and its selector picks it. A pool has no
    /// selector, and a Machine with no labels at all is from a dump that was cleaned of them.
    pub fn is_counted_by(&self, set: &Object) -> bool {
        let test = || {
            entries(self.labels()).next().is_none()
                || selects(&set["spec"]["selector"], self.labels())
        };
        self.is_owned_by(set) && (set.kind_name() == "MachinePool" || self.is_picked_by(set, test))
    }
}

fn has_all(labels: &Value, wanted: &Value) -> bool {
    entries(wanted).all(|(key, value)| labels[key] == *value)
}

fn all_hold(expressions: &Value, labels: &Value) -> bool {
    items(expressions).iter().all(|expression| {
        let (value, values) = (
            &labels[text(&expression["key"])],
            items(&expression["values"]),
        );
        let number = |value: &Value| text(value).parse::<i64>().ok();
        let numbers = || number(value).zip(values.first().and_then(number));
        match text(&expression["operator"]) {
            "In" => values.contains(value),
            "NotIn" => !values.contains(value),
            "Exists" => !value.is_null(),
            "DoesNotExist" => value.is_null(),
            "Gt" => numbers().is_some_and(|(have, limit)| have > limit),
            "Lt" => numbers().is_some_and(|(have, limit)| have < limit),
            _ => false,
        }
    })
}

/// Turns the query form (`a=b,c!=d,e,!f,g in (h,i)`) into a `LabelSelector`.
pub fn parse(query: &str) -> Value {
    let mut in_set = false;
    let terms = query.split(|c| {
        in_set = c == '(' || (in_set && c != ')');
        c == ',' && !in_set
    });
    let expression = |term: &str| {
        let operators = [
            (" notin ", "NotIn"),
            (" in ", "In"),
            ("!=", "NotIn"),
            ("==", "In"),
            ("=", "In"),
        ];
        for (sign, operator) in operators {
            if let Some((key, values)) = term.split_once(sign) {
                let values: Vec<_> = values
                    .trim_matches(['(', ')', ' '])
                    .split(',')
                    .map(str::trim)
                    .collect();
                return json!({"key": key.trim(), "operator": operator, "values": values});
            }
        }
        match term.strip_prefix('!') {
            Some(key) => json!({"key": key, "operator": "DoesNotExist"}),
            None => json!({"key": term, "operator": "Exists"}),
        }
    };
    let expressions: Vec<_> = terms
        .map(str::trim)
        .filter(|term| !term.is_empty())
        .map(expression)
        .collect();
    json!({"matchExpressions": expressions})
}

/// Whether a pod's `spec` accepts the node, by its selector and its required affinity.
pub fn accepts(spec: &Value, node: &Object) -> bool {
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    has_all(node.labels(), &spec["nodeSelector"])
        && (required.is_null() || selects_node(required, node))
}

/// Whether a `NodeSelector` picks the node.
pub fn selects_node(selector: &Value, node: &Object) -> bool {
    let fields = json!({"metadata.name": node.name()});
    items(&selector["nodeSelectorTerms"]).iter().any(|term| {
        let (on_labels, on_fields) = (&term["matchExpressions"], &term["matchFields"]);
        let is_empty = items(on_labels).is_empty() && items(on_fields).is_empty();
        !is_empty && all_hold(on_labels, node.labels()) && all_hold(on_fields, &fields)
    })
}

/// Whether a pod's `spec` gets past a taint. A taint that only states a preference bars nothing.
pub fn tolerates(spec: &Value, taint: &Value) -> bool {
    taint["effect"] == "PreferNoSchedule"
        || (items(&spec["tolerations"]).iter()).any(|toleration| is_tolerated_by(taint, toleration))
}

pub(crate) fn is_tolerated_by(taint: &Value, toleration: &Value) -> bool {
    let agrees =
        |field: &str| text(&toleration[field]).is_empty() || toleration[field] == taint[field];
    let value_agrees =
        toleration["operator"] == "Exists" || text(&toleration["value"]) == text(&taint["value"]);
    agrees("key") && agrees("effect") && value_agrees
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_select_as_the_api_server_does() {
        let labels = json!({"app": "web", "tier": "front"});
        for query in [
            "",
            "app=web",
            "app==web,tier!=back",
            "app in (db, web),tier",
            "!zone,zone notin (a)",
        ] {
            assert!(selects(&parse(query), &labels), "{query}");
        }
        for query in [
            "app=db",
            "app in (db,cache),tier",
            "zone",
            "!app",
            "app=web,tier notin (front)",
        ] {
            assert!(!selects(&parse(query), &labels), "{query}");
        }
    }
}
