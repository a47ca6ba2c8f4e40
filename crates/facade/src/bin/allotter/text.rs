//! Durations and sites in words, and users' text made safe to show.

use std::borrow::Cow;
use std::fmt;

use allotter::placement::Site;
use allotter::{Cluster, GPU, Resource, Span};

/// A duration as flags take it, such as `1d12h` or `0`.
pub(crate) fn exact(span: Span) -> String {
    if span.is_zero() { "0".to_owned() } else { span.to_string() }
}

/// Seconds in each unit, its name, and the longest duration that is best shown in it.
const UNITS: [(f64, &str, f64); 5] = [
    (0.001, "ms", 1.0),
    (1.0, "s", 120.0),
    (60.0, "min", 7200.0),
    (3600.0, "h", 172_800.0),
    (86_400.0, "d", f64::INFINITY),
];

/// A duration to about three figures.
pub(crate) fn approximate(seconds: f64) -> String {
    alike([seconds])(seconds)
}

/// The seconds in the unit that suits `all`, and its name: that of the longest, or a smaller if the shortest would vanish in that.
pub(crate) fn unit(all: impl IntoIterator<Item = f64>) -> (f64, &'static str) {
    let all = all.into_iter().filter(|&seconds| seconds > 0.0);
    let (least, most) =
        all.fold((f64::INFINITY, 0.0_f64), |(least, most), one| (least.min(one), most.max(one)));
    let mut unit = UNITS.iter().take_while(|unit| most >= unit.2).count().min(UNITS.len() - 1);
    while unit > 0 && least < 0.1 * UNITS[unit].0 && most < 1000.0 * UNITS[unit - 1].0 {
        unit -= 1;
    }
    (UNITS[unit].0, UNITS[unit].1)
}

/// Shows durations in the one unit that suits `all`.
pub(crate) fn alike<I: IntoIterator<Item = f64>>(all: I) -> impl Fn(f64) -> String + use<I> {
    let (one, name) = unit(all);
    move |seconds| match seconds / one {
        0.0 => "0".to_owned(),
        ..0.01 => format!("<0.01 {name}"),
        value @ ..0.995 => format!("{value:.2} {name}"),
        value @ ..99.95 => format!("{value:.1} {name}"),
        value => format!("{value:.0} {name}"),
    }
}

/// The change from `before` to `after`, such as `-15%`.
pub(crate) fn change(before: f64, after: f64) -> String {
    match 100.0 * (after / before - 1.0) {
        _ if (after - before).abs() <= 0.0005 * before => "0%".to_owned(),
        f64::INFINITY => "from 0".to_owned(),
        1000.0.. => format!("x{:.0}", after / before),
        change @ (-100.0..-99.5 | -1.0..1.0) if after > 0.0 => {
            format!("{:+.1}%", change.max(-99.9))
        }
        change => format!("{change:+.0}%"),
    }
}

/// Such as `a, b or c`.
pub(crate) fn list(items: impl IntoIterator<Item = String>, conjunction: &str) -> String {
    let items: Vec<_> = items.into_iter().collect();
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {conjunction} {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// Each sentence on a line of its own, safe for a terminal.
pub(crate) fn lines(sentences: impl IntoIterator<Item = String>) -> String {
    sentences.into_iter().map(|one| for_terminal(&one).into_owned()).collect::<Vec<_>>().join("\n")
}

/// To three decimals at most.
pub(crate) fn factor(factor: f64) -> String {
    ((factor * 1000.0).round() / 1000.0).to_string()
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// Such as `1 node` or `3 nodes`.
pub(crate) fn counted<N: Copy + fmt::Display + PartialEq + From<u8>>(
    count: N,
    noun: &str,
) -> String {
    let ending = if count == 1.into() { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// Such as `3 nodes with 12 CPUs and 24 GiB`.
pub(crate) fn cluster(cluster: &Cluster) -> String {
    format!("{} with {}", counted(cluster.nodes().count(), "node"), amounts(cluster.capacity()))
}

/// Such as `12 CPUs, 5.3 TiB and 4 GPUs`.
pub(crate) fn amounts(size: &Resource) -> String {
    let whole = |milli: u64, noun| (milli > 0).then(|| counted(milli as f64 / 1000.0, noun));
    let memory = (size.memory() > 0).then(|| {
        let power = size.memory().ilog(1024);
        let value = size.memory() as f64 / 1024_u64.pow(power) as f64;
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
        format!(
            "{} {unit}",
            if value < 100.0 { (value * 10.0).round() / 10.0 } else { value.round() }
        )
    });
    let all = [whole(size.cpu(), "CPU"), memory, whole(size.get(GPU), "GPU")];
    if size.is_zero() { "nothing".to_owned() } else { list(all.into_iter().flatten(), "and") }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_that_stand_together_share_a_unit() {
        let row = |all: &[f64]| {
            all.iter().copied().map(alike(all.to_vec())).collect::<Vec<_>>().join(", ")
        };
        assert_eq!(row(&[6480.0, 15_480.0]), "1.8 h, 4.3 h");
        assert_eq!(row(&[0.0, 30.0, 15_480.0]), "0, 0.50 min, 258 min");
        assert_eq!(row(&[2.0, 2.6e7]), "<0.01 d, 301 d");
    }

    #[test]
    fn a_change_is_not_rounded_to_nothing_or_all() {
        let changes = [
            (100.0, 85.0),
            (100.0, 100.0),
            (100.0, 100.3),
            (1e6, 1.0),
            (9.0, 0.0),
            (0.0, 1.0),
            (0.0, 0.0),
        ];
        assert_eq!(
            changes.map(|(before, after)| change(before, after)),
            ["-15%", "0%", "+0.3%", "-99.9%", "-100%", "from 0", "0%"]
        );
    }

    #[test]
    fn memory_is_in_its_largest_unit() {
        assert_eq!(
            amounts(&Resource::new(5_564_513 << 20, 1000).with(GPU, 8000)),
            "1 CPU, 5.3 TiB and 8 GPUs"
        );
    }
}
