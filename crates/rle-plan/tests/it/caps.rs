//! Limits on what one owner may hold.

use insta::assert_snapshot;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use rle_plan::{Cap, CapError, Kind, Plan, Reservation, ReserveError, Span};

use crate::{HOUR, at, cpu, ms, once, onward, seeded, series};

#[test]
fn caps_name_the_owner_and_the_window() {
    let mut plan = Plan::new(cpu(64));
    let caps = [Cap::at_once(Kind::CPU, 32), Cap::average(Kind::CPU, 8, Span::DAY)];
    plan.set_caps("ml", caps).unwrap();
    assert_eq!(plan.caps("ml"), caps);
    plan.reserve(series(0, 3 * HOUR, 32, Span::DAY).with_owner("ml")).unwrap();
    let refusal =
        |reservation: Reservation| plan.propose(reservation.with_owner("ml")).unwrap_err();
    assert_snapshot!(refusal(once(HOUR, 2 * HOUR, 1)), @r#""ml" would hold 33 from time 3600000, over the cap of 32 of cpu at once"#);
    assert_snapshot!(refusal(once(4 * HOUR, 8 * HOUR, 32)), @r#""ml" would hold 10 from time -57600000, over the cap of 8 of cpu on average over 1d"#);
    assert!(plan.propose(once(HOUR, 2 * HOUR, 32).with_owner("web")).is_ok());
    assert_eq!(plan.earliest_start(&once(0, 4 * HOUR, 32).with_owner("ml"), onward(0)), None);

    assert!(plan.set_caps("ml", [Cap::at_once(Kind::CPU, 31)]).is_err());
    plan.set_caps("ml", []).unwrap();
    assert!(plan.propose(once(HOUR, 2 * HOUR, 1).with_owner("ml")).is_ok());
}

#[test]
fn a_cap_gives_back_its_terms() {
    let cap = Cap::average(Kind::CPU, 8, Span::DAY);
    assert_eq!((cap.kind(), cap.amount(), cap.window()), (Kind::CPU, 8, Span::DAY));
}

#[test]
fn an_average_may_peak_just_before_a_booking_fills_the_window() {
    let mut plan = Plan::new(cpu(100));
    plan.set_caps("a", [Cap::average(Kind::CPU, 2, ms(105))]).unwrap();
    plan.reserve(series(9, 10, 10, ms(10)).with_owner("a")).unwrap();
    // A window may hold 210. That from 1000 holds 10 * 10 + 105, and that from 999 11 * 10 + 104.
    assert_snapshot!(plan.propose(once(1000, 1105, 1).with_owner("a")).unwrap_err(), @r#""a" would hold 3 from time 999, over the cap of 2 of cpu on average over 105ms"#);
}

proptest! {
    #![proptest_config(seeded(400))]

    /// With no lack of capacity, and a cap so close to the peak that a bound which is one short shows.
    #[test]
    fn a_cap_admits_just_what_stays_under_it(
        shapes in vec((0..60_i64, 1..5_i64, select(&[4_i64, 6, 12][..]), 1..25_i64, 0..25_i64), 1..6),
        window in prop_oneof![1..14_usize, 1..130_usize],
        // The larger makes the cap's area exceed what is counted exactly.
        scale in select(&[100, 1 << 40][..]),
    ) {
        let mut held = vec![0; 600];
        let mut reservations = Vec::new();
        for (first, length, every, count, skipped) in shapes {
            let starts = (0..count).filter(|&nth| nth == 0 || nth != skipped);
            for tick in starts.flat_map(|nth| first + nth * every..first + nth * every + length) {
                held[usize::try_from(tick + 130)?] += scale;
            }
            let whole = series(first, first + length, scale, ms(every.cast_unsigned()));
            let mut reservation = whole.until(at(first + (count - 1) * every))?.with_owner("a");
            if (1..count).contains(&skipped) {
                reservation.skip_occurrence(at(first + skipped * every))?;
            }
            reservations.push(reservation);
        }
        let peak: u64 = held.windows(window).map(|ticks| ticks.iter().sum()).max().unwrap();
        let enough = peak.div_ceil(window as u64);

        for (most, fits) in [(enough, true), (enough - 1, false)] {
            let mut plan = Plan::new(cpu(u64::MAX));
            plan.set_caps("a", [Cap::average(Kind::CPU, most, ms(window as u64))])?;
            let cancelled = plan.reserve(reservations[0].clone());
            cancelled.map(|id| plan.cancel(id)).ok();
            prop_assert_eq!(reservations.iter().all(|one| plan.reserve(one.clone()).is_ok()), fits);
        }
    }

    /// Skipped occurrences break each series into many runs, of which the first two are checked on their own.
    #[test]
    fn a_refusal_says_what_its_window_would_hold(
        shapes in vec((0..60_i64, 1..5_i64, select(&[4_i64, 6, 12][..]), 50..300_u64, 3..5_i64), 2..12),
        window in prop_oneof![Just(1), 1..40_usize],
        most in 100..500_u64,
    ) {
        let mut plan = Plan::new(cpu(u64::MAX));
        plan.set_caps("a", [Cap::average(Kind::CPU, most, ms(window as u64))])?;
        let mut held = vec![0; 500];
        for (first, length, every, size, gap) in shapes {
            let whole = series(first, first + length, size, ms(every.cast_unsigned()));
            let mut reservation = whole.until(at(first + 29 * every))?.with_owner("a");
            let mut with = held.clone();
            for (nth, start) in (0..30).map(|nth| (nth, first + nth * every)) {
                if nth % gap == gap - 1 {
                    reservation.skip_occurrence(at(start))?;
                } else {
                    let ticks = &mut with[usize::try_from(start + 40)?..][..length.try_into()?];
                    for tick in ticks { *tick += size; }
                }
            }
            let mean = |ticks: &[u64]| ticks.iter().sum::<u64>().div_ceil(window as u64);
            let means: Vec<_> = with.windows(window).map(mean).collect();
            let first_over = means.iter().position(|&mean| mean > most);
            match plan.reserve(reservation) {
                Err(ReserveError::OverCap(CapError::Exceeded { at, held, .. })) => {
                    let start = usize::try_from(at.as_millis() + 40)?;
                    prop_assert!(held > most && held == means[start]);
                    prop_assert!(window > 1 || first_over == Some(start));
                }
                other => {
                    prop_assert!(other.is_ok() && first_over.is_none());
                    held = with;
                }
            }
        }
    }
}

#[test]
fn caps_hold_at_the_ends_of_time() {
    for window in [ms(1), ms(25), Span::MAX] {
        let mut plan = Plan::new(cpu(u64::MAX));
        plan.set_caps("a", [Cap::average(Kind::CPU, 1 << 60, window)]).unwrap();
        let small = [
            series(i64::MIN, i64::MIN + 5, 1, ms(10)),
            series(i64::MAX - 15, i64::MAX - 10, 1, ms(10)),
            once(i64::MIN, i64::MAX, 1),
        ];
        let ids = small.map(|one| plan.reserve(one.with_owner("a")).unwrap());
        assert!(plan.propose(once(i64::MIN, i64::MAX, 1 << 60).with_owner("a")).is_err());
        assert!(ids.into_iter().all(|id| plan.cancel(id).is_some()));
        assert!(plan.propose(once(0, 100, 1 << 60).with_owner("a")).is_ok());
    }
}
