//! Durations as people write them, and users' text made safe to show.

use std::borrow::Cow;

use allotter::placement::Site;
use allotter::{Cluster, Ratio, Span};

/// Reads `250ms`, `90m`, `1h30m`, `2d` or `1w`. A day is 24 hours.
pub(crate) fn parse_span(text: &str) -> Result<Span, String> {
    if text.trim() == "0" {
        return Ok(Span::ZERO);
    }
    let span: jiff::Span = text
        .trim()
        .parse()
        .map_err(|_| format!("{text:?} is not a duration such as 250ms, 90m or 1d12h"))?;
    let exact = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours());
    let exact =
        exact.map_err(|_| format!("{text:?} has no fixed length; use weeks, days or less"))?;
    match u64::try_from(exact.as_millis()) {
        _ if exact.subsec_nanos() % 1_000_000 != 0 => {
            Err(format!("{text:?} is finer than a millisecond"))
        }
        Ok(millis) => Ok(Span::from_millis(millis)),
        Err(_) => Err(format!("{text:?} is negative")),
    }
}

/// Reads `1.25`, `5/4` or `125%`.
pub(crate) fn parse_factor(text: &str) -> Result<Ratio, String> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1), |number| (number, 100));
    let factor = number
        .parse::<Ratio>()
        .ok()
        .and_then(|ratio| Ratio::new(ratio.numerator(), ratio.denominator().checked_mul(whole)?));
    factor
        .filter(|&factor| factor > Ratio::ZERO)
        .ok_or_else(|| "it must be a number above zero, such as 1.25".into())
}

/// A duration as [`parse_span`] reads it, such as `1d12h`.
pub(crate) fn exact(span: Span) -> String {
    let units = [("d", Span::DAY), ("h", Span::HOUR), ("m", Span::MINUTE), ("s", Span::SECOND)];
    let units = units.map(|(name, unit)| (name, unit.as_millis())).into_iter().chain([("ms", 1)]);
    let mut left = span.as_millis();
    let parts = units.filter_map(|(name, unit)| {
        let count = left / unit;
        left %= unit;
        (count > 0).then(|| format!("{count}{name}"))
    });
    if span.is_zero() { "0".to_owned() } else { parts.collect() }
}

/// A duration to about three figures.
pub(crate) fn approximate(seconds: f64) -> String {
    let (value, unit) = match seconds {
        0.0 => return "0".to_owned(),
        ..1.0 => (seconds * 1000.0, "ms"),
        ..120.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        ..172_800.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86400.0, "d"),
    };
    format!("{value:.places$} {unit}", places = usize::from(value < 100.0))
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// Such as `1 node` or `3 nodes`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `3 nodes with memory=24Gi,cpu=12`.
pub(crate) fn cluster(cluster: &Cluster) -> String {
    let capacity = cluster.schema().display(cluster.capacity());
    format!("{} with {capacity}", counted(cluster.nodes().count(), "node"))
}

/// The name of each site's node.
pub(crate) fn nodes<'a>(sites: &[Site], cluster: &'a Cluster) -> impl Iterator<Item = &'a str> {
    sites.iter().map(|site| cluster.node(site.node()).map_or("", |node| node.spec().host()))
}

/// A site's card indices, with `|` between.
pub(crate) fn cards(site: &Site) -> String {
    site.devices().iter().map(u16::to_string).collect::<Vec<_>>().join("|")
}

/// Spells out control characters, so that a name cannot move the cursor or recolour the screen.
pub(crate) fn for_terminal(text: &str) -> Cow<'_, str> {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_control = |c: char| c.is_control() || reorders(c);
    if !text.contains(is_control) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_control(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Also keeps a spreadsheet from taking the text for a formula.
pub(crate) fn for_csv(text: &str) -> Cow<'_, str> {
    let text = for_terminal(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}").into()
    } else {
        text
    }
}

/// Also keeps a browser from taking the text for markup, in an element or an attribute.
pub(crate) fn for_html(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    let text = for_terminal(text).into_owned();
    entities.into_iter().fold(text, |text, (mark, entity)| text.replace(mark, entity))
}
