//! A pod with an overlong list of rules is declined, whatever is in that list. As values, all of it
//! would take forty times the memory of its text, so only enough is kept to tell that it is too long.

use plimsoll_collector::LONGEST_POD_LIST;
use serde_json::Value;

/// `name` is the field that holds the value.
pub(super) fn shorten(name: &str, value: &mut Value) {
    let list = match name {
        "requiredDuringSchedulingIgnoredDuringExecution" if value.is_object() => {
            value.get_mut("nodeSelectorTerms")
        }
        "requiredDuringSchedulingIgnoredDuringExecution"
        | "preferredDuringSchedulingIgnoredDuringExecution"
        | "topologySpreadConstraints"
        | "tolerations"
        | "ports" => Some(value),
        _ => None,
    };
    if let Some(items) = list.and_then(Value::as_array_mut)
        && items.len() > LONGEST_POD_LIST
    {
        items.truncate(LONGEST_POD_LIST + 1);
        items.shrink_to_fit();
    }
}
