//! What Kubernetes adds to CEL for quantities and versions, and `matches`.

use std::cmp::Ordering;
use std::sync::Arc;

use cel::extractors::This;
use cel::objects::Opaque;
use cel::{Context, ExecutionError, Value};
use regex_lite::RegexBuilder;

use crate::contract::quantity::Quantity;

type Outcome<T> = Result<T, ExecutionError>;
type Text = Arc<String>;

const MOST_PATTERN_BYTES: usize = 64 << 10;

pub(super) const NAMES: [&str; 15] = [
    "add",
    "asApproximateFloat",
    "asInteger",
    "compareTo",
    "isGreaterThan",
    "isInteger",
    "isLessThan",
    "isQuantity",
    "isSemver",
    "major",
    "minor",
    "patch",
    "quantity",
    "semver",
    "sub",
];

#[derive(Debug, PartialEq, Eq)]
struct Version(semver::Version);

impl Opaque for Version {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Semver"
    }
}

impl Opaque for Quantity {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Quantity"
    }
}

fn failure(why: impl ToString) -> ExecutionError {
    ExecutionError::function_error("call", why)
}

pub(super) fn quantity(text: &str) -> Outcome<Value> {
    Ok(Value::Opaque(Arc::new(
        text.parse::<Quantity>().map_err(failure)?,
    )))
}

pub(super) fn version(text: &str) -> Outcome<Value> {
    let mut version = semver::Version::parse(text).map_err(failure)?;
    version.build = semver::BuildMetadata::EMPTY;
    Ok(Value::Opaque(Arc::new(Version(version))))
}

fn inner<T: Opaque>(value: &Value) -> Outcome<&T> {
    let inner = match value {
        Value::Opaque(opaque) => opaque.downcast_ref(),
        _ => None,
    };
    inner.ok_or_else(|| failure("an operand has the wrong type"))
}

fn order(one: &Value, other: &Value) -> Outcome<Ordering> {
    match inner::<Version>(one) {
        Ok(one) => Ok(one.0.cmp(&inner::<Version>(other)?.0)),
        Err(_) => Ok(inner::<Quantity>(one)?.cmp(inner(other)?)),
    }
}

fn combine(one: &Value, other: &Value, how: fn(Quantity, Quantity) -> Quantity) -> Outcome<Value> {
    let other = match other {
        Value::Int(units) => Quantity::from_units(*units),
        other => *inner(other)?,
    };
    Ok(Value::Opaque(Arc::new(how(*inner(one)?, other))))
}

fn whole(value: &Value) -> Outcome<Option<i64>> {
    let amount: Quantity = *inner(value)?;
    Ok(Some(amount.units()).filter(|units| Quantity::from_units(*units) == amount))
}

fn matches(text: &str, pattern: &str) -> Outcome<bool> {
    let pattern = RegexBuilder::new(pattern)
        .size_limit(MOST_PATTERN_BYTES)
        .build();
    Ok(pattern.map_err(failure)?.is_match(text))
}

/// Only a name that the library has itself would fail, and a test calls each.
pub(super) fn add_to(context: &mut Context) {
    let part = |pick: fn(&semver::Version) -> u64| {
        move |This(x): This<Value>| inner::<Version>(&x).map(|x| pick(&x.0) as i64)
    };
    let _ = [
        context.add_function("quantity", |x: Text| quantity(&x)),
        context.add_function("isQuantity", |x: Text| quantity(&x).is_ok()),
        context.add_function("semver", |x: Text| version(&x)),
        context.add_function("isSemver", |x: Text| version(&x).is_ok()),
        context.add_function("compareTo", |This(x): This<Value>, y: Value| {
            order(&x, &y).map(|x| x as i64)
        }),
        context.add_function("isGreaterThan", |This(x): This<Value>, y: Value| {
            order(&x, &y).map(Ordering::is_gt)
        }),
        context.add_function("isLessThan", |This(x): This<Value>, y: Value| {
            order(&x, &y).map(Ordering::is_lt)
        }),
        context.add_function("add", |This(x): This<Value>, y: Value| {
            combine(&x, &y, Quantity::saturating_add)
        }),
        context.add_function("sub", |This(x): This<Value>, y: Value| {
            combine(&x, &y, Quantity::saturating_sub)
        }),
        context.add_function("isInteger", |This(x): This<Value>| {
            whole(&x).map(|x| x.is_some())
        }),
        context.add_function("asInteger", |This(x): This<Value>| {
            whole(&x)?.ok_or_else(|| failure("the quantity is not whole"))
        }),
        context.add_function("asApproximateFloat", |This(x): This<Value>| {
            inner::<Quantity>(&x).map(|x| x.millis() as f64 / 1000.0)
        }),
        context.add_function("major", part(|x| x.major)),
        context.add_function("minor", part(|x| x.minor)),
        context.add_function("patch", part(|x| x.patch)),
        context.add_function("matches", |This(x): This<Text>, pattern: Text| {
            matches(&x, &pattern)
        }),
    ];
}
