//! Every pass against a model that looks at each tick, with all that a job may ask for at once. Nodes have only CPUs, so that the model can be plain.

use std::collections::BTreeMap;

use allotter::placement::Site;
use allotter::queue::{Conditions, Decision, Estimate, Policy, Wait};
use allotter::request::{Ending, Selector, Sharing};
use allotter::{Cluster, JobId, NodeSpec, Placement, Queue, Request, Resource};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::extras::COUNTERS;
use crate::fixtures::seeded;
use crate::world::{index, span, tick, time};

const CAPACITIES: [u64; 2] = [3, 2];
const LAST_TICK: usize = 1000;

/// A node's CPUs, and whether it has the label `fast`.
type Host = (u64, bool);

/// One alternative.
#[derive(Debug, Clone, Copy)]
struct Shape {
    cpus: u64,
    tasks: u32,
    /// Whether its nodes must be fast, or must not.
    is_fast: Option<bool>,
}

#[derive(Debug, Clone)]
struct Job {
    submit: usize,
    run: usize,
    limit: usize,
    priority: i32,
    shapes: Vec<Shape>,
    charges: [u64; 2],
    sharing: Sharing,
    user: u8,
    not_before: usize,
    /// An earlier job, and whether that must succeed.
    after: Option<(usize, bool)>,
    fails: bool,
}

/// A job that runs or is booked: its start, its alternative, and its tasks on each node.
#[derive(Debug, Clone, PartialEq)]
struct Run(usize, usize, Vec<(usize, u32)>);

type Runs = BTreeMap<usize, Run>;

#[derive(Debug, Clone)]
struct World {
    hosts: Vec<Host>,
    jobs: Vec<Job>,
}

fn world() -> impl Strategy<Value = World> {
    let shape = (1..4_u64, select(&[1, 1, 2, 3, 5, 8]), prop::option::weighted(0.4, any::<bool>()))
        .prop_map(|(cpus, tasks, is_fast)| Shape { cpus, tasks, is_fast });
    let times =
        (select(&[0, 0, 0, 1, 2]), 1..8_usize, select(&[0, 0, 2, 6]), select(&[0, 0, 0, 0, 0, 3]));
    let needs = (
        prop::collection::vec(shape, 1..3),
        [select(&[0, 0, 0, 1, 1, 2, 3]), select(&[0, 0, 0, 0, 1])],
        prop_oneof![6 => Just(Sharing::Anyone), 1 => Just(Sharing::SameUser), 1 => Just(Sharing::Nobody), 1 => Just(Sharing::Alike)],
        0..2_u8,
    );
    let rest = (
        prop::option::weighted(0.25, any::<(Index, bool)>()),
        prop::bool::weighted(0.15),
        select(&[0, 0, 0, 0, -1]),
    );
    let hosts = select(&[2, 3, 5, 10_usize])
        .prop_flat_map(|count| prop::collection::vec((select(&[2, 4, 8]), any::<bool>()), count));
    (hosts, prop::collection::vec((times, needs, rest), 0..40)).prop_map(|(hosts, drawn)| {
        let (mut jobs, mut submit) = (Vec::new(), 0);
        for (
            (gap, run, spare, delay),
            (shapes, charges, sharing, user),
            (after, fails, priority),
        ) in drawn
        {
            submit += gap;
            let after =
                after.filter(|_| !jobs.is_empty()).map(|(index, ok)| (index.index(jobs.len()), ok));
            let (limit, not_before) = (run + spare, submit + delay);
            jobs.push(Job {
                submit,
                run,
                limit,
                priority,
                shapes,
                charges,
                sharing,
                user,
                not_before,
                after,
                fails,
            });
        }
        World { hosts, jobs }
    })
}

impl World {
    fn request(&self, id: usize, cluster: &Cluster) -> Request {
        let job = &self.jobs[id];
        let one = |shape: &Shape| {
            let request = Request::new(JobId::new(id as u64), Resource::new(0, shape.cpus))
                .with_tasks(shape.tasks);
            match shape.is_fast {
                Some(true) => request.with_selector(Selector::label("fast")),
                Some(false) => request.with_selector(!Selector::label("fast")),
                None => request,
            }
        };
        let request = job.shapes.iter().map(one).reduce(Request::or).unwrap();
        let charge = |request: Request, (name, amount)| {
            request.with_charge(cluster.counter(name).unwrap().id, amount)
        };
        let request = COUNTERS.into_iter().zip(job.charges).fold(request, charge);
        request
            .with_time_limit(span(job.limit))
            .with_priority(job.priority)
            .with_sharing(job.sharing)
            .with_user(&job.user.to_string())
    }

