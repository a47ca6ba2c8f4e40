//! Why an entry is not admitted, in the file's own names and times.

use crate::{Interval, ReservationId, Shortfall, Span, Time};
use rle_plan::{CapError, ReserveError};

use super::Reservations;
use crate::config::zone::Zone;

/// More entries in the way than this are only counted in the reason.
const NAMES_SHOWN: usize = 8;

/// Why an entry is not admitted. It prints as a sentence, in the file's own names and times.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Rejection {
    pub(super) reason: String,
    pub(super) at: Option<Time>,
    pub(super) shortfall: Option<Shortfall>,
    pub(super) in_the_way: Vec<String>,
    pub(super) nearest: Option<Interval>,
}

impl Rejection {
    /// The first instant at which it does not fit.
    pub fn at(&self) -> Option<Time> {
        self.at
    }

    /// What it lacks then.
    pub fn shortfall(&self) -> Option<Shortfall> {
        self.shortfall
    }

    /// The ids of the entries that hold what it needs then.
    pub fn in_the_way(&self) -> &[String] {
        &self.in_the_way
    }

    /// The first occurrence of the nearest version that would fit; for stages, all of them.
    /// Only [`Reservations::plan`] looks for it.
    pub fn nearest(&self) -> Option<Interval> {
        self.nearest
    }

    pub(super) fn because(reason: String) -> Self {
        Self { reason, at: None, shortfall: None, in_the_way: Vec::new(), nearest: None }
    }

    pub(super) fn new<'a>(
        error: &ReserveError,
        file: &Reservations,
        name: impl Fn(ReservationId) -> Option<&'a str>,
    ) -> Self {
        let Reservations { zone, schema, .. } = file;
        match error {
            &ReserveError::Overcommit { at, shortfall, ref in_the_way, .. } => {
                let names: Vec<_> = in_the_way.iter().filter_map(|&id| name(id)).collect();
                let reason = format!(
                    "at {} it is short by {} ({}); {}",
                    zone.show(at),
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
                let (kind, time) = (schema.name(cap.kind()).unwrap_or_default(), zone.show(at));
                let when = match cap.window() {
                    Span::ZERO => format!("at {time}"),
                    window => format!("on average over the {window} from {time}"),
                };
                let reason =
                    format!("{owner:?} would hold {kind}={held} {when}, over its cap of {most}");
                Self { at: Some(at), ..Self::because(reason) }
            }
            other => Self::because(other.to_string()),
        }
    }

    /// The entries called `holders` already pin `node` at the time `at`.
    pub(super) fn pinned(node: &str, at: Time, holders: &[&str], zone: &Zone) -> Self {
        let reason =
            format!("at {} node {node:?} is already pinned; {}", zone.show(at), blame(holders));
        let in_the_way = holders.iter().copied().map(str::to_owned).collect();
        Self { at: Some(at), in_the_way, ..Self::because(reason) }
    }
}

fn blame(names: &[&str]) -> String {
    match names.split_at(names.len().min(NAMES_SHOWN)) {
        ([], _) => "the capacity is too small".to_owned(),
        (shown, []) => format!("in the way: {}", shown.join(", ")),
        (shown, rest) => format!("in the way: {} and {} more", shown.join(", "), rest.len()),
    }
}
