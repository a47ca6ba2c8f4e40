//! What has become of a job.

use std::fmt;

/// What has become of a job, for those that [wait for it](crate::queue::Conditions).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Ending {
    /// It has done its work.
    Succeeded,
    /// It has run, and has not done its work.
    Failed,
    /// Its owner has withdrawn it.
    Cancelled,
    /// It could never start.
    Refused,
}

/// The words that follow "it has".
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "been cancelled",
            Self::Refused => "been refused",
        })
    }
}
