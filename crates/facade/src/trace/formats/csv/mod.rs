//! Tables with common column names.

mod gangs;
pub(crate) mod jobs;
pub(crate) mod nodes;
mod requirements;
mod times;
