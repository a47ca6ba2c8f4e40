//! Searches for a start, which skip ahead, against proposing every start in turn.

use std::thread;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rle_plan::{Cap, Kind, Plan, Reservation, Resource, Time};

use crate::{at, both, cpu, during, ms, once, onward, seeded, series, ticks};

const OWNER: &str = "capped";

/// On either side of time zero. Some last for many cycles, so that a search has cycles to skip.
fn reservation() -> impl Strategy<Value = Reservation> {
    let single = (-40..40_i64, prop_oneof![1..6_i64, 1..40_i64], 1..4_u64)
        .prop_map(|(start, length, cores)| once(start, start + length, cores));
    let repeated = (-40..20_i64, select(&[2, 3, 4, 6][..]), 0..3_i64, 0..60_i64, 1..4_u64)
        .prop_map(|(start, every, length, lasts, cores): (_, i64, _, _, _)| {
            let endless =
                series(start, start + length % every + 1, cores, ms(every.cast_unsigned()));
            endless.until(at(start + lasts)).unwrap()
        });
    prop_oneof![single, repeated]
}

fn check_starts(plan: &Plan, wanted: &Reservation) {
    let starts = during(-60, 60);
    let fits = |start: &Time| plan.propose(wanted.starting_at(*start).unwrap()).is_ok();
    let fitting: Vec<_> = ticks(starts).map(at).filter(fits).collect();
    // From within each stretch that does not fit, so that no obstacle hides behind an earlier start.
    for from in ticks(starts).step_by(7) {
        let later = fitting.iter().copied().find(|&start| start >= at(from));
        assert_eq!(plan.earliest_start(wanted, during(from, 60)), later, "from {from}");
        let earlier = fitting.iter().copied().rfind(|&start| start <= at(from));
        assert_eq!(plan.latest_start(wanted, during(-60, from + 1)), earlier, "up to {from}");
    }
}

fn holding(mut plan: Plan, held: Vec<Reservation>) -> Plan {
    for reservation in held {
        plan.reserve(reservation.with_owner(OWNER)).ok();
    }
    plan
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn no_start_with_room_is_skipped(held in vec(reservation(), 1..6), wanted in reservation()) {
        check_starts(&holding(Plan::new(cpu(4)), held), &wanted);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn no_start_within_a_cap_is_skipped(
        held in vec(reservation(), 1..6),
        wanted in reservation(),
        most in 2..5_u64,
        window in select(&[0, 2, 3, 5, 8, 13][..]),
    ) {
        let mut plan = Plan::new(cpu(100));
        plan.set_caps(OWNER, [Cap::average(Kind::CPU, most, ms(window))]).unwrap();
        check_starts(&holding(plan, held), &wanted.with_owner(OWNER));
    }
}

#[test]
fn a_search_crosses_series_that_leave_no_gap_at_once() {
    const LAST: i64 = 10 << 50;
    let halves =
        [0, 5].map(|start| series(start, start + 5, 1, ms(10)).until(at(LAST + 5)).unwrap());
    let plan = holding(Plan::new(cpu(1)), halves.into());
    assert_eq!(plan.earliest_start(&once(0, 1, 1), onward(0)), Some(at(LAST + 10)));
    assert_eq!(plan.latest_start(&once(0, 1, 1), during(i64::MIN, LAST)), Some(at(-1)));
}

#[test]
fn many_single_occurrences_do_not_deepen_the_stack() {
    const END: i64 = 200_000;
    // These and their gaps outlast the cycle of the series, so a search takes them one by one.
    let singles = ticks(during(0, END))
        .step_by(100)
        .map(|start| Reservation::once(during(start, start + 50), Resource::new(1, 0)));
    // These hold one core in turns. Their periods differ, so a bound on them all counts two.
    let turns = [(0, 10), (5, 20), (15, 20)]
        .map(|(start, every)| series(start, start + 5, 1, ms(every)).until(at(END - 1)).unwrap());
    let plan = holding(Plan::new(both(2)), singles.chain(turns).collect());
    let plan = holding(plan, vec![once(END - 1, END, 1)]);

    let check = move || {
        assert_eq!(plan.available_in(during(0, END - 1)), both(1));
        assert_eq!(plan.available_in(during(0, END)), Resource::new(1, 0));
        assert_eq!(plan.earliest_start(&once(0, END, 1), onward(0)), Some(at(END)));
        assert_eq!(plan.earliest_start(&once(0, 1, 2), onward(0)), Some(at(END)));
        assert_eq!(plan.latest_start(&once(0, 1, 2), during(i64::MIN, END)), Some(at(-1)));
    };
    thread::Builder::new().stack_size(512 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn a_capped_search_crosses_a_long_booking_at_once() {
    const END: i64 = 1 << 50;
    let mut plan = Plan::new(cpu(100));
    plan.set_caps(OWNER, [Cap::average(Kind::CPU, 2, ms(10))]).unwrap();
    let plan = holding(plan, vec![once(0, END, 2)]);
    // A window may hold 20, and this adds 10 to it, so half of the window must be idle.
    let burst = once(0, 1, 10).with_owner(OWNER);
    assert_eq!(plan.earliest_start(&burst, onward(0)), Some(at(END + 4)));
    assert_eq!(plan.latest_start(&burst, during(i64::MIN, END)), Some(at(-5)));
}

#[test]
fn a_capped_search_crosses_a_long_series_at_once() {
    const LAST: i64 = 10 << 50;
    let mut plan = Plan::new(cpu(100));
    plan.set_caps(OWNER, [Cap::at_once(Kind::CPU, 2)]).unwrap();
    let plan = holding(plan, vec![series(0, 5, 2, ms(10)).until(at(LAST)).unwrap()]);
    let longer_than_a_gap = once(0, 6, 1).with_owner(OWNER);
    assert_eq!(plan.earliest_start(&longer_than_a_gap, onward(0)), Some(at(LAST + 5)));
    assert_eq!(plan.latest_start(&longer_than_a_gap, during(i64::MIN, LAST)), Some(at(-6)));
}

#[test]
fn a_search_leaps_over_a_short_period_beside_a_long_one() {
    const LONG: u64 = 1 << 20;
    const END: i64 = 1 << 34;
    let plan = Plan::with_longest_period(cpu(10), ms(2 * LONG)).unwrap();
    // The series that has ended spoils a bound on them all, and the single bookings keep any cycle from being steady.
    let ended = series(0, 100, 6, ms(LONG)).until(at(1 << 21)).unwrap();
    let singles =
        ticks(during(1 << 22, END)).step_by(1 << 24).map(|start| once(start, start + 1, 1));
    let mut plan = holding(
        plan,
        [series(0, 1, 1, ms(2)), series(0, 100, 1, ms(2 * LONG)), ended]
            .into_iter()
            .chain(singles)
            .collect(),
    );
    plan.reserve(once(END - 5, END, 8)).unwrap();
    assert_eq!(plan.available_in(during(1 << 22, END - 5)), cpu(7));
    assert_eq!(plan.free_slots(&cpu(5), onward(1 << 22)).next(), Some(during(1 << 22, END - 5)));
}
