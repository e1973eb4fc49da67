//! One flag that sets the policy: its syntax, and where its value goes.

use clap::{Arg, ArgAction};
use plimsoll_proto::rules::parse_price;
use plimsoll_proto::v1::{Expander, Limits, Policy, Range};
use plimsoll_proto::{UNLIMITED_CORES, UNLIMITED_GIB, UNLIMITED_GRACE_SECONDS, words};

use super::values;

pub(super) struct Flag {
    pub name: &'static str,
    pub field: Field,
    pub help: &'static str,
}

type Place<T> = fn(&mut Policy) -> &mut T;

/// A flag's syntax, and where in the policy its value goes.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Switch(Place<bool>),
    Millis(Place<i64>),
    Seconds(Place<i64>),
    /// A whole number, no smaller than the first value.
    Count(i32, Place<i32>),
    /// A number from zero to the first value.
    Ratio(f64, Place<f64>),
    /// A fraction, or a percentage with its sign.
    Share(Place<f64>),
    Text(Place<String>),
    /// Repeatable.
    List(Place<Vec<String>>),
    MaxNodes,
    Cores,
    Memory,
    /// Repeatable.
    Gpus,
    /// Repeatable.
    Prices,
    Expanders,
}

impl Field {
    pub fn set(self, policy: &mut Policy, text: &str) -> Result<(), String> {
        match self {
            Self::Switch(place) => *place(policy) = values::boolean(text)?,
            Self::Millis(place) => {
                let millis = values::duration(text)?.as_millis();
                *place(policy) = millis.try_into().map_err(|_| "too long")?;
            }
            Self::Seconds(place) => *place(policy) = values::integer(text, 0)?.into(),
            Self::Count(least, place) => *place(policy) = values::integer(text, least)?,
            Self::Ratio(most, place) => {
                let ratio = text
                    .parse()
                    .ok()
                    .filter(|ratio| (0.0..=most).contains(ratio));
                *place(policy) = ratio.ok_or(format!("expected a number from 0 to {most}"))?;
            }
            Self::Share(place) => {
                let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |x| (x, 100.0));
                let share = number.parse::<f64>().ok().map(|x| x / whole);
                let share = share.filter(|share| (0.0..1.0).contains(share));
                *place(policy) =
                    share.ok_or("expected a share below the whole, such as 5% or 0.05")?;
            }
            Self::Prices => {
                let (key, amount) = text.split_once('=').ok_or("expected TYPE[/spot]=AMOUNT")?;
                let key = key.trim().to_lowercase();
                let name = key.strip_suffix("/spot").unwrap_or(&key);
                if name.is_empty() || name.contains('/') {
                    return Err("expected an instance type, alone or followed by /spot".into());
                }
                policy.prices.insert(key, parse_price(amount)?);
            }
            Self::Text(place) => *place(policy) = text.into(),
            Self::List(_) if text.is_empty() => return Err("expected a key".into()),
            Self::List(place) => place(policy).push(text.into()),
            Self::MaxNodes => {
                let most = values::integer(text, 0)?;
                limits(policy).max_nodes = (most > 0).then_some(most.into());
            }
            Self::Cores => {
                limits(policy).cpu_millis = Some(range(text, 1000, Some(UNLIMITED_CORES))?)
            }
            Self::Memory => {
                limits(policy).memory_bytes = Some(range(text, 1 << 30, Some(UNLIMITED_GIB))?);
            }
            Self::Gpus => {
                let typed = text.split_once(':').filter(|(kind, _)| !kind.is_empty());
                let (kind, bounds) = typed.ok_or("expected TYPE:MIN:MAX")?;
                limits(policy)
                    .gpus
                    .insert(kind.into(), range(bounds, 1, None)?);
            }
            Self::Expanders => {
                let chain: Result<_, _> = text.split(',').map(expander).collect();
                policy.scale_up.get_or_insert_default().expanders = chain?;
            }
        }
        Ok(())
    }

    /// The name of the value in the help, and the default.
    fn syntax(self, defaults: &mut Policy) -> (&'static str, Option<String>) {
        match self {
            Self::Switch(place) => ("BOOL", Some(place(defaults).to_string())),
            Self::Millis(place) => ("DURATION", Some(words::duration(*place(defaults)))),
            Self::Seconds(place) => {
                let seconds = Some(*place(defaults)).filter(|x| *x != UNLIMITED_GRACE_SECONDS);
                ("SECONDS", seconds.map(|seconds| seconds.to_string()))
            }
            Self::Count(_, place) => ("N", Some(place(defaults).to_string())),
            Self::Ratio(_, place) => ("NUMBER", Some(place(defaults).to_string())),
            Self::Share(place) => ("SHARE", Some(format!("{}%", *place(defaults) * 100.0))),
            Self::Prices => ("TYPE[/spot]=AMOUNT", None),
            Self::Text(_) => ("NAME", None),
            Self::List(_) => ("KEY", None),
            Self::MaxNodes => ("N", None),
            Self::Cores | Self::Memory => ("MIN:MAX", None),
            Self::Gpus => ("TYPE:MIN:MAX", None),
            Self::Expanders => ("NAMES", Some("least-waste".into())),
        }
    }
}

pub(super) fn limits(policy: &mut Policy) -> &mut Limits {
    policy.limits.get_or_insert_default()
}

fn range(text: &str, unit: i64, unlimited: Option<i64>) -> Result<Range, String> {
    let (min, max) = text.split_once(':').ok_or("expected MIN:MAX")?;
    let (min, max) = (values::integer(min, 0)?, values::integer(max, 0)?);
    let (min, max) = (i64::from(min), i64::from(max));
    if min > max {
        return Err(format!("the minimum, {min}, is above the maximum, {max}"));
    }
    Ok(Range {
        min: min * unit,
        max: (Some(max) != unlimited).then_some(max * unit),
    })
}

fn expander(name: &str) -> Result<i32, String> {
    let expander = match name {
        "least-waste" => Expander::LeastWaste,
        "most-pods" => Expander::MostPods,
        "least-nodes" => Expander::LeastNodes,
        "priority" => Expander::Priority,
        "price" => Expander::Price,
        "random" => Expander::Random,
        _ => {
            return Err(
                "expected least-waste, most-pods, least-nodes, priority, price or random".into(),
            );
        }
    };
    Ok(expander.into())
}

impl Flag {
    pub fn arg(&self, defaults: &mut Policy) -> Arg {
        let field = self.field;
        let (value_name, default) = field.syntax(defaults);
        let default = default.map(|text| format!(" [default: {text}]"));
        let arg = Arg::new(self.name)
            .long(self.name)
            .value_name(value_name)
            .help(format!("{}{}", self.help, default.unwrap_or_default()))
            .value_parser(move |text: &str| {
                field
                    .set(&mut Policy::default(), text)
                    .map(|()| text.to_owned())
            });
        match field {
            Field::Switch(_) => values::optional_value(arg),
            Field::List(_) | Field::Gpus | Field::Prices => arg.action(ArgAction::Append),
            _ if self.name == "v" => arg.short('v'),
            _ => arg.allow_negative_numbers(true),
        }
    }
}
