//! What a `.crate` file must hold, and may.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cargo_metadata::Package;

use crate::{cargo, checkout};

const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];
const FOLDERS: [&str; 3] = ["examples/", "src/", "tests/"];
const FILES: [&str; 5] =
    [".cargo_vcs_info.json", "Cargo.lock", "Cargo.toml", "Cargo.toml.orig", "README.md"];

/// Unpacks the package's archive into `folder`, and checks its contents.
pub(super) fn unpack(package: &Package, folder: &Path) -> Result<()> {
    let Package { name, version, manifest_path, .. } = package;
    let archive = cargo::target()?.join(format!("package/{name}-{version}.crate"));
    fs::create_dir_all(folder)?;
    let tar = |mode| {
        cargo::read(
            Command::new("tar")
                .current_dir(folder)
                .arg(mode)
                .arg(&archive)
                .arg("--strip-components=1"),
        )
    };
    tar("-xzf")?;
    let list = tar("-tzf")?;
    let held: Vec<_> = list.lines().filter_map(|line| Some(line.split_once('/')?.1)).collect();

    for file in &held {
        let is_source = FOLDERS.iter().any(|folder| file.starts_with(folder));
        ensure!(is_source || FILES.contains(file) || LICENCES.contains(file), "{file} is stray");
    }
    for file in checkout::files(manifest_path.with_file_name("").as_std_path())? {
        ensure!(held.contains(&file.as_str()), "{file} is missing");
    }
    let read = |file| fs::read_to_string(folder.join(file)).with_context(|| format!("no {file}"));
    for licence in LICENCES {
        let ours = fs::read_to_string(cargo::root().join(licence))?;
        ensure!(read(licence)? == ours, "{licence} is not the workspace's");
    }
    ensure!(!read("README.md")?.is_empty(), "README.md is empty");
    Ok(())
}
