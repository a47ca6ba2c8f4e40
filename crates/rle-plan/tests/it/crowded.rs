//! Plans with enough series of one period to keep their sum, against adding up every reservation at every tick.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use rle_plan::{Interval, Plan, Reservation, ReserveError, Resource, Time, Timeline};

use crate::{at, cpu, during, ms, once, onward, seeded, series, slots_of, ticks};

const CAPACITY: u64 = 60;
/// Everything irregular happens between these, with two cycles to spare.
const FIRST: i64 = -150;
const LAST: i64 = 350;

#[derive(Debug, Clone)]
enum Step {
    Reserve(Reservation),
    Cancel(Index),
    Forget(i64),
    Ask(i64, i64, u64),
}

fn step() -> impl Strategy<Value = Step> {
    let every = select(&[6, 6, 24][..]);
    let repeated = (-100..100_i64, every, 0..24_i64, weighted(0.7, 0..150_i64), 1..5_u64).prop_map(
        |(start, every, length, lasts, cores): (_, i64, _, _, _)| {
            let endless =
                series(start, start + length % every + 1, cores, ms(every.cast_unsigned()));
            endless.until(lasts.map_or(Time::MAX, |lasts| at(start + lasts))).unwrap()
        },
    );
    let single = (-100..200_i64, 1..30_i64, 1..9_u64)
        .prop_map(|(start, length, cores)| once(start, start + length, cores));
    prop_oneof![
        40 => repeated.prop_map(Step::Reserve),
        5 => single.prop_map(Step::Reserve),
        6 => any::<Index>().prop_map(Step::Cancel),
        1 => (-120..-40_i64).prop_map(Step::Forget),
        6 => (-100..200_i64, 1..100_i64, 1..CAPACITY).prop_map(|(start, length, cores)| Step::Ask(start, length, cores)),
    ]
}

/// The cores that are left at each tick from `FIRST`.
struct Model(Vec<u64>);

impl Model {
    fn of(plan: &Plan) -> Self {
        let mut left = vec![CAPACITY; usize::try_from(LAST - FIRST).unwrap()];
        let known = during(plan.forgotten_before().as_millis().max(FIRST), LAST);
        for (_, reservation) in plan.iter() {
            for (tick, cores) in held(reservation, known) {
                left[Self::index(tick)] -= cores;
            }
        }
        left[..Self::index(ticks(known).start)].fill(0);
        Self(left)
    }

    fn left(&self, tick: i64) -> u64 {
        self.0[Self::index(tick)]
    }

    fn index(tick: i64) -> usize {
        (tick - FIRST).try_into().unwrap()
    }
}

fn held(reservation: &Reservation, within: Interval) -> impl Iterator<Item = (i64, u64)> {
    reservation.occurrences(within).flat_map(move |(occurrence, size)| {
        ticks(occurrence.intersection(within).unwrap()).map(move |tick| (tick, size.cpu()))
    })
}

fn reserve(plan: &mut Plan, reservation: Reservation) {
    let (model, known) =
        (Model::of(plan), during(plan.forgotten_before().as_millis().max(FIRST), LAST));
    let short = held(&reservation, known).find(|&(tick, cores)| cores > model.left(tick));
    let short = short.map(|(tick, _)| (at(tick), model.left(tick)));
    match plan.reserve(reservation) {
        Err(ReserveError::Overcommit { at, shortfall, .. }) => {
            assert_eq!(Some((at, shortfall.available())), short);
        }
        _ => assert_eq!(short, None),
    }
}

fn ask(plan: &Plan, window: Interval, cores: u64) {
    let model = Model::of(plan);
    let least = |window| ticks(window).map(|tick| model.left(tick)).min().map(cpu);
    let start = ticks(window).start;
    assert_eq!(Some(plan.available_in(window)), least(window));
    assert_eq!(Some(plan.available_in(onward(start))), least(during(start, LAST)));

    let slots = slots_of(window, |tick| model.left(tick) >= cores);
    assert_eq!(plan.free_slots(&cpu(cores), window).collect::<Vec<_>>(), slots);
    let instant = once(0, 1, cores);
    assert_eq!(plan.earliest_start(&instant, window), slots.first().map(|slot| slot.start()));
    assert_eq!(plan.latest_start(&instant, window), slots.last().map(|slot| slot.end() - ms(1)));
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn hundreds_of_series_agree_with_every_tick(steps in vec(step(), 300)) {
        let mut plan = Plan::with_longest_period(cpu(CAPACITY), ms(24)).unwrap();
        for step in steps {
            match step {
                Step::Reserve(reservation) => reserve(&mut plan, reservation),
                Step::Cancel(pick) => {
                    let id = plan.iter().nth(pick.index(plan.len().max(1))).map(|(id, _)| id);
                    id.map(|id| plan.cancel(id));
                }
                Step::Forget(time) => plan.forget_before(at(time)),
                Step::Ask(start, length, cores) => ask(&plan, during(start, start + length), cores),
            }
        }
        prop_assert!(plan.len() > 64, "{} are too few to be summed", plan.len());
    }
}

#[test]
fn series_that_clash_only_in_the_forgotten_past_do_not_overflow_their_sum() {
    let mut plan = Plan::new(Resource::new(100, Timeline::MAX_AMOUNT));
    for start in 0..40 {
        let memory = Reservation::recurring(during(start, start + 1), Resource::new(1, 0), ms(100));
        plan.reserve(memory.unwrap()).unwrap();
    }
    let everything = |start, end| series(start, end, Timeline::MAX_AMOUNT, ms(100));
    let mut moved = everything(0, 10).until(at(300)).unwrap();
    moved.move_occurrence(at(300), during(350, 360)).unwrap();
    plan.reserve(moved).unwrap();
    plan.forget_before(at(210));

    let late = plan.reserve(everything(5, 20)).unwrap();
    assert_eq!(
        plan.free_slots(&cpu(1), during(200, 400)).collect::<Vec<_>>(),
        [during(220, 305), during(320, 350), during(360, 400)]
    );
    plan.cancel(late);
    assert_eq!(plan.available_in(during(210, 350)).cpu(), Timeline::MAX_AMOUNT);
}

#[test]
fn series_reach_both_ends_of_time() {
    let mut plan = Plan::new(cpu(40));
    for _ in 0..40 {
        plan.reserve(series(i64::MIN, i64::MIN + 4, 1, ms(8))).unwrap();
    }
    let slots = |window| plan.free_slots(&cpu(1), window).collect::<Vec<_>>();
    assert_eq!(slots(during(i64::MIN, i64::MIN + 10)), [during(i64::MIN + 4, i64::MIN + 8)]);
    assert_eq!(slots(onward(i64::MAX - 7)), [onward(i64::MAX - 3)]);
}

#[test]
fn a_period_with_hundreds_of_instants_is_summed_exactly() {
    let mut plan = Plan::new(cpu(3));
    for index in 0..300 {
        let start = index * 7 % 300 * 3;
        plan.reserve(series(start, start + 4, 1, ms(1000))).unwrap();
    }
    let slots = slots_of(during(1000, 2000), |tick| tick % 3 != 1 || !(1003..1900).contains(&tick));
    assert_eq!(plan.free_slots(&cpu(2), during(1000, 2000)).collect::<Vec<_>>(), slots);
}
