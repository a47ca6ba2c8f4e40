//! Inputs on which Hadoop's classes fail or make another choice.

use rle_plan::{Combine, PeriodicTimeline, Resource, Timeline, UpdateError};

use crate::{at, both, changes, during, ms};

const ZERO: Resource = Resource::ZERO;

fn timeline(parts: &[(i64, i64, Resource)]) -> Timeline {
    let mut timeline = Timeline::new();
    for (start, end, size) in parts {
        timeline.add(during(*start, *end), size).unwrap();
    }
    timeline
}

fn every_ten(parts: &[(i64, i64, Resource)]) -> PeriodicTimeline {
    PeriodicTimeline::fold(&timeline(parts), ms(10)).unwrap()
}

fn combined(a: &Timeline, how: Combine, b: &Timeline, end: i64) -> Vec<(i64, Resource)> {
    changes(a.combine(b, how, during(0, end)).unwrap().steps(during(0, end)))
}

#[test]
fn min_includes_end() {
    assert_eq!(timeline(&[(0, 5, both(1))]).min_in(during(0, 5)), both(1));
}

#[test]
fn min_skips_leading_gap() {
    assert_eq!(timeline(&[(2, 9, both(1))]).min_in(during(0, 5)), ZERO);
}

#[test]
fn min_empty() {
    assert_eq!(Timeline::new().min_in(during(0, 5)), ZERO);
}

#[test]
fn min_extra_types_zero() {
    let size = Resource::from_amounts([1; 4]);
    assert_eq!(timeline(&[(0, 9, size.clone())]).min_in(during(0, 5)), size);
}

#[test]
fn min_clamped() {
    let size = Resource::new(1 << 31, 1);
    assert_eq!(timeline(&[(0, 9, size.clone())]).min_in(during(0, 5)), size);
}

#[test]
fn max_periodic_endless() {
    assert_eq!(timeline(&[(0, 5, both(1)), (0, 5, both(1))]).max_periodic(at(0), ms(1)), both(2));
}

#[test]
fn max_periodic_before_first() {
    assert_eq!(timeline(&[(2, 5, both(1))]).max_periodic(at(0), ms(2)), both(1));
}

#[test]
fn earliest_stale() {
    let mut timeline = timeline(&[(0, 2, both(1)), (5, 7, both(1))]);
    timeline.remove(during(0, 2), &both(1)).unwrap();
    assert_eq!(timeline.first_used(), Some(at(5)));
}

#[test]
fn latest_stale() {
    let mut timeline = timeline(&[(1, 2, both(1))]);
    timeline.remove(during(1, 2), &both(1)).unwrap();
    assert_eq!(timeline.used_until(), None);
}

#[test]
fn shift_loses_data() {
    let mut timeline = timeline(&[(1, 5, both(1)), (1, 5, both(1))]);
    timeline.shift_earlier(ms(1)).unwrap();
    timeline.shift_later(ms(2)).unwrap();
    timeline.add(during(8, 9), &both(1)).unwrap();
    assert_eq!(
        changes(timeline.steps(during(0, 10))),
        [(0, ZERO), (2, both(2)), (6, ZERO), (8, both(1)), (9, ZERO)]
    );
}

#[test]
fn merge_min_gap() {
    let (a, b) = (timeline(&[(0, 4, both(1))]), timeline(&[(2, 4, both(1))]));
    assert_eq!(combined(&a, Combine::Min, &b, 4), [(0, ZERO), (2, both(1))]);
}

#[test]
fn merge_min_whole_vector() {
    let a = timeline(&[(0, 4, Resource::new(1024, 4))]);
    let b = timeline(&[(0, 4, Resource::new(8192, 1))]);
    assert_eq!(combined(&a, Combine::Min, &b, 4), [(0, Resource::new(1024, 1))]);
}

#[test]
fn merge_max_whole_vector() {
    let a = timeline(&[(0, 4, Resource::new(1024, 4))]);
    let b = timeline(&[(0, 4, Resource::new(8192, 1))]);
    assert_eq!(combined(&a, Combine::Max, &b, 4), [(0, Resource::new(8192, 4))]);
}

#[test]
fn checked_subtract_gap() {
    let (a, b) = (timeline(&[(2, 9, both(1))]), timeline(&[(0, 1, both(1))]));
    let error = a.combine(&b, Combine::Subtract, during(0, 4)).unwrap_err();
    assert!(matches!(error, UpdateError::Negative { at: time, .. } if time == at(0)));
}

#[test]
fn checked_subtract_end() {
    let (a, b) = (timeline(&[(0, 2, both(1))]), timeline(&[(0, 3, both(1))]));
    assert_eq!(combined(&a, Combine::Subtract, &b, 2), [(0, ZERO)]);
}

#[test]
fn wrap_dropped() {
    let folded = every_ten(&[(8, 12, both(1))]);
    assert_eq!(changes(folded.steps(during(0, 10))), [(0, both(1)), (2, ZERO), (8, both(1))]);
}

#[test]
fn wrap_misplaced() {
    let folded = every_ten(&[(7, 9, both(1)), (12, 14, both(2))]);
    assert_eq!(
        changes(folded.steps(during(0, 10))),
        [(0, ZERO), (2, both(2)), (4, ZERO), (7, both(1)), (9, ZERO)]
    );
}

#[test]
fn periodic_remove_empty() {
    let mut periodic = every_ten(&[]);
    assert!(periodic.remove(during(0, 5), &both(1)).is_err());
    assert!(periodic.is_empty());
}

#[test]
fn periodic_remove_gap() {
    let mut periodic = every_ten(&[(3, 8, both(1))]);
    assert!(periodic.remove(during(0, 5), &both(1)).is_err());
    assert_eq!(periodic, every_ten(&[(3, 8, both(1))]));
}

#[test]
fn periodic_remove_extra_types() {
    let size = Resource::from_amounts([1; 4]);
    let mut periodic = every_ten(&[(0, 5, size.clone())]);
    assert_eq!(periodic.remove(during(0, 5), &size), Ok(()));
    assert!(periodic.is_empty());
}

#[test]
fn periodic_max_no_wrap() {
    assert_eq!(every_ten(&[(0, 2, both(1))]).max_periodic(at(5), ms(5)), both(1));
}

#[test]
fn periodic_max_long_stride() {
    assert_eq!(every_ten(&[(0, 2, both(1))]).max_periodic(at(5), ms(15)), both(1));
}
