//! Executors, by example.

mod failures;
mod faults;
mod scaling;

use std::iter;

use proptest::test_runner::{Config, RngSeed};
use resource_types::{Kind, Ratio, Resource, Shortfall, Span, Time};

use crate::executors::{
    Action, Demand, ExecutorId, Executors, Exit, Grant, Profile, ProfileId, ReleaseCause,
};
use crate::{Ask, AskKey, Locality};

const EXECUTOR: Resource = Resource::new(1024, 1);
const CONTAINER: Resource = Resource::new(1408, 1);

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn second(seconds: u32) -> Time {
    Time::ZERO + Span::from_secs(seconds)
}

/// With the first demand already sent.
fn wanting(target: u32) -> Executors {
    let mut executors = Executors::new(Profile::new(EXECUTOR)).unwrap();
    executors.set_target(target);
    assert_eq!(change(&mut executors), Some((target, target, 0)));
    executors
}

fn grant(container: u64) -> Grant {
    Grant::new(container, "n0", "/r0", CONTAINER)
}

fn orders(executors: &mut Executors) -> Vec<Action> {
    iter::from_fn(|| executors.poll_action()).collect()
}

/// The new demand's count, and how many it adds and cancels.
fn change(executors: &mut Executors) -> Option<(u32, u32, u32)> {
    executors.poll_demand().map(|demand| (demand.count(), demand.added(), demand.cancelled()))
}

fn completions(executors: &Executors) -> [u64; 3] {
    [Exit::Released, Exit::Preempted, Exit::Failed].map(|exit| executors.completions(exit))
}

#[test]
fn a_repeated_and_an_unknown_completion_make_one_new_ask() {
    let mut executors = wanting(2);
    executors.handle_grants([grant(1), grant(2)]);
    for container in [1, 2, 2, 99] {
        executors.handle_launched(&container);
    }
    assert_eq!(executors.running(), 2);

    let lost = [1, 1, 99].map(|container| executors.handle_completion(container, Exit::Failed));
    assert_eq!(lost.map(|lost| lost.map(|lost| lost.id().number())), [Some(1), None, None]);
    assert_eq!((executors.running(), completions(&executors)), (1, [0, 0, 1]));
    assert_eq!([change(&mut executors), change(&mut executors)], [Some((1, 1, 0)), None]);
}

#[test]
fn granted_executors_count_before_they_are_up() {
    let mut executors = wanting(3);
    executors.handle_grants([grant(1), grant(2), grant(3)]);
    assert_eq!((orders(&mut executors).len(), executors.running()), (3, 0));
    assert!(executors.live().all(|executor| !executor.is_running()));
    for _ in 0..10 {
        assert_eq!(change(&mut executors), None);
    }
    executors.handle_grants([grant(4)]);
    assert_eq!(
        orders(&mut executors),
        [Action::Release { container: 4, cause: ReleaseCause::Surplus }]
    );
    assert_eq!(change(&mut executors), None);
}

#[test]
fn a_falling_target_cancels_asks_and_stops_nothing() {
    let mut executors = wanting(5);
    executors.handle_grants([grant(1), grant(2)]);
    executors.set_target(3);
    assert_eq!(change(&mut executors), Some((1, 0, 2)));
    executors.set_target(1);
    assert_eq!(change(&mut executors), Some((0, 0, 1)));
    assert_eq!((executors.target(), executors.live().len()), (1, 2));
}

#[test]
fn grants_are_matched_by_host_then_rack_then_anywhere() {
    let mut executors = wanting(4);
    executors.prefer([("a", "/r0", 1), ("b", "/r0", 1), ("unused", "/r1", 0)]);
    let places = [("far", "/r1"), ("far", "/r1"), ("far", "/r1"), ("near", "/r0"), ("a", "/r0")];
    let grants = (1..).zip(places).map(|(id, (host, rack))| Grant::new(id, host, rack, CONTAINER));
    executors.handle_grants(grants);

    let matched = executors.live().map(|each| (*each.container(), each.locality()));
    assert!(matched.eq([
        (5, Locality::Host),
        (4, Locality::Rack),
        (1, Locality::Any),
        (2, Locality::Any)
    ]));
    assert_eq!(["a", "b", "far"].map(|host| executors.on_host(host)), [1, 0, 2]);
    assert_eq!(["/r0", "/r1"].map(|rack| executors.in_rack(rack)), [2, 2]);
    assert_eq!(
        orders(&mut executors)[4],
        Action::Release { container: 3, cause: ReleaseCause::Surplus }
    );
}

