//! Saving and restoring a queue.

mod checksum;
mod form;
mod format_1;
mod read;

use hashbrown::HashSet;
use resource_types::Time;
use serde::{Deserialize, Serialize};

use self::checksum::checksum;
use self::form::{Form, State, StoredJob, StoredPass};
use super::Queue;
use super::bookings::{Backfill, Standing};
use super::counters::Place;
use super::job::WaitingJob;
use super::last_pass::LastPass;
use super::order::Order;
use super::rank::Rank;
use super::rules::Hold;
use crate::cluster::{
    Cluster, FAR_FUTURE, Occupancy, StoredSite, check_parts, checked_sites, stored_tasks,
};
use crate::placement::Site;
use crate::request::{JobId, NodeSet, NodeSets, Request};
use crate::stored::Format;

/// Arrivals and turns count on from below this.
const MOST_COUNT: u64 = 1 << 60;

/// A [`Queue`]'s jobs, their bookings, its decisions that have not been polled and the run times that it has learnt, for serde. It carries a format
/// version, now 2.
///
/// Format 1 is read too. It had no submission times, so its jobs count as submitted when they are restored.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SavedQueue {
    form: Form,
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

/// Where a job that has been read goes.
enum Destination {
    Arrivals,
    Parked,
    InLine,
    /// The wait lists, with its standing and the age of that if it is deferred.
    Lists(Option<Standing>, Option<u32>),
}

impl Queue {
    /// All that it takes to [restore](Self::restore) the queue. Store it together with `cluster`. O(n log n), and
    /// O(nodes + jobs) of the cluster.
    pub fn save(&self, cluster: &Cluster) -> SavedQueue {
        let mut jobs: Vec<_> = self.jobs().collect();
        jobs.sort_by(|one, other| one.rank.cmp_by_key(&other.rank));
        let mut node_sets = NodeSets::default();
        let last_pass = self.last_pass.filter(|last| last.holds_for(cluster)).map(|last| {
            let mut freed_since: Vec<_> = self.guaranteed.freed_nodes(cluster).collect();
            freed_since.sort_unstable();
            freed_since.dedup();
            StoredPass { time: last.time(), freed_since }
        });
        let form = Form {
            version: Format::Two,
            policy: self.policy,
            depth: self.depth(),
            cluster_checksum: checksum(cluster),
            arrivals: self.arrivals,
            waiting: jobs.into_iter().map(|job| self.store(job, &mut node_sets)).collect(),
            node_sets: node_sets.into_list(),
            decisions: self.decisions.clone(),
            last_pass,
            keys_set_at: self.order.set_at(),
            taken_for_permanent: self.guaranteed.bookings().taken_for_permanent(),
            lent: self.lines.lent(),
            run_times: self.run_times().cloned(),
        };
        SavedQueue { form }
    }

