//! Turning what the watches show into rows. It does no I/O and reads no clock.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use allotter::request::SLOTS_PER_DEVICE;
use allotter::{Span, Time};
use serde::{Deserialize, Serialize};

use super::features::{self, Features};
use super::row::{Ending, Row, Size};
use crate::kube::objects::{ClaimKind, Controller, GroupKind, Origin, Phase, Pod, PodObject};
use crate::kube::rules::unallocated_gpus;
use crate::kube::settings::Tenancy;
use crate::kube::watched::{Change, GpuUse, Source, Stores, resolve};

/// The sources that bear on a row.
const SOURCES: [Source; 8] = [
    Source::Jobs,
    Source::PodGroups,
    Source::Workloads,
    Source::PluginsGroups,
    Source::VolcanoGroups,
    Source::DeviceClaims,
    Source::DeviceClasses,
    Source::Slices,
];

const UNSEEN: &str =
    "some pods went while nothing was recording, and are taken to have ended when that was noticed";

/// What a recorder must know to go on where another has stopped.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Progress {
    /// By uid, the rows that have not been [closed](Recorder::close_ended).
    pub(super) rows: BTreeMap<String, Row>,
    /// The uids of the pods whose rows have been closed, and of which the API server may tell again.
    closed: BTreeSet<String>,
    /// The newest resource version of a pod that has been taken in.
    pub(super) version: Option<u64>,
    /// The present run of each gang that has open rows: its name, and how many pods it has had. The keys are gangs as JSON.
    runs: BTreeMap<String, (String, usize)>,
    /// The labels that some pod has selected nodes by.
    keys: BTreeSet<String>,
    /// How many pods have been seen to be created in each recent second.
    arrivals: BTreeMap<Time, u64>,
}

pub(super) struct Recorder {
    pub(super) stores: Stores,
    pub(super) progress: Progress,
    /// Sentences that say what is left out of the record, each once.
    pub(super) omissions: BTreeSet<&'static str>,
    tenancy: Option<Tenancy>,
    features: Features,
    /// By uid, the pods that have not ended, or whose rows do not show that yet.
    pods: HashMap<String, Seen>,
    /// The uids of the pods that have changed since their rows were made, in the order of that.
    changed: Vec<String>,
    /// While a list of pods comes in, the uids that it has yet to confirm.
    unconfirmed: Option<HashSet<String>>,
    /// The pods that are gone. If only a list has shown that, a watch from `version` would tell of them again, until that has moved on.
    vanished: Vec<String>,
    /// The pods of which no watch will tell again.
    forgettable: Vec<String>,
}

struct Seen {
    pod: Pod,
    is_gone: bool,
}

/// When a pod ended, supposing that it has. It `is_new` if it has not been seen before.
fn end_of(pod: &Pod, is_new: bool, now: Time) -> Time {
    let removed = pod.leaves_by.map_or(now, |time| time.min(now));
    match pod.phase {
        // One that was evicted or never admitted has no container's end, and may have been over for days.
        Phase::Succeeded | Phase::Failed => pod.finished.unwrap_or(if is_new {
            pod.changed.unwrap_or(pod.created)
        } else {
            removed
        }),
        Phase::Ready | Phase::Unready => removed,
    }
}

impl Recorder {
    pub(super) fn new(stores: Stores, tenancy: Option<Tenancy>, progress: Progress) -> Self {
        Self {
            stores,
            progress,
            omissions: BTreeSet::new(),
            tenancy,
            features: Features::default(),
            pods: HashMap::new(),
            changed: Vec::new(),
            unconfirmed: Some(HashSet::new()),
            vanished: Vec::new(),
            forgettable: Vec::new(),
        }
    }

