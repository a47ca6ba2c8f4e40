//! Every decision against a model that adds up all use afresh.

use std::collections::{BTreeMap, BTreeSet};

use allotter::cluster::{Event, StopCause};
use allotter::queue::{Decision, Policy};
use allotter::{Cluster, JobId, Placement, Queue};
use proptest::prelude::*;
use proptest::sample::select;

use super::org::{Org, org};
use crate::fixtures::{assert_not_overcommitted, seeded};
use crate::model::{Model, TICKS, meets_requirements};
use crate::world::{Run, Runs, TEAMS, Task, World, booking, index, time, world};

/// The jobs as they stand between two decisions.
#[derive(Clone)]
struct State<'a> {
    world: &'a World,
    org: &'a Org,
    now: usize,
    waiting: BTreeSet<usize>,
    /// Those that are placed and have not been told to stop.
    kept: Runs,
    /// Those that this pass has placed and then taken back. Their victims count as those of the jobs that took their room.
    taken_back: Vec<usize>,
    /// As the last pass has left it, for the nodes of its reservations.
    cluster: Cluster,
    /// Whether that pass has moved any of them, so that the jobs which it placed before had other room.
    has_moved_earmarks: bool,
}

enum Step<'a> {
    /// The state is from before it.
    Placed {
        job: usize,
        victims: &'a [usize],
    },
    PassEnded(&'a Queue),
}

/// Memory, CPUs, slots and jobs.
fn sum<'a>(tasks: impl Iterator<Item = &'a Task>) -> [u64; 4] {
    tasks.fold([0; 4], |[memory, cpus, slots, jobs], task| {
        let total = task.total();
        [memory + total[0], cpus + total[1], slots + total[2], jobs + 1]
    })
}

impl State<'_> {
    fn under(&self, team: usize, jobs: impl Iterator<Item = usize>) -> impl Iterator<Item = &Task> {
        jobs.map(|id| &self.world.tasks[id])
            .filter(move |task| self.org.is_under(task.tenant, team))
    }

    fn are_within_limits(&self, jobs: &(impl Iterator<Item = usize> + Clone)) -> bool {
        self.org.teams.iter().enumerate().all(|(index, team)| {
            let [_, cpus, slots, jobs] = sum(self.under(index, jobs.clone()));
            [
                (cpus, team.cpus),
                (slots, team.slots.map(|spare| spare + team.guarantee * self.org.unit.0)),
                (jobs, team.jobs),
            ]
            .iter()
            .all(|&(used, limit)| limit.is_none_or(|limit| used <= limit))
        })
    }

    fn is_within_limits(&self, id: usize) -> bool {
        self.are_within_limits(&self.kept.keys().copied().chain([id]))
    }

    fn shares_a_limit(&self, one: usize, other: usize) -> bool {
        let mut above = self.org.path(self.world.tasks[one].tenant);
        above.any(|team| {
            self.org.teams[team].has_limits()
                && self.org.is_under(self.world.tasks[other].tenant, team)
        })
    }

    /// What counts against a guarantee.
    fn cpus(&self, team: usize) -> u64 {
        sum(self.under(team, self.kept.keys().copied()).filter(|task| task.reservation.is_none()))
            [1]
    }

    fn model(&self) -> Model<'_> {
        let mut model = Model::new(self.world).keeping(&self.cluster);
        self.kept.iter().for_each(|(&id, run)| model.add(id, run));
        model
    }

    /// Whether a team, or a user within it, has its guarantee; and its dominant share over its weight.
    fn standing(&self, team: usize, user: Option<usize>) -> (bool, f64) {
        let is_own =
            |task: &&Task| user.is_none_or(|user| (task.tenant, task.user) == (team, user));
        let held = sum(self.under(team, self.kept.keys().copied()).filter(is_own));
        let machines = self.world.hosts.iter();
        let whole = machines.fold([0; 3], |[memory, cpus, slots], host| {
            [memory + host.memory, cpus + host.cpus, slots + host.cards as u64 * 1000]
        });
        let weight = if user.is_some() { 1 } else { u64::from(self.org.teams[team].weight) };
        let parts = held
            .iter()
            .zip(whole)
            .map(|(&part, whole)| part as f64 / (whole.max(1) * weight) as f64);
        (
            user.is_some() || self.cpus(team) >= self.org.teams[team].guarantee,
            parts.fold(0.0, f64::max),
        )
    }

    /// Runs a pass, and notes what cannot be seen from its decisions.
    fn schedule(&mut self, queue: &mut Queue, cluster: &mut Cluster, placement: &mut Placement) {
        self.taken_back.clear();
        let held_nodes = |cluster: &Cluster| {
            cluster.plan().iter().map(|(id, _)| cluster.reserved_nodes(id)).collect::<Vec<_>>()
        };
        let held_before = held_nodes(cluster);
        queue.schedule_while(cluster, placement, |job| {
            self.taken_back.push(index(job));
            true
        });
        for job in cluster.jobs() {
            if let Some(position) =
                self.taken_back.iter().position(|&id| id == index(job.request().job()))
            {
                self.taken_back.remove(position);
            }
        }
        queue.check_invariants(cluster);
        if !self.world.reservations.is_empty() {
            self.cluster = cluster.clone();
            self.has_moved_earmarks = held_nodes(cluster) != held_before;
        }
    }

    /// Whether the rules put `one` strictly before `other`.
    fn goes_before(&self, one: usize, other: usize) -> bool {
        let [ours, theirs] = [one, other].map(|id| {
            let Task { tenant, user, .. } = self.world.tasks[id];
            let mut path: Vec<_> = self.org.path(tenant).map(|team| (team, None)).collect();
            path.reverse();
            path.into_iter().chain([(tenant, Some(user))])
        });
        match ours.zip(theirs).find(|(ours, theirs)| ours != theirs) {
            Some((ours, theirs)) => {
                self.standing(ours.0, ours.1) < self.standing(theirs.0, theirs.1)
            }
            None => {
                (self.world.tasks[one].priority, one) < (self.world.tasks[other].priority, other)
            }
        }
    }
}