#[test]
fn the_demand_names_the_places_that_still_lack_executors() {
    let preferred = [("a", "/r0", 1), ("b", "/r0", 1), ("c", "/r1", 9)];
    let ask = |demand: Option<Demand>| demand.map(|demand| demand.to_ask(AskKey::default()));
    let two = || Ask::new(AskKey::default(), CONTAINER, 2);
    let mut executors = wanting(4);
    executors.handle_grants([
        Grant::new(1, "a", "/r0", CONTAINER),
        Grant::new(2, "far", "/r9", CONTAINER),
    ]);
    executors.prefer(preferred);
    let expected = two().on_host("b", 1).on_host("c", 2).in_rack("/r0", 1).in_rack("/r1", 2);
    assert_eq!(ask(executors.poll_demand()), Some(expected));
    executors.prefer(preferred);
    executors.handle_completion(2, Exit::Preempted);
    executors.set_target(3);
    assert_eq!(executors.poll_demand(), None);

    // The count stays the same, but host a is wanted again.
    executors.handle_completion(1, Exit::Preempted);
    executors.set_target(2);
    let hosts = two().on_host("a", 1).on_host("b", 1).on_host("c", 2);
    assert_eq!(ask(executors.poll_demand()), Some(hosts.in_rack("/r0", 2).in_rack("/r1", 2)));
    assert_eq!(executors.restate().revision(), 4);
}

#[test]
fn a_chosen_executor_is_released_once_and_replaced() {
    let mut executors = wanting(1);
    executors.handle_grants([grant(7)]);
    let first = ExecutorId::new(1);
    assert_eq!(executors.get(first).unwrap().size(), executors.size());
    executors.release(first).unwrap();
    assert_eq!(executors.release(first).unwrap_err().to_string(), "executor 1 is not live");
    assert_eq!(
        orders(&mut executors),
        [Action::Release { container: 7, cause: ReleaseCause::Chosen }]
    );
    assert_eq!(change(&mut executors), Some((1, 1, 0)));

    // Killing it gave an exit code, which is not the application's failure.
    assert_eq!(executors.handle_completion(7, Exit::Failed), None);
    assert_eq!((completions(&executors), executors.failures()), ([1, 0, 0], 0));
    executors.handle_grants([grant(8)]);
    assert!(executors.live().map(|each| each.id().number()).eq([2]));
}

#[test]
fn a_completion_that_overtakes_its_grant_launches_nothing() {
    let mut executors = wanting(1);
    executors.handle_completion(1, Exit::Preempted);
    assert_eq!(change(&mut executors), None);
    executors.handle_grants([grant(1), grant(1)]);
    assert_eq!((orders(&mut executors), completions(&executors)), (vec![], [0, 1, 0]));
    assert_eq!(change(&mut executors), Some((1, 1, 0)));
}

#[test]
fn undersized_grants_end_in_giving_up() {
    let mut executors = wanting(2);
    let cause = ReleaseCause::Undersized { shortfall: Shortfall::new(Kind::MEMORY, 1408, 1024) };
    for container in 1..=3 {
        executors.handle_grants([Grant::new(container, "n0", "/r0", EXECUTOR)]);
        assert_eq!(orders(&mut executors), [Action::Release { container, cause }]);
        assert_eq!(change(&mut executors), Some((2, 1, 0)));
    }
    assert!(!executors.has_given_up());
    executors.handle_grants([Grant::new(4, "n0", "/r0", EXECUTOR)]);
    assert_eq!(orders(&mut executors)[1..], [Action::GiveUp { failures: 4 }]);
    assert_eq!((executors.has_given_up(), change(&mut executors)), (true, Some((0, 0, 1))));
}

#[test]
fn only_failures_reach_the_limit_and_they_can_be_forgiven() {
    let mut executors = Executors::new(Profile::new(EXECUTOR).with_failure_limit(2)).unwrap();
    executors.set_target(5);
    executors.handle_grants((1..=5).map(grant));
    for (container, exit) in
        (1..).zip([Exit::Preempted, Exit::Released, Exit::Failed, Exit::Failed, Exit::Failed])
    {
        executors.handle_completion(container, exit);
        assert_eq!(executors.has_given_up(), container >= 4);
    }
    assert_eq!(orders(&mut executors.clone()), [Action::GiveUp { failures: 2 }]);
    assert_eq!((executors.failures(), executors.missing()), (3, 0));

    executors.forgive();
    assert_eq!((orders(&mut executors), change(&mut executors)), (vec![], Some((5, 5, 0))));
}