    pub(super) fn handle_pod(&mut self, change: Change<PodObject>, now: Time) {
        let (object, is_gone) = match change {
            Change::Put(object) => (object, false),
            Change::Gone(object) => (object, true),
            Change::Listing => {
                self.omissions.extend(self.unconfirmed.is_none().then_some("the watch of the pods was broken for too long, so pods that came and went meanwhile may be missing"));
                let known =
                    self.progress.rows.keys().chain(&self.progress.closed).chain(self.pods.keys());
                return self.unconfirmed = Some(known.cloned().collect());
            }
            Change::Listed => {
                return self
                    .unconfirmed
                    .take()
                    .into_iter()
                    .flatten()
                    .for_each(|uid| self.vanish(uid, now));
            }
            Change::Failed(_) => return,
        };
        let pod = Pod::new(*object, None, &self.stores.gpu_resource);
        self.progress.version = self.progress.version.max(pod.version.parse().ok());
        match &mut self.unconfirmed {
            Some(uids) => drop(uids.remove(&pod.uid)),
            None => self.forgettable.append(&mut self.vanished),
        }
        if self.progress.closed.contains(&pod.uid) {
            return self.vanished.extend(is_gone.then_some(pod.uid));
        }
        self.changed.push(pod.uid.clone());
        self.pods.insert(pod.uid.clone(), Seen { pod, is_gone });
    }

    /// Nobody has seen the pod go, so it is taken to have gone now.
    fn vanish(&mut self, uid: String, now: Time) {
        if let Some(seen) = self.pods.get_mut(&uid) {
            seen.is_gone = true;
            self.omissions.insert(UNSEEN);
            self.changed.push(uid);
            return;
        }
        if let Some(row) = self.progress.rows.get_mut(&uid).filter(|row| row.end.is_none()) {
            row.end = Some((now.max(row.start.unwrap_or(row.submit)), Ending::Cancelled));
            self.omissions.insert(UNSEEN);
        }
        self.vanished.push(uid);
    }

    /// Brings the rows up to date, and returns whether they are. They are not while a list is awaited.
    pub(super) fn update(&mut self, now: Time) -> bool {
        for uid in &self.changed {
            let Some(Seen { pod, .. }) = self.pods.get_mut(uid) else { continue };
            resolve(pod, pod.node.is_some(), None, &self.stores);
            Source::used_by(pod)
                .filter(|source| SOURCES.contains(source))
                .for_each(|source| self.stores.want(source));
        }
        if self.unconfirmed.is_some()
            || !self.stores.has_all_nodes()
            || self.stores.awaited().next().is_some()
        {
            return false;
        }
        if self.stores.take_news().has_nodes() {
            self.features = Features::new(self.stores.nodes.objects.values().map(Rc::as_ref));
        }
        for uid in std::mem::take(&mut self.changed) {
            self.update_row(uid, now);
        }
        true
    }

    /// Has every row made again by the next update, since its Job, its claims or the nodes may have changed.
    pub(super) fn outdate_rows(&mut self) {
        self.changed.extend(self.pods.keys().cloned());
    }

    fn update_row(&mut self, uid: String, now: Time) {
        let Some(seen) = self.pods.remove(&uid) else { return };
        let (pod, is_gone) = (&seen.pod, seen.is_gone);
        // A kubelet reports a pod that it has stopped for a deletion as failed.
        let was_stopped = pod.leaves_by.is_some_and(|by| {
            pod.finished.is_none_or(|end| end.saturating_add(pod.needs.grace) >= by)
        });
        let ending = match pod.phase {
            Phase::Succeeded => Some(Ending::Completed),
            Phase::Failed if was_stopped => Some(Ending::Cancelled),
            Phase::Failed => Some(Ending::Failed),
            Phase::Ready | Phase::Unready => is_gone.then_some(Ending::Cancelled),
        };
        // The pods that every node has are part of the node, and no jobs.
        if pod.controller != Controller::Daemon {
            let known = self.progress.rows.remove(&uid);
            let is_new = known.is_none();
            let mut row = known.unwrap_or_else(|| self.new_row(pod));
            if row.end.is_none() {
                self.fill(&mut row, pod);
                let time = end_of(pod, is_new, now).max(row.start.unwrap_or(row.submit));
                row.end = ending.map(|ending| (time, ending));
                if row.end.is_some() && row.start.is_none() {
                    self.leave_run(&mut row);
                }
            }
            self.progress.rows.insert(uid.clone(), row);
            self.vanished.extend(is_gone.then(|| uid.clone()));
        }
        if ending.is_none() {
            self.pods.insert(uid, seen);
        }
    }

