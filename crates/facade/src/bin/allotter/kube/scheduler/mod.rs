//! Decides what to bind, evict and explain, with the library's `Cluster` and `Queue`. It does no I/O and reads no clock.
//!
//! The pods are the truth. Each that holds room or waits is in one [`Group`], which is one job of the library. When a pod
//! changes, its gang's groups are dissolved and formed again.

mod arrange;
mod claims;
mod eligibility;
mod eviction;
mod explain;
mod feed;
mod gangs;
mod inventory;
mod mirror;
mod outbox;
mod pass;
mod requests;
mod rules;
mod stores;
mod tenants;
#[cfg(test)]
mod tests;
mod tracked;
mod watched;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use allotter::cluster::Allocation;
use allotter::placement::Site;
use allotter::queue::Policy;
use allotter::{Cluster, JobId, NodeId, Placement, Queue, Schema, Time};
pub(super) use claims::Target;
use claims::Writes;
use eligibility::Eligibility;
use explain::Sweep;
use feed::{LineKey, Waiting};
use outbox::Outbox;
pub(super) use outbox::{Action, Outcome, Verb};
use rules::Admitted;
pub(super) use rules::{Rules, Tenancy};
pub(super) use stores::Source;
use stores::Stores;
pub(super) use tenants::TenantFigures;
use tracked::Tracked;
pub(super) use watched::Change;

use super::objects::{Gang, Needs, Node};
use crate::policies::{OrderName, PlacementName};

pub(super) struct Settings {
    /// The `schedulerName` of its pods.
    pub(super) name: String,
    pub(super) policy: Policy,
    pub(super) order: OrderName,
    pub(super) placement: PlacementName,
    /// Kubernetes' name for what the files call `gpu`.
    pub(super) gpu_resource: String,
    /// The driver whose devices are that too.
    pub(super) gpu_driver: String,
}

/// It rises with a pod's creation, so that it orders pods of one priority. A group has that of its oldest pod.
type PodId = JobId;

pub(super) struct Scheduler {
    settings: Rc<Settings>,
    rules: Rules,
    now: Time,

    nodes: BTreeMap<String, Rc<Node>>,
    pods: HashMap<PodId, Tracked>,
    by_uid: HashMap<String, PodId>,
    pods_seen: u64,
    /// One copy of each.
    needs: HashSet<Rc<Needs>>,
    gangs: HashMap<Gang, BTreeSet<PodId>>,
    /// While a list comes in, the names and uids that it has yet to confirm.
    unconfirmed_nodes: Option<HashSet<String>>,
    unconfirmed_pods: Option<HashSet<String>>,
    stores: Stores,

    changes: Changes,
    model: Model,
    sweep: Sweep,
    outbox: Outbox,
    writes: Writes,
}

/// What the model has yet to take in.
#[derive(Default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each is a kind of change, and any may come together"
)]
struct Changes {
    nodes: BTreeSet<String>,
    pods: BTreeSet<PodId>,
    gangs: BTreeSet<Gang>,
    groups: BTreeSet<JobId>,
    /// The uids of the Jobs whose deadlines have changed.
    jobs: HashSet<String>,
    /// Whether all promises must be withdrawn, and their victims counted afresh.
    withdraws_promises: bool,
    has_new_rules: bool,
    /// Those of which anything may have changed.
    sources: BTreeSet<Source>,
    /// Whether the pods that wait for their claims must be looked at.
    has_new_claims: bool,
    /// Whether a pod has left or a node has changed.
    may_have_room: bool,
    /// Where a pod that was no victim has left or changed.
    freed_nodes: BTreeSet<String>,
}

/// The library's view of the nodes and pods.
struct Model {
    cluster: Cluster,
    queue: Queue,
    placement: Placement,
    /// How many pods the placement has learned from.
    sampled: usize,
    /// The cluster's types, and then the others that nodes have had.
    schema: Schema,
    eligibility: Eligibility,
    reservations: Admitted,

    groups: HashMap<JobId, Group>,
    /// The waiting groups, but for those behind another in a line.
    waiting: BTreeSet<JobId>,
    /// Waiting pods that are alike, and have host ports, claims or rules about their peers. Each that starts may take nodes from the rest, so only the first
    /// is in the queue.
    lines: HashMap<LineKey, BTreeSet<JobId>>,
    /// The waiting groups whose requests must be made again.
    outdated: BTreeSet<JobId>,
    /// Those whose nodes are found pod by pod.
    arranged: BTreeSet<JobId>,
    /// The labels of nodes that gangs keep to, which are levels of the cluster.
    levels: BTreeSet<String>,
    promised: BTreeSet<JobId>,
    stopping: BTreeSet<JobId>,
    /// The pods of stopping groups that have yet to be evicted, and for whom.
    victims: BTreeMap<PodId, JobId>,
    /// When groups must be formed again.
    timers: BTreeSet<(Time, JobId)>,
    /// Nodes whose pods ask for more than they have, and so are counted as less than they ask.
    overfull: HashSet<NodeId>,
    /// Pods on nodes that are not there.
    strays: BTreeSet<PodId>,
    needs_purge: bool,
    needs_schedule: bool,
    next_wake: Time,
    next_tidy: Time,
}

