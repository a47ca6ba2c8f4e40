//! Running a page's commands, as a reader does who pastes them in order.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, Profile};

pub(super) struct Shell {
    /// A debug build would take minutes over the generated workload. This one also lacks `kube`,
    /// so no command of a page can reach a cluster.
    release: PathBuf,
    with_kube: PathBuf,
    traces: Option<PathBuf>,
}

pub(super) enum Outcome {
    Printed(String),
    /// Its flags are right, but it must not run.
    Parsed,
    Skipped,
}

impl Shell {
    pub(super) fn new(traces: Option<PathBuf>) -> Result<Self> {
        let release = cargo::build_allotter(Profile::Release, "")?;
        let with_kube = cargo::build_allotter(Profile::Debug, "--all-features")?;
        Ok(Self { release, with_kube, traces })
    }

    /// Runs `command` in `folder` if it is `cd` or starts `allotter`.
    pub(super) fn run(&self, command: &str, folder: &mut PathBuf) -> Result<Outcome> {
        if let Some(name) = command.strip_prefix("cd ") {
            *folder = folder.join(name).canonicalize()?;
            return Ok(Outcome::Printed(String::new()));
        }
        let starts =
            |program| command.split(['|', '(']).any(|part| part.trim().starts_with(program));
        if starts("allotter kube") || starts("allotter record") {
            // It would reach the reader's own cluster. With `--help` it stops once the flags are read.
            let flags = command.split_whitespace().skip(1).take_while(|&word| word != "#");
            cargo::read(Command::new(&self.with_kube).args(flags).arg("--help"))?;
            return Ok(Outcome::Parsed);
        }
        if !starts("allotter ") || (command.contains("$TRACES") && self.traces.is_none()) {
            return Ok(Outcome::Skipped);
        }
        self.bash(command, folder).map(Outcome::Printed)
    }

    fn bash(&self, command: &str, folder: &Path) -> Result<String> {
        let others = env::var_os("PATH").unwrap_or_default();
        let ours = self.release.parent().context("allotter is in no folder")?.to_owned();
        let output = Command::new("bash")
            .args(["-euo", "pipefail", "-c", command])
            .current_dir(folder)
            .env("PATH", env::join_paths([ours].into_iter().chain(env::split_paths(&others)))?)
            .envs(self.traces.iter().map(|traces| ("TRACES", traces)))
            .stdin(Stdio::null())
            .output()?;
        // An example should not draw a warning, and `<(…)` hides a failure's status.
        let complaint = String::from_utf8_lossy(&output.stderr);
        let is_upset =
            complaint.lines().any(|line| line.starts_with("warning") || line.starts_with("error"));
        ensure!(output.status.success() && !is_upset, "{}\n{complaint}", output.status);
        let printed = String::from_utf8(output.stdout)?;
        Ok(match &self.traces {
            Some(traces) => printed.replace(&*traces.to_string_lossy(), "$TRACES"),
            None => printed,
        })
    }
}
