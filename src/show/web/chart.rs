//! A quantity over time. Its size does not depend on how often that changed.

use jiff::{SignedDuration, Timestamp, Zoned};
use maud::{Markup, Render, html};
use plimsoll_proto::words::duration;

use crate::show::text::Series;

const COLUMNS: usize = 240;
/// So many columns share a tooltip.
const TIP_COLUMNS: usize = 4;
const HEIGHT: f64 = 100.0;
/// The style sheet has this many.
const COLOURS: usize = 5;

#[derive(Clone, Debug)]
pub enum Axis {
    /// Seconds since a start.
    Elapsed,
    /// Unix seconds.
    Clock,
    /// Seconds since this moment, shown as the time in its zone.
    Calendar(Zoned),
}

impl Axis {
    pub fn time(&self, seconds: f64) -> String {
        let ms = (seconds.floor() as i64).saturating_mul(1000);
        match self {
            Self::Elapsed => duration(ms),
            Self::Clock => clock(ms),
            Self::Calendar(start) => (start.checked_add(SignedDuration::from_millis(ms)))
                .map_or("?".into(), |x| x.strftime("%a %-d %b %H:%M").to_string()),
        }
    }

    /// How to read its times.
    pub fn legend(&self) -> String {
        match self {
            Self::Elapsed => "Times are from the start.".into(),
            Self::Clock => "Times are in UTC.".into(),
            Self::Calendar(start) => match start.time_zone().iana_name() {
                Some(zone) => format!("Times are in {zone}."),
                None => format!("Times are in UTC{}.", start.strftime("%:z")),
            },
        }
    }
}

pub struct Chart<'a> {
    pub title: &'a str,
    pub decimals: usize,
    pub axis: Axis,
    pub range: (f64, f64),
    pub lines: Vec<(&'a str, Series)>,
}

/// `Jan 31 09:15 UTC`.
pub(crate) fn clock(unix_ms: i64) -> String {
    Timestamp::from_millisecond(unix_ms)
        .map_or("?".into(), |x| x.strftime("%b %-d %H:%M UTC").to_string())
}

/// The least round number above the peak whose half is round too.
fn top(peak: f64, decimals: usize) -> f64 {
    let least = if decimals == 0 { 2.0 } else { 0.02 };
    let peak = (peak * 1.05).max(least);
    let unit = 10_f64.powf(peak.log10().floor());
    let is_round = |top: &f64| decimals > 0 || top % 2.0 == 0.0;
    let mut tops = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 6.0, 8.0]
        .map(|x| x * unit)
        .into_iter();
    tops.find(|top| *top >= peak && is_round(top))
        .unwrap_or(10.0 * unit)
}

impl Chart<'_> {
    fn time(&self, column: usize) -> String {
        let (from, to) = self.range;
        self.axis
            .time(from + (to - from) * column as f64 / COLUMNS as f64)
    }

    fn tip(&self, peaks: &[Vec<f64>], column: usize) -> String {
        let value = |((name, _), peaks): (&(&str, Series), &Vec<f64>)| {
            let peak = peaks
                .iter()
                .skip(column)
                .take(TIP_COLUMNS)
                .fold(0.0, |a, b| b.max(a));
            let name = if self.lines.len() > 1 { name } else { "" };
            format!("\nat most {peak:.*} {name}", self.decimals)
        };
        let values: String = self.lines.iter().zip(peaks).map(value).collect();
        format!(
            "{} to {}{values}",
            self.time(column),
            self.time(column + TIP_COLUMNS)
        )
    }
}

impl Render for Chart<'_> {
    fn render(&self) -> Markup {
        let peaks = Vec::from_iter(self.lines.iter().map(|(_, x)| x.peaks(self.range, COLUMNS)));
        let peak = peaks.iter().flatten().fold(0.0, |a, b| b.max(a));
        let (top, decimals) = (top(peak, self.decimals), self.decimals);
        let steps = |peaks: &[f64]| {
            let mut column = 0;
            let step = |same: &[f64]| {
                column += same.len();
                format!("V{:.1}H{column}", HEIGHT * (1.0 - same[0] / top))
            };
            let first = HEIGHT * (1.0 - peaks.first().unwrap_or(&0.0) / top);
            format!(
                "M0 {first:.1}{}",
                peaks.chunk_by(|a, b| a == b).map(step).collect::<String>()
            )
        };
        let highest = format!("at most {peak:.decimals$}");
        html! {
            figure.chart {
                figcaption { (self.title) " " small { (highest) } }
                div.y aria-hidden="true" { @for value in [top, top / 2.0, 0.0] { span { (format!("{value:.decimals$}")) } } }
                svg viewBox={ "0 0 " (COLUMNS) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label={ (self.title) ", " (highest) } {
                    path.grid d={ "M0 0H" (COLUMNS) "M0 " (HEIGHT / 2.0) "H" (COLUMNS) "M0 " (HEIGHT) "H" (COLUMNS) } {}
                    @for (index, peaks) in peaks.iter().enumerate() {
                        g class={ "c" (index % COLOURS) } {
                            @if index == 0 { path.area d={ (steps(peaks)) "V" (HEIGHT) "H0Z" } {} }
                            path.line d=(steps(peaks)) {}
                        }
                    }
                    @for column in (0..COLUMNS).step_by(TIP_COLUMNS) {
                        rect.tip x=(column) width=(TIP_COLUMNS) height=(HEIGHT) { title { (self.tip(&peaks, column)) } }
                    }
                }
                div.x aria-hidden="true" { @for column in [0, COLUMNS / 2, COLUMNS] { span { (self.time(column)) } } }
                @if self.lines.len() > 1 {
                    ul.legend { @for (index, (name, _)) in self.lines.iter().enumerate() { li class={ "c" (index % COLOURS) } { span { (name) } } } }
                }
            }
        }
    }
}
