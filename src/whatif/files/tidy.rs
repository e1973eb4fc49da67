//! Gives an object the form in which the API server would store it.

use plimsoll_collector::coerce_scalars;
use serde_json::Value;

use super::MAX_DEPTH;

/// In these, `role:` is an empty text, as it is to kubectl.
const LABEL_MAPS: &[&str] = &["labels", "matchLabels", "nodeSelector"];

/// A field's path, and what is wrong with it.
type Fault = (String, String);

pub fn tidy(object: &mut Value) -> Result<(), Fault> {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    let part = if object["kind"] == "Timeline" {
        Part::Timeline
    } else {
        Part::Manifest
    };
    walk(object, "", 1, part).map_err(|(path, why)| (path.trim_start_matches('.').into(), why))?;
    coerce_scalars(object);
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Manifest,
    Timeline,
    /// A step's merge patch, in which null removes a field.
    Patch,
}

/// Settles what each null means, and refuses what cannot be read safely.
/// `name` is the field that holds the value, or that holds its list.
fn walk(value: &mut Value, name: &str, depth: usize, part: Part) -> Result<(), Fault> {
    let under = |step: String| move |(path, why): Fault| (step + &path, why);
    match value {
        Value::Array(_) | Value::Object(_) if depth > MAX_DEPTH => {
            return Err((
                String::new(),
                format!("is nested deeper than the limit of {MAX_DEPTH}"),
            ));
        }
        Value::Null if name == "values" => *value = "".into(),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                walk(item, name, depth + 1, part)
                    .map_err(|fault| under(format!("[{index}]"))(fault))?;
            }
        }
        Value::Object(fields) => {
            let is_labels = LABEL_MAPS.contains(&name);
            let keeps_nulls = is_labels || name == "annotations" || part == Part::Patch;
            fields.retain(|_, field| !field.is_null() || keeps_nulls);
            for (key, field) in fields {
                let part = match (part, name, key.as_str()) {
                    (Part::Patch, ..) if field.is_null() => continue,
                    (Part::Timeline, "patch", "with") => Part::Patch,
                    _ => part,
                };
                if is_labels && field.is_f64() {
                    let why = "reads as a fraction, which may lose digits: put it in quotes";
                    return Err((format!(".{key}"), why.into()));
                } else if field.is_null() {
                    *field = "".into();
                }
                walk(field, key, depth + 1, part)
                    .map_err(|fault| under(format!(".{key}"))(fault))?;
            }
        }
        _ => {}
    }
    Ok(())
}
