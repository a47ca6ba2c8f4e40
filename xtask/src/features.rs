//! Features stand alone, and heavy dependencies stay behind them.

use anyhow::{Result, ensure};

use crate::cargo;

const HEAVY: [&str; 6] = ["clap", "jiff", "rayon", "serde", "serde_core", "tokio"];

pub(crate) fn run() -> Result<()> {
    for package in cargo::crates()? {
        let name = &package.name;
        let features = package.features.keys().map(String::as_str);
        for feature in features.filter(|&feature| feature != "default").chain([""]) {
            cargo::run(&mut cargo::command(&format!(
                "clippy --package {name} --no-default-features --features={feature} -- -D warnings"
            )))?;
        }

        // A package with a command builds that by default, and its library is used without.
        let has_command = package.targets.iter().any(cargo_metadata::Target::is_bin);
        let flag = if has_command { " --no-default-features" } else { "" };
        let tree = cargo::tree(cargo::root(), &format!("--package {name}{flag}"))?;
        for dependency in tree.lines().filter_map(|line| line.split(' ').next()) {
            ensure!(!HEAVY.contains(&dependency), "{name} pulls in {dependency} unasked");
        }
    }
    Ok(())
}
