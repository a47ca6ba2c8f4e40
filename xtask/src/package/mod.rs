//! The crates as their users get them: packaged or from git, and far from this workspace.

mod archive;
mod outside;

use std::fs;
use std::io::{Write, stdout};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Package, Target};
use outside::Outside;
use serde_json::Value;

use crate::cargo;

/// The project has no public address to give.
const EXPECTED_WARNING: &str = "warning: manifest has no documentation, homepage or repository";

pub(crate) fn run() -> Result<()> {
    let outside = Outside::new()?;
    package(&outside)?;
    for package in &outside.crates {
        archive::unpack(package, &outside.unpacked(package))
            .with_context(|| format!("in the package {}", package.name))?;
        writeln!(stdout(), "package {} ... ok", package.name)?;
    }
    install_from_git(&outside)?;
    outside.use_unpacked()?;
    for package in &outside.crates {
        if package.targets.iter().any(Target::is_bin) {
            install_unpacked(&outside, package)?;
        }
        for example in package.targets.iter().filter(|target| target.is_example()) {
            run_example(&outside, package, example)
                .with_context(|| format!("in the example {}", example.name))?;
            writeln!(stdout(), "package example {} ... ok", example.name)?;
        }
    }
    Ok(())
}

fn package(outside: &Outside) -> Result<()> {
    let mut command = outside.cargo(&outside.repository(), "package --workspace");
    let output = command.env("CARGO_TERM_COLOR", "never").output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    let is_surprise = |line: &str| line.starts_with("warning") && line != EXPECTED_WARNING;
    ensure!(output.status.success(), "`cargo package` failed:\n{log}");
    ensure!(!log.lines().any(is_surprise), "`cargo package` warned:\n{log}");
    Ok(())
}

fn install_from_git(outside: &Outside) -> Result<()> {
    let url = format!("file://{}", outside.repository().display());
    install(outside, "git", &["--git", &url, "allotter"])
}

fn install_unpacked(outside: &Outside, package: &Package) -> Result<()> {
    let folder = outside.unpacked(package);
    outside.resolve(&folder)?;
    install(outside, "unpacked", &["--path", &folder.to_string_lossy()])
}

/// Installs the command from `source`, and has it replay a small generated workload.
fn install(outside: &Outside, name: &str, source: &[&str]) -> Result<()> {
    let root = outside.path().join(format!("installed-{name}"));
    let mut install = outside.cargo(outside.path(), "install --quiet --debug --locked --root");
    cargo::run(install.arg(&root).args(source))?;
    let mut replay = Command::new(root.join("bin/allotter"));
    replay.current_dir(&root).args(["replay", "--generate-tasks=500", "--json"]);
    let report: Value = serde_json::from_str(&cargo::read(&mut replay)?)?;
    ensure!(report["runs"][0]["jobs"].as_u64() > Some(0), "no job finished: {report}");
    Ok(writeln!(stdout(), "package install, {name} ... ok")?)
}

/// Runs the packaged example as a project whose only dependency is its crate, and for serde a format.
fn run_example(outside: &Outside, package: &Package, example: &Target) -> Result<()> {
    let Package { name, version, manifest_path, .. } = package;
    let Target { name: program, edition, required_features, src_path, .. } = example;
    let within = src_path.strip_prefix(manifest_path.with_file_name(""))?;
    let source = Value::from(outside.unpacked(package).join(within).to_string_lossy());
    let project = outside.path().join("examples").join(program);
    fs::create_dir_all(&project)?;
    let format = if required_features.iter().any(|name| name == "serde") {
        "serde_json = \"1\""
    } else {
        ""
    };
    let manifest = format!(
        r#"package = {{ name = "example-{program}", edition = "{edition}" }}
bin = [{{ name = "example-{program}", path = {source} }}]

[dependencies]
{name} = {{ version = "{version}", default-features = false, features = {required_features:?} }}
{format}
"#
    );
    fs::write(project.join("Cargo.toml"), manifest)?;
    outside.resolve(&project)?;
    let output = cargo::read(&mut outside.cargo(&project, "run --quiet"))?;
    ensure!(!output.is_empty(), "it printed nothing");
    Ok(())
}
