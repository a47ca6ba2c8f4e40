//! `Timeline` against a list of every tick's value.

use insta::assert_snapshot;
use proptest::collection::vec;
use proptest::prelude::*;
use rle_plan::{Combine, Interval, Resource, Span, Time, Timeline, UpdateError};

use crate::{at, both, changes, cpu, during, ms, onward, seeded, steps_of, ticks};

/// A timeline that is zero outside `0..model.len()`, and its value at each of those ticks.
#[derive(Clone)]
struct Pair {
    timeline: Timeline,
    model: Vec<Resource>,
}

impl Pair {
    fn new(ticks: i64) -> Self {
        Self { timeline: Timeline::new(), model: (0..ticks).map(|_| Resource::ZERO).collect() }
    }

    fn value(&self, tick: i64) -> Resource {
        usize::try_from(tick)
            .ok()
            .and_then(|tick| self.model.get(tick))
            .cloned()
            .unwrap_or_default()
    }

    fn update(&mut self, interval: Interval, change: impl Fn(&Resource) -> Resource) {
        for tick in ticks(interval) {
            let value = &mut self.model[usize::try_from(tick).unwrap()];
            *value = change(value);
        }
    }

    fn add(&mut self, interval: Interval, size: &Resource) {
        self.timeline.add(interval, size).unwrap();
        self.update(interval, |value| value + size);
    }

