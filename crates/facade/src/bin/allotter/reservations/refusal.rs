//! Why an entry is not admitted, in the file's own names and times.

use allotter::rle_plan::{CapError, ReserveError};
use allotter::{Interval, ReservationId, Shortfall, Span, Time};

use super::Reservations;
use crate::text;

/// More entries in the way than this are only counted in the reason.
const NAMES_SHOWN: usize = 8;

#[derive(Debug, Clone, Default)]
pub(crate) struct Refusal {
    pub(crate) reason: String,
    /// The first instant at which it does not fit.
    pub(crate) at: Option<Time>,
    pub(crate) shortfall: Option<Shortfall>,
    /// The ids of the entries that hold what it needs then.
    pub(crate) in_the_way: Vec<String>,
    /// The first occurrence of the nearest version that would fit; for stages, all of them.
    pub(crate) nearest: Option<Interval>,
}

impl Refusal {
    pub(super) fn because(reason: String) -> Self {
        Self { reason, ..Self::default() }
    }

    pub(super) fn new<'a>(
        error: &ReserveError,
        file: &Reservations,
        name: impl Fn(ReservationId) -> Option<&'a str>,
    ) -> Self {
        let Reservations { clock, schema, .. } = file;
        match error {
            &ReserveError::Overcommit { at, shortfall, ref in_the_way, .. } => {
                let names: Vec<_> = in_the_way.iter().filter_map(|&id| name(id)).collect();
                let reason = format!(
                    "at {} it is short by {} ({}); {}",
                    clock.show(at),
                    schema.display_amount(shortfall.kind(), shortfall.missing()),
                    schema.display_shortfall(shortfall),
                    blame(&names),
                );
                let in_the_way = names.into_iter().map(str::to_owned).collect();
                Self { reason, at: Some(at), shortfall: Some(shortfall), in_the_way, nearest: None }
            }
            &ReserveError::OverCap(CapError::Exceeded { ref owner, cap, at, held, .. }) => {
                let [held, most] =
                    [held, cap.amount()].map(|n| schema.display_amount(cap.kind(), n));
                let (kind, time) = (schema.name(cap.kind()).unwrap_or_default(), clock.show(at));
                let when = match cap.window() {
                    Span::ZERO => format!("at {time}"),
                    window => format!("on average over the {} from {time}", text::exact(window)),
                };
                let reason =
                    format!("{owner:?} would hold {kind}={held} {when}, over its cap of {most}");
                Self { at: Some(at), ..Self::because(reason) }
            }
            other => Self::because(other.to_string()),
        }
    }

    /// The same for a node that other entries pin.
    pub(super) fn pinned(self, node: &str, file: &Reservations) -> Self {
        let names: Vec<_> = self.in_the_way.iter().map(String::as_str).collect();
        let at = self.at.map(|at| format!("at {} ", file.clock.show(at))).unwrap_or_default();
        let reason = format!("{at}node {node:?} is already pinned; {}", blame(&names));
        Self { reason, shortfall: None, ..self }
    }
}

fn blame(names: &[&str]) -> String {
    match names.split_at(names.len().min(NAMES_SHOWN)) {
        ([], _) => "the capacity is too small".to_owned(),
        (shown, []) => format!("in the way: {}", shown.join(", ")),
        (shown, rest) => format!("in the way: {} and {} more", shown.join(", "), rest.len()),
    }
}