/// Victims leave after `grace` ticks and start over. Returns the jobs that never ended and were not refused.
fn play(
    world: &World,
    org: &Org,
    mut queue: Queue,
    grace: usize,
    mut observe: impl FnMut(&State<'_>, Step<'_>),
) -> BTreeSet<usize> {
    let (mut cluster, reservations) = world.cluster();
    cluster.set_tenants(org.tenants());
    let mut placement = world.placement(&cluster);
    let mut state = State {
        world,
        org,
        now: 0,
        waiting: BTreeSet::new(),
        kept: Runs::new(),
        taken_back: Vec::new(),
        cluster: cluster.clone(),
        has_moved_earmarks: false,
    };
    let (mut leaving, mut wake) = (BTreeMap::new(), None);
    let last = world.tasks.last().map_or(0, |task| task.submit);
    for now in 0..TICKS / 2 {
        cluster.advance(time(now)).unwrap();
        state.now = now;
        let (mut is_due, mut arrivals) = (wake == Some(time(now)), Vec::new());
        arrivals.extend((0..world.tasks.len()).filter(|&id| world.tasks[id].submit == now));
        for round in 0.. {
            assert!(round < 200, "preemption goes on for ever at {now}");
            let job = |id: usize| JobId::new(id as u64);
            for (id, _) in leaving.extract_if(.., |_, &mut leaves| leaves == now) {
                cluster.release(job(id)).unwrap();
                arrivals.push(id);
            }
            state.kept.retain(|&id, run| {
                let started = cluster.job(job(id)).unwrap().started();
                run.start = started.map_or(now, crate::world::tick);
                let has_ended = run.start + world.tasks[id].run == now;
                is_due |= has_ended && cluster.release(job(id)).is_ok();
                !has_ended
            });
            for id in arrivals.drain(..) {
                is_due = true;
                if queue
                    .push(world.tasks[id].request(id, &world.hosts, &reservations), &cluster)
                    .is_ok()
                {
                    state.waiting.insert(id);
                }
            }
            if !std::mem::take(&mut is_due) {
                break;
            }
            state.schedule(&mut queue, &mut cluster, &mut placement);
            let events = crate::fixtures::events(&mut cluster);
            let is_of_one_taken_back = |event: &Event| matches!(*event, Event::Started { job, .. } | Event::Stop { job, .. } if queue.get(job).is_some() && state.taken_back.contains(&index(job)));
            assert!(!events.iter().any(is_of_one_taken_back), "at {now}");
            let earlier: BTreeSet<_> = state.kept.keys().copied().collect();
            while let Some(decision) = queue.poll_decision() {
                let (Decision::Placed { job, .. } | Decision::Refused { job, .. }) = decision
                else {
                    unreachable!()
                };
                if let Some(placed) = cluster.job(job) {
                    let victims = events.iter().filter_map(|event| match *event {
                        Event::Stop {
                            job: victim, cause: StopCause::Preempted { by, .. }, ..
                        } if by == job => Some(index(victim)),
                        _ => None,
                    });
                    let victims: Vec<_> = victims.collect();
                    assert!(
                        victims.iter().all(|id| earlier.contains(id)),
                        "a job was placed and preempted at {now}"
                    );
                    assert!(meets_requirements(
                        &world.tasks[index(job)],
                        placed.sites(),
                        &world.hosts
                    ));
                    observe(&state, Step::Placed { job: index(job), victims: &victims });
                    state.kept.retain(|id, _| !victims.contains(id));
                    leaving.extend(victims.iter().map(|&victim| (victim, now + grace)));
                    state
                        .kept
                        .insert(index(job), Run { start: now, sites: placed.sites().to_vec() });
                }
                state.waiting.remove(&index(job));
            }
            assert_not_overcommitted(&cluster);
            let running: Vec<_> = cluster.jobs().filter(|job| job.started().is_some()).collect();
            assert!(
                state.are_within_limits(&running.iter().map(|job| index(job.request().job()))),
                "at {now}"
            );
            observe(&state, Step::PassEnded(&queue));
            wake = queue.next_wake(&cluster);
        }
        if now >= last && queue.is_empty() && leaving.is_empty() {
            break;
        }
    }
    state.waiting
}

