//! Times and durations in their common spellings. Each complaint continues a sentence that begins with the text.

use jiff::Timestamp;
use jiff::civil::{self, Date};
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};
use resource_types::{Dialect, Span, Time};

use super::number;
use super::repeated_hour::{Reading, RepeatedHour};
use crate::duration::{Cause, parse_span};

/// A number of seconds from here on is a Unix time: it is September 2001, or 31 years into a log.
const FIRST_UNIX_TIME: Span = Span::from_millis(1_000_000_000_000);

/// The years 2000 to 2099, as spreadsheets count days.
const SERIAL_DAYS: std::ops::Range<f64> = 36_526.0..73_051.0;

/// Which number comes first in a date such as `01/02/2024`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DateOrder {
    /// It is the first of February.
    DayFirst,
    /// It is the second of January.
    MonthFirst,
}

/// Reads the times of one file, which must be all dates or all offsets from time zero.
pub(crate) struct TimeParser {
    zone: TimeZone,
    order: Option<DateOrder>,
    is_dated: Option<bool>,
    all_like_serial_days: bool,
    has_fractions: bool,
    pub(crate) repeated_hour: RepeatedHour,
}

impl TimeParser {
    pub(crate) fn new(zone: TimeZone, order: Option<DateOrder>) -> Self {
        Self {
            zone,
            order,
            is_dated: None,
            all_like_serial_days: true,
            has_fractions: false,
            repeated_hour: RepeatedHour::default(),
        }
    }

    /// The first date of a file with a day above 12 settles the order for all, unless that was given.
    pub(super) fn settle_order(&mut self, text: &str) {
        if number::whole(text).is_some() {
            return;
        }
        let mut numbers = text.split(['/', '-', ' ', ',', 'T', 't']);
        if self.order.is_none()
            && let [Some(first), Some(second), Some(year)] = [(); 3].map(|()| numbers.next())
            && year.len() == 4
            && let (Ok(first), Ok(second)) = (first.parse(), second.parse())
        {
            self.order = evident_order(first, second);
        }
    }

    /// Whether its times count from the Unix epoch.
    pub(crate) fn is_dated(&self) -> bool {
        self.is_dated == Some(true)
    }

    /// Whether every time may be a date that a spreadsheet saved as a number.
    pub(crate) fn saw_serial_days(&self) -> bool {
        self.all_like_serial_days && self.has_fractions
    }

    /// A date, or a number of `unit`, which is seconds if none is named.
    pub(crate) fn time(&mut self, text: &str, unit: Option<Span>) -> Result<Reading, String> {
        self.settle_order(text);
        let mut repeats_after = Span::ZERO;
        let is_number = number::is_decimal(text);
        let since_zero = if is_number {
            let is_unix_millis = text.len() == 13 && text.bytes().all(|byte| byte.is_ascii_digit());
            let bare = if is_unix_millis { Span::from_millis(1) } else { Span::SECOND };
            number::span(text, unit.unwrap_or(bare))?
        } else if let Some([date, again]) = self.date(text)? {
            repeats_after =
                Span::from_millis(again.as_millisecond().abs_diff(date.as_millisecond()));
            let millis = u128::try_from(date.as_millisecond()).ok();
            let span = millis.and_then(|millis| number::within_horizon(millis).ok());
            span.ok_or("is not in the years 1970 to 2285")?
        } else if let Some(span) = spelled_span(text) {
            span?
        } else {
            return Err("is not a number of seconds or a date such as 2024-03-01 22:00:00".into());
        };
        let is_dated =
            since_zero >= FIRST_UNIX_TIME || (!is_number && spelled_span(text).is_none());
        if *self.is_dated.get_or_insert(is_dated) != is_dated {
            let [this, others] = if is_dated { ["", " not"] } else { [" not", ""] };
            return Err(format!("is{this} a date, and the times before it are{others}"));
        }
        let days = text.parse::<f64>().ok().filter(|days| SERIAL_DAYS.contains(days));
        self.all_like_serial_days &= unit.is_none() && days.is_some();
        self.has_fractions |= days.is_some_and(|days| days.fract() > 0.0);
        let early = Time::ZERO.saturating_add(since_zero);
        Ok(Reading { early, late: early.saturating_add(repeats_after) })
    }

