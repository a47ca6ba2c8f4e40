//! A temporary folder in which cargo finds our crates without the workspace.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use cargo_metadata::Package;
use tempfile::TempDir;

use crate::{cargo, checkout};

pub(super) struct Outside {
    pub(super) crates: Vec<Package>,
    folder: TempDir,
}

impl Outside {
    /// Commits a copy of the checkout, since cargo packages and fetches only what is committed.
    pub(super) fn new() -> Result<Self> {
        // Cargo prints paths with their links resolved.
        let folder = TempDir::new_in(std::env::temp_dir().canonicalize()?)?;
        let outside = Self { crates: cargo::crates()?, folder };
        // Cargo caches the packages that it verifies against by the build folder's path, and would
        // take an earlier run's for this one's. The link gives our build folder a new path.
        cargo::run(Command::new("ln").arg("-s").arg(cargo::target()?).arg(outside.target()))?;
        let repository = outside.repository();
        checkout::copy(&repository)?;
        let commit =
            "-c user.name=xtask -c user.email= commit --quiet --no-verify --no-gpg-sign -m Copy";
        for arguments in ["init --quiet", "add --all", commit] {
            cargo::run(&mut checkout::git(&repository, arguments))?;
        }
        Ok(outside)
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    fn target(&self) -> PathBuf {
        self.path().join("target")
    }

    pub(super) fn repository(&self) -> PathBuf {
        self.path().join("repository")
    }

    pub(super) fn unpacked(&self, package: &Package) -> PathBuf {
        self.path().join("unpacked").join(package.name.as_str())
    }

    /// Cargo in `folder`. It shares our build folder, so that other people's crates are built once.
    pub(super) fn cargo(&self, folder: &Path, arguments: &str) -> Command {
        let mut command = cargo::command(arguments);
        command.current_dir(folder).env("CARGO_TARGET_DIR", self.target());
        command.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        command
    }

    /// From now on, the names of our crates stand for the unpacked packages.
    pub(super) fn use_unpacked(&self) -> Result<()> {
        let mut config = "[patch.crates-io]\n".to_owned();
        for package in &self.crates {
            writeln!(config, r#"{0} = {{ path = "unpacked/{0}" }}"#, package.name)?;
        }
        fs::create_dir(self.path().join(".cargo"))?;
        Ok(fs::write(self.path().join(".cargo/config.toml"), config)?)
    }

    /// Locks a project to the workspace's versions, and checks that no stranger's crate stands in
    /// for one of ours: their names are not ours on crates.io.
    pub(super) fn resolve(&self, project: &Path) -> Result<()> {
        fs::copy(cargo::root().join("Cargo.lock"), project.join("Cargo.lock"))?;
        let tree = cargo::tree(project, "")?;
        for package in &self.crates {
            let ours = format!("({})", self.unpacked(package).display());
            for line in tree.lines().filter(|line| line.starts_with(&format!("{} ", package.name)))
            {
                ensure!(line.contains(&ours), "{line} is not our unpacked package");
            }
        }
        Ok(())
    }
}
