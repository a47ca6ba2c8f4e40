//! `Plan` against a model that unrolls every tick.

mod model;
mod steps;

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use rle_plan::{
    Agent, ChangeError, Interval, Plan, Reservation, ReservationId, Resource, Stage, StagedRequest,
    Time,
};

use self::model::{Amounts, Booking, HORIZON, Model, OWNER, Verdict, index, resource};
use self::steps::{Step, step};
use crate::{at, during, ms, onward, seeded, slots_of, ticks};

struct Pair {
    plan: Plan,
    model: Model,
}

impl Pair {
    fn pick(&self, pick: Index) -> Option<(ReservationId, Booking)> {
        let bookings = &self.model.bookings;
        let (&id, booking) = bookings.iter().nth(pick.index(bookings.len().max(1)))?;
        Some((id, booking.clone()))
    }

    /// A booking with several occurrences, without one of its first few, and that one.
    fn take_occurrence(
        &self,
        id: Index,
        nth: Index,
    ) -> Option<(ReservationId, Booking, (i64, Amounts))> {
        let (id, mut booking) = self.pick(id).filter(|(_, b)| b.occurrences.len() > 1)?;
        let (start, _, size) =
            booking.occurrences.remove(nth.index(booking.occurrences.len().min(4)));
        (start < 100).then_some((id, booking, (start, size)))
    }

    fn change(
        &mut self,
        id: ReservationId,
        booking: Booking,
        change: impl FnOnce(&mut Plan) -> Result<(), ChangeError>,
    ) {
        let before = self.plan.clone();
        let old = self.model.bookings.remove(&id).unwrap();
        let pairs = booking.occurrences.windows(2);
        let changed = match change(&mut self.plan) {
            _ if pairs.clone().any(|pair| pair[0].1 > pair[1].0) => false,
            Ok(()) => self.model.expect(&booking, Ok(())),
            Err(ChangeError::Refused(refusal)) => self.model.expect(&booking, Err(refusal)),
            Err(other) => panic!("{other}"),
        };
        assert!(changed || self.plan == before);
        self.model.bookings.insert(id, if changed { booking } else { old });
    }

    fn reserve(&mut self, reservation: Reservation, booking: Booking) {
        let before = self.plan.clone();
        let outcome = self.plan.reserve(reservation);
        if self.model.expect(&booking, outcome.clone().map(drop)) {
            self.model.bookings.insert(outcome.unwrap(), booking);
        } else {
            assert_eq!(self.plan, before);
        }
    }

    fn apply(&mut self, step: Step) -> Option<()> {
        let Self { plan, model } = self;
        match step {
            Step::Reserve(reservation, booking) => self.reserve(reservation, booking),
            Step::Update(id, reservation, booking) => {
                let (id, _) = self.pick(id)?;
                self.change(id, booking, |plan| plan.update(id, reservation).map(drop));
            }
            Step::Cancel(id) => {
                let (id, _) = self.pick(id)?;
                self.model.bookings.remove(&id);
                assert!(self.plan.cancel(id).is_some() && self.plan.cancel(id).is_none());
            }
            Step::Skip(id, nth) => {
                let (id, booking, (start, _)) = self.take_occurrence(id, nth)?;
                self.change(id, booking, |plan| plan.skip_occurrence(id, at(start)));
            }
            Step::Move(id, nth, to) => {
                let (id, mut booking, (start, size)) = self.take_occurrence(id, nth)?;
                booking.occurrences.push((ticks(to).start, ticks(to).end, size));
                booking.occurrences.sort_unstable();
                self.change(id, booking, |plan| plan.move_occurrence(id, at(start), to));
            }
            Step::SetCapacity(interval, capacity) => {
                let mut trial = model.clone();
                trial.set_capacity(interval, capacity);
                let fits = !trial.excess().as_flattened().contains(&true);
                assert_eq!(plan.set_capacity(interval, resource(capacity)).is_ok(), fits);
                *model = fits.then_some(trial)?;
            }
            Step::Replan(interval, capacity) => self.replan(interval, capacity),
            Step::SetCap(cap) => {
                let kept = !model.breaks(cap, &model.used(|booking| booking.owned));
                assert_eq!(plan.set_caps(OWNER, [cap]).is_ok(), kept);
                model.cap = Some(kept.then_some(cap)?);
            }
            Step::Forget(time) => {
                plan.forget_before(at(time));
                model.since = model.since.max(time);
                model.bookings.retain(|_, booking| booking.occurrences.last().unwrap().1 > time);
            }
            Step::Search(reservation, booking, starts) => {
                self.search(&reservation, &booking, starts);
            }
            Step::Ask(interval, size, duration) => self.ask(interval, size, duration),
            Step::Agent(request, agent, window, area) => {
                let reservation = agent.propose(plan, &request).ok()?.into_reservation();
                let first = reservation.occurrences(window);
                assert_eq!(
                    first.map(|(i, size)| i.duration().as_millis() * size.cpu()).sum::<u64>(),
                    area
                );
                assert!(reservation.start() >= window.start());
                let booking = Booking::of(&reservation);
                assert_eq!(model.judge()(&booking), Verdict::Fits);
                self.reserve(reservation, booking);
            }
        }
        Some(())
    }

