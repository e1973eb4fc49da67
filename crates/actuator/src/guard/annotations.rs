//! Which annotations an operator may set and unset.

use plimsoll_proto::keys::OWN_PREFIX;
use plimsoll_proto::v1::{AnnotationChange, DeleteMark, Refusal};

use super::{Guard, Refused, require};

const MAX_VALUE_BYTES: usize = 4096;

pub(super) fn check(guard: &Guard, step: &AnnotationChange) -> Result<(), Refused> {
    let invalid = |holds, why: &str| require(holds, Refusal::Invalid, || why.into());
    invalid(
        guard.context.from_operator,
        "only Apply may change annotations",
    )?;
    let api = guard
        .cluster
        .group_of(guard.machine(&step.machine)?)
        .and_then(|group| group.api.as_ref());
    let api = api.ok_or((Refusal::Frozen, "the machine is in no group".to_owned()))?;
    invalid(is_key(&step.key), "the key is not a valid annotation key")?;
    invalid(
        !step.key.starts_with(OWN_PREFIX),
        "keys under plimsoll.io/ are the actuator's own",
    )?;
    let Some(value) = &step.value else {
        return Ok(());
    };
    invalid(
        value.len() <= MAX_VALUE_BYTES,
        "the value is over 4096 bytes",
    )?;
    invalid(
        !api.delete_mark_keys.contains(&step.key) || api.mark_author(value) == DeleteMark::Person,
        "a delete mark with this value would be ignored, or swept as an autoscaler's; use `true`",
    )
}

fn is_key(key: &str) -> bool {
    let is_part = |part: &str, most: usize| {
        let edge = |c: char| c.is_ascii_alphanumeric();
        part.len() <= most
            && part.starts_with(edge)
            && part.ends_with(edge)
            && part.chars().all(|c| edge(c) || "-_.".contains(c))
    };
    match key.split_once('/') {
        Some((prefix, name)) => is_part(prefix, 253) && is_part(name, 63),
        None => is_part(key, 63),
    }
}
