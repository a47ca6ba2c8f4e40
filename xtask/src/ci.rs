//! The checks that every change must pass.

use std::path::Path;

use anyhow::Result;

use crate::{api, cargo, conformance, e2e, logs, peers};

/// Each must build alone, and with none.
const FEATURES: &[(&str, &[&str])] = &[
    ("resource-types", &["serde"]),
    ("addr-alloc", &["serde"]),
    ("rle-plan", &["serde"]),
    ("opportunistic", &["rayon", "serde", "tokens"]),
    ("allotter", &["serde", "sim", "cli"]),
];

const EXAMPLES: &[&str] =
    &["gpu_broker", "room_booking", "threads", "custom_scorer", "sparrow -- 100"];

pub(crate) fn run(shared: Option<&Path>) -> Result<()> {
    cargo::run(&mut cargo::command("fmt --all --check"))?;
    cargo::run(&mut cargo::command(
        "clippy --locked --workspace --all-targets --all-features -- -D warnings",
    ))?;
    cargo::run(
        cargo::command("doc --workspace --all-features --no-deps")
            .env("RUSTDOCFLAGS", "-D warnings"),
    )?;
    api::run(false)?;
    cargo::run(&mut cargo::command(cargo::TEST))?;
    for (package, features) in FEATURES {
        for feature in [""].iter().chain(*features) {
            let check =
                format!("check --package {package} --no-default-features --features={feature}");
            cargo::run(&mut cargo::command(&check))?;
        }
    }
    for example in EXAMPLES {
        cargo::run(&mut cargo::command(&format!(
            "run --quiet --all-features --example {example}"
        )))?;
    }
    peers::build()?;
    if let Some(shared) = shared {
        conformance::run(&shared.join("conformance"))?;
        logs::run(&shared.join("traces/swf"))?;
    }
    e2e::run(&e2e::Options::default())
}
