//! The stored form of a queue.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

use hashbrown::HashSet;
use resource_types::Time;
use serde::{Deserialize, Serialize};

use super::backlog::{Pending, Progress, Rule};
use super::parking::state_of;
use super::waiting::{Standing, Waiting};
use super::{Decision, Policy, Queue};
use crate::cluster::{Cluster, FAR, Hold, StoredSite, check_parts, checked_sites};
use crate::node::Room;
use crate::placement::Site;
use crate::request::{JobId, NodeSet, NodeSets, StoredRequest};
use crate::stored::Version;

/// Arrivals and turns count on from below this.
const MOST_COUNT: u64 = 1 << 60;

/// A [`Queue`]'s jobs, their bookings, and its decisions that have not been polled, for serde. It carries a format
/// version, now 1.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename = "Queue", deny_unknown_fields)]
pub struct SavedQueue {
    version: Version<1>,
    policy: Policy,
    depth: Option<u32>,
    /// Tells whether the cluster is still as it was.
    cluster_checksum: u32,
    /// How many jobs have ever been pushed.
    arrivals: u64,
    /// The jobs name these by position.
    node_sets: Vec<NodeSet>,
    /// In the queue's own order, whatever their turns.
    jobs: Vec<StoredJob>,
    decisions: VecDeque<Decision>,
    /// What the next pass would look at, for each of the three backlogs. With none it looks at everything.
    pending: Option<[Pending; 3]>,
    are_parked_checked: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename = "Job", deny_unknown_fields)]
struct StoredJob {
    request: StoredRequest<usize>,
    arrival: u64,
    /// Among tenants, the place that its booking gave it.
    turn: Option<u64>,
    booking: Option<StoredBooking>,
    /// Whether its reservation has had room for it while the nodes had none, and if so when that ends.
    owed_until: Option<Time>,
    may_park: bool,
    /// `None` while it is parked.
    progress: Option<Progress>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename = "Booking", rename_all = "snake_case", deny_unknown_fields)]
enum StoredBooking {
    /// With no start, it waits for jobs that have no limit.
    Booked {
        start: Option<Time>,
        sites: Vec<StoredSite>,
    },
    BehindOthers,
    Nowhere {
        retry: Time,
    },
}

/// A [`SavedQueue`] that no calls could have led to.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("job {job}: {cause}")]
pub struct RestoreError {
    job: JobId,
    cause: String,
}

impl RestoreError {
    /// The job at fault.
    pub fn job(&self) -> JobId {
        self.job
    }
}

impl Queue {
    /// All that it takes to [restore](Self::restore) the queue. Store it together with `cluster`. O(n log n), and
    /// while jobs wait, O(nodes + jobs) of the cluster.
    pub fn save(&self, cluster: &Cluster) -> SavedQueue {
        let backlogs = [&self.guaranteed, &self.in_order, &self.opportunistic]
            .map(|backlog| backlog.caught_up(cluster));
        let waiting = backlogs
            .iter()
            .flat_map(|backlog| backlog.jobs().map(|job| (job, Some(backlog.progress(job)))));
        let mut jobs: Vec<_> =
            waiting.chain(self.parking.jobs.iter().map(|job| (job, None))).collect();
        jobs.sort_by(|(one, _), (other, _)| one.rank.cmp_within_turn(&other.rank));
        let mut node_sets = NodeSets::default();
        let stored = |(job, progress): (&Waiting, _)| StoredJob {
            request: node_sets.store(&job.request),
            arrival: job.rank.arrival,
            turn: job.rank.turn(),
            booking: job.booking.as_ref().map(StoredBooking::new),
            owed_until: job.owed_until,
            may_park: job.may_park,
            progress,
        };
        SavedQueue {
            version: Version,
            policy: self.policy,
            depth: self.depth(),
            cluster_checksum: checksum(cluster),
            arrivals: self.arrivals,
            jobs: jobs.into_iter().map(stored).collect(),
            node_sets: node_sets.into_list(),
            decisions: self.decisions.clone(),
            pending: Some(backlogs.each_ref().map(|backlog| backlog.pending(cluster))),
            are_parked_checked: self.parking.checked == Some(state_of(cluster)),
        }
    }