#[test]
fn only_old_ended_containers_are_forgotten() {
    let mut executors = wanting(3);
    executors.handle_grants([1, 2, 9, 3].map(grant));
    executors.handle_completion(2, Exit::Preempted);
    executors.handle_completion(9, Exit::Preempted);
    executors.forget(|&container| container < 5);
    assert!(executors.containers.keys().eq(&[1, 3, 9]));
}

#[test]
fn the_overhead_is_added_and_an_impossible_size_refused() {
    let memory = |profile| match Executors::<u64>::new(profile) {
        Ok(executors) => executors.size().memory().to_string(),
        Err(error) => error.to_string(),
    };
    let of = |memory| Profile::new(Resource::new(memory, 1));
    assert_eq!(memory(of(1024).with_maximum(CONTAINER)), "1408");
    assert_eq!(memory(of(8192)), "9011");
    assert_eq!(memory(of(1000).with_overhead(Ratio::percent(40), 0)), "1400");
    assert_eq!(
        memory(of(1025).with_maximum(CONTAINER)),
        "an executor with its overhead is above the manager's maximum: memory: 1409 asked, 1408 available"
    );
    assert_eq!(
        memory(of(u64::MAX)),
        "executor memory 18446744073709551615 with its overhead does not fit in 64 bits"
    );
}

#[test]
fn a_grant_need_cover_only_the_required_types() {
    let profile = Profile::new(Resource::new(1024, 4));
    let launches = |profile: &Profile, memory| {
        let mut executors = Executors::new(profile.clone()).unwrap();
        executors.set_target(1);
        assert_eq!(executors.poll_demand().unwrap().size(), &Resource::new(1408, 4));
        executors.handle_grants([Grant::new(1, "n0", "/r0", Resource::new(memory, 1))]);
        matches!(orders(&mut executors)[..], [Action::Launch(_)])
    };
    let by_memory = profile.clone().with_required_types([Kind::MEMORY]);
    assert_eq!(
        [launches(&profile, 1408), launches(&by_memory, 1408), launches(&by_memory, 1407)],
        [false, true, false]
    );
}

#[test]
fn profiles_have_their_own_targets_and_share_ids_and_failures() {
    let (mut executors, size) = (wanting(2), Resource::new(9011, 2));
    let large = executors.add_profile(Profile::new(Resource::new(8192, 2))).unwrap();
    executors.pool_mut(large).unwrap().set_target(1);
    let demand = executors.poll_demand().unwrap();
    assert_eq!(
        (demand.profile(), demand.revision(), demand.count(), demand.size()),
        (large, 1, 1, &size)
    );
    assert_eq!((executors.poll_demand(), executors.missing()), (None, 3));

    let unknown = ProfileId::new(2);
    assert!(executors.pool(unknown).is_none());
    let big = |container| Grant::new(container, "n0", "/r0", size.clone()).for_profile(large);
    executors.handle_grants([
        grant(1).for_profile(large),
        grant(2),
        big(3),
        big(4),
        grant(5).for_profile(unknown),
    ]);
    let live = executors.live().map(|each| (each.id().number(), *each.container(), each.profile()));
    assert!(live.eq([(1, 2, ProfileId::FIRST), (2, 3, large), (3, 5, ProfileId::FIRST)]));
    assert_eq!((executors.on_host("n0"), executors.failures()), (3, 1));

    // The limits are 4 and 3.
    for container in 10..16 {
        assert!(!executors.has_given_up());
        executors.handle_grants([grant(container).for_profile(large)]);
    }
    assert!(executors.has_given_up());
    assert!(executors.restate_all().iter().map(Demand::profile).eq([ProfileId::FIRST, large]));
}

#[test]
fn hosts_are_wanted_in_proportion_to_the_tasks_that_they_suit() {
    let mut executors = Executors::new(Profile::new(EXECUTOR).with_task_slots(2)).unwrap();
    executors.set_target(18);
    let on = |hosts: &'static str| hosts.split_whitespace().map(|host| (host, "/r0"));
    executors.prefer_for_tasks([(20, on("a b c")), (10, on("a b d")), (99, on("")), (0, on("e"))]);
    assert!(executors.restate().hosts().eq([("a", 5), ("b", 5), ("c", 4), ("d", 2)]));

    executors.handle_grants(
        (1..)
            .zip(on("a b c d"))
            .map(|(id, (host, rack))| Grant::<u64>::new(id, host, rack, CONTAINER)),
    );
    assert!(executors.restate().hosts().eq([("a", 4), ("b", 4), ("c", 3), ("d", 1)]));
    executors.prefer_for_tasks([(0, on("a"))]);
    assert_eq!(executors.poll_demand().unwrap().hosts().len(), 0);
}
