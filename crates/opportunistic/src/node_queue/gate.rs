//! A node that lets in only containers with a token.

use std::collections::BTreeSet;

use resource_types::Time;

use super::{EnqueueError, NodeQueue};
use crate::ContainerId;
use crate::tokens::Keyring;

#[derive(Clone)]
pub(super) struct Gate {
    host: String,
    keys: Keyring,
    /// Used tokens, by expiry. Each can be forgotten once it would be refused as expired.
    spent: BTreeSet<(Time, ContainerId)>,
    /// The time of the latest admission. A clock that steps back must not revive a forgotten token.
    latest: Time,
}

impl NodeQueue {
    /// From now on, queues only containers whose token is for `host` and signed with one of `keys`.
    ///
    /// [`admit`](Self::admit) and [`adopt`](Self::adopt) stay open: they are for the node's own
    /// manager.
    pub fn require_tokens(&mut self, host: impl Into<String>, keys: Keyring) {
        let (spent, latest) =
            self.gate.take().map_or((BTreeSet::new(), Time::MIN), |old| (old.spent, old.latest));
        self.gate = Some(Box::new(Gate { host: host.into(), keys, spent, latest }));
    }

    /// The keys that it checks tokens with, to roll or retire them.
    pub fn keys_mut(&mut self) -> Option<&mut Keyring> {
        self.gate.as_mut().map(|gate| &mut gate.keys)
    }

    /// [Queues](Self::enqueue) the container that `token` describes, and returns its id.
    /// O(log t) for t unexpired tokens.
    ///
    /// # Errors
    ///
    /// Refuses a token that does not [verify](Keyring::verify) or that has been used, even if its
    /// container has ended since; and whatever `enqueue` would, which leaves the token unused.
    /// Fails on a node that does not [require tokens](Self::require_tokens).
    pub fn enqueue_token(&mut self, token: &[u8], now: Time) -> Result<ContainerId, EnqueueError> {
        let gate = self.gate.as_ref().ok_or(EnqueueError::NoKeys)?;
        let now = now.max(gate.latest);
        let claims = gate.keys.verify(token, &gate.host, now)?;
        let (id, expiry) = (claims.id(), claims.expiry());
        if gate.spent.contains(&(expiry, id)) {
            return Err(EnqueueError::TokenSpent { id });
        }
        self.join_queue(id, claims.size().clone())?;

        if let Some(gate) = &mut self.gate {
            gate.latest = now;
            gate.spent.insert((expiry, id));
            while gate.spent.first().is_some_and(|&(expiry, _)| expiry <= now) {
                gate.spent.pop_first();
            }
        }
        Ok(id)
    }
}
