//! All that touches the API server, the clock, the files or the log.

pub(super) mod api;
pub(super) mod files;
pub(super) mod lease;
pub(super) mod process;
pub(super) mod state;
pub(super) mod status;
pub(super) mod term;
pub(super) mod watch;
