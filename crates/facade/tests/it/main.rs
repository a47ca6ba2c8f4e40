//! Tests through the public API and the command.

mod backfill;
#[cfg(feature = "cli")]
mod calibration;
#[cfg(feature = "cli")]
mod capacity;
#[cfg(feature = "sim")]
mod causes;
#[cfg(feature = "config")]
mod chosen_times;
mod cluster;
mod cluster_model;
#[cfg(feature = "cli")]
mod command;
mod composition;
mod daemon;
#[cfg(feature = "cli")]
mod encodings;
mod executors;
mod extras;
#[cfg(feature = "cli")]
mod files;
mod fixtures;
#[cfg(feature = "cli")]
mod forecast;
#[cfg(feature = "cli")]
mod gangs;
mod hardware;
#[cfg(feature = "cli")]
mod job_columns;
#[cfg(feature = "kube")]
mod kube;
mod model;
#[cfg(feature = "cli")]
mod ordinary_files;
#[cfg(feature = "cli")]
mod pack;
mod placement;
#[cfg(feature = "cli")]
mod plan;
#[cfg(feature = "cli")]
mod promises;
mod queue;
#[cfg(feature = "cli")]
mod released;
#[cfg(feature = "cli")]
mod replay;
#[cfg(feature = "cli")]
mod report;
mod reservations;
#[cfg(feature = "sim")]
mod restraints;
mod scheduler;
#[cfg(feature = "sim")]
mod shapes;
mod short_first;
mod sim;
#[cfg(feature = "cli")]
mod site_tables;
#[cfg(feature = "sim")]
mod slurm_nodes;
#[cfg(feature = "cli")]
mod slurm_site;
#[cfg(feature = "cli")]
mod slurm_submissions;
mod submitted;
mod tenants;
#[cfg(feature = "sim")]
mod trace;
#[cfg(feature = "cli")]
mod what_if;
mod world;