    fn remove(&mut self, interval: Interval, size: &Resource) {
        let short = ticks(interval).find_map(|tick| {
            size.check_fit(&self.value(tick)).err().map(|shortfall| (at(tick), shortfall))
        });
        match self.timeline.remove(interval, size) {
            Ok(()) => self.update(interval, |value| value - size),
            Err(UpdateError::Negative { at, shortfall, .. }) => {
                assert_eq!(short, Some((at, shortfall)));
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn check_steps(&self, within: Interval) {
        let steps: Vec<_> = self.timeline.steps(within).collect();
        assert_eq!(steps, steps_of(within, |tick| self.value(tick)));
        let mut folded = Vec::new();
        self.timeline.steps(within).for_each(|step| folded.push(step));
        assert_eq!(folded, steps);
    }

    fn check_queries(&self, within: Interval, size: &Resource, duration: u16) {
        let Self { timeline, .. } = self;
        let values = || ticks(within).map(|tick| self.value(tick));
        let highest = values().reduce(|a, b| a.each_max(&b)).unwrap();
        assert_eq!(timeline.at(within.start()), values().next().unwrap());
        assert_eq!(timeline.min_in(within), values().reduce(|a, b| a.each_min(&b)).unwrap());
        assert_eq!(timeline.max_in(within), highest);
        self.check_steps(within);

        let samples = (ticks(within).start..).take(self.model.len()).step_by(duration.into());
        assert_eq!(
            timeline.max_periodic(within.start(), ms(duration.into())),
            samples.fold(Resource::ZERO, |highest, tick| highest.each_max(&self.value(tick)))
        );

        let capacity = Resource::from_amounts(highest.amounts().map(|most| most * 3 / 4)) + size;
        let fits: Vec<_> = values()
            .map(|value| size.used().all(|(kind, a)| a + value.get(kind) <= capacity.get(kind)))
            .collect();
        let starts: Vec<_> = (ticks(within).zip(fits.windows(duration.into())))
            .filter(|(_, window)| !window.contains(&false))
            .map(|(tick, _)| at(tick))
            .collect();
        let duration = ms(duration.into());
        assert_eq!(
            timeline.earliest_fit(&capacity, size, duration, within),
            starts.first().copied()
        );
        assert_eq!(timeline.latest_fit(&capacity, size, duration, within), starts.last().copied());
    }

    fn check_whole(&self) {
        let all = during(-1, i64::try_from(self.model.len()).unwrap() + 1);
        self.check_steps(all);
        let used = || ticks(all).filter(|&tick| !self.value(tick).is_zero());
        assert_eq!(self.timeline.first_used(), used().next().map(at));
        assert_eq!(self.timeline.used_until(), used().next_back().map(|tick| at(tick + 1)));
        assert_eq!(self.timeline.is_empty(), used().next().is_none());
    }
}

/// Mostly short intervals, with a few long ones.
fn interval(ticks: i64) -> impl Strategy<Value = Interval> {
    (0..ticks, prop_oneof![9 => 1..12_i64, 1 => 1..ticks])
        .prop_map(move |(start, length)| during(start, ticks.min(start + length)))
}

fn parts(
    ticks: i64,
    width: usize,
    count: usize,
) -> impl Strategy<Value = Vec<(Interval, Resource)>> {
    let size = vec(0..4_u64, 1..=width).prop_map(Resource::from_amounts);
    vec((interval(ticks), size), count / 2..count)
}

/// Grows a timeline and takes it apart again, with refused removals and queries throughout.
fn grow_and_shrink(ticks: i64, parts: &[(Interval, Resource)]) {
    let mut pair = Pair::new(ticks);
    let probe = |pair: &Pair, turn: usize| {
        let (interval, size) = &parts[turn * 7 % parts.len()];
        pair.check_queries(*interval, size, u16::try_from(turn % 23 + 1).unwrap());
    };
    for (turn, (interval, size)) in parts.iter().enumerate() {
        pair.add(*interval, size);
        let too_much = pair.timeline.min_in(*interval) + cpu(1);
        pair.remove(*interval, &too_much);
        if turn % 5 == 0 {
            probe(&pair, turn);
        }
    }
    pair.check_whole();
    for (turn, (interval, size)) in parts.iter().enumerate() {
        pair.remove(*interval, size);
        if turn % 5 == 0 {
            probe(&pair, turn);
        }
    }
    pair.check_whole();
    assert_eq!(pair.timeline, Timeline::new());
}

fn filled(ticks: i64, parts: &[(Interval, Resource)]) -> Pair {
    let mut pair = Pair::new(ticks);
    for (interval, size) in parts {
        pair.add(*interval, size);
    }
    pair
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn small_timelines_of_any_width_agree(parts in (1..7_usize).prop_flat_map(|w| parts(450, w, 180))) {
        grow_and_shrink(450, &parts);
    }

    #[test]
    fn combining_agrees(
        a in (1..7_usize).prop_flat_map(|w| parts(300, w, 120)),
        b in (1..7_usize).prop_flat_map(|w| parts(300, w, 60)),
        start in -5..150_i64,
        end in 150..305_i64,
    ) {
        let (a, b, within) = (filled(300, &a), filled(300, &b), during(start, end));
        let sum = a.timeline.combine(&b.timeline, Combine::Add, within).unwrap();
        let expect = |timeline: &Timeline, join: fn(&Resource, &Resource) -> Resource| {
            let value = |tick| {
                if within.contains(at(tick)) { join(&a.value(tick), &b.value(tick)) } else { Resource::ZERO }
            };
            let all = during(-10, 310);
            assert_eq!(timeline.steps(all).collect::<Vec<_>>(), steps_of(all, value));
        };
        expect(&sum, |a, b| a + b);
        expect(&sum.combine(&b.timeline, Combine::Subtract, within).unwrap(), |a, _| a.clone());
        expect(&a.timeline.combine(&b.timeline, Combine::Min, within).unwrap(), Resource::each_min);
        expect(&a.timeline.combine(&b.timeline, Combine::Max, within).unwrap(), Resource::each_max);
    }
}

proptest! {
    #![proptest_config(seeded(2))]

    #[test]
    fn deep_timelines_agree(parts in parts(5000, 2, 3000)) {
        grow_and_shrink(5000, &parts);
    }

    #[test]
    fn forgetting_and_shifting_agree(parts in parts(4000, 3, 2000), cuts in vec(1..400_i64, 30)) {
        let mut pair = filled(4000, &parts);
        let mut now = 0;
        for (cut, later) in cuts.iter().zip(parts.chunks(30)) {
            now = (now + cut).min(4000);
            pair.timeline.forget_before(at(now));
            pair.update(during(0, now), |_| Resource::ZERO);
            pair.check_whole();
            for (interval, size) in later {
                pair.remove(*interval, size);
                pair.add(*interval, &cpu(1));
            }
            pair.check_queries(during(0, 4000), &cpu(1), 9);

            let mut shifted = pair.timeline.clone();
            shifted.shift_earlier(ms(5000)).unwrap();
            let back = |(start, value)| (start + 5000, value);
            let steps: Vec<_> = changes(shifted.steps(during(-5001, 0))).into_iter().map(back).collect();
            prop_assert_eq!(steps, changes(pair.timeline.steps(during(-1, 5000))));
        }
    }
}

#[test]
fn intervals_may_last_for_ever() {
    let mut used = Timeline::new();
    used.add(onward(10), &cpu(3)).unwrap();
    used.add(during(0, 20), &cpu(1)).unwrap();
    assert_eq!(used.at(Time::MAX), cpu(3));
    assert_eq!(used.used_until(), Some(Time::MAX));

    let earliest = |size, within| used.earliest_fit(&cpu(4), &cpu(size), Span::MAX, within);
    assert_eq!(earliest(1, onward(0)), Some(at(20)));
    assert_eq!(earliest(1, during(0, i64::MAX - 1)), None);
    assert_eq!(earliest(2, onward(0)), None);
    assert_eq!(used.latest_fit(&cpu(4), &cpu(2), ms(4), onward(0)), Some(at(6)));
    assert_eq!(used.latest_fit(&cpu(4), &cpu(1), ms(4), onward(0)), Some(at(i64::MAX - 1)));

    used.shift_later(ms(5)).unwrap();
    used.remove(onward(15), &cpu(3)).unwrap();
    assert_eq!(format!("{used:?}"), "{[5, 25): Resource[0, 1]}");
    used.forget_before(Time::MAX);
    assert!(used.is_empty());
}

#[test]
fn fits_judge_only_the_types_asked_for() {
    let mut used = Timeline::new();
    used.add(during(0, 10), &Resource::new(99, 1)).unwrap();
    let fit = |capacity, size, duration| used.earliest_fit(&capacity, &size, duration, onward(0));
    assert_eq!(fit(both(2), cpu(1), ms(5)), Some(at(0)));
    assert_eq!(fit(both(2), both(1), Span::ZERO), Some(at(10)));
    assert_eq!(fit(both(2), cpu(3), ms(5)), None);
    assert_eq!(fit(both(u64::MAX), both(1), ms(5)), Some(at(0)));
}

#[test]
fn amounts_stop_at_the_limit() {
    let mut full = Timeline::new();
    for _ in 0..3 {
        full.add(during(5, 10), &cpu(Timeline::MAX_AMOUNT)).unwrap();
        full.remove(during(5, 10), &cpu(Timeline::MAX_AMOUNT)).unwrap();
    }
    full.add(during(5, 10), &cpu(Timeline::MAX_AMOUNT)).unwrap();
    full.add(during(0, 5), &cpu(1)).unwrap();
    let before = full.clone();
    assert_snapshot!(full.add(during(0, 6), &cpu(1)).unwrap_err(), @"cpu would exceed 9223372036854775807 at time 5");
    assert_snapshot!(full.combine(&before, Combine::Add, Interval::ALL).unwrap_err(), @"cpu would exceed 9223372036854775807 at time 5");
    assert_snapshot!(full.remove(during(5, 6), &cpu(u64::MAX)).unwrap_err(), @"cannot take away more than is there at time 5 (cpu: 18446744073709551615 asked, 9223372036854775807 available)");
    assert_eq!(full, before);
}

#[test]
fn shifts_stay_within_time() {
    let mut timeline = Timeline::new();
    timeline.add(during(i64::MIN + 5, i64::MAX - 5), &cpu(1)).unwrap();
    let before = timeline.clone();
    assert_snapshot!(timeline.shift_later(ms(5)).unwrap_err(), @"the change at time 9223372036854775802 cannot move by 5ms: it would leave the range of time");
    assert!(timeline.shift_earlier(ms(5)).is_err());
    assert_eq!(timeline, before);
    timeline.shift_later(ms(4)).unwrap();
    assert_eq!(timeline.used_until(), Some(at(i64::MAX - 1)));
}

#[test]
fn what_never_changes_can_shift_by_any_span() {
    let mut constant = Timeline::new();
    constant.add(Interval::ALL, &cpu(1)).unwrap();
    let before = constant.clone();
    assert_eq!([constant.shift_later(Span::MAX), constant.shift_earlier(Span::MAX)], [Ok(()); 2]);
    assert_eq!(constant, before);
}

/// A node's search depends on how many entries it has.
#[test]
fn every_step_is_found_at_every_size() {
    let mut timeline = Timeline::new();
    for steps in 1..300 {
        timeline.add(onward(steps), &cpu(1)).unwrap();
        for tick in 0..=steps {
            assert_eq!(timeline.at(at(tick)), cpu(tick.unsigned_abs()));
        }
    }
}

#[test]
fn one_peak_or_dip_among_thousands_of_steps_is_seen() {
    let mut level = Timeline::new();
    level.add(Interval::ALL, &cpu(1)).unwrap();
    for start in (0..6000).step_by(2) {
        level.add(during(start, start + 1), &cpu(1)).unwrap();
    }
    let (mut peaked, mut dipped) = (level.clone(), level);
    peaked.add(during(3000, 3001), &cpu(1)).unwrap();
    dipped.remove(during(3001, 3002), &cpu(1)).unwrap();
    assert_eq!([peaked.max_in(Interval::ALL), dipped.min_in(Interval::ALL)], [cpu(3), cpu(0)]);
}

#[test]
fn a_combination_lasts_for_ever_if_its_parts_do() {
    let mut used = Timeline::new();
    used.add(onward(10), &cpu(3)).unwrap();
    assert_eq!(used.combine(&used, Combine::Add, Interval::ALL).unwrap().at(Time::MAX), cpu(6));
}

#[test]
fn a_stride_of_zero_samples_one_instant() {
    let mut used = Timeline::new();
    used.add(during(0, 20), &cpu(1)).unwrap();
    used.add(during(10, 20), &cpu(3)).unwrap();
    assert_eq!(used.max_periodic(at(5), Span::ZERO), cpu(1));
}
