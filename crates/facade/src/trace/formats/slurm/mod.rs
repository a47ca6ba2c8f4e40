//! Slurm's records and notations. `sinfo` prints a table, which `csv::nodes` reads.

pub(super) mod gres;
mod heterogeneous;
pub(super) mod host_list;
pub(crate) mod sacct;