    fn replan(&mut self, interval: Interval, capacity: Amounts) {
        let Self { plan, model } = self;
        let evictions = plan.replan(interval, resource(capacity)).unwrap();
        let before = model.bookings.clone();
        model.set_capacity(interval, capacity);
        assert_eq!(evictions.iter().map(rle_plan::Eviction::id).collect::<Vec<_>>(), model.evict());
        for eviction in evictions {
            let id = eviction.id();
            let (lost, kept) = (Booking::of(eviction.lost()), &model.bookings[&id]);
            let mut all = [visible(&lost), visible(kept)].concat();
            all.sort_unstable();
            assert_eq!(all, visible(&before[&id]));
            assert_eq!(eviction.is_cancelled(), visible(kept).iter().all(|o| o.1 <= model.since));
            // The model cannot judge past its horizon, so it takes the rest on trust.
            match plan.get(id) {
                Some(reservation) => {
                    assert_eq!(visible(&Booking::of(reservation)), visible(kept));
                    model.bookings.insert(id, Booking::of(reservation));
                }
                None => drop(model.bookings.remove(&id)),
            }
        }
    }

    fn search(&self, reservation: &Reservation, booking: &Booking, starts: Interval) {
        let Self { plan, model } = self;
        self.cut(reservation, booking);
        let fitting = model.starts(booking, starts);
        assert_eq!(plan.earliest_start(reservation, starts), fitting.first().copied());
        assert_eq!(plan.latest_start(reservation, starts), fitting.last().copied());
        let distance = |start: &Time| start.as_millis().abs_diff(booking.occurrences[0].0);
        let nearest = fitting.iter().rev().copied().min_by_key(distance);
        assert_eq!(plan.nearest_start(reservation, starts), nearest);
        // With no end to the search, it finds nothing that the model would not.
        let unbounded = plan.earliest_start(reservation, onward(ticks(starts).start));
        assert!(unbounded.is_none_or(|start| start < at(HORIZON)));
        assert_eq!(unbounded.filter(|&start| start < starts.end()), fitting.first().copied());
    }

    /// Each occurrence keeps its time, and the amounts that are left throughout it. A portion keeps only what lies inside.
    fn cut(&self, reservation: &Reservation, booking: &Booking) {
        let Self { plan, model } = self;
        let used = model.used(|_| true);
        let cut = |(start, end, size): (i64, i64, Amounts)| {
            let judged = start.max(model.since)..end.min(HORIZON);
            let left =
                |kind: usize, tick| model.capacity[index(tick)][kind] - used[index(tick)][kind];
            (
                start,
                end,
                [0, 1].map(|kind| {
                    judged.clone().map(|tick| left(kind, tick)).fold(size[kind], u64::min)
                }),
            )
        };
        let expected: Vec<_> = visible(booking).into_iter().map(cut).collect();
        assert_eq!(visible(&Booking::of(&plan.cut_to_fit(reservation))), expected);

        for (start, end) in [(0, HORIZON), (3, 4), (5, 29), (model.since.max(0), 2 * HORIZON)] {
            let portion = reservation.portion(during(start, end), |size| resource([0, size.cpu()]));
            let found: Vec<_> = portion
                .iter()
                .flat_map(|portion| Booking::of(portion).ticks().collect::<Vec<_>>())
                .collect();
            let inside = booking
                .ticks()
                .filter(|&(tick, [_, cpu])| (index(start)..index(end)).contains(&tick) && cpu > 0);
            assert_eq!(found, inside.map(|(tick, [_, cpu])| (tick, [0, cpu])).collect::<Vec<_>>());
        }
    }

