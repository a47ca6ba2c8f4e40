//! Serialised forms.

use insta::assert_snapshot;
use rle_plan::{Cap, Kind, PeriodicTimeline, Plan, Reservation, Resource, Timeline};
use serde_json::{Value, from_str, to_string, to_value};

use crate::{at, cpu, during, ms, once, onward};

/// Every later version must still read this.
const FORMAT_1: &str = include_str!("released/plan-format-1.json");

#[test]
fn format_1_is_read_and_written() {
    let mut plan = Plan::new(cpu(8));
    plan.forget_before(at(0));
    plan.set_capacity(onward(1000), Resource::from_amounts([512, 8, 2])).unwrap();
    plan.set_caps("ml", [Cap::at_once(Kind::CPU, 6)]).unwrap();
    let endless = Reservation::recurring(during(110, 120), cpu(6), ms(100)).unwrap();
    let id = plan.reserve(endless.with_owner("ml")).unwrap();
    plan.move_occurrence(id, at(110), during(130, 140)).unwrap();
    let cancelled = plan.reserve(Reservation::once(during(0, 1), cpu(1))).unwrap();
    plan.cancel(cancelled);
    let bounded = Reservation::recurring(during(0, 50), cpu(2), ms(200)).unwrap();
    plan.reserve(bounded.until(at(500)).unwrap()).unwrap();

    assert_eq!(from_str::<Plan>(FORMAT_1).unwrap(), plan);
    assert_eq!(to_value(&plan).unwrap(), from_str::<Value>(FORMAT_1).unwrap());
}

#[test]
fn a_plan_that_has_forgotten_nothing_stores_no_time() {
    assert_eq!(to_value(Plan::new(cpu(1))).unwrap()["forgotten_before"], Value::Null);
}

#[test]
fn ids_carry_on_from_the_last_that_can_be_loaded() {
    let mut stored = to_value(Plan::new(cpu(1))).unwrap();
    stored["next_id"] = (u64::MAX / 2).into();
    let mut plan: Plan = serde_json::from_value(stored).unwrap();
    assert_eq!(plan.reserve(once(0, 1, 1)).unwrap().number(), u64::MAX / 2);
}

#[test]
fn a_loaded_plan_is_checked() {
    let fault = |from: &str, to: &str| {
        assert!(FORMAT_1.contains(from));
        let error = from_str::<Plan>(&FORMAT_1.replace(from, to)).unwrap_err().to_string();
        error.split(" at line").next().unwrap().to_owned()
    };
    assert_snapshot!(fault(r#""version": 1"#, r#""version": 2, "new": 0"#), @"format version 2 is not known; this build reads version 1");
    assert_snapshot!(fault("[0, 2]", "[0, 3]"), @"reservation #3: short by 1 at time 210 (cpu: 3 asked, 2 available); in the way: #1");
    assert_snapshot!(fault(r#""amount": 6"#, r#""amount": 5"#), @r#""ml" would hold 6 from time 130, over the cap of 5 of cpu at once"#);
    assert_snapshot!(fault(r#""next_id": 4"#, r#""next_id": 3"#), @"reservation #3: the next id is only #3");
    assert_snapshot!(fault(r#""next_id": 4"#, r#""next_id": 18446744073709551615"#), @"the next id, #18446744073709551615, is too large");
    assert_snapshot!(fault("      3,", "      1,"), @"reservation #1: the id is repeated");
    assert_snapshot!(fault(r#""every": 200"#, r#""every": 0"#), @"the period, 0s, is shorter than an occurrence, 50ms");
    assert_snapshot!(fault(r#""every": 200"#, r#""every": 199"#), @"reservation #3: the period, 199ms, does not divide the plan's longest period, 7d");
    assert_snapshot!(fault(r#""end": 140"#, r#""end": 211"#), @"[130, 211) overlaps the occurrence [210, 220) of the same reservation");
    assert_snapshot!(fault(r#""end": 140"#, r#""end": 130"#), @"the end, 130, is not after the start, 130");
    assert_snapshot!(fault(r#""end": 1000"#, r#""end": 1001"#), @"[1000, 9223372036854775807) starts before the one before it ends");
}

#[test]
fn series_of_one_reservation_must_stay_apart() {
    let load = |start: i64, every: u64| {
        let series = |start: i64, every| serde_json::json!({"first": {"start": start, "end": start + 5, "size": []}, "every": every});
        let json = serde_json::json!({"once": [], "series": [series(0, 20), series(start, every)]});
        serde_json::from_value::<Reservation>(json).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(load(105, 40), Ok(()));
    assert_snapshot!(load(-36, 40).unwrap_err(), @"[4, 9) overlaps the occurrence [0, 5) of the same reservation");
    assert_snapshot!(load(5, 30).unwrap_err(), @"one reservation has periods of both 20ms and 30ms");
}

#[test]
fn timelines_are_lists_of_steps() {
    let mut timeline = Timeline::new();
    timeline.add(during(8, 12), &cpu(1)).unwrap();
    let json = include_str!("released/timeline.json").trim_end();
    assert_eq!(to_string(&timeline).unwrap(), json);
    assert_eq!(from_str::<Timeline>(json).unwrap(), timeline);
    assert!(from_str::<Timeline>(&json.replace("[0,1]", "[9223372036854775808]")).is_err());

    let periodic = PeriodicTimeline::fold(&timeline, ms(10)).unwrap();
    let json = include_str!("released/periodic-timeline.json").trim_end();
    assert_eq!(to_string(&periodic).unwrap(), json);
    assert_eq!(from_str::<PeriodicTimeline>(json).unwrap(), periodic);
    assert!(
        from_str::<PeriodicTimeline>(&json.replace(r#""period":10"#, r#""period":9"#)).is_err()
    );
}

#[test]
fn a_reservation_off_the_wall_clock_has_three_fields_in_a_format_without_keys() {
    let fields = (None::<String>, vec![(at(0), at(1), cpu(2))], Vec::<()>::new());
    let bytes = postcard::to_allocvec(&(&fields, &fields)).unwrap();
    let pair = (once(0, 1, 2), once(0, 1, 2));
    assert_eq!(postcard::to_allocvec(&pair).unwrap(), bytes);
    assert_eq!(postcard::from_bytes(&bytes), Ok(pair));
}

#[cfg(not(feature = "wall-clock"))]
#[test]
fn a_series_on_a_wall_clock_names_the_feature_that_it_needs() {
    let error = from_str::<Reservation>(include_str!("wall_clock/series.json")).unwrap_err();
    assert!(error.to_string().contains("needs the `wall-clock` feature"), "{error}");
}
