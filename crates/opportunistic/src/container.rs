//! What an allocator grants.

use resource_types::Resource;

#[cfg(any(feature = "tokens", feature = "serde"))]
use crate::token::Token;
use crate::{AskKey, ContainerId, Locality, NodeId};

/// Leave to queue one container on one node.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Container {
    pub(crate) id: ContainerId,
    pub(crate) node: NodeId,
    pub(crate) key: AskKey,
    pub(crate) asked: Resource,
    pub(crate) size: Resource,
    pub(crate) locality: Locality,
    #[cfg(any(feature = "tokens", feature = "serde"))]
    pub(crate) token: Option<Token>,
}

impl Container {
    /// Its id.
    pub fn id(&self) -> ContainerId {
        self.id
    }

    /// Its node, in the [`Nodes`](crate::Nodes) that the heartbeat was given.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The key of the ask that it answers.
    pub fn key(&self) -> AskKey {
        self.key
    }

    /// The size in that ask.
    pub fn asked(&self) -> &Resource {
        &self.asked
    }

    /// The size given: the one asked, clamped to the allocator's limits.
    pub fn size(&self) -> &Resource {
        &self.size
    }

    /// How near it is to where it was wanted.
    pub fn locality(&self) -> Locality {
        self.locality
    }

    /// Its proof for the node, if the allocator [signs](crate::Allocator::with_tokens).
    #[cfg(feature = "tokens")]
    pub fn token(&self) -> Option<&Token> {
        self.token.as_ref()
    }
}
