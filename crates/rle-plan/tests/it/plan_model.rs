//! `Plan` against a model that unrolls every tick.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use rle_plan::{
    Agent, Cap, ChangeError, Interval, Kind, Order, Plan, Reservation, ReservationId, ReserveError,
    Resource, Stage, StagedRequest, Time,
};

use crate::{at, during, ms, onward, seeded, ticks};

/// Everything irregular happens well before this, so the ticks up to it stand for all time.
const HORIZON: i64 = 260;
/// The last start that searches try.
const LAST_START: i64 = 130;
const OWNER: &str = "capped";

type Amounts = [u64; 2];

fn resource([memory, cpu]: Amounts) -> Resource {
    Resource::new(memory, cpu)
}

#[derive(Debug, Clone, PartialEq)]
struct Booking {
    owned: bool,
    /// In order, and far enough past the horizon to be moved back.
    occurrences: Vec<(i64, i64, Amounts)>,
}

impl Booking {
    fn ticks(&self) -> impl Iterator<Item = (usize, Amounts)> {
        self.occurrences.iter().flat_map(|&(start, end, size)| {
            (start.max(0)..end.min(HORIZON)).map(move |tick| (index(tick), size))
        })
    }

    fn at(&self, tick: i64) -> Amounts {
        let holding =
            self.occurrences.iter().find(|(start, end, _)| (*start..*end).contains(&tick));
        holding.map_or([0, 0], |&(.., size)| size)
    }

    fn starting_at(&self, start: i64) -> Self {
        let shift = start - self.occurrences[0].0;
        let moved = |time: i64| if time == i64::MAX { time } else { time + shift };
        let occurrences = self.occurrences.iter().map(|&(s, e, size)| (moved(s), moved(e), size));
        Self { occurrences: occurrences.collect(), ..*self }
    }

    fn of(reservation: &Reservation) -> Self {
        let listed = reservation.occurrences(during(0, 2 * HORIZON));
        let occurrences =
            listed.map(|(i, size)| (ticks(i).start, ticks(i).end, [size.memory(), size.cpu()]));
        Self { owned: reservation.owner().is_some(), occurrences: occurrences.collect() }
    }
}

fn index(tick: i64) -> usize {
    tick.try_into().unwrap()
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Fits,
    Short { tick: i64, kind: usize, asked: u64, available: u64 },
    OverCap,
    Past,
}

#[derive(Clone)]
struct Model {
    capacity: Vec<Amounts>,
    bookings: BTreeMap<ReservationId, Booking>,
    cap: Option<Cap>,
    since: i64,
}

impl Model {
    fn used(&self, counts: impl Fn(&Booking) -> bool) -> Vec<Amounts> {
        let mut used = vec![[0, 0]; index(HORIZON)];
        for (tick, size) in self.bookings.values().filter(|b| counts(b)).flat_map(Booking::ticks) {
            used[tick] = [used[tick][0] + size[0], used[tick][1] + size[1]];
        }
        used
    }

    /// Judges further bookings, one at a time.
    fn judge(&self) -> impl Fn(&Booking) -> Verdict {
        let (used, owned) = (self.used(|_| true), self.used(|booking| booking.owned));
        move |booking| {
            if booking.occurrences.iter().all(|&(_, end, _)| end <= self.since) {
                return Verdict::Past;
            }
            let mut owned = owned.clone();
            for (tick, size) in booking.ticks().filter(|&(tick, _)| tick >= index(self.since)) {
                for (kind, asked) in size.into_iter().enumerate() {
                    let available = self.capacity[tick][kind] - used[tick][kind];
                    if asked > available {
                        let tick = tick.try_into().unwrap();
                        return Verdict::Short { tick, kind, asked, available };
                    }
                    owned[tick][kind] += asked;
                }
            }
            let over = booking.owned && self.cap.is_some_and(|cap| self.breaks(cap, &owned));
            if over { Verdict::OverCap } else { Verdict::Fits }
        }
    }

    fn breaks(&self, cap: Cap, owned: &[Amounts]) -> bool {
        let window = cap.window().as_millis().max(1);
        owned[index(self.since)..].windows(window.try_into().unwrap()).any(|amounts| {
            amounts.iter().map(|amounts| amounts[1]).sum::<u64>() > cap.amount() * window
        })
    }