    /// Replaces its jobs and decisions with those that were [saved](Self::save). It keeps its own policy, depth and order.
    /// If both queues [learn](Self::with_run_times), it takes over what the saved one had learnt.
    ///
    /// If those and `cluster` are as they were, it goes on to make the very decisions that the saved queue would have.
    /// Otherwise the jobs keep their places. Either way, the next [`schedule`](Self::schedule) looks at all of them.
    ///
    /// # Errors
    ///
    /// Refuses a damaged form, and a job that another state of the cluster has placed already.
    pub fn restore(&mut self, saved: SavedQueue, cluster: &Cluster) -> Result<(), RestoreError> {
        let SavedQueue { form } = saved;
        let is_same_cluster = form.cluster_checksum == checksum(cluster);
        let is_same_policy = (form.policy, form.depth) == (self.policy, self.depth());
        let last_pass = form
            .last_pass
            .filter(|last| is_same_cluster && is_same_policy && last.time <= cluster.now());
        let mut queue = Self {
            order: self.order.clone(),
            run_times: (self.run_times.as_ref())
                .map(|own| form.run_times.map_or_else(|| own.clone(), Box::new)),
            arrivals: form.arrivals.min(MOST_COUNT),
            decisions: form.decisions,
            ..Self::new(self.policy).with_depth(self.depth().unwrap_or(0))
        };
        queue.order.advance(form.keys_set_at.unwrap_or(cluster.now()));

        let (mut jobs, mut ids, mut arrivals) = (Vec::new(), HashSet::new(), HashSet::new());
        for mut stored in form.waiting {
            let (job, arrival, place) =
                (stored.request.job, stored.arrival, stored.counters.filter(|_| is_same_policy));
            let loaded = if !ids.insert(job) {
                Err("the id is repeated".into())
            } else if !arrivals.insert(arrival) || !(1..=queue.arrivals).contains(&arrival) {
                Err(format!("it cannot be arrival {arrival} of {}", queue.arrivals))
            } else if !is_same_cluster && cluster.job(job).is_some() {
                Err("the cluster has placed it since the queue was saved".into())
            } else {
                if let Some(conditions) = stored.conditions.take() {
                    queue.unmet.insert(job, conditions);
                }
                queue.load(stored, &form.node_sets, is_same_policy, cluster.now())
            };
            let (job, destination) = loaded.map_err(|cause| RestoreError { job, cause })?;
            jobs.push((job, destination, place));
        }
        if let Some(job) = queue.unmet.first_stuck() {
            return Err(RestoreError {
                job,
                cause: "it waits for jobs that wait for each other".into(),
            });
        }
        let is_same_order =
            jobs.is_sorted_by(|(one, ..), (next, ..)| one.rank.cmp_by_key(&next.rank).is_lt());
        let last_pass = last_pass.filter(|_| is_same_order);

        for jobs in form.taken_for_permanent.iter().filter(|_| is_same_policy) {
            queue.guaranteed.restore_permanent(jobs, cluster);
        }
        for (job, destination, place) in jobs {
            queue.lines.enter(&job, place.map_or(Place::Free, |(place, _)| place));
            if let Some((_, Some(round))) = place {
                queue.lines.set_round(job.id(), round);
            }
            match destination {
                _ if queue.unmet.get(job.id()).is_some() => queue.add(job.into_arrival()),
                Destination::Arrivals => {
                    queue.backlog_mut(job.rank.tier()).push(job.into_arrival());
                }
                Destination::Parked => queue.park(job, cluster),
                Destination::InLine => queue.set_aside(job, Hold::InLine),
                Destination::Lists(mut standing, age) => {
                    // A permanent job that was in its way may have ended since the last pass.
                    if let Some(Standing::Unbookable { retry }) = &mut standing
                        && (last_pass.is_none() || *retry == Time::MAX)
                    {
                        *retry = Time::MIN;
                    }
                    let id = job.id();
                    queue.backlog_mut(job.rank.tier()).restore_job(job, standing, age, cluster);
                    queue.lines.note_booking(id, queue.guaranteed.node_booking(id));
                }
            }
        }
        queue.lines.restore(&form.lent, |id| queue.held.get(id).is_none());
        let (time, freed) = last_pass.map(|last| (last.time, last.freed_since)).unzip();
        for backlog in queue.backlogs_mut() {
            backlog.finish_restoring(time, freed.as_deref().unwrap_or_default(), cluster);
        }
        *self = Self { last_pass: time.map(|time| LastPass::at(time, cluster)), ..queue };
        Ok(())
    }

    fn depth(&self) -> Option<u32> {
        match self.guaranteed.bookings().backfill() {
            Backfill::Easy { depth } => Some(depth),
            Backfill::None | Backfill::Conservative => None,
        }
    }

    fn store(&self, job: &WaitingJob, node_sets: &mut NodeSets) -> StoredJob {
        let backlog = self.backlog(job.rank.tier());
        let key =
            backlog.lists().key(job.id()).filter(|&key| backlog.lists().lane_of(key).is_some());
        let state = match key.map(|key| backlog.bookings().get(key).map(|job| &job.standing)) {
            None if self.is_parked(job.id()) => State::Parked,
            None if matches!(self.held.get(job.id()), Some((_, Hold::InLine))) => State::InLine,
            None => State::New,
            Some(None) => State::Waiting,
            Some(Some(Standing::Booked(booked))) => State::Booked {
                start: Some(booked.start).filter(|&start| start < FAR_FUTURE),
                sites: booked.sites.iter().map(StoredSite::from).collect(),
                tasks: stored_tasks(&booked.sites),
                alternative: booked.chosen,
            },
            Some(Some(Standing::BehindOthers { .. })) => State::BehindOthers,
            Some(Some(&Standing::Unbookable { retry })) => State::Unbookable { retry },
        };
        let (request, additions) = node_sets.store(&job.request);
        StoredJob {
            request,
            arrival: job.rank.arrival(),
            submitted: Some(job.submitted),
            state,
            turn: job.rank.turn(),
            booking_age: key.and_then(|key| backlog.bookings().age(key)),
            owed_until: job.owed_until,
            may_park: job.may_park,
            found_no_victims: job.found_no_victims,
            limit_turn: job.limit_turn,
            vigil: job.vigil.as_deref().cloned(),
            lapses: job.lapses,
            additions,
            conditions: self.conditions(job.id()).cloned(),
            counters: self.lines.place(job.id()).map(|place| (place, self.lines.round(job.id()))),
            counted_minute: self.order.minute(job),
        }
    }

