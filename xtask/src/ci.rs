//! The checks that every change must pass.

use std::path::Path;

use anyhow::Result;

use crate::{cargo, conformance, e2e, logs, peers};

pub(crate) fn run(shared: Option<&Path>) -> Result<()> {
    cargo::run(&mut cargo::command("fmt --all --check"))?;
    cargo::run(&mut cargo::command(
        "clippy --locked --workspace --all-targets --all-features -- -D warnings",
    ))?;
    cargo::run(
        cargo::command("doc --workspace --all-features --no-deps")
            .env("RUSTDOCFLAGS", "-D warnings"),
    )?;
    cargo::run(&mut cargo::command(cargo::TEST))?;
    peers::build()?;
    if let Some(shared) = shared {
        conformance::run(&shared.join("conformance"))?;
        logs::run(&shared.join("traces/swf"))?;
    }
    e2e::run(&e2e::Options::default())
}
