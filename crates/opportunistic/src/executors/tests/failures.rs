//! Launch timeouts, failures that expire, and excluded hosts.

use proptest::collection::vec;
use proptest::prelude::*;
use resource_types::{Span, Time};

use super::{CONTAINER, EXECUTOR, change, grant, orders, second, seeded, wanting};
use crate::executors::{Action, ExecutorId, Executors, Exit, Grant, Profile, ReleaseCause};
use crate::{Allocator, Application, ContainerId, NodeSpec, Nodes};

#[test]
fn an_executor_that_never_starts_is_replaced_once() {
    let mut executors = wanting(2).with_launch_timeout(Span::MINUTE);
    executors.advance(second(5));
    executors.handle_grants([grant(1), grant(2)]);
    executors.handle_launched(&2);
    assert_eq!((orders(&mut executors).len(), executors.next_wake()), (2, Some(second(65))));
    executors.advance(second(64));
    assert_eq!((orders(&mut executors), change(&mut executors)), (vec![], None));

    executors.advance(second(65));
    let release = Action::Release { container: 1, cause: ReleaseCause::LaunchTimeout };
    assert_eq!((orders(&mut executors), change(&mut executors)), (vec![release], Some((1, 1, 0))));
    executors.handle_grants([grant(3)]);
    executors.set_running_tasks(ExecutorId::new(3), 1).unwrap();
    assert_eq!(orders(&mut executors).len(), 1);

    // It comes up after all, and then dies.
    executors.handle_launched(&1);
    assert!(executors.set_running_tasks(ExecutorId::new(1), 1).is_err());
    assert_eq!(executors.handle_completion(1, Exit::Failed), None);
    executors.advance(Time::MAX);
    assert_eq!((orders(&mut executors), change(&mut executors)), (vec![], None));
    assert_eq!((executors.running(), executors.failures(), executors.next_wake()), (2, 1, None));
}

#[test]
fn an_excluded_host_is_named_in_the_demand_until_it_returns() {
    let mut executors = wanting(1).with_host_exclusion(1, Span::MINUTE);
    let mut application = Application::new("ada");
    let mut blacklist = |executors: &mut Executors| {
        executors.poll_demand().unwrap().apply_to(&mut application, 0);
        application.blacklisted().collect::<Vec<_>>().join(" ")
    };
    executors.handle_grants([grant(1)]);
    executors.handle_completion(1, Exit::Failed);
    assert_eq!(blacklist(&mut executors), "n0");

    // The manager had not heard yet.
    executors.handle_grants([grant(2)]);
    assert_eq!(
        orders(&mut executors),
        [Action::Release { container: 2, cause: ReleaseCause::Excluded }]
    );
    assert_eq!((blacklist(&mut executors).as_str(), executors.failures()), ("n0", 1));

    let mut forgiven = executors.clone();
    forgiven.forgive();
    assert_eq!(blacklist(&mut forgiven), "");
    assert_eq!(executors.next_wake(), Some(second(60)));
    executors.advance(second(60));
    assert_eq!(blacklist(&mut executors), "");
}

#[test]
fn of_yarns_exit_statuses_only_crashes_count() {
    let failures = |status| {
        let mut executors = wanting(1).with_host_exclusion(1, Span::MINUTE);
        executors.handle_grants([grant(1)]);
        let exit = Exit::from_yarn(status);
        executors.handle_completion(1, exit);
        assert_eq!((executors.completions(exit), change(&mut executors)), (1, Some((1, 1, 0))));
        assert_eq!(executors.excluded().len(), executors.failures() as usize);
        format!("{status}: {exit:?}, {} failures", executors.failures())
    };
    let statuses = [-1000].into_iter().chain(-108..=-100).chain([0, 1, 137]);
    insta::assert_snapshot!(statuses.map(failures).collect::<Vec<_>>().join("\n"));
}

#[test]
fn the_caller_hears_once_that_every_host_is_excluded() {
    let mut executors = wanting(9).with_host_exclusion(1, Span::MINUTE);
    let crash = |executors: &mut Executors, seconds, host| {
        executors.advance(second(seconds));
        executors.handle_grants([Grant::new(seconds.into(), host, "/r0", CONTAINER)]);
        executors.handle_completion(seconds.into(), Exit::Failed);
        orders(executors)
    };
    executors.set_host_count(2);
    assert_eq!(crash(&mut executors, 1, "a"), []);
    assert_eq!(crash(&mut executors, 2, "b"), [Action::AllExcluded { until: second(61) }]);
    assert_eq!(
        (orders(&mut executors).len(), executors.all_excluded_until()),
        (0, Some(second(61)))
    );
    assert_eq!(crash(&mut executors, 61, "a"), [Action::AllExcluded { until: second(62) }]);

    executors.set_host_count(3);
    assert_eq!((orders(&mut executors).len(), executors.all_excluded_until()), (0, None));
    executors.set_host_count(2);
    assert_eq!(orders(&mut executors).len(), 1);
    executors.forgive();
    assert_eq!((orders(&mut executors).len(), executors.all_excluded_until()), (0, None));
}

