//! The order in which jobs that are expected to be shorter go first.

use allotter::queue::{Policy, RunTimes};
use allotter::request::Ending;
use allotter::tenants::Tenants;
use allotter::{Cluster, JobId, Placement, Queue, Request, Span, Time};
use proptest::prelude::*;

use crate::fixtures::{cluster, request, seeded, size};

fn job(id: u64, user: &str, limit: Span) -> Request {
    request(id, 4, 0).with_user(user).with_time_limit(limit)
}

fn order(queue: &Queue) -> Vec<u64> {
    queue.requests().map(|request| request.job().number()).collect()
}

/// Runs one job from now for `run`.
fn run(queue: &mut Queue, cluster: &mut Cluster, request: Request, run: Span) {
    let id = request.job();
    queue.push(request, cluster).unwrap();
    queue.schedule(cluster, &mut Placement::first_fit());
    cluster.advance(cluster.now() + run).unwrap();
    queue.finish(id, Ending::Succeeded, cluster).unwrap();
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Each step lets time pass, has a job end after some wait, and pushes one.
    #[test]
    fn a_job_passes_only_longer_ones_of_its_priority_that_came_within_11_days(
        steps in prop::collection::vec((0..6000_u32, 0..3_u8, 0..3_u8, 1..30_u32, 1..36_u32, 0..100_u32, -1..1_i32), 1..40),
    ) {
        let (mut cluster, mut queue) = (cluster([size(4, 0)]), Queue::new(Policy::Easy).with_short_first());
        let mut pushed = Vec::new();
        for (id, (minutes, ended, user, run, limit, wait, priority)) in (0..).zip(steps) {
            cluster.advance(cluster.now() + Span::from_mins(minutes)).unwrap();
            let (limit, model) = (Span::from_millis(1 << limit), queue.run_times_mut().unwrap());
            model.learn(&job(0, &ended.to_string(), limit), Span::from_millis(1 << run));
            model.note_wait(Span::from_hours(wait));
            let request = job(id, &user.to_string(), limit).with_priority(priority);
            pushed.push((priority, model.expected(&request), cluster.now()));
            queue.push(request, &cluster).unwrap();
        }
        let order: Vec<_> = order(&queue).into_iter().map(|id| (id, pushed[usize::try_from(id).unwrap()])).collect();
        for (position, &(first, (priority, expected, came))) in order.iter().enumerate() {
            for &(second, other) in &order[position + 1..] {
                prop_assert!(priority <= other.0);
                if priority == other.0 && second < first {
                    prop_assert!(expected < other.1 && came - other.2 < Span::DAY * 11, "{first} passes {second}");
                }
            }
        }
    }
}

#[test]
fn a_queue_learns_from_the_jobs_that_finish_and_only_if_it_is_asked_to() {
    let (mut cluster, mut queue) =
        (cluster([size(4, 0)]), Queue::new(Policy::Easy).with_short_first());
    run(&mut queue, &mut cluster, job(1, "slow", Span::DAY), Span::from_hours(20));
    run(&mut queue, &mut cluster, job(2, "quick", Span::DAY), Span::MINUTE);
    queue.push(job(3, "slow", Span::DAY), &cluster).unwrap();
    queue.push(job(4, "quick", Span::DAY), &cluster).unwrap();
    assert_eq!(order(&queue), [4, 3]);
    assert_eq!(Queue::new(Policy::Easy).run_times(), None);
}

#[test]
fn a_step_grows_with_the_longest_wait() {
    let (mut cluster, mut queue) =
        (cluster([size(4, 0)]), Queue::new(Policy::Easy).with_short_first());
    let twenty_seconds = job(1, "a", Span::from_secs(20));
    let mut steps = Vec::new();
    for hours in [1, 32, 100] {
        let since = cluster.now();
        cluster.advance(since + Span::from_hours(hours)).unwrap();
        queue.push_since(twenty_seconds.clone(), since, &cluster).unwrap();
        queue.schedule(&mut cluster, &mut Placement::first_fit());
        cluster.release(JobId::new(1)).unwrap();
        steps.push(queue.run_times().unwrap().setback(&twenty_seconds));
    }
    assert_eq!(steps, [4, 8, 16].map(Span::from_hours));
}

#[test]
fn a_job_that_has_waited_elsewhere_keeps_that_time() {
    let (mut cluster, mut queue) =
        (cluster([size(4, 0)]), Queue::new(Policy::Easy).with_short_first());
    cluster.advance(Time::ZERO + Span::DAY * 12).unwrap();
    queue.push(job(1, "a", Span::SECOND), &cluster).unwrap();
    queue.push_since(job(2, "b", Span::MAX), Time::ZERO, &cluster).unwrap();
    assert_eq!((order(&queue), queue.submitted(JobId::new(2))), (vec![2, 1], Some(Time::ZERO)));
}

#[test]
fn a_longer_limit_loses_the_place_that_a_short_one_won_and_other_changes_keep_it() {
    let (mut cluster, mut queue) =
        (cluster([size(4, 0)]), Queue::new(Policy::Easy).with_short_first());
    for (id, limit) in [(1, Span::HOUR), (2, Span::MINUTE), (3, Span::MINUTE)] {
        queue.push(job(id, "a", limit), &cluster).unwrap();
    }
    queue.run_times_mut().unwrap().learn(&job(0, "a", Span::DAY), Span::DAY);
    for priority in [1, 0] {
        queue.set_priority(JobId::new(3), priority, &mut cluster).unwrap();
    }
    assert_eq!(order(&queue), [2, 3, 1]);
    queue.set_time_limit(JobId::new(2), Span::DAY, &mut cluster).unwrap();
    assert_eq!(order(&queue), [3, 1, 2]);
}

