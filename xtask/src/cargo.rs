//! Running cargo in the workspace.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use cargo_metadata::{MetadataCommand, Package};

/// The README's test command.
pub(crate) const TEST: &str = "test --workspace --all-features";

/// The workspace's top folder.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies inside the workspace")
}

/// Cargo's build folder, which holds this program two levels down.
pub(crate) fn target() -> Result<PathBuf> {
    env::current_exe()?
        .ancestors()
        .nth(2)
        .map(Path::to_owned)
        .context("xtask is not in a build folder")
}

/// Cargo with `arguments`, which are split at spaces.
pub(crate) fn command(arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root()).args(arguments.split_whitespace());
    // `cargo run` set these for xtask. Build scripts that watch them, such as ring's, would run again.
    for (name, _) in env::vars_os() {
        let own = ["CARGO_PKG_", "CARGO_MANIFEST_"];
        if own.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

/// Runs any program to its end and fails if it does.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {}", quoted(command)))?;
    ensure!(status.success(), "{} failed: {status}", quoted(command));
    Ok(())
}

/// As [`run`], and returns its standard output.
pub(crate) fn read(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {}", quoted(command)))?;
    ensure!(output.status.success(), "{} failed: {}", quoted(command), output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// The command as one would type it. Its `Debug` form also lists every variable that is set or removed.
fn quoted(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words: Vec<_> =
        [program].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy).collect();
    format!("`{}`", words.join(" "))
}

/// The workspace's packages that are released.
pub(crate) fn crates() -> Result<Vec<Package>> {
    let json = read(&mut command("metadata --no-deps --format-version=1"))?;
    let mut packages = MetadataCommand::parse(json)?.packages;
    packages.retain(|package| package.publish.as_ref().is_none_or(|to| !to.is_empty()));
    Ok(packages)
}

/// What the build that `select` describes depends on, one line each: `name vVERSION`, and then
/// `(SOURCE)` unless it comes from the registry.
pub(crate) fn tree(folder: &Path, select: &str) -> Result<String> {
    let tree = format!("tree --quiet --edges=normal,build --prefix=none {select}");
    read(command(&tree).current_dir(folder))
}

#[derive(Clone, Copy)]
pub(crate) enum Profile {
    Debug,
    Release,
}

/// Builds the `allotter` command with further `flags`, and returns where it is.
pub(crate) fn build_allotter(profile: Profile, flags: &str) -> Result<PathBuf> {
    let (name, folder) = match profile {
        Profile::Debug => ("dev", "debug"),
        Profile::Release => ("release", "release"),
    };
    run(&mut command(&format!("build --package allotter --profile {name} {flags}")))?;
    Ok(target()?.join(folder).join("allotter"))
}
