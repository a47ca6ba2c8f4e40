//! Visiting a list of nodes in turn or at random, without shuffling it.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::Rng;

use crate::{NodeId, WaitReason};

/// Steps round a list. The stride shares no factor with the length, so any `len` steps in a row
/// visit every node once: a search that finds nothing has proved that there is nothing.
#[derive(Clone, Copy, Default)]
pub(super) struct Walk {
    position: usize,
    stride: usize,
}

impl Walk {
    /// Visits `len` nodes in their order from a random start.
    pub(super) fn in_turn(len: usize, random: &mut ChaCha8Rng) -> Self {
        Self { position: below(len, random), stride: 1 }
    }

    /// Visits `len` nodes, at least one, from a random start by a random stride.
    pub(super) fn at_random(len: usize, random: &mut ChaCha8Rng) -> Self {
        loop {
            // Half of all strides are even, and an even length rules them out.
            let stride = (below(len, random) + 1) | usize::from(len.is_multiple_of(2));
            if coprime(stride, len) {
                return Self { position: below(len, random), stride: stride % len };
            }
        }
    }

    pub(super) fn is_in_turn(self) -> bool {
        self.stride == 1
    }

    /// Carries on in a list that may have shrunk.
    pub(super) fn fit_to(&mut self, len: usize) {
        self.position %= len;
    }

    #[inline]
    pub(super) fn next(&mut self, members: &[NodeId]) -> NodeId {
        let node = members[self.position];
        self.position += self.stride;
        self.position -= if self.position >= members.len() { members.len() } else { 0 };
        node
    }
}

/// The walk that all asks for one partition share, so that none retraces another's steps.
#[derive(Clone, Default)]
pub(super) struct PartitionWalk {
    pub(super) walk: Walk,
    /// The heartbeat that last used it; 0 for none.
    pub(super) heartbeat: u64,
    /// Why, in that heartbeat, no node can take a container of any size.
    pub(super) closed: Option<WaitReason>,
}

/// Lists are shorter than 2^32, and the bias of at most `bound` in 2^32 does no harm.
fn below(bound: usize, random: &mut ChaCha8Rng) -> usize {
    ((u64::from(random.next_u32()) * bound as u64) >> 32) as usize
}

/// Stein's algorithm, which needs no division. One of the two must be odd, and neither 0.
fn coprime(a: usize, b: usize) -> bool {
    let (mut a, mut b) = (a >> a.trailing_zeros(), b >> b.trailing_zeros());
    while a != b {
        let difference = a.abs_diff(b);
        (a, b) = (a.min(b), difference >> difference.trailing_zeros());
    }
    a == 1
}
