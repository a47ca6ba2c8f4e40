//! Tests through the public API and the command.

mod cluster;
mod cluster_model;
#[cfg(feature = "cli")]
mod command;
mod fixtures;
#[cfg(feature = "kube")]
mod kube;
mod placement;
#[cfg(feature = "cli")]
mod plan;
mod queue;
#[cfg(feature = "cli")]
mod replay;
mod reservations;
#[cfg(feature = "sim")]
mod sim;
