//! Many tenants against none, and against a tenth of them.
//!
//! Each side is the simulation alone. The command would play a baseline beside the run that has tenants.

use std::fs::File;

use allotter::queue::Policy;
use allotter::sim::Simulation;
use allotter::tenants::{Tenant, Tenants};
use allotter::trace::Reader;
use allotter::{Placement, Queue, Span};
use anyhow::Result;

use crate::inputs::Input;
use crate::workloads::Workload;
use crate::{Side, Suite};

pub(crate) fn rows(suite: &mut Suite) {
    // One has no backlog, and one a backlog that grows.
    for site in [0.85, 1.2].map(|load| Workload::site(1000, 100_000, load)) {
        suite
            .row(&format!("simulate {site}, 1,000 tenants"), "self, no tenants", 0.5, move || {
                Ok([side(site, Some(1000))?, side(site, None)?])
            })
            .needs(&[Input::Scratch]);
        suite
            .row(&format!("simulate {site}, 10,000 tenants"), "self, a tenth", 0.5, move || {
                Ok([side(site, Some(10_000))?, side(site, Some(1000))?])
            })
            .needs(&[Input::Scratch]);
    }
}

/// The jobs are dealt out evenly to so many `teams`.
fn side(site: Workload, teams: Option<usize>) -> Result<Side> {
    let folder = site.folder()?;
    let machine = Reader::new().read_nodes(File::open(folder.join("nodes.csv"))?)?;
    let mut jobs: Vec<_> =
        Reader::new().read_jobs(File::open(folder.join("jobs.csv"))?)?.jobs(&machine)?.collect();
    let mut cluster = machine.cluster(allotter::schema())?;
    if let Some(teams) = teams {
        cluster.set_tenants(tree(teams)?);
        let team = |index: usize| format!("team{}", index * 7919 % teams);
        let dealt = jobs.into_iter().zip(1..);
        jobs = dealt
            .map(|(job, index)| job.map_request(|request| request.with_tenant(&team(index))))
            .collect();
    }
    let simulation = Simulation::new(cluster, Queue::new(Policy::Easy), Placement::best_fit());
    Ok(Side::long(move || Ok(simulation.clone().run(jobs.iter().cloned()))))
}

/// So many teams, in ten divisions of ten departments, with unlike weights and a half-life.
fn tree(teams: usize) -> Result<Tenants> {
    let mut all = Vec::new();
    for (level, count, above) in [
        ("division", 10, None),
        ("department", 100, Some(("division", 10))),
        ("team", teams, Some(("department", 100))),
    ] {
        for (index, weight) in (0..count).zip([1, 2, 3].into_iter().cycle()) {
            let tenant = Tenant::new(format!("{level}{index}")).with_weight(weight);
            all.push(match above {
                Some((level, count)) => tenant.with_parent(format!("{level}{}", index % count)),
                None => tenant,
            });
        }
    }
    Ok(Tenants::new(all)?.with_half_life(Span::WEEK))
}
