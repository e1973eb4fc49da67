//! Series in CSV: a column `time`, and either one column for each workload, or `name` and `replicas`.

use jiff::civil::DateTime;
use jiff::{Timestamp, tz::TimeZone};
use plimsoll_collector::{Row, Sheet, parse_duration};
use plimsoll_proto::words::brief;

use super::{Name, Samples};

/// A Unix time above this is in milliseconds: in seconds, it would be thousands of years away.
const MOST_SECONDS: f64 = 1e11;
/// A number below this would be before 2001, so it may as well be a spreadsheet's count of days.
const LEAST_SECONDS: f64 = 1e9;

pub(super) fn read(sheet: &Sheet, samples: &mut Samples) -> Result<(), String> {
    let column = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| sheet.column(name).transpose())
            .transpose()
    };
    let header = || brief(&sheet.header.join(", "), 120);
    let time = column(&["time", "timestamp"])?
        .ok_or_else(|| format!("has no column time; its header is: {}", header()))?;
    let (kind, namespace, name) = (
        column(&["kind"])?,
        column(&["namespace"])?,
        column(&["name", "workload", "deployment"])?,
    );
    let replicas = column(&["replicas", "value"])?;
    // A column of remarks is no workload.
    let has_digits = |column: usize| {
        sheet.rows.iter().any(|row| {
            row.cell(column)
                .starts_with(|x: char| x.is_ascii_digit() || x == '-')
        })
    };
    let others = (0..sheet.header.len()).filter(|x| *x != time && has_digits(*x));
    let workloads = Vec::from_iter(others.map(|x| (x, name_in(&sheet.header[x]))));
    let mut add = |row: &Row| {
        let at = time_in(row.cell(time))?;
        let mut add =
            |name: &Name, column| samples.add(name, at, &sheet.with_a_point(row.cell(column))?);
        let Some(replicas) = replicas else {
            return workloads
                .iter()
                .try_for_each(|(column, name)| add(name, *column));
        };
        let cell = |column: Option<usize>| column.map(|x| row.cell(x)).filter(|x| !x.is_empty());
        let own = cell(name).map(name_in).unwrap_or_default();
        let [kind, namespace] = [kind, namespace].map(|x| cell(x).map(String::from));
        add(
            &Name {
                kind: kind.or(own.kind),
                namespace: namespace.or(own.namespace),
                ..own
            },
            replicas,
        )
    };
    sheet
        .rows
        .iter()
        .try_for_each(|row| add(row).map_err(|why| row.error(why)))
}

/// `NAME`, `NAMESPACE/NAME` or `KIND/NAMESPACE/NAME`.
fn name_in(text: &str) -> Name {
    let mut parts = text.rsplitn(3, '/').map(|part| part.trim().to_lowercase());
    Name {
        name: parts.next(),
        namespace: parts.next(),
        kind: parts.next(),
    }
}

/// In milliseconds. Only differences count, so a time without a zone is taken as UTC.
fn time_in(text: &str) -> Result<i64, String> {
    // A spreadsheet that shows 1.8E+09 has rounded it.
    let unix = text
        .parse::<f64>()
        .ok()
        .filter(|x| *x >= LEAST_SECONDS && text.chars().all(|x| x.is_ascii_digit() || x == '.'));
    let unix = unix.map(|x| if x > MOST_SECONDS { x } else { x * 1e3 }.round() as i64);
    let local = || {
        TimeZone::UTC
            .to_timestamp(text.parse::<DateTime>().ok()?)
            .ok()
    };
    let dated = || {
        text.parse::<Timestamp>()
            .ok()
            .or_else(local)
            .map(Timestamp::as_millisecond)
    };
    let elapsed = || parse_duration(text).ok().map(|x| x.as_millis() as i64);
    unix.or_else(dated).or_else(elapsed).ok_or_else(|| {
        format!("time: \"{}\" is not like 2027-01-04 07:00, 2027-01-04T07:00:00Z, Unix seconds or 1h30m", brief(text, 40))
    })
}
