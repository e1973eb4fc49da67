//! What Kubernetes adds to CEL for quantities, versions, addresses and patterns.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::sync::Arc;

use cel::extractors::{Arguments, This};
use cel::objects::Opaque;
use cel::{Context, ExecutionError, Value};
use ipnet::IpNet;
use regex_lite::{Regex, RegexBuilder};

use crate::contract::quantity::Quantity;

type Outcome<T> = Result<T, ExecutionError>;
type Text = Arc<String>;

const MOST_PATTERN_BYTES: usize = 64 << 10;

pub(super) const NAMES: [&str; 22] = [
    "cidr",
    "containsCIDR",
    "containsIP",
    "ip",
    "isCIDR",
    "isIP",
    "sign",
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

/// A range of addresses, or one address.
#[derive(Debug, PartialEq, Eq)]
struct Addresses(IpNet);

impl Opaque for Addresses {
    fn runtime_type_name(&self) -> &str {
        "net.CIDR"
    }
}

fn ip(text: &str) -> Outcome<Value> {
    let address: IpAddr = text.parse().map_err(failure)?;
    Ok(Value::Opaque(Arc::new(Addresses(address.into()))))
}

fn cidr(text: &str) -> Outcome<Value> {
    Ok(Value::Opaque(Arc::new(Addresses(
        text.parse().map_err(failure)?,
    ))))
}

fn contains(range: &Value, part: Value, parse: fn(&str) -> Outcome<Value>) -> Outcome<bool> {
    let part = match part {
        Value::String(text) => parse(&text)?,
        part => part,
    };
    Ok((inner::<Addresses>(range)?.0).contains(&inner::<Addresses>(&part)?.0))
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

/// With `true` after the text, it forgives a `v`, leading zeros, and a missing minor or patch.
fn version_of(arguments: &[Value]) -> Outcome<Value> {
    let text = match arguments {
        [Value::String(text)] | [Value::String(text), Value::Bool(false)] => return version(text),
        [Value::String(text), Value::Bool(true)] => text.strip_prefix('v').unwrap_or(text),
        _ => return Err(failure("an operand has the wrong type")),
    };
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers: Result<Vec<u64>, _> = numbers.split('.').map(str::parse).collect();
    match numbers.map_err(failure)?[..] {
        [major] if rest.is_empty() => version(&format!("{major}.0.0")),
        [major, minor] if rest.is_empty() => version(&format!("{major}.{minor}.0")),
        [major, minor, patch] => version(&format!("{major}.{minor}.{patch}{rest}")),
        _ => Err(failure("it is no version")),
    }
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

fn pattern(text: &str) -> Outcome<Regex> {
    let built = RegexBuilder::new(text)
        .size_limit(MOST_PATTERN_BYTES)
        .build();
    built.map_err(failure)
}

/// Only a name that the library has itself would fail, and a test calls each.
pub(super) fn add_to(context: &mut Context) {
    let part = |pick: fn(&semver::Version) -> u64| {
        move |This(x): This<Value>| inner::<Version>(&x).map(|x| pick(&x.0) as i64)
    };
    let _ = [
        context.add_function("quantity", |x: Text| quantity(&x)),
        context.add_function("isQuantity", |x: Text| quantity(&x).is_ok()),
        context.add_function("semver", |Arguments(x): Arguments| version_of(&x)),
        context.add_function("isSemver", |Arguments(x): Arguments| version_of(&x).is_ok()),
        context.add_function("ip", |x: Text| ip(&x)),
        context.add_function("isIP", |x: Text| ip(&x).is_ok()),
        context.add_function("cidr", |x: Text| cidr(&x)),
        context.add_function("isCIDR", |x: Text| cidr(&x).is_ok()),
        context.add_function("containsIP", |This(x): This<Value>, y: Value| {
            contains(&x, y, ip)
        }),
        context.add_function("containsCIDR", |This(x): This<Value>, y: Value| {
            contains(&x, y, cidr)
        }),
        context.add_function("sign", |This(x): This<Value>| {
            inner::<Quantity>(&x).map(|x| x.millis().signum())
        }),
        context.add_function("find", |This(x): This<Text>, y: Text| {
            pattern(&y).map(|y| Arc::new(y.find(&x).map_or("", |x| x.as_str()).to_owned()))
        }),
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
        context.add_function("matches", |This(x): This<Text>, y: Text| {
            pattern(&y).map(|y| y.is_match(&x))
        }),
    ];
}
