//! The files that a clone would have, if the present changes were committed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cargo;

/// Git with `arguments`, which are split at spaces.
pub(crate) fn git(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).args(arguments.split(' '));
    // A hook sets these, and they would turn a command for a copy on the real repository.
    for name in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
        command.env_remove(name);
    }
    command
}

/// The files below `folder` that git does not ignore, relative to it.
pub(crate) fn files(folder: &Path) -> Result<Vec<String>> {
    let list = cargo::read(&mut git(folder, "ls-files -z --cached --others --exclude-standard"))?;
    let files = list.split_terminator('\0').filter(|file| folder.join(file).is_file());
    Ok(files.map(str::to_owned).collect())
}

/// Copies the workspace's files into `folder`.
pub(crate) fn copy(folder: &Path) -> Result<()> {
    for file in files(cargo::root())? {
        let copy = folder.join(&file);
        fs::create_dir_all(copy.parent().unwrap_or(folder))?;
        fs::copy(cargo::root().join(&file), copy).with_context(|| format!("cannot copy {file}"))?;
    }
    Ok(())
}
