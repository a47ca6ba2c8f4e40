//! Which node and devices a container gets.

mod cache;
mod fgd;
mod find;
mod frag;
mod mix;
mod parts;
mod ranking;
mod runs;
mod scorer;
mod search;
mod selections;
mod site;
mod sorted;
mod tally;
mod tasks;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::sync::Arc;

use find::Index;
pub(crate) use find::Query;
pub(crate) use mix::Mix;
#[cfg(feature = "sim")]
pub(crate) use mix::slivers;
use opportunistic::NodeId;
pub(crate) use parts::{Bin, Misfit, fit_parts};
pub(crate) use runs::Listing;
pub(crate) use scorer::share;
pub use scorer::{Candidate, Scorer};
pub(crate) use search::{Access, Reach};
pub use site::Site;
#[cfg(feature = "serde")]
pub(crate) use site::as_list;
pub(crate) use site::{Sites, by_node};
use sorted::Order;
pub(crate) use tasks::on_fewest_nodes;

use crate::node::Node;
use crate::request::Request;

/// A [`Scorer`], and an index that spares it from scoring every node for every decision.
///
/// First fit and best fit keep the nodes sorted by what they have free, which serves every request in
/// about O(log n). For other scorers the index keeps the nodes' scores for each shape of request (its size,
/// devices and eligible nodes), up to 256 MB. A decision scores again only the nodes that changed since that
/// shape was last placed, so its cost grows with the number of shapes in use and not with the cluster. A new
/// shape scores each distinct node state once. The answer is always that of scoring every node.
///
/// For a job that keeps to a domain, the index counts each domain's room, and only the nodes of the tightest are
/// scored. A job of several parts has the nodes ranked once for each part, and fills them in that order.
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
    index: Option<Index>,
    order: Option<Order>,
    /// If it chooses as Slurm does, how that lists each node.
    listings: Option<Arc<[Listing]>>,
    scratch: BinaryHeap<Reverse<(i64, NodeId)>>,
}

impl Placement {
    /// Places by the caller's own scorer. `name` labels it.
    pub fn new(name: &str, scorer: impl Scorer + 'static) -> Self {
        Self {
            name: name.into(),
            scorer: Arc::new(scorer),
            index: Some(Index::default()),
            order: None,
            listings: None,
            scratch: BinaryHeap::new(),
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
        Self { order: Some(Order::FirstFit), ..Self::new("first-fit", scorer::FirstFit) }
    }

    /// Slurm's choice. Nodes with room whose ids follow each other are a *run*. A job takes the run with the least free CPU that holds it,
    /// and fills its nodes in order, or takes the tightest if one will do. Where no run holds it, it begins with the largest.
    ///
    /// It compares the first nodes that hold the job and the next 32 that have room, and is first fit for a job of several parts.
    pub fn slurm() -> Self {
        Self::slurm_with([].into())
    }

    /// Like [`Self::slurm`], for nodes that have these weights and neighbours, by id.
    pub(crate) fn slurm_with(listings: Arc<[Listing]>) -> Self {
        Self { name: "slurm".into(), listings: Some(listings), ..Self::first_fit() }
    }

    /// The node left with the least CPU and GPU, each over the largest node's, and its tightest devices. A container
    /// that needs no device goes to a node with no whole device free, if one has room.
    pub fn best_fit() -> Self {
        Self { order: Some(Order::BestFit), ..Self::new("best-fit", scorer::BestFit) }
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
            return Self { name: "frag".into(), ..Self::best_fit() };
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

    /// A copy for another cluster, on which its index would be of no use.
    pub(crate) fn fresh(&self) -> Self {
        let (name, scorer, index) = (
            self.name.clone(),
            Arc::clone(&self.scorer),
            self.index.as_ref().map(|_| Index::default()),
        );
        let (order, listings) = (self.order, self.listings.clone());
        Self { name, scorer, order, listings, index, scratch: BinaryHeap::new() }
    }

    /// Its name, such as `best-fit`.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Debug for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Placement").field(&self.name).finish()
    }
}