    /// Replaces its jobs and decisions with those that were [saved](Self::save). It keeps its own policy, depth and order.
    ///
    /// If those and `cluster` are as they were, it goes on to make the very decisions that the saved queue would have.
    /// Otherwise the jobs keep their places, and the next [`schedule`](Self::schedule) looks at all of them afresh.
    ///
    /// # Errors
    ///
    /// Refuses a damaged form, and a job that another state of the cluster has placed already.
    pub fn restore(&mut self, saved: SavedQueue, cluster: &Cluster) -> Result<(), RestoreError> {
        let mut queue = Self {
            order: self.order.clone(),
            decisions: saved.decisions,
            ..Self::new(self.policy)
        };
        (queue.guaranteed.rule, queue.arrivals) =
            (self.guaranteed.rule, saved.arrivals.min(MOST_COUNT));
        let is_same_cluster = saved.cluster_checksum == checksum(cluster);
        let is_same_policy = (saved.policy, saved.depth) == (self.policy, self.depth());
        let (mut jobs, mut ids, mut arrivals) = (Vec::new(), HashSet::new(), HashSet::new());
        for stored in saved.jobs {
            let (job, arrival, progress) = (stored.request.job, stored.arrival, stored.progress);
            let loaded = if !ids.insert(job) {
                Err("the id is repeated".into())
            } else if !arrivals.insert(arrival) || !(1..=queue.arrivals).contains(&arrival) {
                Err(format!("it cannot be arrival {arrival} of {}", queue.arrivals))
            } else if !is_same_cluster && cluster.job(job).is_some() {
                Err("the cluster has placed it since the queue was saved".into())
            } else {
                queue.load(stored, &saved.node_sets, is_same_policy)
            };
            jobs.push((loaded.map_err(|cause| RestoreError { job, cause })?, progress));
        }
        let is_same_order = jobs.is_sorted_by(|(one, _), (next, _)| one.rank.outranks(&next.rank));
        let pending = saved.pending.filter(|_| is_same_cluster && is_same_policy && is_same_order);
        queue.parking.checked =
            (pending.is_some() && saved.are_parked_checked).then(|| state_of(cluster));
        let mut by_backlog = [(); 3].map(|()| Vec::new());
        for (job, progress) in jobs {
            match progress {
                Some(progress) => {
                    by_backlog[queue.position_of(job.request.tier())].push((job, progress));
                }
                None => {
                    queue.parking.jobs.push(job.afresh(job.request.clone(), self.order.as_ref()));
                }
            }
        }
        let pending = pending.map_or([None, None, None], |pending| pending.map(Some));
        for ((backlog, jobs), pending) in queue.backlogs().into_iter().zip(by_backlog).zip(pending)
        {
            backlog.restore(jobs, pending, cluster);
        }
        *self = queue;
        Ok(())
    }

    fn depth(&self) -> Option<u32> {
        match self.guaranteed.rule {
            Rule::Easy { depth } => Some(depth),
            Rule::Nobody | Rule::Conservative => None,
        }
    }

    fn load(
        &self,
        stored: StoredJob,
        node_sets: &[NodeSet],
        keeps_booking: bool,
    ) -> Result<Waiting, String> {
        let StoredJob { request, arrival, turn, booking, owed_until, may_park, .. } = stored;
        let request = request.load(node_sets)?;
        check_parts(&request).map_err(|obstacle| obstacle.to_string())?;
        let booking = match booking.filter(|_| keeps_booking) {
            Some(_) if self.backlog_of(request.tier()).rule == Rule::Nobody => {
                return Err(format!("it cannot have a booking under {}", self.policy));
            }
            Some(StoredBooking::Booked { start, sites }) => {
                let sites = checked_sites(&request, sites, false)?;
                let is_apart = |site: &&Site| site.part_of(&request).is_apart();
                if !sites.is_sorted_by_key(Site::node)
                    || !sites.iter().filter(is_apart).is_sorted_by(|one, next| one.node < next.node)
                {
                    return Err("its booking's nodes are out of order, or repeated".into());
                }
                Some(Standing::Booked(Hold::unchecked(
                    start.map_or(FAR, |start| start.min(FAR)),
                    sites,
                    request.time_limit(),
                )))
            }
            Some(StoredBooking::BehindOthers) => Some(Standing::BehindOthers),
            Some(StoredBooking::Nowhere { retry }) => Some(Standing::Nowhere { retry }),
            None => None,
        };
        if let Some(turn) = turn.filter(|turn| !(1..MOST_COUNT).contains(turn)) {
            return Err(format!("it cannot have turn {turn}"));
        }
        let mut job = Waiting {
            booking,
            owed_until,
            may_park,
            ..Waiting::new(request, arrival, self.order.as_ref())
        };
        job.rank.set_turn(turn.filter(|_| keeps_booking));
        Ok(job)
    }
}

impl StoredBooking {
    fn new(booking: &Standing) -> Self {
        match *booking {
            Standing::Booked(ref hold) => Self::Booked {
                start: Some(hold.start).filter(|&start| start < FAR),
                sites: hold.sites.iter().map(StoredSite::from).collect(),
            },
            Standing::BehindOthers => Self::BehindOthers,
            Standing::Nowhere { retry } => Self::Nowhere { retry },
        }
    }
}

/// Of all that a queue would have to notice. If another build makes it differ, the jobs are only looked at afresh.
fn checksum(cluster: &Cluster) -> u32 {
    let mut sum = Checksum(0);
    (cluster.now(), cluster.tenants()).hash(&mut sum);
    for job in cluster.jobs() {
        let request = job.request();
        (
            request.job(),
            job.started(),
            request.time_limit(),
            request.priority(),
            job.stopping().is_some(),
        )
            .hash(&mut sum);
    }
    for node in cluster.nodes() {
        (node.id(), node.spec(), node.reclaimable().map(Room::amounts)).hash(&mut sum);
        node.failed_devices().for_each(|device| device.hash(&mut sum));
    }
    cluster.plan().iter().for_each(|reservation| reservation.hash(&mut sum));
    (sum.finish() >> u32::BITS) as u32
}

/// Unlike the standard library's hashers, it is the same in every process.
struct Checksum(u64);

impl Hasher for Checksum {
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.write_u64(byte.into());
        }
    }

    fn write_u64(&mut self, number: u64) {
        self.0 = (self.0.rotate_left(23) ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
