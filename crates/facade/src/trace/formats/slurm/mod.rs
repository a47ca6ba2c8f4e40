//! Slurm's records and notations. `sinfo` prints a table, which `csv::nodes` reads.

pub(crate) mod amounts;
pub(super) mod cut_values;
pub(super) mod gres;
pub(crate) mod records;
pub(crate) mod sacct;
pub(crate) mod scontrol_nodes;
