//! `allotter kube`, a secondary scheduler for Kubernetes, and `allotter record`. docs/kubernetes.md describes them.
//!
//! Each module imports only those before it.

mod objects;

mod settings;

mod watched;

mod rules;

mod claims;

mod gangs;

mod model;

mod outbox;

mod scheduler;

mod live;

mod command;

pub(crate) mod record;

#[cfg(test)]
mod tests;

pub(crate) use command::{Args, run};
