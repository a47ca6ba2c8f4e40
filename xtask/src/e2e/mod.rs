//! `allotter kube` against a real kube-apiserver, kube-controller-manager and etcd on loopback, under the shipped RBAC.
//! There is no kubelet: nodes are plain objects, and the tests start and finish pods themselves.

mod bench;
mod claims;
mod client;
mod control_plane;
mod crowd;
mod devices;
mod differential;
mod evictions;
mod faults;
mod gangs;
mod objects;
mod process;
mod replay;
mod reservations;
mod rules;
mod tenants;
mod volumes;

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use control_plane::ControlPlane;

use crate::cargo::{self, Profile};

const PACKAGES: [&str; 3] = ["kubernetes-server=1.34.3", "etcd=3.4.16", "libfaketime=0.9.8"];

type Scenario = fn(&mut ControlPlane) -> Result<()>;

const SCENARIOS: &[(&str, Scenario)] = &[
    ("requests", rules::requests),
    ("constraints", rules::constraints),
    ("dry-run", rules::dry_run),
    ("resize", rules::resize),
    ("gang", gangs::whole),
    ("gang-backfill", gangs::backfill),
    ("gang-replacement", gangs::replacement),
    ("reservation", reservations::borrowed),
    ("reservation-lost-gpus", reservations::lost_gpus),
    ("reservation-job-deadline", reservations::job_deadline),
    ("reservation-clock", reservations::clock),
    ("eviction-budget", evictions::budget),
    ("eviction-whole-set", evictions::whole_set),
    ("eviction-gang", evictions::gang),
    ("eviction-slow-victim", evictions::slow_victim),
    ("eviction-unsent", evictions::unsent),
    ("tenants-reclaim", tenants::reclaim),
    ("tenants-outstay", tenants::outstay),
    ("tenants-files", tenants::files),
    ("claims-volumes", volumes::provisioned),
    ("claims-shares", devices::shares),
    ("claims-pod-group", devices::pod_group),
    ("claims-tenants", devices::tenants),
    ("claims-killed", devices::killed),
    ("claims-released-role", volumes::released_role),
    ("replay", replay::same_schedule),
    ("killed", faults::killed),
    ("two-replicas", faults::two_replicas),
    ("server-restart", faults::server_restart),
    // It leaves too much to clear.
    ("differential", differential::run),
];

#[derive(Debug, Default, clap::Args)]
pub(crate) struct Options {
    /// Instead of the tests, measure a release build beside kube-scheduler.
    #[arg(long)]
    bench: bool,
    /// Run only the tests or benchmarks whose name contains this.
    name: Option<String>,
}

/// Where things are.
struct Setup {
    tools: PathBuf,
    allotter: PathBuf,
    /// For one run's state and logs. It is removed after a success.
    folder: PathBuf,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let target = cargo::target()?;
    let tools = install(&target.join("e2e/tools"))?;
    let profile = if options.bench { Profile::Release } else { Profile::Debug };
    let allotter = cargo::build_allotter(profile, "--all-features")?;
    let folder = target.join(format!("e2e/run-{}", std::process::id()));
    let setup = Setup { tools, allotter, folder };

    let wanted = options.name.as_deref().unwrap_or_default();
    let outcome = if options.bench { bench::run(&setup, wanted) } else { test(&setup, wanted) };
    outcome.with_context(|| format!("failed, with logs in {}", setup.folder.display()))?;
    Ok(fs::remove_dir_all(&setup.folder)?)
}

fn test(setup: &Setup, wanted: &str) -> Result<()> {
    let chosen: Vec<_> = SCENARIOS.iter().filter(|(name, _)| name.contains(wanted)).collect();
    ensure!(!chosen.is_empty(), "no test's name contains {wanted:?}");
    let mut plane = ControlPlane::start(setup)?;
    let _controllers = plane.controllers()?;
    for &(name, scenario) in chosen {
        let began = Instant::now();
        plane.clear().and_then(|()| scenario(&mut plane)).context(name)?;
        writeln!(stdout(), "e2e {name} ... ok ({:.1} s)", began.elapsed().as_secs_f64())?;
    }
    Ok(())
}

/// Returns the folder of the programs.
fn install(prefix: &Path) -> Result<PathBuf> {
    let (receipt, packages) = (prefix.join("packages.txt"), PACKAGES.join("\n"));
    if fs::read_to_string(&receipt).ok().as_ref() != Some(&packages) {
        let mut command = Command::new("micromamba");
        command.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel=conda-forge",
        ]);
        cargo::run(command.arg("--prefix").arg(prefix).args(PACKAGES))
            .context("the end-to-end tests need micromamba, to install Kubernetes and etcd")?;
        fs::write(receipt, packages)?;
    }
    Ok(prefix.join("bin"))
}
