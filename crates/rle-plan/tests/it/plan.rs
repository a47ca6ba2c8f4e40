//! Plans in particular cases.

use insta::assert_snapshot;
use rle_plan::{
    Cap, Interval, Kind, Plan, Reservation, ReservationId, ReserveError, Resource, Span, Time,
    Timeline,
};

use crate::{DAY, HOUR, WEEK, at, changes, cpu, during, ms, once, onward, series};

fn times(occurrences: impl Iterator<Item = (Interval, Resource)>, count: usize) -> Vec<Interval> {
    occurrences.map(|(interval, _)| interval).take(count).collect()
}

/// Eight cores, six of them reserved from 22:00 to 02:00.
fn nightly() -> Plan {
    let mut plan = Plan::new(cpu(8));
    plan.reserve(series(22 * HOUR, 26 * HOUR, 6, Span::DAY)).unwrap();
    plan
}

#[test]
fn the_second_of_two_proposals_is_checked_again() {
    let mut plan = Plan::new(cpu(4));
    let (first, second) = (plan.propose(once(0, 10, 3)), plan.propose(once(5, 15, 3)));
    assert!(plan.is_empty());
    let first = plan.commit(first.unwrap()).unwrap();
    let Err(ReserveError::Overcommit { at: time, shortfall, in_the_way, .. }) =
        plan.commit(second.unwrap())
    else {
        panic!("it was admitted");
    };
    assert_eq!((time, shortfall.missing(), in_the_way), (at(5), 2, vec![first]));
    assert_eq!(plan.len(), 1);
}

#[test]
fn a_refused_extension_changes_nothing() {
    let mut plan = Plan::new(cpu(4));
    let a = plan.reserve(once(0, 10, 4)).unwrap();
    plan.reserve(once(10, 20, 4)).unwrap();
    let before = plan.clone();
    assert_snapshot!(plan.update(a, once(0, 15, 4)).unwrap_err(), @"short by 4 at time 10 (cpu: 4 asked, 0 available); in the way: #2");
    assert_eq!(plan, before);
    assert_eq!(plan.update(a, once(-5, 10, 4)), Ok(once(0, 10, 4)));
    assert_ne!(plan, before);
}

#[test]
fn moving_the_first_occurrence_leaves_the_second() {
    let mut plan = Plan::new(cpu(4));
    let id = plan.reserve(series(10, 20, 4, ms(100))).unwrap();
    plan.move_occurrence(id, at(10), during(30, 40)).unwrap();
    assert_eq!(times(plan.occurrences(id, Interval::ALL), 2), [during(30, 40), during(110, 120)]);
    assert_eq!(plan.available_in(during(0, 30)), cpu(4));
}

#[test]
fn a_job_waits_for_the_nightly_reservation_to_end() {
    let (plan, from) = (nightly(), onward(21 * HOUR));
    assert_eq!(plan.earliest_fit(&cpu(4), Span::from_hours(2), from), Some(at(26 * HOUR)));
    assert_eq!(plan.earliest_fit(&cpu(4), Span::HOUR, from), Some(at(21 * HOUR)));
    assert_eq!(plan.earliest_fit(&cpu(2), Span::MAX, from), Some(at(21 * HOUR)));
    assert_eq!(plan.earliest_fit(&cpu(3), Span::MAX, from), None);
    assert_eq!(plan.earliest_fit(&cpu(3), Span::from_hours(21), from), None);
    assert_eq!(plan.available_in(Interval::ALL), cpu(2));
}

#[test]
fn one_collision_years_ahead_is_found_either_way() {
    let (weekly, far) = (series(HOUR, 2 * HOUR, 3, Span::WEEK), 520 * WEEK + HOUR);
    let one_off = once(far + 5, far + 6, 2);
    for (held, asked) in [(&weekly, &one_off), (&one_off, &weekly)] {
        let mut plan = Plan::new(cpu(4));
        let id = plan.reserve(held.clone()).unwrap();
        let refusal = plan.reserve(asked.clone()).unwrap_err();
        assert!(matches!(refusal, ReserveError::Overcommit { at: time, in_the_way, .. }
            if time == at(far + 5) && in_the_way == [id]));
    }
}