    fn starts(&self, booking: &Booking, starts: Interval) -> Vec<Time> {
        let judge = self.judge();
        let fits = |&start: &i64| judge(&booking.starting_at(start)) == Verdict::Fits;
        ticks(starts).filter(|&start| start >= self.since).filter(fits).map(at).collect()
    }

    fn expect(&self, booking: &Booking, outcome: Result<(), ReserveError>) -> bool {
        let verdict = match outcome {
            Ok(()) => Verdict::Fits,
            Err(ReserveError::Overcommit { at, shortfall, in_the_way, .. }) => {
                let (tick, kind) = (at.as_millis(), shortfall.kind().index());
                let holders = self.bookings.iter().filter(|(_, held)| held.at(tick)[kind] > 0);
                assert_eq!(in_the_way, holders.map(|(&id, _)| id).collect::<Vec<_>>());
                Verdict::Short {
                    tick,
                    kind,
                    asked: shortfall.asked(),
                    available: shortfall.available(),
                }
            }
            Err(ReserveError::OverCap(_)) => Verdict::OverCap,
            Err(ReserveError::Past { .. }) => Verdict::Past,
            Err(other) => panic!("{other}"),
        };
        assert_eq!(verdict, self.judge()(booking));
        verdict == Verdict::Fits
    }

    fn set_capacity(&mut self, interval: Interval, capacity: Amounts) {
        for tick in ticks(interval).take_while(|&tick| tick < HORIZON) {
            self.capacity[index(tick)] = capacity;
        }
    }

    /// For each tick, the types of which more is reserved than there is.
    fn excess(&self) -> Vec<[bool; 2]> {
        let pairs = self.used(|_| true).into_iter().zip(&self.capacity).zip(0..);
        let over = |used: Amounts, capacity: &Amounts, tick: i64| {
            [0, 1].map(|kind| tick >= self.since && used[kind] > capacity[kind])
        };
        pairs.map(|((used, capacity), tick)| over(used, capacity, tick)).collect()
    }

    /// Returns who lost something, newest first.
    fn evict(&mut self) -> Vec<ReservationId> {
        let ids: Vec<_> = self.bookings.keys().rev().copied().collect();
        let lost_some = |id: &ReservationId| {
            let excess = self.excess();
            let occurrences = &mut self.bookings.get_mut(id).unwrap().occurrences;
            let count = occurrences.len();
            occurrences.retain(|&(start, end, size)| {
                let over = |tick| (0..2).any(|kind| size[kind] > 0 && excess[index(tick)][kind]);
                !(start..end.min(HORIZON)).any(over)
            });
            occurrences.len() < count
        };
        ids.into_iter().filter(lost_some).collect()
    }
}

#[derive(Debug, Clone)]
enum Step {
    Reserve(Reservation, Booking),
    Update(Index, Reservation, Booking),
    Cancel(Index),
    Skip(Index, Index),
    Move(Index, Index, Interval),
    SetCapacity(Interval, Amounts),
    Replan(Interval, Amounts),
    SetCap(Cap),
    Forget(i64),
    Search(Reservation, Booking, Interval),
    Ask(Interval, Amounts, i64),
    Agent(StagedRequest, Agent, Interval, u64),
}

fn size() -> impl Strategy<Value = Amounts> {
    (prop_oneof![Just(0), 0..3_u64], 1..4_u64).prop_map(|(memory, cpu)| [memory, cpu])
}

fn interval() -> impl Strategy<Value = Interval> {
    let bounded = (0..70_i64, prop_oneof![1..8_i64, 1..40_i64]);
    prop_oneof![
        8 => bounded.prop_map(|(start, length)| during(start, start + length)),
        1 => (0..70_i64).prop_map(onward),
    ]
}

