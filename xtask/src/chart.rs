//! Checking the Helm chart, and rendering the plain manifest from it.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cargo, conda, diff};

const HELM: &str = "kubernetes-helm=4.2.0";
const MANIFEST: &str = "deploy/allotter.yaml";
const HEADER: &str = "\
# Allotter as a secondary scheduler. docs/kubernetes.md says how to build the image.
# `cargo xtask chart --write` renders this file from deploy/chart.
";

/// Values other than the defaults, and a text that each must put in the manifest.
const SETTINGS: &[(&str, &str)] = &[
    ("image=example/a:1", "image: \"example/a:1\"\n"),
    ("replicas=3", "replicas: 3\n"),
    ("schedulerName=gpu", "- --scheduler-name=gpu\n"),
    ("schedulerName=gpu", "resourceNames: [\"gpu\"]\n"),
    ("schedulerName=gpu", "resourceNames: [\"gpu-state\"]\n"),
    ("queue=fifo", "- --queue=fifo\n"),
    ("extraArgs={--dry-run}", ":8080\n            - \"--dry-run\"\n"),
    ("resources.limits.memory=1Gi", "\n            limits:\n              memory: 1Gi\n"),
    ("nodeSelector.pool=system", "\n      nodeSelector:\n        pool: system\n"),
    ("tolerations[0].operator=Exists", "\n      tolerations:\n        - operator: Exists\n"),
    ("tenants=", "tenants.toml: \"\"\n"),
];

/// Values that the chart's schema must refuse.
const NONSENSE: &[&str] = &["image=", "replicas=-1", "schedulerName=A_b", "queue=x", "replica=1"];

pub(crate) fn run(write: bool) -> Result<()> {
    let programs = conda::install(&cargo::target()?.join("helm"), &[HELM])?;
    cargo::run(&mut helm(&programs, "lint --strict --quiet"))?;
    let template = |value| {
        let mut command = helm(&programs, "template allotter");
        command.args(["--namespace=allotter", "--set", value]);
        command
    };
    for &(value, text) in SETTINGS {
        ensure!(
            cargo::read(&mut template(value))?.contains(text),
            "{value} does not give {text:?}"
        );
    }
    for &value in NONSENSE {
        ensure!(!template(value).output()?.status.success(), "the chart accepts {value}");
    }

    let rendered = manifest(&cargo::read(&mut template("createNamespace=true"))?);
    let path = cargo::root().join(MANIFEST);
    if write {
        return Ok(fs::write(path, rendered)?);
    }
    let held = fs::read_to_string(path)?;
    ensure!(
        held == rendered,
        "{MANIFEST} differs from the chart; run `cargo xtask chart --write`\n{}",
        diff::unified(MANIFEST, &held, &rendered)
    );
    Ok(())
}

/// Helm with `arguments`, which are split at spaces, and then the chart.
fn helm(programs: &Path, arguments: &str) -> Command {
    let mut command = Command::new(programs.join("helm"));
    command.current_dir(cargo::root()).args(arguments.split(' ')).arg("deploy/chart");
    command
}

/// Helm's output under the header, without its leading separator and its notes of each document's template.
fn manifest(rendered: &str) -> String {
    let documents = rendered.trim_start_matches("---\n").split("\n---\n").map(|document| {
        let lines = document.trim_end().lines().filter(|line| !line.starts_with("# Source: "));
        lines.collect::<Vec<_>>().join("\n")
    });
    format!("{HEADER}{}\n", documents.collect::<Vec<_>>().join("\n---\n"))
}