    /// A job that was saved under another policy keeps only its place.
    fn load(
        &self,
        stored: StoredJob,
        node_sets: &[NodeSet],
        is_same_policy: bool,
        now: Time,
    ) -> Result<(WaitingJob, Destination), String> {
        let StoredJob {
            request,
            arrival,
            submitted,
            state,
            turn,
            booking_age,
            owed_until,
            may_park,
            found_no_victims,
            limit_turn,
            vigil,
            lapses,
            additions,
            conditions: _,
            counters,
            counted_minute,
        } = stored;
        let request = request.load(additions, node_sets)?.reopened();
        match (counters.map(|(place, _)| place), &state) {
            (
                Some(Place::InLine(id)),
                State::InLine
                | State::New
                | State::Waiting
                | State::BehindOthers
                | State::Unbookable { .. },
            ) if request.charges().any(|(own, _)| own == id) => {}
            (Some(Place::InLine(_)), _) | (_, State::InLine) => {
                return Err("it cannot be in that counter's line".into());
            }
            _ => {}
        }
        check_parts(&request).map_err(|obstacle| obstacle.to_string())?;
        if let Some(turn) = turn
            .into_iter()
            .chain(limit_turn.map(|head| head.turn))
            .chain(counters.and_then(|(_, round)| round))
            .find(|turn| !(1..MOST_COUNT).contains(turn))
        {
            return Err(format!("it cannot have turn {turn}"));
        }
        let books = self.backlog(request.tier()).bookings().backfill() != Backfill::None;
        let listed = |standing| Destination::Lists(Some(standing), booking_age);
        let destination = match state {
            State::Parked => Destination::Parked,
            _ if !is_same_policy => Destination::Arrivals,
            State::New => Destination::Arrivals,
            State::InLine => Destination::InLine,
            State::Waiting => Destination::Lists(None, None),
            _ if !books => return Err(format!("it cannot have a booking under {}", self.policy)),
            State::Booked { start, sites, tasks, alternative } => {
                listed(load_booking(&request.choose(alternative), start, sites, tasks)?)
            }
            State::BehindOthers => listed(Standing::BehindOthers { retry: Time::MAX }),
            State::Unbookable { retry } => {
                Destination::Lists(Some(Standing::Unbookable { retry }), None)
            }
        };
        let submitted = submitted.unwrap_or(now);
        let rank = match (&self.order, counted_minute) {
            (Order::ShortFirst, Some(minute)) => Rank::by_minute(&request, minute, arrival),
            (order, _) => order.rank(&request, submitted, arrival, self.run_times()),
        };
        let rank = rank.with_turn(turn.filter(|_| books));
        Ok((
            WaitingJob {
                owed_until,
                may_park,
                found_no_victims,
                limit_turn: limit_turn.filter(|_| is_same_policy),
                vigil: vigil.map(Box::new),
                lapses,
                ..WaitingJob::new(request, rank, submitted)
            },
            destination,
        ))
    }
}

/// The next pass checks that the booking fits.
fn load_booking(
    request: &Request,
    start: Option<Time>,
    sites: Vec<StoredSite>,
    tasks: Vec<u32>,
) -> Result<Standing, String> {
    let sites = checked_sites(request, sites, tasks, false)?;
    let apart = sites.iter().filter(|site| site.part_of(request).is_apart());
    if !sites.is_sorted_by_key(Site::node) || !apart.is_sorted_by(|one, next| one.node < next.node)
    {
        return Err("its booking's nodes are out of order, or repeated".into());
    }
    let start = start.map_or(FAR_FUTURE, |start| start.min(FAR_FUTURE));
    Ok(Standing::Booked(Occupancy::unchecked(start, sites, request)))
}
