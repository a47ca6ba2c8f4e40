//! Durations and sites in words, and users' text made safe to show.

use std::borrow::Cow;

use allotter::placement::Site;
use allotter::{Cluster, Span};

/// A duration as flags take it, such as `1d12h` or `0`.
pub(crate) fn exact(span: Span) -> String {
    if span.is_zero() { "0".to_owned() } else { span.to_string() }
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
pub(crate) fn nodes<'a>(
    sites: impl IntoIterator<Item = &'a Site>,
    cluster: &'a Cluster,
) -> impl Iterator<Item = &'a str> {
    sites.into_iter().map(|site| cluster.node(site.node()).map_or("", |node| node.spec().host()))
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