    fn ask(&self, interval: Interval, size: Amounts, duration: i64) {
        let Self { plan, model } = self;
        let (now, end) = (ticks(interval).start, ticks(interval).end.min(HORIZON));
        let used = model.used(|_| true);
        let left = |tick: i64| match tick {
            _ if tick < model.since => Resource::ZERO,
            _ => resource(model.capacity[index(tick)]) - resource(used[index(tick)]),
        };
        let least = (now..end).map(left).reduce(|a, b| a.each_min(&b));
        assert_eq!(Some(plan.available_in(interval)), least);

        let slots = plan.free_slots(&resource(size), during(now, end));
        assert_eq!(
            slots.collect::<Vec<_>>(),
            slots_of(during(now, end), |tick| resource(size).fits_in(&left(tick)))
        );

        let span = ms(duration.cast_unsigned());
        let fits =
            |start: &i64| (*start..start + duration).all(|t| resource(size).fits_in(&left(t)));
        let earliest = (now..=end - duration).find(fits).map(at);
        assert_eq!(plan.earliest_fit(&resource(size), span, interval), earliest);
        let request = StagedRequest::new(interval, [Stage::new(resource(size), span)]);
        let start =
            |agent: Agent| agent.propose(plan, &request).ok().map(|p| p.reservation().start());
        assert_eq!(start(Agent::Earliest), earliest);
        if end < HORIZON {
            assert_eq!(start(Agent::Latest), (now..=end - duration).rfind(fits).map(at));
        }
        if size[0] == 0 {
            let spare = |start: &i64| (*start..start + duration).map(|tick| left(tick).cpu()).min();
            let quietest = (now..=end - duration).rev().filter(fits).max_by_key(spare);
            assert_eq!(start(Agent::LowestLoad), quietest.map(at));
        }
        if now >= model.since {
            self.ask_who_holds(now, end, size);
        }
    }

    fn ask_who_holds(&self, now: i64, end: i64, size: Amounts) {
        let Self { plan, model } = self;
        let overlaps =
            |booking: &Booking| booking.occurrences.iter().any(|o| o.0 < end && o.1 > now);
        let overlapping = model.bookings.iter().filter(|(_, booking)| overlaps(booking));
        assert!(
            plan.overlapping(during(now, end)).map(|(id, _)| id).eq(overlapping.map(|(&id, _)| id))
        );

        let first =
            |found: &dyn Fn(i64) -> bool| (now..HORIZON).find(|&t| found(t)).map_or(Time::MAX, at);
        let mut entitlements = plan.entitlements(at(now));
        for (&id, booking) in &model.bookings {
            let held = booking.at(now);
            assert_eq!(plan.held_at(id, at(now)), resource(held));
            let short = first(&|tick| !resource(size).fits_in(&resource(booking.at(tick))));
            assert_eq!(plan.held_until(id, at(now), &resource(size)), short);
            if held != [0, 0] {
                let entitlement = entitlements.next().unwrap();
                assert_eq!((entitlement.id(), entitlement.size()), (id, &resource(held)));
                assert_eq!(entitlement.until(), first(&|tick| booking.at(tick) != held));
            }
        }
        assert_eq!(entitlements.next(), None);

        let all = || model.bookings.values().flat_map(|booking| &booking.occurrences);
        let changes = |tick: i64| {
            model.capacity[index(tick)] != model.capacity[index(now)]
                || tick > now && all().any(|&(start, end, _)| start == tick || end == tick)
        };
        assert_eq!(plan.next_change(at(now)).unwrap_or(Time::MAX), first(&changes));
    }
}

/// The occurrences that the model sees to their end.
fn visible(booking: &Booking) -> Vec<(i64, i64, Amounts)> {
    booking.occurrences.iter().copied().filter(|&(start, ..)| start < HORIZON - 24).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_answer_agrees_with_unrolled_ticks(steps in vec(step(), 1..40)) {
        let plan = Plan::with_longest_period(resource([4, 6]), ms(12)).unwrap();
        let capacity = vec![[4, 6]; index(HORIZON)];
        let model = Model { capacity, bookings: BTreeMap::new(), cap: None, since: 0 };
        let mut pair = Pair { plan, model };
        for step in steps {
            pair.apply(step);
            prop_assert!(!pair.model.excess().as_flattened().contains(&true));
        }

        let Pair { mut plan, model } = pair;
        #[cfg(feature = "serde")]
        prop_assert_eq!(&serde_json::from_value::<Plan>(serde_json::to_value(&plan)?)?, &plan);
        for (id, booking) in &model.bookings {
            prop_assert_eq!(visible(&Booking::of(&plan.cancel(*id).unwrap())), visible(booking));
        }
        prop_assert!(plan.is_empty());
        for tick in model.since..HORIZON {
            let capacity = resource(model.capacity[index(tick)]);
            prop_assert_eq!(plan.available_in(during(tick, tick + 1)), capacity);
        }
    }
}
