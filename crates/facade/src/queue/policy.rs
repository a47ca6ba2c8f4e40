//! The rules for passing.

use std::fmt;
use std::str::FromStr;

/// When a job may pass those ahead of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case", deny_unknown_fields))]
#[non_exhaustive]
pub enum Policy {
    /// Never.
    Fifo,
    /// Whenever it fits, which can starve large jobs.
    Greedy,
    /// If it delays no booked job ahead of it (EASY backfilling). The first job that does not fit is booked on
    /// each set of nodes, or [more](super::Queue::with_depth).
    Easy,
    /// If it delays nobody (conservative backfilling). Every job is booked, and a booking moves only to an
    /// earlier time, unless a job of a reservation needs its room.
    Conservative,
}

impl Policy {
    /// Every policy.
    pub const ALL: &[Self] = &[Self::Fifo, Self::Greedy, Self::Easy, Self::Conservative];

    /// Its name in lower case, which is also how it parses and prints.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Greedy => "greedy",
            Self::Easy => "easy",
            Self::Conservative => "conservative",
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Text that names no [`Policy`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("unknown queue {text:?}; the queues are fifo, greedy, easy and conservative")]
pub struct ParsePolicyError {
    text: String,
}

impl FromStr for Policy {
    type Err = ParsePolicyError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.iter().find(|policy| policy.name().eq_ignore_ascii_case(text));
        found.copied().ok_or_else(|| ParsePolicyError { text: text.to_owned() })
    }
}
