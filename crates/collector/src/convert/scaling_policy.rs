//! ScalingPolicies. A field that is not known makes one invalid, since it may be a misspelt limit.

use jiff::civil::Date;
use plimsoll_proto::rules::{MOST_DISRUPTIONS, time_zone};
use plimsoll_proto::v1::{self, ScalingPolicy, TimeWindow};
use plimsoll_proto::words::brief;
use serde::Deserialize;

use super::count::Count;
use super::origin;
use super::selectors::LabelSelector;
use crate::decode::duration::parse_millis;
use crate::decode::{Raw, Unread, salvage};

/// In each list of windows, and the dates of one window.
const MOST_WINDOWS: usize = 50;
const MOST_DATES: usize = 100;
const DAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// A field beside these has slipped out of the spec.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Manifest {
    api_version: Unread,
    kind: Unread,
    metadata: Unread,
    spec: Spec,
    status: Unread,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    groups: Groups,
    time_zone: String,
    schedules: Vec<Window>,
    disruption: Disruption,
    max_node_age: Option<String>,
    replace_outdated: bool,
    keep: Option<serde_json::Value>,
    max_spot_share: Option<Count>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Groups {
    names: Option<Vec<String>>,
    selector: Option<serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Disruption {
    max_at_once: Option<Count>,
    max_per_hour: Option<u32>,
    never: Vec<Window>,
    only: Option<Vec<Window>>,
}

/// Only a schedule has the last two.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Window {
    days: Option<Vec<String>>,
    dates: Option<Vec<String>>,
    from: Option<String>,
    to: Option<String>,
    name: String,
    min_replicas: Option<i32>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) enum Selection {
    #[default]
    All,
    Names(Vec<String>),
    Labels(v1::LabelSelector),
}

/// A policy whose groups have yet to be found.
#[derive(PartialEq)]
pub(crate) struct PolicyRecord {
    pub policy: ScalingPolicy,
    pub selection: Selection,
}

pub(crate) fn scaling_policy(key: &str, raw: Raw) -> PolicyRecord {
    let object = raw.value();
    let bare = ScalingPolicy {
        id: key.into(),
        origin: Some(origin(&object)),
        ..ScalingPolicy::default()
    };
    let read = raw
        .decode()
        .and_then(|Manifest { spec, .. }| convert(spec, bare.clone()));
    read.unwrap_or_else(|invalid| PolicyRecord {
        policy: ScalingPolicy {
            invalid,
            // A limit that cannot be read allows nothing.
            keep: Some(&object["spec"]["keep"])
                .filter(|x| !x.is_null())
                .map(|x| kept(x).unwrap_or_default()),
            max_spot_percent: Some(&object["spec"]["maxSpotShare"])
                .filter(|x| !x.is_null())
                .map(|_| {
                    let share: Option<Count> = salvage(&object, "/spec/maxSpotShare");
                    share.and_then(|x| percent(x).ok()).unwrap_or(0)
                }),
            ..bare
        },
        selection: selection(salvage(&object, "/spec/groups")).unwrap_or_default(),
    })
}

fn convert(spec: Spec, bare: ScalingPolicy) -> Result<PolicyRecord, String> {
    let Disruption {
        max_at_once,
        max_per_hour,
        never,
        only,
    } = spec.disruption;
    if time_zone(&spec.time_zone).is_none() {
        let zone = brief(&spec.time_zone, 80);
        return Err(format!(
            "spec.timeZone: \"{zone}\" is not an IANA name such as Europe/Berlin"
        ));
    } else if max_at_once.is_some_and(|x| x.is_percentage && x.number > 100) {
        return Err("spec.disruption.maxAtOnce: is above 100%".into());
    } else if max_per_hour.is_some_and(|x| x as usize > MOST_DISRUPTIONS) {
        return Err(format!(
            "spec.disruption.maxPerHour: is above {MOST_DISRUPTIONS}"
        ));
    } else if only.as_ref().is_some_and(Vec::is_empty) {
        return Err(format!("spec.disruption.only: {EMPTY}"));
    }
    let age = spec.max_node_age.map(|text| match parse_millis(&text)? {
        0 => Err("is zero".to_owned()),
        age => Ok(age),
    });
    let policy = ScalingPolicy {
        time_zone: spec.time_zone,
        schedules: each("spec.schedules", spec.schedules, schedule)?,
        never: each("spec.disruption.never", never, plain_window)?,
        only: each(
            "spec.disruption.only",
            only.unwrap_or_default(),
            plain_window,
        )?,
        max_at_once: max_at_once.map(|x| x.number),
        max_at_once_is_percentage: max_at_once.is_some_and(|x| x.is_percentage),
        max_per_hour: max_per_hour.map(|x| x as i32),
        max_node_age_ms: age
            .transpose()
            .map_err(|why| format!("spec.maxNodeAge: {why}"))?,
        replace_outdated: spec.replace_outdated,
        keep: spec.keep.as_ref().map(kept).transpose()?,
        max_spot_percent: spec.max_spot_share.map(percent).transpose()?,
        ..bare
    };
    let selection = selection(spec.groups)?;
    Ok(PolicyRecord { policy, selection })
}

