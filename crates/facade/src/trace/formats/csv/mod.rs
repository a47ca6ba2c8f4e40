//! Tables with common column names.

pub(crate) mod jobs;
pub(crate) mod nodes;
mod requirements;
mod times;