#[test]
fn a_search_crosses_millennia_of_a_series_at_once() {
    let (mut plan, last) = (Plan::new(cpu(8)), 1_000_000_000 * DAY);
    plan.reserve(series(0, HOUR, 6, Span::DAY).until(at(last)).unwrap()).unwrap();
    assert_eq!(plan.earliest_fit(&cpu(4), Span::DAY, onward(0)), Some(at(last + HOUR)));
    assert_eq!(plan.latest_start(&once(0, DAY, 4), during(i64::MIN, last)), Some(at(-DAY)));
}

#[test]
fn a_list_of_ten_years_moves_as_a_whole() {
    let nights =
        (0..3650).map(|day| (during(day * DAY + 21 * HOUR, day * DAY + 23 * HOUR), cpu(4)));
    let (plan, list) = (nightly(), Reservation::from_intervals(nights).unwrap());
    assert_eq!(plan.nearest_start(&list, Interval::ALL), Some(at(20 * HOUR)));
    assert_eq!(plan.nearest_start(&list, onward(21 * HOUR)), Some(at(26 * HOUR)));
    assert!(plan.propose(list.starting_at(at(20 * HOUR)).unwrap()).is_ok());
    assert_eq!(plan.nearest_start(&list.resized(cpu(9)), Interval::ALL), None);
}

#[test]
fn series_that_never_meet_may_each_take_everything() {
    let mut plan = Plan::new(cpu(u64::MAX));
    let all = |start| series(start, start + 5, Timeline::MAX_AMOUNT, ms(10));
    let early = plan.reserve(all(0).until(at(90)).unwrap()).unwrap();
    let late = plan.reserve(all(100)).unwrap();
    plan.cancel(early);
    assert!(plan.propose(once(200, 201, 1)).is_err());
    plan.cancel(late);
    assert_eq!(plan.available_in(Interval::ALL), cpu(Timeline::MAX_AMOUNT));
}

#[test]
fn the_ends_of_time_are_no_trouble() {
    let mut plan = Plan::new(cpu(4));
    plan.set_caps("a", [Cap::average(Kind::CPU, 4, Span::MAX), Cap::at_once(Kind::CPU, 3)])
        .unwrap();
    let first = plan.reserve(series(i64::MIN, i64::MIN + 5, 2, ms(10)).with_owner("a")).unwrap();
    plan.reserve(Reservation::once(Interval::ALL, cpu(1)).with_owner("a")).unwrap();
    let last = plan.reserve(series(i64::MAX - 7, i64::MAX - 3, 1, ms(5))).unwrap();
    assert_eq!(plan.occurrences(last, Interval::ALL).count(), 2);
    assert_eq!(plan.held_at(first, Time::MAX), Resource::ZERO);
    assert_eq!(plan.next_change(Time::MAX), None);
    assert_eq!(plan.entitlements(Time::MAX).count(), 0);
    assert_eq!(plan.nearest_start(&once(0, 6, 1).with_owner("a"), during(i64::MIN, 1 << 62)), None);
    assert_eq!(plan.replan(Interval::ALL, Resource::ZERO).unwrap().len(), 3);
    plan.forget_before(Time::MAX);
    assert_eq!(plan.earliest_fit(&Resource::ZERO, Span::ZERO, Interval::ALL), None);
}

#[test]
fn overlapping_intervals_of_a_list_are_summed() {
    let parts = [(5, 15, 1), (0, 10, 2), (15, 20, 1)].map(|(s, e, n)| (during(s, e), cpu(n)));
    let list = Reservation::from_intervals(parts).unwrap();
    assert_eq!(
        changes(list.occurrences(Interval::ALL)),
        [(0, cpu(2)), (5, cpu(3)), (10, cpu(1)), (15, cpu(1))]
    );
    assert_eq!((list.start(), list.end(), list.peak()), (at(0), at(20), cpu(3)));
}

