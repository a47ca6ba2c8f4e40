//! Parsing and printing resources by name.

use proptest::prelude::*;
use resource_types::{Dialect, Kind, Resource, Schema, Unit};

fn schema() -> Schema {
    let schema = Schema::new(("memory", Unit::One), ("cpu", Unit::Milli)).unwrap();
    schema
        .with("gpu", Unit::One)
        .unwrap()
        .with("disk", Unit::Mebi)
        .unwrap()
        .with("net", Unit::Kilo)
        .unwrap()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_printed_parses_back(amounts in prop::array::uniform5((0..2000_u64, 0..54_u32))) {
        let resource = Resource::from_amounts(amounts.map(|(amount, shift)| amount << shift));
        let schema = schema();
        prop_assert_eq!(schema.parse(&schema.display(&resource).to_string(), Dialect::Kubernetes), Ok(resource));
    }
}

#[test]
fn amounts_print_in_their_shortest_exact_form() {
    let print = |amounts: &[u64]| {
        schema().display(&Resource::from_amounts(amounts.iter().copied())).to_string()
    };
    assert_eq!(
        print(&[3 << 30, 10_000, 2048, 1536, 1024, 9]),
        "memory=3Gi,cpu=10,gpu=2048,disk=1536Mi,net=1024k,resource 5=9"
    );
    assert_eq!(print(&[1000, 50, 0, 2048]), "memory=1000,cpu=0.05,disk=2Gi");
    assert_eq!(print(&[]), "memory=0,cpu=0");
    assert_eq!(schema().display_amount(Kind::MEMORY, 0).to_string(), "0");
    assert_eq!(schema().types().nth(3), Some((Kind::new(3), "disk", Unit::Mebi)));
}

#[test]
fn bare_memory_follows_the_dialect() {
    let read = |dialect| schema().parse("memory=2, cpu=1,", dialect).unwrap();
    assert_eq!(
        [Dialect::Kubernetes, Dialect::Jvm].map(read),
        [const { Resource::new(2, 1000) }; 2]
    );
    assert_eq!(
        [Dialect::Yarn, Dialect::Slurm].map(read),
        [const { Resource::new(2 << 20, 1000) }; 2]
    );
}

#[test]
fn errors_name_the_entry() {
    let parsing = ["cpu", "ram=1", "cpu=1,cpu=2", "memory=100Ki"]
        .map(|text| Schema::default().parse(text, Dialect::Kubernetes).unwrap_err().to_string());
    let naming = ["", "a b", "a=b", "a\u{1b}", "cpu"]
        .map(|name| Schema::default().with(name, Unit::One).unwrap_err().to_string());
    insta::assert_snapshot!(format!("{}\n{}", parsing.join("\n"), naming.join("\n")));
}