/// Priorities differ more than in other worlds.
fn busy_world() -> impl Strategy<Value = World> {
    world().prop_map(|world| {
        world.with_tasks(|task| task.priority += i32::from(task.first.memory % 2 == 1))
    })
}

/// A job that outlives its reservation turns into an ordinary one, which the model does not know.
fn without_owners(world: World) -> World {
    world.with_tasks(|task| task.reservation = None)
}

/// Guarantees name CPUs, so no job is then short of anything else.
fn cpus_only(world: World) -> World {
    world.with_tasks(|task| {
        for piece in [&mut task.first].into_iter().chain(&mut task.second) {
            (piece.memory, piece.cards) = (0, 0);
        }
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_limit_is_passed_and_every_job_starts_in_the_end(world in busy_world(), org in org(), policy in select(Policy::ALL), depth in 1..4_u32, grace in 0..2_usize) {
        // Daily pins may never free a gang's nodes together.
        let is_pinned = world.reservations.iter().any(|reserved| reserved.is_daily && reserved.node.is_some());
        let left = play(&world, &org, Queue::new(policy).with_depth(depth), grace, |_, _| {});
        let is_stuck = |&id: &usize| Model::new(&world).keeping(&world.cluster().0).earliest(&world.tasks[id], 100).is_some();
        prop_assert!((is_pinned && policy == Policy::Fifo) || !left.iter().any(is_stuck), "{left:?}");
    }

    #[test]
    fn a_victim_is_outranked_or_borrows(world in busy_world().prop_map(without_owners).prop_map(cpus_only), org in org(), policy in select(Policy::ALL), grace in 0..2_usize) {
        play(&world, &org, Queue::new(policy), grace, |before, step| {
            let Step::Placed { job, victims } = step else { return };
            // What such a job held, and whom it stopped, cannot be seen from outside.
            if !before.taken_back.is_empty() {
                return;
            }
            let task = &world.tasks[job];
            let is_less_urgent = |other: &&Task| other.priority > task.priority && (org.preempts_by_priority || org.preempts_globally);
            let own = before.kept.keys().map(|&id| &world.tasks[id]).filter(|other| other.tenant == task.tenant);
            let needed = task.cpus().cast_signed() - own.filter(is_less_urgent).map(Task::cpus).sum::<u64>().cast_signed();
            let is_within = |&team: &usize| before.cpus(team).cast_signed() + needed <= org.teams[team].guarantee.cast_signed();
            let guarantor = org.path(task.tenant).filter(|&team| org.teams[team].guarantee > 0).find(is_within);
            for victim in victims.iter().map(|&victim| &world.tasks[victim]) {
                if victim.tenant == task.tenant {
                    assert!(is_less_urgent(&victim), "job {job}");
                    continue;
                }
                let is_reclaimed = org.reclaims && guarantor.is_some_and(|team| !org.is_under(victim.tenant, team));
                assert!(is_reclaimed || (org.preempts_globally && is_less_urgent(&victim)), "job {job}");
                for team in org.path(victim.tenant).filter(|&team| !org.is_under(task.tenant, team)) {
                    assert!(before.cpus(team) > org.teams[team].guarantee, "job {job} robs team {team}");
                }
            }
        });
    }

    /// The work of teams that have no guarantee is all borrowed, and so is any one job of a team that is above its own.
    #[test]
    fn a_job_within_its_guarantee_starts_if_stopping_borrowers_makes_room(world in busy_world().prop_map(without_owners).prop_map(cpus_only), org in org(), policy in select(Policy::ALL), grace in 0..2_usize) {
        let (org, mut stopped) = (Org { reclaims: true, ..org }, BTreeSet::new());
        let has_no_guarantee = |id: usize| org.path(world.tasks[id].tenant).all(|team| org.teams[team].guarantee == 0);
        play(&world, &org, Queue::new(policy), grace, |state, step| {
            let queue = match step {
                Step::Placed { victims, .. } => return stopped.extend(victims.iter().copied()),
                Step::PassEnded(queue) => queue,
            };
            // A job that one pass takes back twice counts as stopped.
            stopped.extend(state.taken_back.iter().filter(|&id| state.taken_back.iter().filter(|&other| other == id).count() > 1));
            for &id in state.waiting.iter().filter(|&id| !stopped.contains(id)) {
                let task = &world.tasks[id];
                let is_rival = |&other: &usize| other != id && !has_no_guarantee(other) && (booking(queue, other).is_some() || state.shares_a_limit(id, other));
                if state.cpus(task.tenant) + task.cpus() > org.teams[task.tenant].guarantee || !state.is_within_limits(id) || state.waiting.iter().any(is_rival) {
                    continue;
                }
                let is_borrower = |&other: &usize| {
                    let mut above = org.path(world.tasks[other].tenant).filter(|&team| !org.is_under(task.tenant, team)).peekable();
                    above.peek().is_some() && !org.is_under(world.tasks[other].tenant, task.tenant) && above.all(|team| state.cpus(team) > org.teams[team].guarantee)
                };
                for borrower in state.kept.keys().copied().filter(is_borrower).map(Some).chain([None]) {
                    let mut after = state.clone();
                    after.kept.retain(|&other, _| !has_no_guarantee(other) && Some(other) != borrower);
                    assert!(!after.model().fits(task, state.now), "job {id} at {}", state.now);
                }
            }
        });
    }

    /// Each team has one user and no parent, so that its head is plain to see.
    #[test]
    fn under_easy_a_limit_admits_its_teams_head_no_later_than_time_limits_allowed(world in busy_world().prop_map(without_owners), mut org in org(), depth in 1..3_u32, grace in 0..2_usize) {
        let world = world.with_tasks(|task| (task.user, task.priority) = (0, 0));
        org.teams.iter_mut().for_each(|team| team.parent = None);
        let mut deadlines = BTreeMap::new();
        play(&world, &org, Queue::new(Policy::Easy).with_depth(depth), grace, |state, step| {
            let queue = match step {
                // A victim comes back behind the others.
                Step::Placed { victims, .. } => return deadlines.retain(|id, _| !victims.contains(id)),
                Step::PassEnded(queue) => queue,
            };
            // A job that is taken back may take the booking of one that its limit had already admitted.
            deadlines.retain(|_, _| state.taken_back.is_empty());
            for team in 0..org.teams.len() {
                let waiting: Vec<_> = queue.requests().map(|request| index(request.job())).filter(|&id| world.tasks[id].tenant == team).collect();
                let Some(&head) = waiting.first().filter(|_| waiting.iter().all(|&id| booking(queue, id).is_none())) else { continue };
                let is_admitted_at = |&tick: &usize| {
                    let running = state.kept.iter().filter(|&(&id, run)| run.start + grace + world.tasks[id].limit > tick);
                    state.are_within_limits(&running.map(|(&id, _)| id).chain([head]))
                };
                if !state.is_within_limits(head) && Model::new(&world).keeping(&state.cluster).earliest(&world.tasks[head], state.now).is_some() {
                    let deadline = *deadlines.entry(head).or_insert_with(|| (state.now..TICKS).find(is_admitted_at));
                    assert!(Some(state.now) < deadline, "job {head} at {}", state.now);
                }
            }
        });
    }

    #[test]
    fn under_fifo_no_job_passes_another_of_its_user_under_a_limit(world in busy_world().prop_map(without_owners), org in org().prop_map(Org::without_preemption)) {
        let mut org = org;
        org.teams.iter_mut().for_each(|team| (team.parent, team.slots, team.cpus) = (None, None, team.cpus.or(Some(team.guarantee + 6))));
        org.teams[TEAMS].cpus = None;
        let world = world.with_tasks(|task| task.user = 0);
        play(&world, &org, Queue::new(Policy::Fifo), 0, |state, step| {
            let Step::Placed { job, .. } = step else { return };
            let is_ahead = |&other: &usize| world.tasks[other].tenant == world.tasks[job].tenant && state.goes_before(other, job);
            assert_eq!(state.waiting.iter().copied().find(is_ahead), None, "job {job} at {}", state.now);
        });
    }

    #[test]
    fn nobody_is_preempted_for_nothing(world in busy_world().prop_map(without_owners), org in org(), policy in select(&[Policy::Fifo, Policy::Greedy])) {
        // Victims of earlier jobs count towards limits until they have left.
        let (mut has_leavers, mut needless) = (false, None);
        play(&world, &org, Queue::new(policy), 0, |before, step| {
            let Step::Placed { job, victims } = step else {
                has_leavers = false;
                return assert_eq!(needless, None, "at {}", before.now);
            };
            if !before.taken_back.is_empty() || before.has_moved_earmarks {
                return;
            }
            let fits_without = |gone: &dyn Fn(usize) -> bool| {
                let mut state = before.clone();
                state.kept.retain(|&id, _| !gone(id));
                (state.model().fits(&world.tasks[job], state.now), state.is_within_limits(job))
            };
            assert_eq!(fits_without(&|id| victims.contains(&id)), (true, true), "job {job}");
            let could_stay = |&spared: &usize| fits_without(&|id| id != spared && victims.contains(&id)) == (true, true);
            needless = victims.iter().copied().find(could_stay).filter(|_| !has_leavers);
            has_leavers |= !victims.is_empty();
        });
    }

    #[test]
    fn with_no_arrivals_preemption_stops(world in busy_world(), org in org(), unit in select(&[(0, 1), (250, 0), (250, 1)]), policy in select(Policy::ALL)) {
        let world = World { reservations: Vec::new(), ..without_owners(world) }.with_tasks(|task| (task.run, task.limit) = (TICKS, TICKS));
        let (org, last) = (Org { reclaims: true, unit, ..org }, world.tasks.last().map_or(0, |task| task.submit));
        play(&world, &org, Queue::new(policy), 1, |state, step| {
            assert!(matches!(step, Step::PassEnded(_)) || state.now < last + 2 * world.tasks.len());
        });
    }

    #[test]
    fn the_next_job_is_the_first_in_turn_that_may_start(world in busy_world().prop_map(without_owners), org in org().prop_map(Org::without_preemption), policy in select(&[Policy::Fifo, Policy::Greedy])) {
        // Under `fifo` a job that a limit has held back keeps its place there, whatever the shares.
        let org = Org { has_half_life: false, ..if policy == Policy::Fifo { org.without_limits() } else { org } };
        play(&world, &org, Queue::new(policy), 0, |state, step| {
            let model = state.model();
            let fits = |id: usize| model.fits(&world.tasks[id], state.now);
            let mut rivals = state.waiting.iter().copied().filter(|&id| state.is_within_limits(id) && (policy == Policy::Fifo || fits(id)));
            match step {
                Step::Placed { .. } if state.has_moved_earmarks => {}
                Step::Placed { job, .. } => assert_eq!(rivals.find(|&rival| state.goes_before(rival, job)), None, "job {job} at {}", state.now),
                Step::PassEnded(_) => {
                    let rivals: Vec<_> = rivals.collect();
                    let is_head = |&&id: &&usize| !rivals.iter().any(|&rival| state.goes_before(rival, id));
                    assert!(rivals.is_empty() || rivals.iter().filter(is_head).any(|&id| !fits(id)), "at {}", state.now);
                }
            }
        });
    }

    #[test]
    fn a_booking_is_within_limits_and_keeps_its_place(world in world().prop_map(without_owners), org in org().prop_map(Org::without_preemption), depth in select(&[0, 1, 1, 3])) {
        let world = world.with_tasks(|task| task.priority = 0);
        let queue = if depth == 0 { Queue::new(Policy::Conservative) } else { Queue::new(Policy::Easy).with_depth(depth) };
        let mut promised = BTreeMap::new();
        play(&world, &org, queue, 0, |state, step| {
            let Step::PassEnded(queue) = step else { return };
            let (mut model, mut booked) = (state.model(), Vec::new());
            for id in queue.requests().map(|request| index(request.job())) {
                let task = &world.tasks[id];
                let is_within = state.are_within_limits(&state.kept.keys().chain(&booked).copied().chain([id]));
                let rivals = booked.iter().filter(|&&other| model.share_a_node(task, &world.tasks[other])).count();
                let Some(run) = booking(queue, id) else {
                    assert!(!promised.contains_key(&id), "job {id} lost its booking at {}", state.now);
                    let is_too_deep = depth > 0 && rivals >= depth as usize && !model.fits(task, state.now);
                    let may_be_behind_a_head = state.waiting.iter().any(|&other| other != id && booking(queue, other).is_none() && state.shares_a_limit(id, other));
                    assert!(!is_within || is_too_deep || may_be_behind_a_head || model.earliest(task, state.now).is_none(), "job {id} at {}", state.now);
                    continue;
                };
                assert!(is_within && model.fits_at(id, &run), "job {id} at {}", state.now);
                let is_firm = depth == 0 || (rivals == 0 && world.reservations.is_empty());
                let old = promised.insert(id, Some(run.start).filter(|_| is_firm)).flatten();
                assert!(old.is_none_or(|old| run.start <= old), "job {id} was put off at {}", state.now);
                model.add(id, &run);
                booked.push(id);
            }
        });
    }
}
