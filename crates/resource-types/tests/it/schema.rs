//! Parsing and printing resources by name.

use std::fmt::Write;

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

#[test]
fn each_system_is_read_as_it_writes() {
    let kubernetes = [
        "memory=1.1Gi",
        "memory=1181116006400m",
        "memory=1G,cpu=0.0001",
        "memory=512m",
        "memory=4096",
        "nvidia.com/gpu=2,disk=1.0001Gi",
        "gpu=0.5",
        "nvidia.com/gpu=1,amd.com/gpu=1",
        "memory-mb=4096",
        "net=1.5005k",
        "node=1",
    ];
    let slurm = [
        "cpu=8,mem=15.63G,gres/gpu=2",
        "billing=8,cpu=2K,energy=7,node=2,gres/disk=1G",
        "gres/gpu:a100=2,gres/gpu:v100=1",
        "gres/gpu:a100=2,gres/gpu=3",
        "gres/gpu:a=18446744073709551615,gres/gpu:b=1",
        "mem=1G,memory=1G",
        "cpu=500m",
        "license/net=2000",
        "gres/fpga=1",
        "license/gpu=3",
        "gres/gpu:a100=2,gres/gpu:a100=2",
    ];
    let yarn = [
        "memory-mb=4096, vcores=2",
        "memory=4096 mb",
        "2 vcores,4096MB",
        "[memory=1.5gb,yarn.io/gpu=1]",
        "<memory:4096, vCores:2>",
        "cpu=500m",
        "vcores=4mb",
        "50% memory",
        "mb",
    ];
    let jvm = ["memory=512m,cores=2,disk=10g", "cpu=500m", "gpu=1k"];

    let (fine, coarse) = (schema(), Schema::default().with("gpu", Unit::One).unwrap());
    let mut table = String::new();
    for (dialect, texts) in [
        (Dialect::Kubernetes, &kubernetes[..]),
        (Dialect::Slurm, &slurm),
        (Dialect::Yarn, &yarn),
        (Dialect::Jvm, &jvm),
    ] {
        for text in texts {
            writeln!(table, "{dialect:?} {text}").unwrap();
            for (units, schema) in [("bytes", &fine), ("MiB", &coarse)] {
                match schema.parse(text, dialect) {
                    Ok(size) => writeln!(table, "  {units}: {}", schema.display(&size)),
                    Err(error) => writeln!(table, "  {units}: error: {error}"),
                }
                .unwrap();
            }
        }
    }
    insta::assert_snapshot!(table);
}

#[test]
fn one_vendors_cards_are_not_anothers() {
    let schema = Schema::default().with("nvidia.com/gpu", Unit::One).unwrap();
    let read = |text, dialect| schema.parse(text, dialect).ok();
    let two = Some(Resource::from_amounts([0, 0, 2]));
    assert_eq!(read("gres/gpu=2", Dialect::Slurm), two);
    assert_eq!(read("gpu=2", Dialect::Kubernetes), two);
    assert_eq!(read("amd.com/gpu=2", Dialect::Kubernetes), None);

    let both = schema.clone().with("amd.com/gpu", Unit::One).unwrap();
    assert!(both.parse("gres/gpu=2", Dialect::Slurm).is_err());
}