#[test]
fn malformed_reservations_say_why() {
    let recurring = |every| Reservation::recurring(during(0, 10), cpu(1), every);
    assert_snapshot!(recurring(Span::ZERO).unwrap_err(), @"the period, 0s, is shorter than an occurrence, 10ms");
    assert_snapshot!(Reservation::from_intervals([]).unwrap_err(), @"a reservation needs at least one occurrence");
    let mut series = recurring(ms(100)).unwrap();
    assert_snapshot!(series.clone().until(at(-1)).unwrap_err(), @"it is to end at time -1, before its start at time 0");
    assert_snapshot!(series.skip_occurrence(at(101)).unwrap_err(), @"no occurrence starts at time 101");
    assert_snapshot!(series.move_occurrence(at(0), during(95, 105)).unwrap_err(), @"[95, 105) overlaps the occurrence [100, 110) of the same reservation");
    assert_snapshot!(series.starting_at(Time::MAX).unwrap_err(), @"it cannot start at time 9223372036854775807: an occurrence would be out of range");
    assert_eq!(Ok(series), recurring(ms(100)));
}

#[test]
fn refusals_say_why() {
    let mut plan = nightly();
    let refusal = |plan: &Plan, reservation| plan.propose(reservation).unwrap_err();
    assert_snapshot!(refusal(&plan, series(0, 1, 1, Span::from_hours(5))), @"the period, 5h, does not divide the plan's longest period, 7d");
    assert_snapshot!(refusal(&plan, series(0, 1, 1, ms(2))), @"a period of 2ms would repeat more than 1048576 times in the 1d after which all series do");
    assert_snapshot!(refusal(&plan, once(0, 1, 9)), @"short by 1 at time 0 (cpu: 9 asked, 8 available)");
    assert_snapshot!(plan.set_capacity(onward(0), cpu(u64::MAX)).unwrap_err(), @"a capacity of 18446744073709551615 for cpu is above the limit of 9223372036854775807");

    let ended = plan.reserve(once(0, 10, 1)).unwrap();
    plan.forget_before(at(10));
    assert_snapshot!(refusal(&plan, once(0, 10, 1)), @"it ends at time 10, and the plan has forgotten everything before time 10");
    assert_snapshot!(plan.update(ended, once(10, 20, 1)).unwrap_err(), @"there is no reservation #2");

    let mut crowded = Plan::new(cpu(10));
    for _ in 0..10 {
        crowded.reserve(once(0, 1, 1)).unwrap();
    }
    assert_snapshot!(refusal(&crowded, once(0, 1, 1)), @"short by 1 at time 0 (cpu: 1 asked, 0 available); in the way: #1, #2, #3, #4, #5, #6, #7, #8 and 2 more");
}

#[test]
fn a_reservation_id_travels_as_a_number() {
    let mut plan = nightly();
    assert_eq!(plan.reserve(once(0, 10, 1)).unwrap().number(), 2);
    assert_eq!(plan.len(), 2);
    assert!(!plan.is_empty());
    assert_eq!(plan.get(ReservationId::new(2)), Some(&once(0, 10, 1)));
    assert_eq!(plan.get(ReservationId::new(3)), None);
}

#[test]
fn periods_must_divide_the_plans_own_longest() {
    let plan = Plan::with_longest_period(cpu(1), ms(22)).unwrap();
    assert_eq!(plan.longest_period(), ms(22));
    assert!(plan.propose(series(0, 1, 1, ms(11))).is_ok());
    assert_snapshot!(plan.propose(series(0, 1, 1, ms(10))).unwrap_err(), @"the period, 10ms, does not divide the plan's longest period, 22ms");
}