#[test]
fn among_tenants_a_job_passes_only_its_own_users() {
    let (mut cluster, mut queue) =
        (cluster([size(4, 0)]), Queue::new(Policy::Easy).with_short_first());
    cluster.set_tenants(Tenants::default());
    run(&mut queue, &mut cluster, job(0, "busy", Span::MINUTE), Span::MINUTE);
    for request in
        [job(1, "busy", Span::SECOND), job(2, "idle", Span::DAY), job(3, "idle", Span::HOUR)]
    {
        queue.push(request, &cluster).unwrap();
    }
    let first = queue.estimates(&cluster, &Placement::first_fit()).next().unwrap();
    assert_eq!(first.0, JobId::new(3));
}

#[cfg(feature = "serde")]
#[test]
fn what_was_learnt_is_saved_and_so_are_the_places() {
    let (mut cluster, mut queue) =
        (cluster([size(4, 0)]), Queue::new(Policy::Easy).with_short_first());
    run(&mut queue, &mut cluster, job(1, "a", Span::DAY), Span::MINUTE);
    queue.push(job(2, "b", Span::HOUR * 2), &cluster).unwrap();
    queue.push(job(3, "a", Span::DAY), &cluster).unwrap();
    queue.run_times_mut().unwrap().learn(&job(0, "b", Span::HOUR * 2), Span::HOUR * 2);

    let bytes = postcard::to_allocvec(&queue.save(&cluster)).unwrap();
    let mut restored = Queue::new(Policy::Easy).with_run_times(RunTimes::new()).with_short_first();
    restored.restore(postcard::from_bytes(&bytes).unwrap(), &cluster).unwrap();
    assert_eq!((order(&restored), restored.run_times()), (vec![2, 3], queue.run_times()));
}

#[test]
fn the_model_changes_no_booking() {
    let bookings = |model: RunTimes| {
        let (mut cluster, mut queue) = (
            cluster([size(4, 0)]),
            Queue::new(Policy::Conservative).with_run_times(model).with_short_first(),
        );
        (1..4).for_each(|id| queue.push(job(id, "a", Span::HOUR), &cluster).unwrap());
        queue.schedule(&mut cluster, &mut Placement::first_fit());
        [2, 3].map(|id| queue.booking(JobId::new(id)).unwrap().start().unwrap())
    };
    let mut model = RunTimes::new();
    model.learn(&job(0, "a", Span::HOUR), Span::SECOND);
    assert_eq!(bookings(model), [1, 2].map(|hours| Time::ZERO + Span::from_hours(hours)));
}

#[cfg(feature = "cli")]
mod replays {
    use std::fmt::Write;

    use insta::assert_snapshot;

    use super::*;
    use crate::command::Folder;

    proptest! {
        #![proptest_config(seeded(30))]

        /// A log with no limits has its run times stand in for them. `greedy` does not look at limits, so there only the model could.
        #[test]
        fn the_model_sees_no_run_time_before_its_job_ends(
            jobs in prop::collection::vec((0..300_u64, 1..2000_u64, 1..2000_u64, 1..5_u8, 0..3_u8), 40),
            has_limits: bool,
            cut in 1000..12_000_u64,
        ) {
            let starts = |run_of: &dyn Fn(usize) -> u64| {
                let (mut log, mut submit) = ("id,submit,duration,cpus,user,limit\n".to_owned(), 0);
                for (id, (gap, _, _, cpus, user)) in jobs.iter().enumerate() {
                    submit += gap;
                    writeln!(log, "{id},{submit},{},{cpus},u{user},{}", run_of(id), if has_limits { "4000" } else { "" }).unwrap();
                }
                let queue = if has_limits { "easy" } else { "greedy" };
                let folder = Folder::new().with("jobs.csv", log).with("nodes.csv", "name,cpus\nn,4");
                folder.starts(&format!("jobs.csv --nodes nodes.csv --queue {queue} --order short-first"))
            };
            let mut real = starts(&|id| jobs[id].1);
            let mut other = starts(&|id| match (real[&id.to_string()], jobs[id]) {
                (start, (_, run, ..)) if start + run <= cut => run,
                (start, (_, _, more, ..)) => cut.saturating_sub(start) + more,
            });
            for starts in [&mut real, &mut other] {
                starts.retain(|_, start| *start <= cut);
            }
            prop_assert_eq!(real, other);
        }
    }

    #[test]
    fn a_list_of_orders_makes_columns() {
        let jobs = "id,submit,duration,limit,cpus\na,0,1h,1h,4\nb,1,8h,8h,4\nc,2,60,5m,4";
        let folder = Folder::new().with("jobs.csv", jobs).with("nodes.csv", "name,cpus\nn,4");
        let replay = "replay jobs.csv --nodes nodes.csv --queue easy --order arrival,short-first";
        let runs = &folder.json(replay)["runs"];
        assert_eq!([&runs[0]["order"], &runs[1]["order"]], ["arrival", "short-first"]);
        let site = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/site");
        let refusal = folder.run(&format!("replay {site} --order short-first"));
        assert_snapshot!(
            folder.transcript(replay)
                + &folder.transcript(&format!("{replay} --schedule s.csv"))
                + &refusal.stderr
        );
    }
}