/// Keeps ten executors on twelve nodes for 1,000 hours. The oldest is preempted every ten minutes, and
/// any that is sent to `n0` fails. Returns the hour at which it gave up, or how many run at the end.
fn run_beside_a_bad_node(mut executors: Executors<ContainerId>) -> Result<usize, u32> {
    let nodes: Nodes = (0..12).map(|index| NodeSpec::new(format!("n{index}"), CONTAINER)).collect();
    let (mut allocator, mut application, mut placed) =
        (Allocator::new(0, 0), Application::new("ada"), Vec::new());
    executors.set_target(10);
    for minute in (0..=60_000).step_by(10) {
        let now = second(minute * 60);
        executors.advance(now);
        let oldest = executors.live().next().map(|oldest| *oldest.container());
        if let Some(oldest) = oldest {
            executors.handle_completion(oldest, Exit::Preempted);
        }
        while let Some(demand) = executors.poll_demand() {
            demand.apply_to(&mut application, 0);
            allocator.heartbeat(&mut application, &nodes, now, &mut placed);
            executors.handle_grants(
                placed.iter().map(|each| Grant::from_container(each, &nodes).unwrap()),
            );
            while let Some(action) = executors.poll_action() {
                match action {
                    Action::Launch(new) if new.host() == "n0" => {
                        executors.handle_completion(*new.container(), Exit::Failed);
                    }
                    Action::Launch(new) => executors.handle_launched(new.container()),
                    Action::GiveUp { .. } => return Err(minute / 60),
                    other => panic!("the allocator heeds the exclusion: {other:?}"),
                }
            }
        }
    }
    Ok(executors.running())
}

#[test]
fn one_bad_node_among_twelve_does_not_end_a_long_application() {
    let plain = Executors::new(Profile::new(EXECUTOR)).unwrap();
    let hardy =
        plain.clone().with_failure_window(Span::DAY).with_host_exclusion(2, Span::from_hours(4));
    let gives_up = run_beside_a_bad_node(plain);
    assert!(matches!(gives_up, Err(30..40)), "{gives_up:?}");
    assert_eq!(run_beside_a_bad_node(hardy), Ok(10));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn failures_and_exclusions_agree_with_a_full_history(
        failures in vec((0..4_u32, 0..3_usize), 0..40), window in 1..20_u32, per_host in 1..4_usize, span in 1..10_u32, limit in 1..12_usize,
    ) {
        const HOSTS: [&str; 3] = ["a", "b", "c"];
        let profile = Profile::new(EXECUTOR).with_failure_limit(limit.try_into().unwrap());
        let mut executors = Executors::new(profile).unwrap()
            .with_failure_window(Span::from_secs(window))
            .with_host_exclusion(per_host.try_into().unwrap(), Span::from_secs(span));
        executors.set_target(40);
        executors.handle_grants((0_u64..).zip(&failures).map(|(id, &(_, host))| Grant::new(id, HOSTS[host], "/r0", CONTAINER)));

        // Every failure that counted, and when each host last returned or will.
        let (mut history, mut returns, mut now, mut gave_up) = (Vec::new(), [0; 3], 0, false);
        for (container, (gap, host)) in (0..).zip(failures) {
            now += gap;
            executors.advance(second(now));
            executors.handle_completion(container, Exit::Failed);

            if returns[host] <= now {
                history.push((now, host));
            }
            let recent = history.iter().filter(|&&(when, _)| when + window > now);
            if recent.clone().filter(|&&(when, there)| there == host && when >= returns[host]).count() >= per_host {
                returns[host] = now + span;
            }
            gave_up |= recent.clone().count() >= limit;
            prop_assert_eq!((executors.failures() as usize, executors.has_given_up()), (recent.count(), gave_up));
            let excluded = HOSTS.into_iter().zip(returns).filter(|&(_, until)| until > now);
            prop_assert!(executors.excluded().eq(excluded.map(|(host, until)| (host, second(until)))));
        }
    }
}
