//! The range of an axis, and round values along it.

use allotter::config::Zone;
use allotter::{Interval, Span, Time};
use jiff::ToSpan;

use crate::output::dates;
use crate::text;

const MOST_TIME_TICKS: u64 = 14;

pub(crate) struct Axis {
    low: f64,
    high: f64,
    pub(super) ticks: Vec<(f64, String)>,
}

impl Axis {
    /// From the first tick to the last.
    pub(crate) fn with_ticks(ticks: Vec<(f64, String)>) -> Self {
        let [low, high] = [ticks.first(), ticks.last()].map(|tick| tick.map_or(0.0, |&(at, _)| at));
        Self { low, high, ticks }
    }

    /// From `low` to `high`, widened to round numbers. `unit` follows each.
    pub(crate) fn linear(low: f64, high: f64, unit: &str) -> Self {
        let rough = if high > low { (high - low) / 5.0 } else { 1.0 };
        let power = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|first| first * power)
            .into_iter()
            .find(|&step| step >= rough * 0.7);
        let step = step.unwrap_or(10.0 * power);
        let (first, last) = ((low / step).floor(), (high / step - 1e-9).ceil());
        let ticks = (0..12)
            .map(|index| first + f64::from(index))
            .take_while(|&at| at <= last.max(first + 1.0));
        let label = |at: f64| format!("{}{unit}", (at * 1e6).round() / 1e6);
        Self::with_ticks(ticks.map(|at| (at * step, label(at * step))).collect())
    }

    /// In seconds. With a zone, `range` counts from the Unix epoch and ticks are dates.
    pub(crate) fn time(range: Interval, zone: Option<&Zone>) -> Self {
        let seconds = [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
        let days = [1, 2, 7, 14, 30, 90, 180, 360, 1800, 9000, 36_000];
        let steps =
            seconds.into_iter().chain(days.map(|days| days * 86_400_u64)).map(|step| step * 1000);
        let mut steps = steps.filter(|step| range.duration().as_millis() <= step * MOST_TIME_TICKS);
        let step = Span::from_millis(steps.next().unwrap_or(range.duration().as_millis()));
        let ticks = zone.and_then(|zone| dated(range, step, zone)).unwrap_or_else(|| {
            let label = |time: Time| text::exact(time.saturating_since(Time::ZERO));
            multiples(range, step, Time::ZERO).map(|time| (time, label(time))).collect()
        });
        let ticks =
            ticks.into_iter().filter(|(time, _)| (range.start()..=range.end()).contains(time));
        Self {
            low: range.start().as_secs_f64(),
            high: range.end().as_secs_f64(),
            ticks: ticks.map(|(time, label)| (time.as_secs_f64(), label)).collect(),
        }
    }

    pub(crate) fn end(&self) -> f64 {
        self.high
    }

    /// Where `value` lies, if the axis runs from `from` to `to` on the page.
    pub(super) fn place(&self, value: f64, (from, to): (f64, f64)) -> f64 {
        let share =
            if self.high > self.low { (value - self.low) / (self.high - self.low) } else { 0.0 };
        from + share.clamp(0.0, 1.0) * (to - from)
    }
}

/// The times around `range` that are a multiple of `step` from `origin`.
fn multiples(range: Interval, step: Span, origin: Time) -> impl Iterator<Item = Time> {
    let past = range.start().saturating_since(origin).as_millis() % step.as_millis();
    let first = range.start().saturating_sub(Span::from_millis(past));
    (0..=MOST_TIME_TICKS + 1).filter_map(move |index| first.checked_add(step.checked_mul(index)?))
}

fn dated(range: Interval, step: Span, zone: &Zone) -> Option<Vec<(Time, String)>> {
    let today = dates::local(zone, range.start())?.date();
    let midnight = |date: jiff::civil::Date| zone.parse(&date.to_string()).ok();
    let label = |time, format| Some((time, dates::local(zone, time)?.strftime(format).to_string()));
    let (first, stride, format) = match (step.as_millis() / Span::DAY.as_millis()).cast_signed() {
        0 => {
            let of_day = |time| match dates::local(zone, time) {
                Some(local) if local.time() == jiff::civil::Time::midnight() => "%b %-d",
                _ if step < Span::MINUTE => "%T",
                _ => "%R",
            };
            let times = multiples(range, step, midnight(today)?);
            return Some(times.filter_map(|time| label(time, of_day(time))).collect());
        }
        1 => (today, 1.day(), "%a %-d"),
        days @ ..30 => (today, days.days(), "%b %-d"),
        days @ ..360 => (today.first_of_month(), (days / 30).months(), "%b %Y"),
        days => (today.first_of_year(), (days / 360).min(1000).years(), "%Y"),
    };
    let dates = first.series(stride).map_while(midnight).take_while(|&time| time <= range.end());
    Some(dates.filter_map(|time| label(time, format)).collect())
}