const EMPTY: &str = "is empty, which could mean all or none";

fn kept(selector: &serde_json::Value) -> Result<v1::LabelSelector, String> {
    match LabelSelector::checked(selector) {
        Ok(selector) if selector.requirements.is_empty() => Err(format!("spec.keep: {EMPTY}")),
        checked => checked.map_err(|why| format!("spec.keep: {why}")),
    }
}

fn percent(share: Count) -> Result<i32, String> {
    match share {
        Count {
            number: percent @ 0..=100,
            is_percentage: true,
        } => Ok(percent),
        _ => Err("spec.maxSpotShare: is not a percentage from 0% to 100%".into()),
    }
}

fn selection(groups: Groups) -> Result<Selection, String> {
    match (groups.names, groups.selector) {
        (Some(_), Some(_)) => Err("spec.groups: has both names and a selector".into()),
        (Some(names), None) if names.is_empty() => Err(format!("spec.groups.names: {EMPTY}")),
        (Some(names), None) => Ok(Selection::Names(names)),
        (None, Some(selector)) => LabelSelector::checked(&selector)
            .map(Selection::Labels)
            .map_err(|why| format!("spec.groups.selector: {why}")),
        (None, None) => Ok(Selection::All),
    }
}

fn each<T>(
    field: &str,
    windows: Vec<Window>,
    convert: fn(Window) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    if windows.len() > MOST_WINDOWS {
        return Err(format!("{field}: has more than {MOST_WINDOWS} entries"));
    }
    let one = |(index, window)| convert(window).map_err(|why| format!("{field}[{index}].{why}"));
    windows.into_iter().enumerate().map(one).collect()
}

fn schedule(entry: Window) -> Result<v1::Schedule, String> {
    let min_replicas = entry.min_replicas.filter(|min| *min >= 0);
    Ok(v1::Schedule {
        min_replicas: min_replicas.ok_or("minReplicas: is missing, or negative")?,
        window: Some(window(&entry)?),
        name: Some(entry.name)
            .filter(|name| !name.is_empty())
            .unwrap_or("(unnamed)".into()),
    })
}

fn plain_window(entry: Window) -> Result<TimeWindow, String> {
    match entry.min_replicas {
        Some(_) => Err("minReplicas: belongs in a schedule".into()),
        None => window(&entry),
    }
}

fn window(entry: &Window) -> Result<TimeWindow, String> {
    let time = |field: &str, text: &Option<String>, default: i32, latest: i32| match text {
        None => Ok(default),
        Some(text) => minute(text)
            .filter(|minute| *minute <= latest)
            .ok_or_else(|| {
                format!(
                    "{field}: \"{}\" is not a time of day such as 07:30 or 18:00",
                    brief(text, 40)
                )
            }),
    };
    let window = TimeWindow {
        weekdays: numbers("days", &entry.days, weekday, "a day such as Mon")?,
        dates: numbers("dates", &entry.dates, date, "a date such as 2027-11-26")?,
        from_minute: time("from", &entry.from, 0, 1439)?,
        to_minute: time("to", &entry.to, 1440, 1440)?,
    };
    if entry.days.is_some() && entry.dates.is_some() {
        Err("dates: cannot stand beside days; write two windows".into())
    } else if window.from_minute == window.to_minute {
        Err("to: equals from; leave both out for the whole day".into())
    } else {
        Ok(window)
    }
}

fn numbers(
    field: &str,
    texts: &Option<Vec<String>>,
    parse: fn(&str) -> Option<i32>,
    what: &str,
) -> Result<Vec<i32>, String> {
    let one = |text: &String| {
        parse(text.trim()).ok_or_else(|| format!("{field}: \"{}\" is not {what}", brief(text, 40)))
    };
    match texts.as_deref() {
        Some([]) => Err(format!("{field}: {EMPTY}")),
        Some(texts) if texts.len() > MOST_DATES => {
            Err(format!("{field}: has more than {MOST_DATES} entries"))
        }
        texts => texts.into_iter().flatten().map(one).collect(),
    }
}

fn weekday(text: &str) -> Option<i32> {
    let text = text.to_ascii_lowercase();
    let is_it = |day: &str| text.len() >= 3 && day.starts_with(&text);
    Some(DAYS.into_iter().position(is_it)? as i32 + 1)
}

fn date(text: &str) -> Option<i32> {
    // A longer text has a time, which would be dropped.
    let day: Date = text.parse().ok().filter(|_| text.len() == 10)?;
    day.strftime("%Y%m%d").to_string().parse().ok()
}

fn minute(text: &str) -> Option<i32> {
    let (hours, minutes) = text.trim().split_once(':').filter(|(_, x)| x.len() == 2)?;
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    (minutes < 60).then_some(i32::from(hours) * 60 + i32::from(minutes))
}
