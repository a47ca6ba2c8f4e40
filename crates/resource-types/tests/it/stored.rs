//! The serde forms.

use std::fmt::Debug;

use resource_types::{
    Calculator, Dialect, Interval, Kind, Lexical, Limits, Ratio, Resource, Rounding, Schema,
    Shortfall, Span, Unit,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::from_str;

/// Checks that `sample`, which a release wrote, opens as `value`, and that `value` is written so.
#[track_caller]
fn assert_stored<T: Serialize + DeserializeOwned + PartialEq + Debug>(sample: &str, value: &T) {
    assert_eq!(&from_str::<T>(sample).unwrap(), value);
    assert_eq!(serde_json::to_string(value).unwrap(), sample.trim_end());
}

#[test]
fn values_keep_their_stored_form() {
    let values = (
        Resource::ZERO,
        Resource::from_amounts([1, 2, 0, 0, 5]),
        Kind::new(2),
        Interval::from_millis(-1, 4).unwrap(),
        Ratio::new(1, 2).unwrap(),
        Limits::new().with_minimum(Resource::new(1, 1)),
        Schema::default(),
    );
    assert_stored(include_str!("released/values.json"), &values);
}

#[test]
fn choices_and_refusals_keep_their_stored_form() {
    let values = (
        [Dialect::Kubernetes, Dialect::Jvm, Dialect::Yarn, Dialect::Slurm],
        [Calculator::Memory, Calculator::Dominant],
        [Rounding::Down, Rounding::Up],
        Shortfall::new(Kind::CPU, 3, 2),
        Lexical(Resource::new(4, 1)),
        Span::SECOND,
    );
    assert_stored(include_str!("released/choices.json"), &values);
}

#[test]
fn units_are_stored_by_name() {
    let symbols = "p,n,u,m,,k,M,G,T,P,Ki,Mi,Gi,Ti,Pi";
    let units: Vec<Unit> = symbols.split(',').map(|symbol| symbol.parse().unwrap()).collect();
    assert_stored(include_str!("released/units.json"), &units);
}

#[test]
fn loading_checks_what_building_does() {
    assert!(from_str::<Interval>(r#"{"start":4,"end":4}"#).is_err());
    assert!(from_str::<Ratio>(r#"{"numerator":1,"denominator":0}"#).is_err());
    assert!(from_str::<Kind>("65536").is_err());
    assert!(from_str::<Schema>(r#"[{"name":"memory","unit":"one"}]"#).is_err());
    assert!(
        from_str::<Schema>(r#"[{"name":"a","unit":"one"},{"name":"a","unit":"one"}]"#).is_err()
    );
}