/// The pods of one job.
struct Group {
    /// By part of its request.
    pods: Vec<Vec<PodId>>,
    stage: Stage,
    timer: Option<Time>,
}

enum Stage {
    Waiting(Box<Waiting>),
    /// It has room once its victims have left.
    Promised,
    Placed,
    /// It is a victim.
    Stopping,
}

impl Scheduler {
    pub(super) fn new(settings: Rc<Settings>, rules: Rules, now: Time) -> Self {
        Self {
            model: Model::new(&settings, &rules, now),
            stores: Stores::new(settings.gpu_resource.clone()),
            writes: Writes::default(),
            settings,
            rules,
            now,
            nodes: BTreeMap::new(),
            pods: HashMap::new(),
            by_uid: HashMap::new(),
            pods_seen: 0,
            needs: HashSet::new(),
            gangs: HashMap::new(),
            unconfirmed_nodes: Some(HashSet::new()),
            unconfirmed_pods: Some(HashSet::new()),

            changes: Changes { has_new_rules: true, ..Changes::default() },
            sweep: Sweep::default(),
            outbox: Outbox::default(),
        }
    }

    pub(super) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Builds the model afresh, for the two things that a cluster cannot change: its time going back, and its types.
    fn start_over(&mut self) {
        let mut old =
            std::mem::replace(&mut self.model, Model::new(&self.settings, &self.rules, self.now));
        if let Some((new, old)) = self.model.queue.run_times_mut().zip(old.queue.run_times_mut()) {
            std::mem::swap(new, old);
        }
        self.pods.values_mut().for_each(|tracked| tracked.start_over(self.now));
        self.changes = Changes {
            nodes: self.nodes.keys().cloned().collect(),
            pods: self.pods.keys().copied().collect(),
            has_new_rules: true,
            sources: std::mem::take(&mut self.changes.sources),
            ..Changes::default()
        };
        self.sweep = Sweep::default();
        self.outbox.hurry(self.now);
    }
}

impl Model {
    fn new(settings: &Settings, rules: &Rules, now: Time) -> Self {
        let mut cluster = Cluster::new(rules.schema());
        cluster.advance(now).ok();
        let queue = Queue::new(settings.policy);
        Self {
            queue: match settings.order {
                OrderName::Arrival => {
                    queue.with_order(|request| (request.priority(), request.job()))
                }
                OrderName::ShortFirst => queue.with_short_first(),
            },
            placement: settings.placement.build(&cluster, []),
            sampled: 0,
            schema: rules.schema(),
            cluster,
            eligibility: Eligibility::default(),
            reservations: Admitted::default(),
            groups: HashMap::new(),
            waiting: BTreeSet::new(),
            lines: HashMap::new(),
            outdated: BTreeSet::new(),
            arranged: BTreeSet::new(),
            levels: BTreeSet::new(),
            promised: BTreeSet::new(),
            stopping: BTreeSet::new(),
            victims: BTreeMap::new(),
            timers: BTreeSet::new(),
            overfull: HashSet::new(),
            strays: BTreeSet::new(),
            needs_purge: false,
            needs_schedule: false,
            next_wake: now,
            next_tidy: now,
        }
    }

    fn node_id(&self, name: &str) -> Option<NodeId> {
        self.cluster.find_node(name).map(allotter::node::Node::id)
    }

    fn set_timer(&mut self, job: JobId, time: Option<Time>) {
        let Some(group) = self.groups.get_mut(&job) else { return };
        if let Some(old) = std::mem::replace(&mut group.timer, time) {
            self.timers.remove(&(old, job));
        }
        self.timers.extend(time.map(|time| (time, job)));
    }
}

impl Group {
    /// Each pod with its site.
    fn sites<'a>(&'a self, allocation: &'a Allocation) -> impl Iterator<Item = (PodId, &'a Site)> {
        let mut parts: Vec<_> = self.pods.iter().map(|pods| pods.iter()).collect();
        allocation.sites().iter().map(move |site| {
            (*parts[site.part()].next().expect("a part has a site for each of its pods"), site)
        })
    }

    fn members(&self) -> impl Iterator<Item = PodId> + Clone {
        self.pods.iter().flatten().copied()
    }
}
