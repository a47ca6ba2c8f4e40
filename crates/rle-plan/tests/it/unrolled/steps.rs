//! Random things to do to a plan.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use rle_plan::{Agent, Cap, Interval, Kind, Order, Reservation, Stage, StagedRequest};

use super::model::{Amounts, Booking, HORIZON, LAST_START, OWNER, index, resource};
use crate::{at, during, ms, onward, ticks};

#[derive(Debug, Clone)]
pub(super) enum Step {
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
                Stage::new(resource([0, 1]), ms(time)).with_count(gang * gangs).with_gang(gang)
            });
            let window = during(arrival, arrival + if recurs { 12 } else { length });
            let request = StagedRequest::new(window, stages).with_order(order).with_owner(OWNER);
            let request = if recurs { request.recurring(ms(12)) } else { request };
            Step::Agent(request, agent, window, area)
        },
    )
}

pub(super) fn step() -> impl Strategy<Value = Step> {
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
