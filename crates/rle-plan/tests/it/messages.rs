//! Errors in a schema's names and units.

use rle_plan::resource_types::Unit;
use rle_plan::{
    Agent, Cap, Interval, Kind, PeriodicTimeline, Plan, Reservation, Resource, Schema, Stage,
    StagedRequest, Timeline,
};

use crate::{during, ms};

#[test]
fn every_error_with_an_amount_prints_it_as_the_schema_does() {
    let schema = Schema::default().with("gpu", Unit::Milli).unwrap();
    let (gpu, window) = (Kind::new(2), during(0, 10));
    let gpus = |thousandths| Resource::ZERO.with(gpu, thousandths);
    let booking = |thousandths| Reservation::once(window, gpus(thousandths));
    let mut plan = Plan::new(gpus(8000));
    plan.set_caps("ml", [Cap::at_once(gpu, 1500)]).unwrap();
    let id = plan.reserve(booking(6000)).unwrap();
    let request = StagedRequest::new(window, [Stage::new(gpus(4000), ms(10))]);
    let most = (window, gpus(Timeline::MAX_AMOUNT));

    let messages = [
        plan.propose(booking(2500)).unwrap_err().display(&schema).to_string(),
        plan.propose(booking(2000).with_owner("ml")).unwrap_err().display(&schema).to_string(),
        plan.update(id, booking(9000)).unwrap_err().display(&schema).to_string(),
        plan.skip_occurrence(id, window.end()).unwrap_err().display(&schema).to_string(),
        plan.set_capacity(Interval::ALL, gpus(4000)).unwrap_err().display(&schema).to_string(),
        plan.set_capacity(window, gpus(u64::MAX)).unwrap_err().display(&schema).to_string(),
        Agent::Earliest.propose(&plan, &request).unwrap_err().display(&schema).to_string(),
        Reservation::from_intervals([most.clone(), most]).unwrap_err().display(&schema).to_string(),
        PeriodicTimeline::default()
            .remove(window, &gpus(250))
            .unwrap_err()
            .display(&schema)
            .to_string(),
    ];
    insta::assert_snapshot!(messages.join("\n"));
}
