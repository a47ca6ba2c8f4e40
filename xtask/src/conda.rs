//! Installing programs from conda-forge.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo;

/// Installs `packages` under `prefix`, unless just those are there already. Returns the folder of the programs.
pub(crate) fn install(prefix: &Path, packages: &[&str]) -> Result<PathBuf> {
    let (receipt, list) = (prefix.join("packages.txt"), packages.join("\n"));
    if fs::read_to_string(&receipt).ok().as_ref() != Some(&list) {
        let mut command = Command::new("micromamba");
        command.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel=conda-forge",
        ]);
        cargo::run(command.arg("--prefix").arg(prefix).args(packages))
            .with_context(|| format!("micromamba is needed to install {}", packages.join(", ")))?;
        fs::write(receipt, list)?;
    }
    Ok(prefix.join("bin"))
}
