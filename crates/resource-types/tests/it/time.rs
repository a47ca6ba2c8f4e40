//! Time arithmetic against wide integers, and intervals against sets of instants.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use proptest::prelude::*;
use resource_types::{Interval, Rounding, Span, Time};

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn arithmetic_never_wraps(a: i64, b: i64, x: u64, y: u64) {
        let (time, other, span) = (Time::from_millis(a), Time::from_millis(b), Span::from_millis(x));
        let narrow = |wide: i128| i64::try_from(wide).ok().map(Time::from_millis);
        let (later, earlier) = (narrow(i128::from(a) + i128::from(x)), narrow(i128::from(a) - i128::from(x)));
        prop_assert_eq!((time.checked_add(span), time.checked_sub(span)), (later, earlier));
        prop_assert_eq!(time.saturating_add(span), later.unwrap_or(Time::MAX));
        prop_assert_eq!(time.saturating_sub(span), earlier.unwrap_or(Time::MIN));
        let since = u64::try_from(i128::from(a) - i128::from(b)).ok().map(Span::from_millis);
        prop_assert_eq!((time.checked_since(other), time.saturating_since(other)), (since, since.unwrap_or(Span::ZERO)));
        prop_assert_eq!(span.checked_add(Span::from_millis(y)).map(Span::as_millis), x.checked_add(y));
        prop_assert_eq!(span.checked_sub(Span::from_millis(y)).map(Span::as_millis), x.checked_sub(y));
        prop_assert_eq!(span.checked_mul(y % 3).map(Span::as_millis), x.checked_mul(y % 3));
    }

    #[test]
    fn intervals_are_sets_of_instants(a in -4..4_i64, b in -4..4_i64, c in -4..4_i64, length in 1..5_u64) {
        prop_assert_eq!(Interval::from_millis(a, b).is_ok(), a < b);
        let Ok(first) = Interval::from_millis(a, b) else { return Ok(()) };
        let second = Interval::starting(Time::from_millis(c), Span::from_millis(length)).unwrap();
        prop_assert_eq!(second.duration().as_millis(), length);
        let instants = |interval: Interval| (-9..9).filter(|&t| interval.contains(Time::from_millis(t))).collect::<Vec<_>>();
        let shared: Vec<_> = (a..b).filter(|t| (c..second.end().as_millis()).contains(t)).collect();
        prop_assert_eq!(first.overlaps(second), !shared.is_empty());
        prop_assert_eq!(first.intersection(second).map(instants).unwrap_or_default(), shared);
    }
}

#[test]
fn times_print_exactly() {
    let mut time = Time::ZERO + Span::WEEK + Span::from_mins(90) - Span::SECOND;
    time += Span::from_millis(300);
    time -= Span::from_millis(50);
    assert_eq!(
        [time - Time::ZERO, Span::DAY, Span::ZERO].map(|span| span.to_string()),
        ["7d1h29m59s250ms", "1d", "0s"]
    );
    assert_eq!(
        format!("{} {}", time.as_secs_f64(), Span::from_millis(1500).as_secs_f64()),
        "610199.25 1.5"
    );
    assert_eq!(format!("{:?}", Interval::from_millis(-1, 10).unwrap()), "[-1, 10)");
    insta::assert_snapshot!(Interval::from_millis(5, 5).unwrap_err(), @"the end, 5, is not after the start, 5");
}

#[test]
fn the_longest_span_lasts_for_ever() {
    assert_eq!(Interval::starting(Time::MIN, Span::MAX), Ok(Interval::ALL));
}

#[test]
fn durations_convert_with_a_named_rounding() {
    let millis = |duration| {
        [Rounding::Down, Rounding::Up]
            .map(|rounding| Span::from_duration(duration, rounding).map(Span::as_millis))
    };
    assert_eq!(millis(Duration::from_secs(2)), [Some(2000); 2]);
    assert_eq!(millis(Duration::from_micros(2001)), [Some(2), Some(3)]);
    let longest = Duration::from(Span::MAX);
    assert_eq!(millis(longest + Duration::from_nanos(1)), [Some(u64::MAX), None]);
    assert_eq!(Duration::from(Span::MINUTE), Duration::from_mins(1));
}

#[test]
fn spans_of_whole_units_are_multiples() {
    assert_eq!(Span::SECOND * 7, Span::from_millis(7000));
    assert_eq!(
        [Span::from_secs(2), Span::from_mins(2), Span::from_hours(2)].map(Span::as_millis),
        [2000, 120_000, 7_200_000]
    );
}

#[test]
#[should_panic(expected = "overflow in arithmetic on time")]
fn multiplying_a_span_past_the_end_panics() {
    let _ = Span::MAX * 2;
}

#[test]
fn a_span_is_padded_as_a_whole() {
    let span = Span::from_mins(90);
    assert_eq!(format!("{span:>7}|{span:<7}|{:^4}", Span::ZERO), "  1h30m|1h30m  | 0s ");
}

#[test]
fn the_standard_librarys_times_fall_in_their_millisecond() {
    let micros = Duration::from_micros;
    let instants = [UNIX_EPOCH - micros(1500), UNIX_EPOCH, UNIX_EPOCH + micros(1500)];
    assert_eq!(instants.map(|time| Time::try_from(time).map(Time::as_millis)), [-2, 0, 1].map(Ok));
    for time in [-86_400_001, 0, 1_800_000_000_123].map(Time::from_millis) {
        assert_eq!(SystemTime::try_from(time).and_then(Time::try_from), Ok(time));
    }
    assert_eq!(Span::try_from(micros(1999)), Ok(Span::from_millis(1)));
    insta::assert_snapshot!(Span::try_from(Duration::MAX).unwrap_err(), @"18446744073709551615.999999999s is out of range for a Span");
}
