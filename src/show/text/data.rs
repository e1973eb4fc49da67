//! JSON and YAML.

use std::sync::LazyLock;

use anyhow::Context;
use plimsoll_proto::words::printable;
use prost_reflect::{DescriptorError, DescriptorPool, DynamicMessage, SerializeOptions};
use serde::ser::{Error, Serialize, SerializeSeq, Serializer};
use serde_json::Value;

use super::Format;

static CONTRACT: LazyLock<Result<DescriptorPool, DescriptorError>> =
    LazyLock::new(|| DescriptorPool::decode(plimsoll_proto::DESCRIPTORS));

/// A contract message as canonical protobuf JSON. Zeros are kept, so `.replicas` is never null.
pub fn json_of<M: prost::Name>(message: &M) -> anyhow::Result<Value> {
    let name = M::full_name();
    let descriptor = CONTRACT.as_ref()?.get_message_by_name(&name);
    let descriptor = descriptor.with_context(|| format!("{name} is not in the contract"))?;
    let dynamic = DynamicMessage::decode(descriptor, message.encode_to_vec().as_slice())?;
    let options = SerializeOptions::new().skip_default_fields(false);
    Ok(dynamic.serialize_with_options(serde_json::value::Serializer, &options)?)
}

/// A long list of messages. Each becomes JSON only while it is written, since that takes many
/// times the memory of the message.
pub(crate) struct Messages<'a, M>(pub &'a [M]);

impl<M: prost::Name> Serialize for Messages<'_, M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.0.len()))?;
        for message in self.0 {
            list.serialize_element(&json_of(message).map_err(S::Error::custom)?)?;
        }
        list.end()
    }
}

/// YAML if that is asked for, and otherwise JSON. It ends with a newline.
pub fn render(data: &impl Serialize, format: Format) -> anyhow::Result<String> {
    if format == Format::Yaml {
        let yaml = serde_saphyr::to_string(data)?;
        // The YAML writer lets some unsafe characters through. JSON can escape them, and is YAML too.
        if !yaml.chars().any(is_unsafe) {
            return Ok(yaml);
        }
    }
    let mut json = String::new();
    for c in serde_json::to_string_pretty(data)?.chars() {
        if is_unsafe(c) {
            json += &format!("\\u{:04x}", u32::from(c));
        } else {
            json.push(c);
        }
    }
    Ok(json + "\n")
}

fn is_unsafe(c: char) -> bool {
    !matches!(c, '\n' | ' '..='~') && !printable(c.encode_utf8(&mut [0; 4])).starts_with(c)
}

#[cfg(test)]
mod tests {
    use plimsoll_proto::v1::{Reason, ReasonCode};

    use super::*;

    #[test]
    fn a_message_becomes_canonical_json() {
        let json = json_of(&Reason::new(ReasonCode::GroupAtMax, "full").until(5)).unwrap();
        assert_eq!(json["code"], "REASON_CODE_GROUP_AT_MAX");
        assert_eq!(json["untilUnixMs"], "5");
        assert_eq!(json["remedy"], "");
    }

    #[test]
    fn any_text_reads_back_the_same_and_is_never_raw() {
        for text in [
            "\u{1b}[2J",
            "a\u{7f}\u{9b}",
            "a\u{202e}b",
            "a\rb\n\tc",
            "no",
            "12",
            "ü: #",
        ] {
            let data = serde_json::json!({ text: [text] });
            for format in [Format::Json, Format::Yaml] {
                let out = render(&data, format).unwrap();
                assert!(
                    out.split('\n').all(|line| printable(line) == line),
                    "{out:?}"
                );
                assert_eq!(serde_saphyr::from_str::<Value>(&out).unwrap(), data);
            }
        }
    }
}
