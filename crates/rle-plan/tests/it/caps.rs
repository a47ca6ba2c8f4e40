//! Limits on what one owner may hold.

use insta::assert_snapshot;
use rle_plan::{Cap, Kind, Plan, Reservation, Span};

use crate::{HOUR, cpu, ms, once, onward, series};

#[test]
fn caps_name_the_owner_and_the_window() {
    let mut plan = Plan::new(cpu(64));
    let caps = [Cap::at_once(Kind::CPU, 32), Cap::average(Kind::CPU, 8, Span::DAY)];
    plan.set_caps("ml", caps).unwrap();
    assert_eq!(plan.caps("ml"), caps);
    plan.reserve(series(0, 3 * HOUR, 32, Span::DAY).with_owner("ml")).unwrap();
    let refusal =
        |reservation: Reservation| plan.propose(reservation.with_owner("ml")).unwrap_err();
    assert_snapshot!(refusal(once(HOUR, 2 * HOUR, 1)), @r#""ml" would hold 33 from time 3600000, over the cap of 32 of cpu at once"#);
    assert_snapshot!(refusal(once(4 * HOUR, 8 * HOUR, 32)), @r#""ml" would hold 10 from time -57600000, over the cap of 8 of cpu on average over 1d"#);
    assert!(plan.propose(once(HOUR, 2 * HOUR, 32).with_owner("web")).is_ok());
    assert_eq!(plan.earliest_start(&once(0, 4 * HOUR, 32).with_owner("ml"), onward(0)), None);

    assert!(plan.set_caps("ml", [Cap::at_once(Kind::CPU, 31)]).is_err());
    plan.set_caps("ml", []).unwrap();
    assert!(plan.propose(once(HOUR, 2 * HOUR, 1).with_owner("ml")).is_ok());
}

#[test]
fn a_cap_gives_back_its_terms() {
    let cap = Cap::average(Kind::CPU, 8, Span::DAY);
    assert_eq!((cap.kind(), cap.amount(), cap.window()), (Kind::CPU, 8, Span::DAY));
}

#[test]
fn an_average_may_peak_just_before_a_booking_fills_the_window() {
    let mut plan = Plan::new(cpu(100));
    plan.set_caps("a", [Cap::average(Kind::CPU, 2, ms(105))]).unwrap();
    plan.reserve(series(9, 10, 10, ms(10)).with_owner("a")).unwrap();
    // A window may hold 210. That from 1000 holds 10 * 10 + 105, and that from 999 11 * 10 + 104.
    assert_snapshot!(plan.propose(once(1000, 1105, 1).with_owner("a")).unwrap_err(), @r#""a" would hold 3 from time 999, over the cap of 2 of cpu on average over 105ms"#);
}
