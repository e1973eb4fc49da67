//! Whether a Machine is as its group's template now is.
//!
//! Controllers and defaulting fill in fields that a template leaves out. So only what the template
//! states is looked for, and a field that was merely taken out of it is not seen as a change.

use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The parts of a Machine's spec that are copied from the template.
const PARTS: [&str; 5] = [
    "providerSpec",
    "version",
    "failureDomain",
    "taints",
    "metadata",
];
/// Each webhook writes these in its own way.
const UNCOMPARED: [&str; 5] = [
    "providerSpec.value.apiVersion",
    "providerSpec.value.kind",
    "providerSpec.value.metadata",
    "metadata.annotations",
    "metadata.name",
];

/// Each field that a template states: its path, and a digest of that and its value.
#[derive(Default, PartialEq)]
pub(crate) struct Stated(Vec<(String, u64)>);

/// The digests of a Machine's fields, in order.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Fingerprint(Box<[u64]>);

impl Stated {
    pub(crate) fn of(spec: &Value) -> Self {
        let mut fields = Vec::new();
        for part in PARTS {
            collect(part.into(), &spec[part], &mut fields);
        }
        Self(fields)
    }

    /// The path of the first field that the Machine has otherwise. A dump that was cleaned of
    /// its Machines' specs shows no difference.
    pub(crate) fn first_difference(&self, Fingerprint(machine): &Fingerprint) -> Option<&str> {
        let differs = |(_, digest): &&(String, u64)| {
            !machine.is_empty() && machine.binary_search(digest).is_err()
        };
        self.0.iter().find(differs).map(|(path, _)| path.as_str())
    }
}

impl Fingerprint {
    pub(crate) fn of(spec: &Value) -> Self {
        let mut digests: Box<[u64]> = Stated::of(spec)
            .0
            .iter()
            .map(|(_, digest)| *digest)
            .collect();
        digests.sort_unstable();
        Self(digests)
    }
}

fn collect(path: String, value: &Value, fields: &mut Vec<(String, u64)>) {
    let text = match value {
        _ if UNCOMPARED.contains(&path.as_str()) => return,
        Value::Object(entries) => {
            return entries
                .iter()
                .for_each(|(key, x)| collect(format!("{path}.{key}"), x, fields));
        }
        Value::Array(items) => {
            (items.iter().enumerate())
                .for_each(|(n, x)| collect(format!("{path}[{n}]"), x, fields));
            // People taint single Machines.
            if path == "taints" {
                return;
            }
            items.len().to_string()
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    // Go leaves out zero values, or fills them with defaults.
    if !matches!(text.as_str(), "" | "0" | "false" | "null") {
        let digest = xxh3_64_with_seed(text.as_bytes(), xxh3_64(path.as_bytes()));
        fields.push((path, digest));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_template_states_can_differ() {
        let spec = |value: Value| json!({"providerSpec": {"value": value}});
        let machine = Fingerprint::of(&spec(json!({
            "apiVersion": "new/v1", "ami": {"id": "one"}, "tags": ["a", "b"], "keyName": "filled in", "size": 120,
        })));
        for (template, expected) in [
            (
                json!({"apiVersion": "old/v1", "ami": {"id": "one"}, "keyName": "", "size": "120", "x": null}),
                None,
            ),
            (json!({"ami": {"id": "two"}}), Some("ami.id")),
            (json!({"tags": ["a"]}), Some("tags")),
            (json!({"publicIp": true}), Some("publicIp")),
        ] {
            let stated = Stated::of(&spec(template));
            let expected = expected.map(|path| format!("providerSpec.value.{path}"));
            assert_eq!(stated.first_difference(&machine), expected.as_deref());
        }
    }
}
