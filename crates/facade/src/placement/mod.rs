//! Which node and devices a container gets.

mod fgd;
mod frag;
mod mix;
mod ranking;
mod scorer;
mod search;

use std::fmt;
use std::sync::Arc;

use hashbrown::HashMap;
pub(crate) use mix::Mix;
#[cfg(feature = "sim")]
pub(crate) use mix::slivers;
use opportunistic::NodeId;
use ranking::{Ranking, Rebuild};
use resource_types::Resource;
pub use scorer::{Candidate, Scorer};
use search::Search;
pub use search::Site;
pub(crate) use search::{Reach, Sites};

use crate::node::{Fleet, Node};
use crate::request::{NodeSet, Request};

/// Up to so many nodes are quicker to score afresh than to look up.
const FEW_NODES: usize = 8;

/// The index starts over when it holds this many scores, which bounds it to about 256 MB.
const MOST_SCORES: usize = 1 << 23;

/// A [`Scorer`], and an index that spares it from scoring every node for every decision.
///
/// For each shape of request (its size, devices and eligible nodes) the index keeps the nodes'
/// scores. A decision scores again only the nodes that changed since that shape was last placed, so
/// its cost grows with the number of shapes in use and not with the cluster. A new shape scores each
/// distinct node state once. The answer is always that of scoring every node.
///
/// Keep one placement for each cluster; using it on another is correct, but starts the index over.
///
/// ```
/// use allotter::{Cluster, JobId, NodeSpec, Placement, Request, Resource};
///
/// let mut cluster = Cluster::new(allotter::schema());
/// cluster.add_node(NodeSpec::new("small", Resource::new(8, 1000)))?;
/// let large = cluster.add_node(NodeSpec::new("large", Resource::new(64, 1000)))?;
///
/// let mut most_memory = Placement::from_fn("most-memory", |candidate| {
///     -candidate.after().amounts().memory().cast_signed()
/// });
/// let request = Request::new(JobId::new(1), Resource::new(4, 500));
/// assert_eq!(cluster.propose(&request, &mut most_memory)?.sites()[0].node(), large);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Placement {
    name: Arc<str>,
    scorer: Arc<dyn Scorer>,
    /// `None` to score every node for every decision.
    index: Option<HashMap<IndexKey, Ranking>>,
    scratch: Ranking,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct IndexKey {
    size: Resource,
    devices: u32,
    eligible: Option<NodeSet>,
    reach: Reach,
}

impl Placement {
    /// Places by the caller's own scorer. `name` labels it.
    pub fn new(name: &str, scorer: impl Scorer + 'static) -> Self {
        Self {
            name: name.into(),
            scorer: Arc::new(scorer),
            index: Some(HashMap::new()),
            scratch: Ranking::default(),
        }
    }

    /// Places where `score` is lowest. It must keep to the rules for a [`Scorer`].
    pub fn from_fn(
        name: &str,
        score: impl Fn(&Candidate<'_>) -> i64 + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, scorer::Function(score))
    }

    /// The first node that fits, and its first devices that do.
    pub fn first_fit() -> Self {
        Self::new("first-fit", scorer::FirstFit)
    }

    /// The node left with the least CPU and GPU, each over the largest node's, and its tightest devices.
    pub fn best_fit() -> Self {
        Self::new("best-fit", scorer::BestFit)
    }

    /// The node left with the largest free share of its scarcest needed type, and its emptiest devices.
    pub fn spread() -> Self {
        Self::new("spread", scorer::Spread)
    }

    /// The place that least raises the devices which the node is expected to waste in the end: as slivers
    /// on cards, for lack of CPU or memory, and by taking a model that other requests depend on.
    ///
    /// It learns from `sample` how often each shape occurs; the order plays no part. With no devices in
    /// the sample it is [best fit](Self::best_fit). Setting it up takes some milliseconds.
    pub fn frag<'a>(
        nodes: impl IntoIterator<Item = &'a Node>,
        sample: impl IntoIterator<Item = &'a Request>,
    ) -> Self {
        let mix = Mix::new(nodes, sample);
        if mix.shapes.iter().all(|shape| shape.devices == 0) {
            return Self::new("frag", scorer::BestFit);
        }
        Self::new("frag", frag::Frag::new(mix))
    }

    /// Fragmentation gradient descent (Weng et al., USENIX ATC 2023): the place that least raises the free
    /// devices which the next request, drawn from the common shapes of `sample`, could not use.
    pub fn fgd<'a>(
        nodes: impl IntoIterator<Item = &'a Node>,
        sample: impl IntoIterator<Item = &'a Request>,
    ) -> Self {
        Self::new("fgd", fgd::Fgd::new(Mix::new(nodes, sample)))
    }

    /// Scores every node for every decision and keeps no index: slower, with the same answers.
    #[must_use]
    pub fn without_index(self) -> Self {
        Self { index: None, ..self }
    }

    /// Its name, such as `best-fit`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Finds sites among the `eligible` nodes. `usable` is a further test that the index cannot keep,
    /// asked only of nodes that would otherwise win.
    pub(crate) fn find(
        &mut self,
        fleet: &Fleet,
        request: &Request,
        reach: Reach,
        eligible: Option<&NodeSet>,
        usable: impl Fn(NodeId) -> bool,
    ) -> Option<Sites> {
        let search = Search { fleet, request, scorer: &*self.scorer, reach };
        let allows = |node| eligible.is_none_or(|nodes| nodes.contains(node));
        let score = |node: &Node| search.score(node);
        let Some(index) = self.index.as_mut().filter(|_| fleet.ids() > FEW_NODES) else {
            self.scratch.rebuild(fleet, Rebuild::Each, allows, score);
            return search.run(&mut self.scratch, usable);
        };
        if index.len() > MOST_SCORES / fleet.ids() {
            index.clear();
        }
        let shape = IndexKey {
            size: request.size().clone(),
            devices: request.devices(),
            eligible: eligible.cloned(),
            reach,
        };
        let ranking = index.entry(shape).or_default();
        // The scorers that name a strategy are cheaper to run than a node's state is to hash.
        let costly = reach == Reach::Free && self.scorer.strategy().is_none();
        ranking.update(
            fleet,
            if costly { Rebuild::EachState } else { Rebuild::Each },
            allows,
            score,
        );
        search.run(ranking, usable)
    }
}

impl fmt::Debug for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Placement").field(&self.name).finish()
    }
}