    /// Kubernetes gives whole seconds. The thousandths number the pods of one second, so that a replay keeps their order.
    fn new_row(&mut self, pod: &Pod) -> Row {
        let earlier =
            self.progress.arrivals.entry(pod.created).and_modify(|count| *count += 1).or_default();
        let tenant = self
            .tenancy
            .as_ref()
            .map_or(&*pod.namespace, |tenancy| tenancy.tenant_of(&pod.namespace));
        let submit = pod.created + Span::from_millis((*earlier).min(999));
        Row {
            id: pod.key(),
            tenant: tenant.to_owned(),
            submit,
            priority: pod.priority,
            ..Row::default()
        }
    }

    fn fill(&mut self, row: &mut Row, pod: &Pod) {
        if row.start.is_none() {
            row.limit = Some(pod.limit_with_grace()).filter(|&limit| limit < Span::MAX);
            row.is_opportunistic = pod.terms.is_opportunistic;
            // Any pod can name a reservation, so only one that `allotter kube` has sealed or has told to wait counts.
            let is_accepted = pod.explained.as_ref().is_some_and(|(reason, _)| reason == "Waiting");
            let terms = if pod.node.is_some() {
                pod.seal.as_ref()
            } else {
                is_accepted.then_some(&pod.terms)
            };
            row.reservation = terms
                .filter(|terms| !terms.is_opportunistic)
                .and_then(|terms| terms.reservation.clone());
            self.join_run(row, pod);
        }
        row.node.clone_from(&pod.node);
        row.start = pod
            .node
            .as_ref()
            .map(|_| pod.started.or(row.start).unwrap_or(pod.created).max(row.submit));
        // The claims of a pod that has ended may be gone.
        let mut size = Size::of(&pod.needs.amounts, &self.stores.gpu_resource);
        size.slots = size
            .slots
            .saturating_add(self.claimed_slots(pod))
            .max(if pod.node.is_some() { row.size.slots } else { 0 });
        row.size = size;
        let node = pod.node.as_ref().and_then(|node| self.stores.nodes.get(node)).map(Rc::as_ref);
        row.constraint =
            self.features.constraint(&pod.needs.constraints, node, &mut self.progress.keys);
        self.note_omissions(pod);
    }

    /// The first pods of a gang, up to its size, are one job. Replacements and further pods are jobs of their own.
    fn join_run(&mut self, row: &mut Row, pod: &Pod) {
        let Some(gang) = &pod.terms.gang else { return };
        let Some(key) =
            serde_json::to_string(gang).ok().filter(|key| row.gang.as_ref() != Some(key))
        else {
            return;
        };
        let of_group =
            || pod.terms.gang_size.or(self.stores.pod_group(gang).map(|group| group.size));
        let Some(size) =
            (if let GroupKind::Annotated(size) = gang.kind { Some(size) } else { of_group() })
        else {
            return;
        };
        let name = || format!("{}-{:.8}", gang.key(), pod.uid);
        let (name, count) = self.progress.runs.entry(key.clone()).or_insert_with(|| (name(), 0));
        (row.gang, row.run) = (Some(key), (*count < size && size > 1).then(|| name.clone()));
        *count += usize::from(*count < size);
    }

    /// A pod that never started leaves its place to its replacement.
    fn leave_run(&mut self, row: &mut Row) {
        let run =
            row.run.take().and(row.gang.as_ref()).and_then(|gang| self.progress.runs.get_mut(gang));
        if let Some((_, count)) = run {
            *count = count.saturating_sub(1);
        }
    }

