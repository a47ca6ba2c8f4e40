//! The serde forms.

use resource_types::{
    Calculator, Dialect, Interval, Kind, Lexical, Limits, Ratio, Resource, Rounding, Schema,
    Shortfall, Span, Unit,
};
use serde_json::from_str;

#[test]
fn values_keep_their_stored_form() {
    let stored = r#"[[0,0],[1,2,0,0,5],2,{"start":-1,"end":4},{"numerator":1,"denominator":2},{"minimum":[1,1],"maximum":null,"increment":[0,0]},[{"name":"memory","unit":"mebi"},{"name":"cpu","unit":"one"}]]"#;
    let values = (
        Resource::ZERO,
        Resource::from_amounts([1, 2, 0, 0, 5]),
        Kind::new(2),
        Interval::from_millis(-1, 4).unwrap(),
        Ratio::new(1, 2).unwrap(),
        Limits::new().with_minimum(Resource::new(1, 1)),
        Schema::default(),
    );
    assert_eq!(serde_json::to_string(&values).unwrap(), stored);
    assert_eq!(values, from_str(stored).unwrap());
}

#[test]
fn choices_and_refusals_keep_their_stored_form() {
    let stored = r#"[["kubernetes","jvm","yarn","slurm"],["memory","dominant"],["down","up"],{"kind":1,"asked":3,"available":2},[4,1],1000]"#;
    let values = (
        [Dialect::Kubernetes, Dialect::Jvm, Dialect::Yarn, Dialect::Slurm],
        [Calculator::Memory, Calculator::Dominant],
        [Rounding::Down, Rounding::Up],
        Shortfall::new(Kind::CPU, 3, 2),
        Lexical(Resource::new(4, 1)),
        Span::SECOND,
    );
    assert_eq!(serde_json::to_string(&values).unwrap(), stored);
    assert_eq!(values, from_str(stored).unwrap());
}

#[test]
fn units_are_stored_by_name() {
    let names = "pico nano micro milli one kilo mega giga tera peta kibi mebi gibi tebi pebi";
    let symbols = "p,n,u,m,,k,M,G,T,P,Ki,Mi,Gi,Ti,Pi";
    for (name, symbol) in names.split(' ').zip(symbols.split(',')) {
        assert_eq!(Ok(from_str::<Unit>(&format!("{name:?}")).unwrap()), symbol.parse());
    }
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