/// A reservation, and its occurrences worked out without it.
fn booking() -> impl Strategy<Value = (Reservation, Booking)> {
    let once = (interval(), size()).prop_map(|(interval, size)| {
        let occurrence = (ticks(interval).start, ticks(interval).end, size);
        (Reservation::once(interval, resource(size)), vec![occurrence])
    });
    let explicit = vec((0..12_i64, 1..6_i64, size()), 1..5).prop_map(|parts| {
        let mut end = 0;
        let place = |(gap, length, size)| {
            end += gap + length;
            (end - length, end, size)
        };
        let parts: Vec<_> = parts.into_iter().map(place).collect();
        let intervals = parts.iter().rev().map(|&(s, e, size)| (during(s, e), resource(size)));
        (Reservation::from_intervals(intervals).unwrap(), parts)
    });
    let last = proptest::option::of(0..50_i64);
    let series = (0..50_i64, select(&[2, 3, 4, 6, 12][..]), 0..5_i64, last, size()).prop_map(
        |(first, every, length, last, size): (_, i64, _, _, _)| {
            let (length, last) = (length % every + 1, last.map_or(i64::MAX, |last| first + last));
            let interval = during(first, first + length);
            let series =
                Reservation::recurring(interval, resource(size), ms(every.cast_unsigned()));
            let starts = (first..=last.min(2 * HORIZON)).step_by(index(every));
            let occurrences = starts.map(|start| (start, start + length, size)).collect();
            (series.unwrap().until(at(last)).unwrap(), occurrences)
        },
    );
    (prop_oneof![2 => once, 1 => explicit, 3 => series], any::<bool>()).prop_map(
        |((reservation, occurrences), owned)| {
            let reservation = if owned { reservation.with_owner(OWNER) } else { reservation };
            (reservation, Booking { owned, occurrences })
        },
    )
}

/// A request with the agent for it, its window, and the CPU time that all its stages take.
fn request() -> impl Strategy<Value = Step> {
    let stages = vec((1..3_u32, 1..4_u32, 1..5_u64), 1..4);
    let order = select(&[Order::All, Order::InOrder, Order::InOrderWithoutGap][..]);
    let agent = select(&[Agent::Earliest, Agent::Latest, Agent::LowestLoad][..]);
    (stages, order, agent, 0..50_i64, 12..50_i64, any::<bool>()).prop_map(
        |(stages, order, agent, arrival, length, recurs)| {
            let area =
                stages.iter().map(|&(gang, gangs, time)| u64::from(gang * gangs) * time).sum();
            let stages = stages.into_iter().map(|(gang, gangs, time)| {
                Stage::new(resource([0, 1]), ms(time)).with_containers(gang * gangs, gang)
            });
            let window = during(arrival, arrival + if recurs { 12 } else { length });
            let request = StagedRequest::new(window, stages).with_order(order).with_owner(OWNER);
            let request = if recurs { request.recurring(ms(12), None) } else { request };
            Step::Agent(request, agent, window, area)
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let pick = any::<Index>;
    let capacity = || (0..5_u64, 1..9_u64).prop_map(|(memory, cpu)| [memory, cpu]);
    let short = (0..70_i64, 1..5_i64).prop_map(|(start, length)| during(start, start + length));
    let starts = (0..60_i64, 60..LAST_START).prop_map(|(start, end)| during(start, end));
    prop_oneof![
        10 => booking().prop_map(|(reservation, booking)| Step::Reserve(reservation, booking)),
        2 => (pick(), booking()).prop_map(|(id, (new, booking))| Step::Update(id, new, booking)),
        2 => pick().prop_map(Step::Cancel),
        2 => (pick(), pick()).prop_map(|(id, nth)| Step::Skip(id, nth)),
        2 => (pick(), pick(), short).prop_map(|(id, nth, to)| Step::Move(id, nth, to)),
        2 => (interval(), capacity()).prop_map(|(when, size)| Step::SetCapacity(when, size)),
        2 => (interval(), capacity()).prop_map(|(when, size)| Step::Replan(when, size)),
        2 => (1..5_u64, 0..20_u64).prop_map(|(most, window)| {
            Step::SetCap(Cap::average(Kind::CPU, most, ms(window.saturating_sub(5))))
        }),
        1 => (0..25_i64).prop_map(Step::Forget),
        4 => (booking(), starts).prop_map(|((new, booking), starts)| Step::Search(new, booking, starts)),
        4 => (interval(), size(), 1..15_i64).prop_map(|(when, size, time)| Step::Ask(when, size, time)),
        2 => request(),
    ]
}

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
