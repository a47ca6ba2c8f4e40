//! Keeps the Markdown pages true: their commands work, print what is shown, and their links resolve.

mod page;
mod shell;

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use page::Page;
use shell::{Outcome, Shell};
use tempfile::TempDir;

use crate::{cargo, checkout, diff};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The folder that holds `traces/`; commands that name `$TRACES` are left out without it.
    #[arg(long, value_name = "FOLDER")]
    pub(crate) shared: Option<PathBuf>,
    /// Rewrite the output that the pages show.
    #[arg(long)]
    pub(crate) write: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let traces = options.shared.as_ref().map(|shared| shared.join("traces").canonicalize());
    let shell = Shell::new(traces.transpose().context("cannot find traces/ in --shared")?)?;
    // The commands write files, and a link must not rest on what git ignores.
    let clone = TempDir::new()?;
    checkout::copy(clone.path())?;

    let mut names = checkout::files(cargo::root())?;
    names.retain(|name| Path::new(name).extension().is_some_and(|extension| extension == "md"));
    let mut failed = 0;
    for name in &names {
        match check(name, clone.path(), &shell, options.write) {
            Ok(tally) => writeln!(stdout(), "manual {name} ... ok ({tally})")?,
            Err(error) => {
                writeln!(stdout(), "FAILED {name}: {error:#}")?;
                failed += 1;
            }
        }
    }
    ensure!(failed == 0, "{failed} of {} pages failed", names.len());
    Ok(())
}

/// Returns what was checked, in words.
fn check(name: &str, clone: &Path, shell: &Shell, write: bool) -> Result<String> {
    let path = clone.join(name);
    let page = Page::parse(fs::read_to_string(&path)?);
    let links: Vec<_> = page.links.iter().filter(|link| !link.contains("://")).collect();
    for link in &links {
        follow(link, &path).with_context(|| format!("the link to {link}"))?;
    }

    let mut folder = clone.to_owned();
    let (mut ran, mut parsed, mut skipped, mut outputs) = (0, 0, 0, Vec::new());
    for step in &page.steps {
        match shell
            .run(&step.command, &mut folder)
            .with_context(|| format!("`{}`", step.command))?
        {
            Outcome::Printed(output) => {
                outputs.extend(step.shown.clone().map(|place| (place, output)));
                ran += 1;
            }
            Outcome::Parsed => parsed += 1,
            Outcome::Skipped => skipped += 1,
        }
    }
    let mut found = page.text.clone();
    for (place, output) in outputs.iter().rev() {
        found.replace_range(place.clone(), output);
    }
    if found != page.text {
        let advice = "an output has changed; if that is meant, run `cargo xtask manual --write`";
        ensure!(write, "{advice}\n{}", diff::unified(name, &page.text, &found));
        fs::write(cargo::root().join(name), found)?;
    }
    let (links, outputs) = (links.len(), outputs.len());
    Ok(format!(
        "{links} links, {outputs} outputs; commands: {ran} run, {parsed} parsed, {skipped} left out"
    ))
}

fn follow(link: &str, from: &Path) -> Result<()> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { from.to_owned() } else { from.with_file_name(file) };
    ensure!(target.exists(), "there is no such file");
    if !anchor.is_empty() {
        let anchors = Page::parse(fs::read_to_string(target)?).anchors;
        ensure!(anchors.iter().any(|known| known == anchor), "there is no such heading");
    }
    Ok(())
}
