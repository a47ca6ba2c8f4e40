//! What `easy` and `conservative` promise, judged from the schedule; and each pass against the rules.

use std::collections::BTreeMap;

use allotter::queue::Policy;
use allotter::{Cluster, Queue, Request};
use proptest::prelude::*;
use proptest::sample::select;

use crate::fixtures::seeded;
use crate::model::Model;
use crate::scheduler::by_age_and_size;
use crate::world::{
    Run, Runs, Task, World, booking, host, index, large_world, span, task, time, world,
};

fn schedule(world: &World, queue: Queue) -> Runs {
    world.play(queue, |_| true, |_, _, _, _| {})
}

/// The cluster after each pass.
type History = BTreeMap<usize, Cluster>;

fn schedule_and_history(world: &World, queue: Queue) -> (Runs, History) {
    let mut history = History::new();
    let runs = world.play(
        queue,
        |_| true,
        |now, _, cluster, _| drop(history.insert(now, cluster.clone())),
    );
    (runs, history)
}

/// `model` with the reservations on the nodes that they had before the pass at `now`, and on those that they had after it.
fn around<'a>(model: &Model<'a>, history: &History, now: usize) -> [Model<'a>; 2] {
    let before = history
        .range(..now)
        .next_back()
        .map_or_else(|| model.world().cluster().0, |(_, cluster)| cluster.clone());
    [&before, &history[&now]].map(|cluster| model.clone().keeping(cluster))
}

/// Whether any pooled reservation has changed nodes.
fn has_moved(world: &World, history: &History) -> bool {
    let (first, ids) = world.cluster();
    let is_as_at_first = |cluster: &Cluster| {
        ids.iter().all(|&id| {
            cluster.reserved_nodes(id).is_empty()
                || cluster.reserved_nodes(id) == first.reserved_nodes(id)
        })
    };
    !history.values().all(is_as_at_first)
}

fn rank(world: &World, id: usize) -> impl Ord + use<> {
    (world.tasks[id].reservation.is_none(), world.tasks[id].priority, id)
}

/// The jobs that ran at `now`, among those that `counts`.
fn running<'a>(
    world: &'a World,
    runs: &Runs,
    now: usize,
    counts: impl Fn(usize, &Run) -> bool,
) -> Model<'a> {
    let mut model = Model::new(world);
    for (&id, run) in runs {
        if (run.start..run.start + world.tasks[id].run).contains(&now) && counts(id, run) {
            model.add(id, run);
        }
    }
    model
}

