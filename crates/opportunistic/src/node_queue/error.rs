//! Why a node refuses.

use resource_types::Shortfall;

use crate::{ContainerId, ContainerState};

/// The node has no such container: it was released before, or never arrived.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("container {id} is not on this node")]
#[non_exhaustive]
pub struct UnknownContainer {
    /// The container asked for.
    pub id: ContainerId,
}

/// Why an opportunistic container was not queued.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EnqueueError {
    /// The id is in use.
    #[error("container {id} is already on this node")]
    #[non_exhaustive]
    Duplicate {
        /// The container.
        id: ContainerId,
    },
    /// It would not fit even on the idle node.
    #[error("container {id} is larger than the node: {shortfall}")]
    #[non_exhaustive]
    TooLarge {
        /// The container.
        id: ContainerId,
        /// The first type that is short.
        shortfall: Shortfall,
    },
    /// Try later, or elsewhere.
    #[error("container {id} finds the queue full, at its limit of {limit}")]
    #[non_exhaustive]
    Full {
        /// The container.
        id: ContainerId,
        /// How many containers may wait.
        limit: usize,
    },
    /// The node [requires tokens](crate::NodeQueue::require_tokens).
    #[cfg(feature = "tokens")]
    #[error("container {id} has no token, and this node requires one")]
    #[non_exhaustive]
    TokenRequired {
        /// The container.
        id: ContainerId,
    },
    /// The node has no keys to check a token with.
    #[cfg(feature = "tokens")]
    #[error("this node has no keys to check a token with")]
    #[non_exhaustive]
    NoKeys,
    /// The token does not hold.
    #[cfg(feature = "tokens")]
    #[error(transparent)]
    Token(#[from] crate::tokens::TokenError),
    /// A token admits its container once.
    #[cfg(feature = "tokens")]
    #[error("the token of container {id} has been used before")]
    #[non_exhaustive]
    TokenSpent {
        /// The container.
        id: ContainerId,
    },
}

/// Why a guaranteed container was not let in to wait.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AdmitError {
    /// The id is in use.
    #[error("container {id} is already on this node")]
    #[non_exhaustive]
    Duplicate {
        /// The container.
        id: ContainerId,
    },
    /// It would not fit even on the idle node.
    #[error("container {id} is larger than the node: {shortfall}")]
    #[non_exhaustive]
    TooLarge {
        /// The container.
        id: ContainerId,
        /// The first type that is short.
        shortfall: Shortfall,
    },
    /// The guaranteed containers must add up to a `Resource`.
    #[error("container {id} takes the node's guaranteed total past 64 bits")]
    #[non_exhaustive]
    Overflow {
        /// The container.
        id: ContainerId,
    },
}

/// Why a container could not be recorded as running.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AdoptError {
    /// It could not even have waited here.
    #[error(transparent)]
    Refused(#[from] AdmitError),
    /// The resources are in use.
    #[error("container {id} does not fit now: {shortfall}")]
    #[non_exhaustive]
    NoRoom {
        /// The container.
        id: ContainerId,
        /// The first type that is short.
        shortfall: Shortfall,
    },
}

/// Why no set of victims makes room for a guaranteed container.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PreviewError {
    /// It would not fit even on the idle node.
    #[error("larger than the node: {shortfall}")]
    #[non_exhaustive]
    TooLarge {
        /// The first type that is short.
        shortfall: Shortfall,
    },
    /// It must wait for guaranteed containers to end.
    #[error("guaranteed containers leave too little: {shortfall}")]
    #[non_exhaustive]
    Guaranteed {
        /// The first type that is short.
        shortfall: Shortfall,
    },
    /// The amounts would fit, but the caller's test says no.
    #[error("the fit test fails even with every opportunistic container evicted")]
    #[non_exhaustive]
    FitTest,
}

/// Why a container could not be evicted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EvictError {
    /// There is no such container.
    #[error(transparent)]
    Unknown(#[from] UnknownContainer),
    /// It is guaranteed, has not started, or was evicted before.
    #[error("container {id} is {state}; only a running opportunistic one can be evicted")]
    #[non_exhaustive]
    NotEvictable {
        /// The container.
        id: ContainerId,
        /// Where it stands.
        state: ContainerState,
    },
}

/// Why a container could not become guaranteed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PromoteError {
    /// There is no such container.
    #[error(transparent)]
    Unknown(#[from] UnknownContainer),
    /// It has been told to stop.
    #[error("container {id} has been evicted")]
    #[non_exhaustive]
    Evicted {
        /// The container.
        id: ContainerId,
    },
    /// The room is promised to others.
    #[error("guaranteed containers leave too little for container {id}: {shortfall}")]
    #[non_exhaustive]
    Guaranteed {
        /// The container.
        id: ContainerId,
        /// The first type that is short.
        shortfall: Shortfall,
    },
}

/// Why a container could not become opportunistic.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DemoteError {
    /// There is no such container.
    #[error(transparent)]
    Unknown(#[from] UnknownContainer),
    /// It has not started, and the queue has no place for it.
    #[error("container {id} finds the queue full, at its limit of {limit}")]
    #[non_exhaustive]
    Full {
        /// The container.
        id: ContainerId,
        /// How many containers may wait.
        limit: usize,
    },
}
