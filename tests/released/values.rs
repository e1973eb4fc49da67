//! Each value that the chart's schema takes, with its choices, and whether values.yaml has it.

use std::fs;

use serde_json::Value;

use crate::ROOT;
use crate::list::List;

#[test]
fn no_chart_value_is_lost() {
    let read = |file| fs::read_to_string(format!("{ROOT}/helm/plimsoll/{file}")).unwrap();
    let mut schema: Value = serde_json::from_str(&read("values.schema.json")).unwrap();
    let defaults: Value = serde_saphyr::from_str(&read("values.yaml")).unwrap();
    // Its keys are flags, which have a list of their own.
    schema["properties"]["settings"]["properties"].take();
    let mut list = List::default();
    add(&mut list, "", &schema, &defaults);
    list.require_pinned_in("values.txt");
}

fn add(list: &mut List, prefix: &str, schema: &Value, defaults: &Value) {
    for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        list.add(&path, defaults.get(name).map(|_| "default"));
        let choices = schema["enum"].as_array().into_iter().flatten();
        list.add(&path, choices.map(Value::to_string));
        add(list, &format!("{path}."), schema, &defaults[name]);
    }
}
