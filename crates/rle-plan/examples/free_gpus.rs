//! A shared server of eight GPUs: why a booking is refused, when it would fit, and a job of two unordered stages.

use std::error::Error;

use rle_plan::resource_types::{Dialect, Unit};
use rle_plan::{Agent, Interval, Plan, Reservation, Schema, Span, Stage, StagedRequest, Time};

fn clock(interval: Interval) -> String {
    let [start, end] = [interval.start(), interval.end()].map(|time| time - Time::ZERO);
    format!("{start:>5} to {end:>5}")
}

fn main() -> Result<(), Box<dyn Error>> {
    let schema = Schema::default().with("gpu", Unit::Milli)?;
    let size = |text| schema.parse(text, Dialect::Kubernetes);
    let hours = |from, to| {
        Interval::new(Time::ZERO + Span::from_hours(from), Time::ZERO + Span::from_hours(to))
    };

    let mut plan = Plan::new(size("memory=512Gi,gpu=8")?);
    plan.reserve(Reservation::recurring(hours(22, 30)?, size("gpu=6")?, Span::DAY)?)?;
    plan.reserve(Reservation::once(hours(12, 14)?, size("gpu=4")?))?;

    let wanted = size("memory=64Gi,gpu=4.5")?;
    if let Err(refusal) = plan.propose(Reservation::once(hours(9, 17)?, wanted.clone())) {
        println!("refused: {}", refusal.display(&schema));
    }
    println!("{} is free:", schema.display(&wanted));
    for slot in plan.free_slots(&wanted, hours(0, 48)?) {
        println!("  {}", clock(slot));
    }

    // The wide stage fits only before noon, so it gets that time although it is listed second.
    let stages = [size("gpu=4")?, size("gpu=8")?].map(|size| Stage::new(size, Span::from_hours(2)));
    let proposal = Agent::Earliest.propose(&plan, &StagedRequest::new(hours(10, 14)?, stages))?;
    println!("the two stages run:");
    for (when, size) in proposal.reservation().occurrences(Interval::ALL) {
        println!("  {}  {}", clock(when), schema.display(&size));
    }
    Ok(())
}
