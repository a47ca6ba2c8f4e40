//! Who else may run on a job's nodes.

use super::{Owner, Request};

/// Who else may run on a job's nodes. The rule binds both ways: the job waits for nodes that have nobody else, and then keeps them so.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Sharing {
    /// Any job may.
    #[default]
    Anyone,
    /// Only the jobs of its [user](super::Request::with_user) may. A tenant's jobs that name no user count as one user's.
    SameUser,
    /// No other job may.
    Nobody,
    /// Only the jobs that say so too may, as those of Slurm do that share their cores.
    Alike,
}

/// Whose a job is, and with whom it shares its nodes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Party {
    pub(super) owner: Owner,
    pub(super) sharing: Sharing,
}

impl Party {
    /// Whether this job and that of `request` may be on one node at one time.
    pub(crate) fn shares_with(&self, request: &Request) -> bool {
        match (self.sharing, request.sharing()) {
            (Sharing::Anyone, Sharing::Anyone) | (Sharing::Alike, Sharing::Alike) => true,
            (Sharing::Nobody | Sharing::Alike, _) | (_, Sharing::Nobody | Sharing::Alike) => false,
            _ => self.owner.is_same_user(request.owner()),
        }
    }
}