/// A job that outlives its reservation turns into an ordinary one, which the model does not know.
fn with_daily_owners(mut world: World) -> World {
    for task in &mut world.tasks {
        task.reservation.take_if(|index| !world.reservations[*index].is_daily);
    }
    world
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn easy_starts_a_head_no_later_than_limits_allowed(world in world().prop_map(with_daily_owners), depth in select(&[1, 1, 2, 5])) {
        let (runs, history) = schedule_and_history(&world, Queue::new(Policy::Easy).with_depth(depth));
        for (&id, run) in &runs {
            let (task, model) = (&world.tasks[id], Model::new(&world));
            // Pooled amounts tie all nodes together.
            let is_rival = |other: usize| !world.reservations.is_empty() || model.share_a_node(task, &world.tasks[other]);
            let ahead = runs.iter().filter(|&(&other, _)| rank(&world, other) < rank(&world, id) && is_rival(other) && world.tasks[other].submit <= run.start);
            let reached = ahead.map(|(_, run)| run.start).fold(task.submit, usize::max);
            if reached < run.start {
                let before = running(&world, &runs, reached, |other, run| run.start < reached || rank(&world, other) < rank(&world, id));
                // A job that the reservations' nodes keep out altogether has no such time until they have moved.
                let allowed = around(&before, &history, reached).map(|model| model.earliest(task, reached));
                prop_assert!(allowed.iter().any(|allowed| allowed.is_none_or(|allowed| run.start <= allowed)), "job {id} was the head at {reached}");
            }
        }
    }

    #[test]
    fn easy_starts_at_once_a_job_that_would_delay_nobody(world in world()) {
        let world = world.with_tasks(|task| (task.priority, task.reservation) = (0, None));
        let (runs, history) = schedule_and_history(&world, Queue::new(Policy::Easy));
        for (&id, run) in &runs {
            let Task { submit, limit, .. } = world.tasks[id];
            let is_harmless = runs.range(..id).all(|(_, other)| other.start <= submit || other.start >= submit + limit);
            if is_harmless && around(&running(&world, &runs, submit, |other, _| other < id), &history, submit).iter().all(|model| model.fits(&world.tasks[id], submit)) {
                prop_assert_eq!(run.start, submit, "job {}", id);
            }
        }
    }

    #[test]
    fn partitions_that_no_job_spans_are_scheduled_as_if_alone(mut world in world(), depth in 1..4_u32, policy in select(&[Policy::Greedy, Policy::Easy, Policy::Easy, Policy::Conservative])) {
        world.reservations.retain(|reserved| reserved.node.is_some() && policy != Policy::Conservative);
        let world = world.with_tasks(|task| (task.partition, task.reservation) = (task.partition.or(Some(0)), None));
        let queue = Queue::new(policy).with_depth(depth);
        let alone = [0, 1].map(|partition| world.play(queue.clone(), |task| task.partition == Some(partition), |_, _, _, _| {}));
        prop_assert_eq!(schedule(&world, queue), alone.into_iter().flatten().collect::<Runs>());
    }

    #[test]
    fn conservative_starts_each_job_when_those_before_it_first_leave_room(world in world().prop_map(with_daily_owners)) {
        // Jobs of reservations go first, so here they come first.
        let world = world.with_tasks(|task| (task.run, task.submit) = (task.limit, if task.reservation.is_some() { 0 } else { task.submit }));
        let (runs, history) = schedule_and_history(&world, Queue::new(Policy::Conservative));
        let is_still = !has_moved(&world, &history);
        let mut order: Vec<_> = runs.keys().copied().collect();
        order.sort_by_key(|&id| (world.tasks[id].submit, rank(&world, id)));
        let mut model = Model::new(&world).keeping(&world.cluster().0);
        // A move gives other jobs other room. Those passes are judged one by one in the next test.
        for id in order.into_iter().filter(|_| is_still) {
            prop_assert_eq!(Some(runs[&id].start), model.earliest(&world.tasks[id], world.tasks[id].submit), "job {}", id);
            model.add(id, &runs[&id]);
        }
    }

    #[test]
    fn a_conservative_booking_moves_later_only_for_a_reservations_job(world in world().prop_map(with_daily_owners)) {
        let mut promised = BTreeMap::new();
        let runs = world.play(Queue::new(Policy::Conservative), |_| true, |now, queue, cluster, runs| {
            let mut model = running(&world, runs, now, |_, _| true).keeping(cluster);
            let is_recent = |(&id, run): (&usize, &Run)| run.start == now && world.tasks[id].reservation.is_some();
            if runs.iter().any(is_recent) || queue.requests().any(|request| request.reservation().is_some()) {
                promised.retain(|&id: &usize, _| world.tasks[id].reservation.is_some());
            }
            for id in queue.requests().map(|request| index(request.job())) {
                let Some(booked) = booking(queue, id) else {
                    assert_eq!(Model::new(&world).keeping(cluster).earliest(&world.tasks[id], now), None, "job {id} has no booking at {now}");
                    continue;
                };
                assert!(booked.start > now && model.fits_at(id, &booked), "job {id} at {now}");
                assert!(promised.insert(id, booked.start).is_none_or(|old| booked.start <= old), "job {id} at {now}");
                model.add(id, &booked);
            }
        });
        for (id, start) in promised {
            prop_assert!(runs[&id].start <= start, "job {id}");
        }
    }

    #[test]
    fn after_each_pass_nobody_could_start_and_easy_has_booked_the_earliest(world in world().prop_map(with_daily_owners), depth in select(&[0, 1, 1, 2, 4, 32])) {
        check_each_pass(&world, depth, Order::Arrival);
    }

    #[test]
    fn that_holds_under_an_order_that_changes(world in world().prop_map(with_daily_owners), depth in select(&[0, 1, 1, 2, 4, 32])) {
        check_each_pass(&world, depth, Order::Changing);
    }

    #[test]
    fn that_holds_when_short_jobs_go_first(world in world().prop_map(with_daily_owners), depth in select(&[0, 1, 1, 2, 4, 32])) {
        check_each_pass(&world, depth, Order::ShortFirst);
    }
}

