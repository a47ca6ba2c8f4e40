//! A reader for each format of jobs or nodes, and how to tell them apart.

pub(super) mod csv;
pub(super) mod detect;
mod fields;
mod foreign;
pub(super) mod sls;
pub(super) mod slurm;
pub(super) mod swf;
mod swf_parts;