    fn at<'a>(&self, runs: &'a Runs, tick: usize) -> impl Iterator<Item = (&Job, &'a Run)> {
        let runs = runs.iter().map(|(&id, run)| (&self.jobs[id], run));
        runs.filter(move |(job, Run(start, ..))| (*start..start + job.limit).contains(&tick))
    }

    /// How many tasks of one alternative each node holds beside `runs`, for a job that begins at `start`.
    fn counts(&self, id: usize, shape: usize, start: usize, runs: &Runs) -> Vec<u32> {
        let (job, Shape { cpus, is_fast, .. }) = (&self.jobs[id], self.jobs[id].shapes[shape]);
        let count = |node: usize, tick| {
            let mut free = self.hosts[node].0;
            for (other, Run(_, shape, sites)) in self.at(runs, tick) {
                for (_, tasks) in sites.iter().filter(|site| site.0 == node) {
                    let sharing = [job.sharing, other.sharing];
                    let is_kept = sharing.contains(&Sharing::Nobody)
                        || (sharing.contains(&Sharing::Alike) && job.sharing != other.sharing)
                        || (sharing.contains(&Sharing::SameUser) && job.user != other.user);
                    free = if is_kept {
                        0
                    } else {
                        free.saturating_sub(other.shapes[*shape].cpus * u64::from(*tasks))
                    };
                }
            }
            if is_fast.is_none_or(|is_fast| is_fast == self.hosts[node].1) {
                u32::try_from(free / cpus).unwrap()
            } else {
                0
            }
        };
        let least = |node| (start..start + job.limit).map(|tick| count(node, tick)).min().unwrap();
        (0..self.hosts.len()).map(least).collect()
    }

    /// The first alternative that the nodes hold, with the fewest nodes that it needs.
    fn fit(&self, id: usize, start: usize, runs: &Runs) -> Option<(usize, usize)> {
        self.jobs[id].shapes.iter().enumerate().find_map(|(position, shape)| {
            let mut counts = self.counts(id, position, start, runs);
            counts.sort_unstable_by(|one, other| other.cmp(one));
            Some((
                position,
                (1..=counts.len())
                    .find(|&nodes| counts[..nodes].iter().sum::<u32>() >= shape.tasks)?,
            ))
        })
    }

    fn counters_admit(&self, id: usize, start: usize, runs: &Runs) -> bool {
        let job = &self.jobs[id];
        (start..start + job.limit).all(|tick| {
            let used = |which: usize| {
                self.at(runs, tick).map(|(other, _)| other.charges[which]).sum::<u64>()
            };
            (0..2).all(|which| {
                job.charges[which] == 0 || used(which) + job.charges[which] <= CAPACITIES[which]
            })
        })
    }

    fn assert_has_room(&self, id: usize, Run(start, shape, sites): &Run, runs: &Runs) {
        let counts = self.counts(id, *shape, *start, runs);
        assert!(sites.iter().all(|&(node, tasks)| tasks <= counts[node]), "job {id} at {start}");
        assert!(sites.is_sorted_by(|one, next| one.0 < next.0));
        assert_eq!(
            sites.iter().map(|site| site.1).sum::<u32>(),
            self.jobs[id].shapes[*shape].tasks
        );
        assert!(self.counters_admit(id, *start, runs), "job {id} at {start}");
    }

    fn shares_a_counter(&self, id: usize, other: usize) -> bool {
        id != other
            && (0..2)
                .any(|which| self.jobs[id].charges[which].min(self.jobs[other].charges[which]) > 0)
    }
}

fn run(start: usize, alternative: Option<usize>, sites: &[Site]) -> Run {
    Run(
        start,
        alternative.unwrap_or(0),
        sites.iter().map(|site| (site.node().index(), site.tasks())).collect(),
    )
}