proptest! {
    #![proptest_config(seeded(3))]

    #[test]
    fn that_holds_on_200_nodes(world in large_world().prop_map(with_daily_owners), depth in 1..3_u32, order_changes: bool) {
        check_each_pass(&world, depth, if order_changes { Order::Changing } else { Order::Arrival });
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Arrival,
    Changing,
    ShortFirst,
}

/// A depth of 0 stands for `greedy`.
fn check_each_pass(world: &World, depth: u32, order: Order) {
    let mut queue = if depth == 0 {
        Queue::new(Policy::Greedy)
    } else {
        Queue::new(Policy::Easy).with_depth(depth)
    };
    match order {
        Order::Arrival => {}
        Order::Changing => queue = queue.with_changing_order(span(3), by_age_and_size),
        Order::ShortFirst => queue = queue.with_short_first(),
    }
    world.play(
        queue,
        |_| true,
        |now, queue, cluster, runs| {
            let place = |request: &Request| {
                let submitted = queue.submitted(request.job()).unwrap();
                let key = by_age_and_size(request, submitted, submitted.max(time(now - now % 3)));
                (request.reservation().is_none(), key, request.job())
            };
            assert!(
                order != Order::Changing || queue.requests().is_sorted_by_key(place),
                "at {now}"
            );
            let (mut model, mut booked) =
                (running(world, runs, now, |_, _| true).keeping(cluster), Vec::<&Task>::new());
            for id in queue.requests().map(|request| index(request.job())) {
                let task = &world.tasks[id];
                assert!(!model.fits(task, now), "job {id} could start at {now}");
                let rivals = booked.iter().filter(|other| {
                    other.reservation == task.reservation && model.share_a_node(task, other)
                });
                let expected =
                    (rivals.count() < depth as usize).then(|| model.earliest(task, now)).flatten();
                let found = booking(queue, id);
                assert_eq!(found.as_ref().map(|run| run.start), expected, "job {id} at {now}");
                if let Some(found) = found {
                    assert!(model.fits_at(id, &found), "job {id} at {now}");
                    model.add(id, &found);
                    booked.push(task);
                }
            }
        },
    );
}

fn deep_backlog() -> impl Strategy<Value = World> {
    (prop::collection::vec(host(), 4), prop::collection::vec(task(), 130), 0..5_usize).prop_map(
        |(hosts, mut tasks, placement)| {
            for (index, task) in tasks.iter_mut().enumerate() {
                *task = Task {
                    submit: index.saturating_sub(90),
                    partition: task.partition.or(Some(0)),
                    priority: 0,
                    reservation: None,
                    ..*task
                };
            }
            World { hosts, reservations: Vec::new(), tasks, placement }
        },
    )
}

proptest! {
    #![proptest_config(seeded(20))]

    /// With so many bookings, most passes leave all but the heads' as they are.
    #[test]
    fn in_a_deep_backlog_heads_are_booked_earliest_and_nobody_crosses_a_booking(world in deep_backlog()) {
        let (queue, mut before) = (Queue::new(Policy::Easy).with_depth(100), Runs::new());
        let runs = world.play(queue.clone(), |_| true, |now, queue, _, runs| {
            let waiting: Vec<_> = queue.requests().map(|request| index(request.job())).collect();
            let bookings: Runs = waiting.iter().filter_map(|&id| Some((id, booking(queue, id)?))).collect();
            let model = running(&world, runs, now, |_, _| true);
            for (position, &id) in waiting.iter().enumerate() {
                let task = &world.tasks[id];
                if !waiting[..position].iter().any(|&other| model.share_a_node(task, &world.tasks[other])) {
                    assert_eq!(bookings.get(&id).map(|run| run.start), model.earliest(task, now), "job {id} at {now}");
                }
                let ahead = bookings.range(..id).map(|(_, run)| run.start).min();
                assert!(ahead.is_some_and(|start| start < now + task.limit) || !model.fits(task, now), "job {id} could start at {now}");
            }
            for (&id, booked) in bookings.iter().filter(|&(id, booked)| before.get(id) == Some(booked)) {
                let is_earlier = |other, run: &Run| run.start < now || other < id;
                let had_room = running(&world, runs, now, is_earlier).fits_at(id, booked);
                assert!(!had_room || model.fits_at(id, booked), "job {id} was crossed at {now}");
            }
            before = bookings;
        });
        let alone = [0, 1].map(|partition| world.play(queue.clone(), |task| task.partition == Some(partition), |_, _, _, _| {}));
        prop_assert_eq!(runs, alone.into_iter().flatten().collect::<Runs>());
    }
}
