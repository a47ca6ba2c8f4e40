//! Books two meeting rooms and one projector: a plan is not only for clusters.

use std::error::Error;

use rle_plan::{
    Agent, Interval, Kind, Plan, Reservation, ReserveError, Resource, Span, Stage, StagedRequest,
    Time,
};

const ROOMS: Kind = Kind::new(0);
const PROJECTORS: Kind = Kind::new(1);
const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

fn main() -> Result<(), Box<dyn Error>> {
    let (monday, tuesday, wednesday) = (0, 1, 2);
    let mut plan = Plan::new(needs(2, 1));

    let stand_up = Reservation::recurring(hours(monday, 9, 10)?, needs(1, 0), Span::DAY)?;
    plan.reserve(stand_up.with_owner("stand-up"))?;
    let review = Reservation::recurring(hours(tuesday, 9, 11)?, needs(1, 1), Span::WEEK)?;
    plan.reserve(review.with_owner("review"))?;

    // A refusal says what is in the way, and the plan can suggest another time.
    let demo = Reservation::once(hours(tuesday, 10, 12)?, needs(1, 1)).with_owner("demo");
    if let Err(ReserveError::Overcommit { at, in_the_way, .. }) = plan.propose(demo.clone()) {
        let owners: Vec<_> = in_the_way.iter().filter_map(|&id| plan.get(id)?.owner()).collect();
        println!("The demo clashes with the {} on {}.", owners.join(" and "), clock(at));
    }
    let start = plan.nearest_start(&demo, hours(tuesday, 9, 16)?).ok_or("Tuesday is full")?;
    plan.reserve(demo.starting_at(start)?)?;

    // An agent chooses the time: both rooms for three hours, as early on Wednesday as possible.
    let both_rooms = Stage::new(needs(2, 0), Span::from_hours(3));
    let workshop = StagedRequest::new(hours(wednesday, 9, 17)?, [both_rooms]);
    plan.commit(Agent::Earliest.propose(&plan, &workshop.with_owner("workshop"))?)?;

    // One room is being painted on Tuesday. The newest bookings give way, for that day only.
    for eviction in plan.replan(hours(tuesday, 0, 24)?, needs(1, 1))? {
        let lost = eviction.lost();
        println!("The {} on {} is off.", lost.owner().unwrap_or("booking"), clock(lost.start()));
    }

    let days = hours(monday, 0, 3 * 24)?;
    let mut agenda = Vec::new();
    for (id, reservation) in plan.overlapping(days) {
        let owner = reservation.owner().unwrap_or_default();
        agenda.extend(plan.occurrences(id, days).map(|(when, _)| (when, owner)));
    }
    agenda.sort_unstable();
    for (when, owner) in agenda {
        println!("{}  {:>2}  {owner}", clock(when.start()), when.duration());
    }
    Ok(())
}

fn needs(rooms: u64, projectors: u64) -> Resource {
    Resource::ZERO.with(ROOMS, rooms).with(PROJECTORS, projectors)
}

/// Time zero is the start of a Monday.
fn hours(day: u32, from: u32, to: u32) -> Result<Interval, rle_plan::IntervalError> {
    let at = |hour| Time::ZERO + Span::from_hours(24 * day + hour);
    Interval::new(at(from), at(to))
}

fn clock(time: Time) -> String {
    let hour = (time - Time::ZERO).as_millis() / Span::HOUR.as_millis();
    format!("{} {:02}:00", DAYS[(hour / 24 % 7) as usize], hour % 24)
}
