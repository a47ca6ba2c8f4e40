//! What some rows need beside the code. `cargo xtask bench` says where it is.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use anyhow::{Context, Result, ensure};

/// What a row needs and this run lacks. The row is skipped, and has not failed.
#[derive(Debug)]
pub(crate) struct Missing(pub(crate) &'static str);

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// A public trace.
pub(crate) fn trace(name: &str) -> Result<PathBuf> {
    let path = env::var_os("ALLOTTER_TRACES").map(|folder| Path::new(&folder).join(name));
    path.filter(|path| path.exists()).context(Missing("--traces"))
}

/// The folder of a large workload, which the script writes.
pub(crate) fn workload(arguments: &str) -> Result<PathBuf> {
    let script = env::var_os("ALLOTTER_WORKLOADS").map(PathBuf::from);
    let script = script.filter(|path| path.exists()).context(Missing("--workloads"))?;
    written_once(arguments, |folder| {
        let made =
            Command::new("python3").arg(&script).arg(folder).args(arguments.split(' ')).status();
        ensure!(made.context("cannot start python3")?.success(), "{} failed", script.display());
        Ok(())
    })
}

/// A folder that `write` fills for the first round that asks for it.
pub(crate) fn written_once(name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let scratch =
        PathBuf::from(env::var_os("ALLOTTER_SCRATCH").context("ALLOTTER_SCRATCH is not set")?);
    let (folder, draft) = (scratch.join(name), scratch.join(format!("{name} draft")));
    if !folder.exists() {
        fs::create_dir_all(&draft)?;
        write(&draft)?;
        fs::rename(draft, &folder)?;
    }
    Ok(folder)
}

/// The command, which is built beside this program.
pub(crate) fn allotter(flags: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?.with_file_name("allotter"));
    // On one thread, the time that passes is the CPU's.
    command.args(flags.split(' ')).env("RAYON_NUM_THREADS", "1");
    Ok(command)
}
