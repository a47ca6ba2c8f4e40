//! The allocator: its options, and the rounds of a heartbeat.

mod placements;
mod score;
mod search;
mod walk;

use std::fmt;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
#[cfg(feature = "tokens")]
use resource_types::Span;
use resource_types::{Limits, Time};

use self::placements::Placements;
use self::score::Scorer;
use self::search::{Progress, Search};
use self::walk::PartitionWalk;
#[cfg(feature = "tokens")]
use crate::tokens::Keyring;
use crate::{Application, Container, ContainerId, Locality, Nodes, WaitReason};

/// How to choose among the nodes of a rack or a partition.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "snake_case"))]
#[non_exhaustive]
pub enum Selection {
    /// The partition's nodes take turns, from one heartbeat to the next, starting at a random one.
    #[default]
    Even,
    /// Any node, at random.
    Random,
    /// The least loaded of a random sample. A node's load is what it last reported, plus what this
    /// allocator has placed there since.
    ///
    /// An ask's containers share one sample of the partition, which does better than a sample each.
    ///
    /// A [timed report](Nodes::update) counts for less the more containers have arrived on a node
    /// since, on average, and chance decides the rest. So allocators do not rush to the nodes that
    /// looked idle long ago, and on a very old view this is [`Random`](Self::Random).
    LeastLoaded {
        /// How many nodes to look at for each container; 0 counts as 1. Two is usual: a larger
        /// sample makes allocators with the same untimed reports rush to the same nodes.
        samples: u32,
    },
    /// Like [`LeastLoaded`](Self::LeastLoaded), by [expected wait](crate::LoadReport::with_wait),
    /// which tells a queue of short tasks from one of long tasks. Nodes that report no wait come
    /// last, by load.
    ShortestWait {
        /// How many nodes to look at for each container; 0 counts as 1.
        samples: u32,
    },
}

/// Places applications' containers on nodes, without asking the nodes or any other allocator.
///
/// Any number can work at once, each with its own issuer number and its own view of the cluster.
/// If it goes by load, or nodes have queue limits, it keeps 8 bytes a node for what it has placed there
/// since the last report. A view that is no clone of the one before counts as a report from every node.
///
/// ```
/// use opportunistic::{Allocator, Application, Ask, AskKey, NodeSpec, Nodes, Resource, Time};
///
/// let nodes: Nodes = ["a", "b"].map(|host| NodeSpec::new(host, Resource::new(8192, 4))).into_iter().collect();
/// let mut application = Application::new("ada");
/// application.ask(Ask::new(AskKey::default(), Resource::new(1024, 1), 2));
///
/// let mut containers = Vec::new();
/// Allocator::new(0, 42).heartbeat(&mut application, &nodes, Time::ZERO, &mut containers);
/// assert!(application.is_satisfied() && containers[0].node() != containers[1].node());
/// ```
#[derive(Clone)]
pub struct Allocator {
    issuer: u32,
    limits: Limits,
    selection: Selection,
    per_heartbeat: u32,
    per_round: u32,
    per_host: u32,
    #[cfg(feature = "tokens")]
    signing: Option<(Keyring, Span)>,

    random: ChaCha8Rng,
    /// How many containers were placed, by `Locality`. The sum is the next sequence number.
    placed: [u64; 3],
    placements: Placements,
    /// By partition.
    walks: Vec<PartitionWalk>,

    // Scratch space for one heartbeat, kept so that the next does not allocate.
    progress: Vec<Progress>,
    unfinished: Vec<usize>,
}

impl Allocator {
    /// An allocator whose container ids carry `issuer`, which no other allocator may use.
    ///
    /// Its choices follow from `issuer` and `seed` together, so allocators can share a seed.
    pub fn new(issuer: u32, seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(issuer.into());
        Self {
            issuer,
            limits: Limits::new(),
            selection: Selection::default(),
            per_heartbeat: u32::MAX,
            per_round: 1,
            per_host: 1,
            #[cfg(feature = "tokens")]
            signing: None,
            random,
            placed: [0; 3],
            placements: Placements::default(),
            walks: Vec::new(),
            progress: Vec::new(),
            unfinished: Vec::new(),
        }
    }

    /// Clamps every size to `limits`. By default sizes are given as asked.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Chooses nodes by `selection`. The default is [`Selection::Even`].
    #[must_use]
    pub fn with_selection(self, selection: Selection) -> Self {
        Self { selection, ..self }
    }

    /// Places at most `cap` containers in a heartbeat. By default there is no cap.
    #[must_use]
    pub fn with_max_per_heartbeat(self, cap: u32) -> Self {
        Self { per_heartbeat: cap, ..self }
    }

    /// Places at most `cap` containers for a key before the next key's turn. The default is 1.
    #[must_use]
    pub fn with_max_per_round(self, cap: u32) -> Self {
        Self { per_round: cap, ..self }
    }

    /// Once a host has had `cap` containers in a heartbeat, it gets more only as a wanted host.
    /// The default is 1, which is what spreads them.
    #[must_use]
    pub fn with_max_per_host(self, cap: u32) -> Self {
        Self { per_host: cap, ..self }
    }

    /// Gives each container a token, signed with the newest of `keys`, that expires `lifetime`
    /// after its heartbeat.
    #[cfg(feature = "tokens")]
    #[must_use]
    pub fn with_tokens(self, keys: Keyring, lifetime: Span) -> Self {
        Self { signing: Some((keys, lifetime)), ..self }
    }

    /// The keys that it signs with, to [roll](Keyring::roll) them.
    #[cfg(feature = "tokens")]
    pub fn keys_mut(&mut self) -> Option<&mut Keyring> {
        self.signing.as_mut().map(|(keys, _)| keys)
    }

