//! `allotter kube` against a real kube-apiserver, kube-controller-manager and etcd on loopback, under the shipped RBAC.
//! There is no kubelet: nodes are plain objects, and the tests start and finish pods themselves.

mod bench;
mod beside;
mod claims;
mod client;
mod control_plane;
mod crowd;
mod devices;
mod differential;
mod evictions;
mod faults;
mod gangs;
mod groups;
mod leaders;
mod newer_devices;
mod objects;
mod process;
mod record;
mod replay;
mod reservations;
mod rules;
mod tenants;
mod terms;
mod volumes;

use std::fs;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use control_plane::ControlPlane;

use crate::cargo::{self, Profile};
use crate::conda;

const PACKAGES: [&str; 3] = ["kubernetes-server=1.34.3", "etcd=3.4.16", "libfaketime=0.9.8"];

type Scenario = fn(&mut ControlPlane) -> Result<()>;

const SCENARIOS: &[(&str, Scenario)] = &[
    ("requests", rules::requests),
    ("constraints", rules::constraints),
    ("dry-run", rules::dry_run),
    ("resize", rules::resize),
    ("preferences", rules::preferences),
    ("permanent", rules::permanent),
    ("gang", gangs::whole),
    ("gang-backfill", gangs::backfill),
    ("gang-replacement", gangs::replacement),
    ("gang-killed", gangs::killed),
    ("gang-half-bound", gangs::half_bound),
    ("gang-templates", gangs::templates),
    ("gang-spares", gangs::spares),
    ("gang-affinity", gangs::affinity),
    ("gang-volcano", groups::volcano),
    ("gang-kubernetes", groups::kubernetes),
    ("terms-sealed", terms::sealed),
    ("terms-owner", terms::owner),
    ("terms-outstay", terms::outstay),
    ("reservation-crowded", reservations::crowded),
    ("reservation", reservations::borrowed),
    ("reservation-lost-gpus", reservations::lost_gpus),
    ("reservation-job-deadline", reservations::job_deadline),
    ("reservation-clock", reservations::clock),
    ("eviction-budget", evictions::budget),
    ("eviction-whole-set", evictions::whole_set),
    ("eviction-priority", evictions::priority),
    ("eviction-gang", evictions::gang),
    ("eviction-slow-victim", evictions::slow_victim),
    ("eviction-unsent", evictions::unsent),
    ("tenants-reclaim", tenants::reclaim),
    ("tenants-mig", tenants::mig),
    ("tenants-files", tenants::files),
    ("claims-volumes", volumes::provisioned),
    ("claims-shares", devices::shares),
    ("claims-pod-group", devices::pod_group),
    ("claims-tenants", devices::tenants),
    ("claims-killed", devices::killed),
    ("claims-attachments", volumes::attachments),
    ("claims-opaque", newer_devices::opaque),
    ("claims-taints", newer_devices::taints),
    ("claims-extended", newer_devices::extended),
    ("claims-partitions", newer_devices::partitions),
    ("claims-alternatives", newer_devices::alternatives),
    ("claims-released-role", volumes::released_role),
    ("replay", replay::same_schedule),
    ("record", record::same_schedule),
    ("beside-kube-scheduler", beside::nominated),
    ("leader-remembers", leaders::remembers),
    ("leader-bad-file", leaders::bad_file),
    ("manifest-again", leaders::manifest_again),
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
    /// Use the kube-apiserver, kube-controller-manager and kube-scheduler in this folder, which may be newer than conda-forge's.
    #[arg(long, value_name = "FOLDER")]
    kubernetes: Option<PathBuf>,
    /// Run only the tests or benchmarks whose name contains this.
    name: Option<String>,
}

/// Where things are.
struct Setup {
    tools: PathBuf,
    kubernetes: PathBuf,
    allotter: PathBuf,
    /// For one run's state and logs. It is removed after a success.
    folder: PathBuf,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let target = cargo::target()?;
    let tools = conda::install(&target.join("e2e/tools"), &PACKAGES)?;
    let kubernetes = std::path::absolute(options.kubernetes.as_ref().unwrap_or(&tools))?;
    let profile = if options.bench { Profile::Release } else { Profile::Debug };
    let allotter = cargo::build_allotter(profile, "--all-features")?;
    let folder = target.join(format!("e2e/run-{}", std::process::id()));
    let setup = Setup { tools, kubernetes, allotter, folder };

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
