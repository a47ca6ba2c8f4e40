//! What some rows need beside the code. `cargo xtask bench` says where it is.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use anyhow::{Context, Result};

/// What a row needs and this run lacks. The row is skipped, and has not failed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Missing(pub(crate) &'static str);

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// What a row may need beside the code.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Input {
    /// The built `allotter` command.
    Command,
    /// A folder for files that the rows write.
    Scratch,
    Traces,
}

impl Input {
    pub(crate) fn path(self) -> Result<PathBuf> {
        let (variable, lack) = match self {
            Self::Command => ("ALLOTTER_COMMAND", "cargo xtask"),
            Self::Scratch => ("ALLOTTER_SCRATCH", "cargo xtask"),
            Self::Traces => ("ALLOTTER_TRACES", "--traces"),
        };
        env::var_os(variable).map(PathBuf::from).context(Missing(lack))
    }
}

/// A public trace.
pub(crate) fn trace(name: &str) -> Result<PathBuf> {
    Some(Input::Traces.path()?.join(name)).filter(|path| path.exists()).context(Missing("--traces"))
}

/// A folder that `write` fills for the first round that asks for it.
pub(crate) fn written_once(name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let scratch = Input::Scratch.path()?;
    let (folder, draft) = (scratch.join(name), scratch.join(format!("{name} draft")));
    if !folder.exists() {
        fs::create_dir_all(&draft)?;
        write(&draft)?;
        fs::rename(draft, &folder)?;
    }
    Ok(folder)
}

/// The command, with these flags.
pub(crate) fn allotter(flags: &str) -> Result<Command> {
    let mut command = Command::new(Input::Command.path()?);
    // On one thread, the time that passes is the CPU's.
    command.args(flags.split(' ')).env("RAYON_NUM_THREADS", "1");
    Ok(command)
}