    /// The number in its container ids.
    pub fn issuer(&self) -> u32 {
        self.issuer
    }

    /// How many containers it has placed at `locality`, in all heartbeats.
    pub fn placed(&self, locality: Locality) -> u64 {
        self.placed[locality as usize]
    }

    /// Places what it can of the application's asks, and replaces the contents of `containers`
    /// with the result. The rest stays [outstanding](Application::outstanding), with a reason.
    ///
    /// Keys are served in rounds, lowest first. Each container goes to a node of its partition that
    /// is large enough, below its queue limit and not blacklisted: a wanted host, else a host in a
    /// wanted rack, else any. `now` gives the age of reports and the expiry of tokens.
    ///
    /// The cost is O(a log a) for a asks, plus O(1) for each container, wanted host or rack, and
    /// node passed over. It does not depend on the size of the cluster unless most of its nodes are
    /// unusable. Once the buffers have grown it does not allocate.
    pub fn heartbeat(
        &mut self,
        application: &mut Application,
        nodes: &Nodes,
        now: Time,
        containers: &mut Vec<Container>,
    ) {
        containers.clear();
        self.start(application, nodes);
        self.serve_rounds(application, nodes, now, containers);
        application.finish_heartbeat();

        #[cfg(feature = "tokens")]
        if let Some((keys, lifetime)) = &self.signing {
            let expiry = now.saturating_add(*lifetime);
            for Container { id, node, size, token, .. } in containers {
                let host = &nodes.topology.sites[node.index()].host;
                *token = Some(keys.issue(*id, host, size, &application.user, expiry));
            }
        }
    }

    fn start(&mut self, application: &mut Application, nodes: &Nodes) {
        application.start_heartbeat();
        application.blacklist.resolve(&nodes.topology);
        self.placements.start_heartbeat(nodes);
        if self.walks.len() < nodes.topology.partitions.end() {
            self.walks.resize_with(nodes.topology.partitions.end(), PartitionWalk::default);
        }
        if self.progress.len() < application.asks.len() {
            self.progress.resize_with(application.asks.len(), Progress::default);
        }
        for (ask, progress) in application.asks.iter_mut().zip(&mut self.progress) {
            progress.restart(&ask.ask, &self.limits, &nodes.topology);
            // This reason stands unless the ask runs out of nodes first.
            ask.reason = WaitReason::Capped;
        }
        self.unfinished.clear();
        self.unfinished.extend(0..application.asks.len());
    }

    /// `None` if loads do not count.
    fn scorer(&mut self, nodes: &Nodes, now: Time) -> Option<Scorer> {
        let (samples, by_wait) = match self.selection {
            Selection::LeastLoaded { samples } => (samples.max(1), false),
            Selection::ShortestWait { samples } => (samples.max(1), true),
            Selection::Even | Selection::Random => return None,
        };
        let salt = if nodes.last_reports.is_empty() { 0 } else { self.random.next_u64() };
        Some(Scorer { samples, by_wait, now, salt })
    }

    fn serve_rounds(
        &mut self,
        application: &mut Application,
        nodes: &Nodes,
        now: Time,
        containers: &mut Vec<Container>,
    ) {
        let mut search = Search {
            scorer: self.scorer(nodes, now),
            nodes,
            blacklist: &application.blacklist,
            selection: self.selection,
            per_host: self.per_host,
            budget: self.per_heartbeat,
            placements: &mut self.placements,
            walks: &mut self.walks,
            random: &mut self.random,
        };
        // A round either places a container or finishes every ask, so the rounds end.
        while search.budget.min(self.per_round) > 0 && !self.unfinished.is_empty() {
            let (mut turn, mut quota) = (None, 0);
            self.unfinished.retain(|&index| {
                let (ask, progress) = (&mut application.asks[index], &mut self.progress[index]);
                if turn.replace(ask.ask.key) != Some(ask.ask.key) {
                    quota = self.per_round;
                }
                while quota.min(search.budget).min(ask.left) > 0 {
                    let (node, locality) = match search.place(ask, progress) {
                        Ok(found) => found,
                        Err(reason) => {
                            ask.reason = reason;
                            return false;
                        }
                    };
                    // Unlike `push`, this builds the container in place.
                    containers.resize_with(containers.len() + 1, || Container {
                        id: ContainerId::new(self.issuer, self.placed.iter().sum()),
                        node,
                        key: ask.ask.key,
                        asked: ask.ask.size.clone(),
                        size: progress.size.clone(),
                        locality,
                        #[cfg(any(feature = "tokens", feature = "serde"))]
                        token: None,
                    });
                    self.placed[locality as usize] += 1;
                    quota -= 1;
                }
                ask.left > 0
            });
        }
    }
}

impl fmt::Debug for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Allocator")
            .field("issuer", &self.issuer)
            .field("limits", &self.limits)
            .field("selection", &self.selection)
            .field("per_heartbeat", &self.per_heartbeat)
            .field("per_round", &self.per_round)
            .field("per_host", &self.per_host)
            .field("placed", &self.placed)
            .finish_non_exhaustive()
    }
}

/// Runs one [heartbeat](Allocator::heartbeat) for each allocator, application and buffer, on the
/// threads of the current rayon pool.
///
/// They share nothing but the view, so the answers are those of a plain loop, on any number of threads.
#[cfg(feature = "rayon")]
pub fn par_heartbeat(
    schedulers: &mut [(Allocator, Application, Vec<Container>)],
    nodes: &Nodes,
    now: Time,
) {
    use rayon::prelude::*;

    schedulers.par_iter_mut().for_each(|(allocator, application, containers)| {
        allocator.heartbeat(application, nodes, now, containers);
    });
}