#[test]
fn a_series_may_repeat_just_so_often_in_a_cycle() {
    let beside_a_tick = |repeats| {
        let mut plan = Plan::with_longest_period(cpu(2), ms(repeats)).unwrap();
        plan.reserve(series(0, 1, 1, ms(repeats))).unwrap();
        plan.propose(series(0, 1, 1, ms(1))).map(drop)
    };
    assert_eq!(beside_a_tick(Plan::MAX_REPEATS), Ok(()));
    let refusal = beside_a_tick(Plan::MAX_REPEATS + 1);
    assert!(matches!(refusal, Err(ReserveError::PeriodsTooFarApart { .. })));
}

#[test]
fn nothing_is_held_or_changes_in_the_forgotten_past() {
    let mut plan = Plan::new(cpu(4));
    let id = plan.reserve(once(0, 20, 3)).unwrap();
    plan.forget_before(at(10));
    assert_eq!([9, 10].map(|now| plan.held_at(id, at(now))), [cpu(0), cpu(3)]);
    assert_eq!([9, 10].map(|now| plan.held_until(id, at(now), &cpu(1))), [at(9), at(20)]);
    assert_eq!([9, 10].map(|now| plan.capacity().at(at(now))), [cpu(0), cpu(4)]);
    assert_eq!([0, 10].map(|now| plan.next_change(at(now))), [Some(at(10)), Some(at(20))]);
    plan.forget_before(Time::MAX);
    assert_eq!(plan.next_change(at(0)), None);
}

#[test]
fn equality_sees_capacity_caps_and_the_next_id() {
    let changes: [fn(&mut Plan); 3] = [
        |plan| plan.set_capacity(during(0, 1), cpu(7)).unwrap(),
        |plan| plan.set_caps("a", [Cap::at_once(Kind::CPU, 1)]).unwrap(),
        |plan| {
            let id = plan.reserve(once(0, 1, 1)).unwrap();
            plan.cancel(id);
        },
    ];
    for change in changes {
        let mut plan = nightly();
        change(&mut plan);
        assert_ne!(plan, nightly());
    }
}

#[test]
fn debug_shows_the_capacity() {
    let mut plan = Plan::new(Resource::ZERO);
    plan.set_capacity(during(0, 5), cpu(2)).unwrap();
    assert_snapshot!(format!("{plan:?}"), @"Plan { capacity: {[0, 5): Resource[0, 2]}, caps: {}, reservations: {}, .. }");
}

#[test]
fn a_cancelled_series_takes_its_period_with_it() {
    let mut plan = nightly();
    plan.cancel(ReservationId::new(1)).unwrap();
    assert!(plan.propose(series(0, 1, 1, ms(2))).is_ok());
}

#[test]
fn a_series_is_still_seen_after_its_twin_is_cancelled() {
    let mut plan = Plan::new(cpu(2));
    let twins = [(); 2].map(|()| plan.reserve(series(1000, 1005, 1, ms(10))).unwrap());
    plan.cancel(twins[0]).unwrap();
    assert_eq!(plan.available_in(during(0, 2000)), cpu(1));
    assert_snapshot!(plan.propose(once(0, 2000, 2)).unwrap_err(), @"short by 1 at time 1000 (cpu: 2 asked, 1 available); in the way: #2");
}

#[test]
fn what_lasts_for_ever_still_does_when_moved_earlier() {
    assert_eq!(once(10, i64::MAX, 1).starting_at(at(0)), Ok(once(0, i64::MAX, 1)));
    assert_eq!(series(10, 15, 1, ms(20)).starting_at(at(0)), Ok(series(0, 5, 1, ms(20))));
}

#[test]
fn the_end_of_time_is_no_change() {
    let mut plan = Plan::new(cpu(1));
    plan.reserve(once(5, i64::MAX, 1)).unwrap();
    let next = [4, 5, i64::MAX - 1].map(|now| plan.next_change(at(now)));
    assert_eq!(next, [Some(at(5)), None, None]);
}