    /// The first and the last instant that it may mean; `None` if it does not look like a date.
    fn date(&self, text: &str) -> Result<Option<[Timestamp; 2]>, String> {
        if text.as_bytes().get(4) == Some(&b'-') {
            if let Ok(exact) = text.parse() {
                return Ok(Some([exact; 2]));
            }
            if let Some(local) = text.parse().ok().filter(|_| !text.contains('[')) {
                return Ok(instants(&self.zone, local));
            }
        }
        let hour = text
            .find(':')
            .map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()));
        let (day, clock) = text.split_at(hour.map_or(text.len(), str::len));
        let (Some(day), Some((clock, offset))) =
            (self.day(day.strip_suffix(['T', 't']).unwrap_or(day))?, time_of_day(clock))
        else {
            return Ok(None);
        };
        let zone = offset.map_or_else(|| self.zone.clone(), TimeZone::fixed);
        Ok(instants(&zone, day.to_datetime(clock)))
    }

    /// Three words with any punctuation between, whose shape picks the format.
    fn day(&self, text: &str) -> Result<Option<Date>, String> {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let [first, second, third] = *words.take(4).collect::<Vec<_>>() else { return Ok(None) };
        let Ok(last) = third.parse::<i16>() else { return Ok(None) };
        let is_year_first = first.len() == 4 && first.parse::<i16>().is_ok();
        let format = match (first.parse(), second.parse()) {
            (_, Ok(_)) if is_year_first => "%Y/%m/%d",
            _ if is_year_first && is_month_name(second) => "%Y/%b/%d",
            (_, Ok(_)) if is_month_name(first) => "%b/%d/%Y",
            (Ok(_), _) if is_month_name(second) => "%d/%b/%Y",
            (Ok(one), Ok(other)) => {
                let implied = (one == other || text.contains('.')).then_some(DateOrder::DayFirst);
                let evident = evident_order(one, other);
                match self.order.or(implied).or(evident) {
                    Some(order)
                        if self.order.is_some() && evident.is_some_and(|own| own != order) =>
                    {
                        let first = if order == DateOrder::DayFirst { "day" } else { "month" };
                        return Err(format!(
                            "is not a day of the calendar, as this file's dates have the {first} first"
                        ));
                    }
                    Some(DateOrder::DayFirst) => "%d/%m/%Y",
                    Some(DateOrder::MonthFirst) => "%m/%d/%Y",
                    None => {
                        return Err("is ambiguous: the day or the month may come first; \
                                    say which with --date-order"
                            .into());
                    }
                }
            }
            _ => return Ok(None),
        };
        if !is_year_first && third.len() != 4 {
            return Err("is ambiguous: write the year with four digits".into());
        }
        // `%b` takes exactly three letters, and `%d` and `%m` at most two digits.
        let [first, second] = [first, second].map(|word| {
            word.parse::<i16>().map_or_else(|_| format!("{word:.3}"), |number| number.to_string())
        });
        let date = Date::strptime(format, format!("{first}/{second}/{last}"));
        date.map(Some).map_err(|_| "is not a day of the calendar".into())
    }
}

/// A time that the clock skips comes as much later, so only one that it repeats has two.
fn instants(zone: &TimeZone, local: civil::DateTime) -> Option<[Timestamp; 2]> {
    let local = zone.to_ambiguous_timestamp(local);
    Some([local.compatible().ok()?, local.later().ok()?])
}

fn evident_order(first: i8, second: i8) -> Option<DateOrder> {
    match (first, second) {
        (13..=31, 1..=12) => Some(DateOrder::DayFirst),
        (1..=12, 13..=31) => Some(DateOrder::MonthFirst),
        _ => None,
    }
}

/// Whether it is three or more letters from the start of a month's name, such as `Sept`.
fn is_month_name(word: &str) -> bool {
    let name = strtime::parse("%b", format!("{word:.3}")).and_then(|month| month.to_string("%B"));
    name.is_ok_and(|name| name.to_ascii_lowercase().starts_with(&word.to_ascii_lowercase()))
}

/// Such as `22:00`, `9:05:07.5 PM` or `22:00:00 +0100`. No text is midnight.
fn time_of_day(text: &str) -> Option<(civil::Time, Option<Offset>)> {
    if text.is_empty() {
        return Some((civil::Time::midnight(), None));
    }
    let text = text.to_ascii_uppercase().replace(char::is_whitespace, "");
    let utc = ["Z", "UTC", "GMT"].iter().find_map(|name| text.strip_suffix(name));
    let clocks = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"];
    let mut formats =
        ["", "%:z", "%z"].into_iter().flat_map(|zone| clocks.map(|clock| [clock, zone].concat()));
    let parsed = formats.find_map(|format| strtime::parse(format, utc.unwrap_or(&text)).ok())?;
    Some((parsed.to_time().ok()?, parsed.offset().or(utc.map(|_| Offset::UTC))))
}

/// A number of `unit`, `[days-]hours:minutes:seconds`, or the like of `1h30m`.
/// Slurm also writes `minutes:seconds`.
pub(crate) fn span(text: &str, unit: Span, dialect: Dialect) -> Result<Span, String> {
    const NOT_A_SPAN: &str = "is not a duration such as 90, 1h30m or 1-12:00:00";
    if number::is_decimal(text) {
        return number::span(text, unit);
    }
    if !text.contains(':') {
        return spelled_span(text).ok_or(NOT_A_SPAN)?;
    }
    let (days, clock) =
        text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
    let parts = match (days, &*clock.splitn(4, ':').collect::<Vec<_>>()) {
        (_, &[hours, minutes, seconds]) => [days.unwrap_or("0"), hours, minutes, seconds],
        (Some(days), &[hours, minutes]) => [days, hours, minutes, "0"],
        (None, &[minutes, seconds]) if dialect == Dialect::Slurm => ["0", "0", minutes, seconds],
        (None, [_, _]) => {
            return Err("is ambiguous: write hours, minutes and seconds, as in 1:30:00".into());
        }
        _ => return Err(NOT_A_SPAN.into()),
    };
    let mut millis = 0;
    for (part, unit) in parts.into_iter().zip([Span::DAY, Span::HOUR, Span::MINUTE, Span::SECOND]) {
        if !number::is_decimal(part) {
            return Err(NOT_A_SPAN.into());
        }
        millis += u128::from(number::span(part, unit)?.as_millis());
    }
    number::within_horizon(millis)
}

/// `None` unless it is the like of `1h30m`, `2 days` or `PT5M`.
fn spelled_span(text: &str) -> Option<Result<Span, String>> {
    if text.contains(':') {
        return None;
    }
    Some(match parse_span(&text.to_ascii_lowercase()).map_err(|error| error.cause) {
        Ok(span) | Err(Cause::TooFine { whole_millis: span }) => {
            number::within_horizon(span.as_millis().into())
        }
        Err(Cause::Malformed) => return None,
        Err(cause) => Err(cause.to_string()),
    })
}
