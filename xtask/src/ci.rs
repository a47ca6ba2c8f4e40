//! The checks that every change must pass.

use std::path::Path;

use anyhow::Result;

use crate::{
    api, cargo, chart, conformance, e2e, features, forecasts, logs, manual, package, peers, slurm,
    what_ifs,
};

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
    features::run()?;
    check_fuzz_targets()?;
    package::run()?;
    peers::build()?;
    slurm::run(None)?;
    if let Some(shared) = shared {
        conformance::run(&shared.join("conformance"))?;
        logs::run(&shared.join("traces/swf"))?;
        what_ifs::run(&shared.join("traces"))?;
        forecasts::run(shared)?;
        slurm::run(Some(&shared.join("slurm/sites")))?;
        slurm::run(Some(&shared.join("slurm/features")))?;
    }
    manual::run(&manual::Options { shared: shared.map(Path::to_owned), write: false })?;
    chart::run(false)?;
    e2e::run(&e2e::Options::default())
}

/// They stand outside the workspace. Without default features, libFuzzer's C++ is not compiled.
fn check_fuzz_targets() -> Result<()> {
    cargo::run(&mut cargo::command("fmt --check --manifest-path fuzz/Cargo.toml"))?;
    let clippy =
        "clippy --locked --no-default-features --manifest-path fuzz/Cargo.toml -- -D warnings";
    cargo::run(cargo::command(clippy).env("CARGO_TARGET_DIR", cargo::target()?))
}