struct Play<'a> {
    world: &'a World,
    cluster: Cluster,
    queue: Queue,
    running: Runs,
    starts: BTreeMap<usize, usize>,
    /// Whether each job that is over has succeeded.
    ended: BTreeMap<usize, bool>,
    /// The latest start that each job has been promised.
    promised: BTreeMap<usize, usize>,
}

impl Play<'_> {
    fn waiting(&self) -> Vec<usize> {
        self.queue.requests().map(|request| index(request.job())).collect()
    }

    fn is_free(&self, id: usize, now: usize) -> bool {
        let job = &self.world.jobs[id];
        job.not_before <= now && job.after.is_none_or(|(other, _)| self.ended.contains_key(&other))
    }

    fn submit(&mut self, id: usize) {
        let (job, conditions) = (
            &self.world.jobs[id],
            Conditions::new().not_before(time(self.world.jobs[id].not_before)),
        );
        let conditions = match job.after {
            Some((other, true)) if self.ended.get(&other) == Some(&false) => {
                self.ended.insert(id, false);
                return;
            }
            Some((other, _)) if self.ended.contains_key(&other) => conditions,
            Some((other, true)) => conditions.after_success(JobId::new(other as u64)),
            Some((other, false)) => conditions.after(JobId::new(other as u64)),
            None => conditions,
        };
        let outcome =
            self.queue.push_with(self.world.request(id, &self.cluster), conditions, &self.cluster);
        assert_eq!(
            outcome.is_ok(),
            self.world.fit(id, 0, &Runs::new()).is_some(),
            "job {id}: {outcome:?}"
        );
        self.ended.extend(outcome.is_err().then_some((id, false)));
    }

    fn take_decisions(&mut self, now: usize) {
        while let Some(decision) = self.queue.poll_decision() {
            match decision {
                Decision::Placed { job, .. } => {
                    let (id, allocation) = (index(job), self.cluster.job(job).unwrap());
                    let run = run(now, allocation.request().chosen(), allocation.sites());
                    self.world.assert_has_room(id, &run, &self.running);
                    assert!(self.is_free(id, now), "job {id}");
                    assert!(self.world.jobs[id].after.is_none_or(|(other, must_succeed)| self.ended[&other] || !must_succeed));
                    assert!(
                        self.promised.get(&id).is_none_or(|&latest| now <= latest),
                        "job {id} is late"
                    );
                    if matches!(self.queue.policy(), Policy::Fifo | Policy::Greedy) {
                        assert_eq!(
                            self.world.fit(id, now, &self.running),
                            Some((run.1, run.2.len())),
                            "job {id}"
                        );
                    }
                    self.starts.insert(id, now);
                    self.running.insert(id, run);
                }
                Decision::Refused { job, .. } => {
                    let (other, must_succeed) = self.world.jobs[index(job)].after.unwrap();
                    assert!(must_succeed && !self.ended[&other], "job {job}");
                    self.ended.insert(index(job), false);
                }
                _ => unreachable!(),
            }
        }
    }

    /// The bookings fit together, and no job waits without a reason.
    fn check_rest(&mut self, now: usize) {
        let (world, waiting, mut planned) = (self.world, self.waiting(), self.running.clone());
        let (policy, mut first_free) = (self.queue.policy(), None);
        for &id in &waiting {
            let Some(booking) = self.queue.booking(JobId::new(id as u64)) else { continue };
            let run = run(tick(booking.start().unwrap()), booking.alternative(), booking.sites());
            assert!(self.is_free(id, now), "job {id}");
            world.assert_has_room(id, &run, &planned);
            if policy == Policy::Conservative {
                assert!(
                    self.promised.insert(id, run.0).is_none_or(|before| run.0 <= before),
                    "job {id} has slid"
                );
            }
            planned.insert(id, run);
        }
        for &id in waiting.iter().filter(|&&id| self.is_free(id, now)) {
            let wait = self
                .queue
                .explain(JobId::new(id as u64), &self.cluster, &mut Placement::first_fit())
                .unwrap();
            assert_ne!(wait, Wait::Ready, "job {id} at {now}");
            let is_first = *first_free.get_or_insert(id) == id;
            let has_rivals = waiting
                .iter()
                .any(|&other| world.shares_a_counter(id, other) && self.is_free(other, now));
            let mut others = planned.clone();
            let own = others.remove(&id);
            // Under `greedy`, only a line of more than 16 could hide a job.
            let is_in_sight = !has_rivals || (policy == Policy::Greedy && waiting.len() <= 16);
            if is_in_sight && (is_first || policy != Policy::Fifo) {
                let could_start =
                    world.fit(id, now, &others).is_some() && world.counters_admit(id, now, &others);
                assert!(
                    !could_start || policy == Policy::Conservative && own.is_some(),
                    "job {id} at {now}: {wait:?}"
                );
            }
            if is_first && policy == Policy::Easy && world.counters_admit(id, now, &self.running) {
                let earliest =
                    (now..LAST_TICK).find(|&start| world.fit(id, start, &self.running).is_some());
                assert_eq!(own.map(|run| run.0), earliest, "job {id} at {now}");
            } else if is_first && policy == Policy::Easy && own.is_none() {
                let earliest = (now..LAST_TICK)
                    .find(|&start| world.counters_admit(id, start, &self.running))
                    .map(time);
                assert!(
                    matches!(wait, Wait::Counter { from, .. } if from == earliest),
                    "job {id} at {now}: {wait:?}"
                );
            }
        }
    }
}