    /// A claim that pods share counts for the first of them.
    fn claimed_slots(&self, pod: &Pod) -> u64 {
        let claims =
            pod.claims_of(ClaimKind::Device).filter(|claim| claim.origin != Origin::Scheduler);
        let claims = claims.filter_map(|claim| self.stores.device_claims.get(&claim.id.key));
        let own = claims
            .filter(|claim| claim.consumers.first().is_none_or(|first| first["uid"] == pod.uid));
        let GpuUse { cards, slices } = own
            .map(|claim| match claim.grants() {
                [] => unallocated_gpus(claim, &self.stores),
                grants => grants.iter().map(|grant| self.stores.inventory.gpus(grant)).sum(),
            })
            .sum();
        cards.saturating_add(slices)
    }

    fn note_omissions(&mut self, pod: &Pod) {
        let needs = &pod.needs;
        let is_recorded = |name: &str| {
            ["cpu", "memory", "pods", &self.stores.gpu_resource].contains(&name)
                || name.contains("/mig-")
        };
        let has_rules = !(needs.affinity.is_empty()
            && needs.anti_affinity.is_empty()
            && needs.spreads.is_empty()
            && needs.ports.is_empty());
        let omissions = [
            (
                !needs.amounts.iter().all(|(name, _)| is_recorded(name)),
                "resources other than CPUs, memory and GPUs are not recorded",
            ),
            (has_rules, "affinity between pods, spread and host ports are not recorded"),
            (
                !pod.claims.is_empty(),
                "it is not recorded which nodes a pod's volumes and devices allow",
            ),
            (
                pod.is_gated,
                "scheduling gates are not recorded, so a pod that has one seems ready to start",
            ),
            (
                pod.explained.as_ref().is_some_and(|(_, words)| words.contains("Too many pods")),
                "it is not recorded how many pods a node may have",
            ),
            (needs.topology.is_some(), "it is not recorded that a gang keeps to one domain"),
        ];
        self.omissions
            .extend(omissions.into_iter().filter(|&(applies, _)| applies).map(|(_, words)| words));
    }

    /// The cells of each node, less what its `DaemonSet`s take.
    pub(super) fn node_rows(&self) -> Vec<[String; 5]> {
        let (stores, mut sizes) = (&self.stores, BTreeMap::new());
        for (name, node) in &stores.nodes.objects {
            let mut size = Size::of(&node.allocatable, &stores.gpu_resource);
            let cards = u64::from(stores.inventory.card_count(name)) * u64::from(SLOTS_PER_DEVICE);
            size.slots =
                size.slots.max(if cards > 0 { cards } else { stores.inventory.slice_slots(name) });
            sizes.insert(name, (node, size));
        }
        for Seen { pod, .. } in
            self.pods.values().filter(|seen| seen.pod.controller == Controller::Daemon)
        {
            if let Some((_, size)) = pod.node.as_ref().and_then(|node| sizes.get_mut(node)) {
                *size = size.less(Size::of(&pod.needs.amounts, &stores.gpu_resource));
            }
        }
        let cells = |(name, (node, size)): (&String, (&Rc<_>, Size))| {
            let [cpus, memory, gpus] = size.cells(false);
            [name.clone(), cpus, memory, gpus, features::of_node(node, &self.progress.keys)]
        };
        sizes.into_iter().map(cells).collect()
    }

    /// Forgets the rows of the pods that have ended, once they are in the table for good.
    pub(super) fn close_ended(&mut self, now: Time) {
        let Progress { rows, closed, runs, arrivals, .. } = &mut self.progress;
        closed.extend(rows.extract_if(.., |_, row| row.end.is_some()).map(|(uid, _)| uid));
        for uid in self.forgettable.drain(..) {
            closed.remove(&uid);
        }
        let open: HashSet<_> = rows.values().filter_map(|row| row.gang.as_ref()).collect();
        runs.retain(|gang, _| open.contains(gang));
        arrivals.retain(|&second, _| now.saturating_since(second) < Span::MINUTE);
    }
}
