//! `allotter record`: keeps a cluster's pods and nodes as the tables that `replay` and `forecast` read.

mod command;
mod features;
mod folder;
mod recorder;
mod row;
#[cfg(test)]
mod tests;

pub(crate) use command::{Args, run};