/// Returns each job's start, and the starts that were estimated when the last job was submitted.
fn play(world: &World, policy: Policy, depth: u32) -> [BTreeMap<usize, usize>; 2] {
    let mut cluster = Cluster::new(allotter::schema());
    for (name, &(cpus, is_fast)) in world.hosts.iter().enumerate() {
        let spec = NodeSpec::new(name.to_string(), Resource::new(0, cpus));
        cluster.add_node(spec.with_labels(is_fast.then_some("fast"))).unwrap();
    }
    for (name, capacity) in COUNTERS.into_iter().zip(CAPACITIES) {
        cluster.set_counter(name, capacity);
    }
    let (queue, mut placement) = (Queue::new(policy).with_depth(depth), Placement::best_fit());
    let (running, starts, ended, promised) = Default::default();
    let mut play = Play { world, cluster, queue, running, starts, ended, promised };
    let (mut wake, mut estimated) = (None, BTreeMap::new());
    for now in 0..LAST_TICK {
        if play.ended.len() == world.jobs.len() {
            break;
        }
        play.cluster.advance(time(now)).unwrap();
        let over: Vec<_> =
            play.running.extract_if(.., |&id, run| run.0 + world.jobs[id].run == now).collect();
        for &(id, _) in &over {
            let ending = if world.jobs[id].fails { Ending::Failed } else { Ending::Succeeded };
            play.queue.finish(JobId::new(id as u64), ending, &mut play.cluster).unwrap();
            play.ended.insert(id, !world.jobs[id].fails);
        }
        play.take_decisions(now);
        let new: Vec<_> =
            (0..world.jobs.len()).filter(|&id| world.jobs[id].submit == now).collect();
        for &id in &new {
            play.submit(id);
        }
        if new.last().is_some_and(|&id| id + 1 == world.jobs.len()) {
            for (job, estimate) in play.queue.estimates(&play.cluster, &placement) {
                let Estimate::Start { time, .. } = estimate else {
                    panic!("job {job}: {estimate:?}")
                };
                estimated.insert(index(job), tick(time));
            }
        }
        if wake == Some(time(now)) || !over.is_empty() || !new.is_empty() {
            play.queue.schedule(&mut play.cluster, &mut placement);
            play.queue.check_invariants(&play.cluster);
            play.take_decisions(now);
            wake = play.queue.next_wake(&play.cluster);
        }
        play.check_rest(now);
    }
    assert_eq!(play.ended.len(), world.jobs.len());
    [play.starts, estimated]
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn each_pass_keeps_to_the_rules(world in world(), policy in select(Policy::ALL), depth in 1..4_u32) {
        play(&world, policy, depth);
    }

    #[test]
    fn estimates_are_what_then_happens(mut world in world(), policy in select(Policy::ALL)) {
        world.jobs.iter_mut().for_each(|job| (job.run, job.fails) = (job.limit, false));
        let [starts, estimated] = play(&world, policy, 1);
        prop_assert!(estimated.iter().all(|(id, start)| starts[id] == *start), "{starts:?} and {estimated:?}");
    }
}
