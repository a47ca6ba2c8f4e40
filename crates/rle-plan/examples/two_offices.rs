//! Two offices share eight GPUs, each by its own clock. The clocks change on different days.

use std::error::Error;

use rle_plan::{
    Agent, Interval, LocalInterval, LocalTime, Plan, Reservation, ReserveError, Resource, Span,
    Stage, StagedRequest,
};

const LONDON: &str = "Europe/London";
const NEW_YORK: &str = "America/New_York";

fn main() -> Result<(), Box<dyn Error>> {
    let gpus = |count| Resource::from_amounts([0, 0, count]);
    let hours = |start, zone, hours| {
        LocalInterval::on_the_clock(LocalTime::parse(start, zone)?, Span::from_hours(hours))
    };
    let last = LocalTime::parse("2037-01-01", "UTC")?.time();
    let mut plan = Plan::new(gpus(8));

    let london = hours("2027-01-04 09:00", LONDON, 5)?;
    plan.reserve(Reservation::on_wall_clock(&london, gpus(6), Span::DAY, last)?)?;

    // 09:00 in New York is 14:00 in London, except in the weeks when only one has summer time.
    let new_york = hours("2027-01-04 09:00", NEW_YORK, 8)?;
    let wanted = Reservation::on_wall_clock(&new_york, gpus(6), Span::DAY, last)?;
    if let Err(ReserveError::Overcommit { at, .. }) = plan.propose(wanted.clone()) {
        println!("The offices first clash at {}.", LocalTime::at(at, NEW_YORK)?);
    }
    let start = plan.nearest_start(&wanted, Interval::ALL).ok_or("no time of day is free")?;
    plan.reserve(wanted.starting_at(start)?)?;
    println!("New York starts daily from {} instead.", LocalTime::at(start, NEW_YORK)?);

    // An agent puts two hours of work as late as it can in each of London's nights.
    let night = hours("2027-03-26 23:00", LONDON, 8)?;
    let backup = [Stage::new(gpus(8), Span::from_hours(2))];
    let request = StagedRequest::on_wall_clock(&night, backup, Span::DAY, last)?;
    let id = plan.commit(Agent::Latest.propose(&plan, &request)?)?;
    for (when, _) in plan.occurrences(id, Interval::ALL).take(3) {
        println!("The backup runs at {}.", LocalTime::at(when.start(), LONDON)?);
    }
    Ok(())
}
