//! Numbers as spreadsheets write them. Each complaint continues a sentence that begins with the text.

use std::borrow::Cow;

use resource_types::{Dialect, Quantity, QuantityError, Rounding, Span, Unit};

/// The latest time and the longest duration in a file: 10<sup>10</sup> seconds, or 317 years.
pub const HORIZON: Span = Span::from_millis(10_000_000_000_000);

/// No sum over a cluster may be larger.
const MOST_AMOUNT: u64 = 1 << 62;

/// The number, if the text is only digits, as nearly every one in a log is. Twelve at most, so that a million
/// times as much still fits.
#[inline]
pub(crate) fn whole(text: &str) -> Option<u64> {
    let digit =
        |sum: u64, byte: u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    (1..=12).contains(&text.len()).then(|| text.bytes().try_fold(0, digit))?
}

/// Takes out digit grouping and turns a decimal comma into a point. Other text is left as it is.
/// `point_may_group` is for files in which a point may set off thousands.
pub(crate) fn normalize(text: &str, point_may_group: bool) -> Result<Cow<'_, str>, &'static str> {
    const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\''];
    if whole(text).is_some() {
        return Ok(text.into());
    }
    let is_mark = |c: char| c == ',' || c == '.' || SPACES.contains(&c);
    let (digits, suffix) =
        text.split_at(text.trim_end_matches(char::is_alphabetic).trim_end().len());
    if !digits.contains(is_mark) || !digits.chars().all(|c| c.is_ascii_digit() || is_mark(c)) {
        return Ok(text.into());
    }
    let marks: Vec<_> = digits.chars().filter(|&c| is_mark(c)).collect();
    let groups: Vec<_> = digits.split(is_mark).collect();
    let are_thousands = |groups: &[&str]| {
        (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3)
    };
    let (first, last) = (marks[0], marks[marks.len() - 1]);
    let has_fraction = match marks.len() {
        _ if SPACES.contains(&last) => false,
        1 if are_thousands(&groups) && (last == ',' || point_may_group) => {
            return Err("is ambiguous: the mark may set off thousands or decimals; \
                        write it without grouping, or with another number of decimals");
        }
        1 => true,
        _ => first != last,
    };
    let (units, fraction) = groups.split_at(groups.len() - usize::from(has_fraction));
    let is_regular = marks[..units.len() - 1].iter().all(|&mark| mark == first);
    Ok(match fraction {
        _ if units.len() > 1 && !(is_regular && are_thousands(units)) => text.into(),
        [fraction] => format!("{}.{fraction}{suffix}", units.concat()).into(),
        _ => format!("{}{suffix}", units.concat()).into(),
    })
}

/// So many of `unit`, rounded up. A number with no suffix counts `bare`.
pub(crate) fn amount(text: &str, dialect: Dialect, bare: Unit, unit: Unit) -> Result<u64, String> {
    let amount = match whole(text) {
        Some(whole) => bare.convert(whole, unit, Rounding::Up),
        None => quantity(text, dialect)?.with_default_unit(bare).rounded_amount(unit, Rounding::Up),
    };
    amount
        .ok()
        .filter(|&amount| amount <= MOST_AMOUNT)
        .ok_or_else(|| format!("is out of range; the most is {MOST_AMOUNT}{unit}"))
}

/// A whole number from 0 to `most`.
pub(crate) fn count(text: &str, dialect: Dialect, most: u32) -> Result<u32, String> {
    let count = match whole(text) {
        Some(whole) => Ok(whole),
        None => quantity(text, dialect)?.amount(Unit::One),
    };
    match count.map(u32::try_from) {
        Ok(Ok(count)) if count <= most => Ok(count),
        Err(QuantityError::TooFine { .. }) => Err("is not a whole number".to_owned()),
        _ => Err(format!("is past the limit of {most}")),
    }
}

/// Whether it is digits, with perhaps a sign, a point and an exponent.
pub(crate) fn is_decimal(text: &str) -> bool {
    whole(text).is_some()
        || (text.ends_with(|c: char| c.is_ascii_digit() || c == '.') && text.parse::<f64>().is_ok())
}

/// So many of `unit`, to the nearest millisecond, and within the horizon.
pub(crate) fn span(decimal: &str, unit: Span) -> Result<Span, String> {
    const MICRO: u128 = 1_000_000;
    if let Some(whole) = whole(decimal) {
        return within_horizon(u128::from(whole) * u128::from(unit.as_millis()));
    }
    let quantity = quantity(decimal, Dialect::Kubernetes)?;
    let micros = quantity.rounded_amount(Unit::Micro, Rounding::Up).unwrap_or(u64::MAX);
    within_horizon((u128::from(micros) * u128::from(unit.as_millis()) + MICRO / 2) / MICRO)
}

pub(crate) fn within_horizon(millis: u128) -> Result<Span, String> {
    let span = u64::try_from(millis).ok().map(Span::from_millis).filter(|&span| span <= HORIZON);
    span.ok_or_else(|| format!("is past the limit of {} seconds", HORIZON.as_secs_f64()))
}

/// A spreadsheet writes `3.2E+01` whatever the dialect.
fn quantity(text: &str, dialect: Dialect) -> Result<Quantity, String> {
    let dialect = if is_decimal(text) { Dialect::Kubernetes } else { dialect };
    Quantity::parse(text, dialect).map_err(|error| complaint(&error))
}

fn complaint(error: &QuantityError) -> String {
    match error {
        QuantityError::Negative { .. } => "is negative".to_owned(),
        QuantityError::UnknownSuffix { suffix, dialect, .. }
            if suffix.len() < 8 && suffix.chars().all(char::is_alphabetic) =>
        {
            let examples = match dialect {
                Dialect::Kubernetes => "m k M G T P E Ki Mi Gi Ti Pi Ei",
                _ => "K M G T P",
            };
            format!("has the unknown suffix {suffix:?}; use one of {examples}")
        }
        _ => "is not a number".to_owned(),
    }
}
