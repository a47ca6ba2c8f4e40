//! Plays a workload as it is and with changes, and says how far to trust the difference.
//!
//! Values come in and go out: nothing here reads a flag or prints. A [`Workload`] is what was read, and a [`Question`] what is asked of
//! it. Each [`Change`] makes a scenario, which is played under each pair of policies to give a [`Run`]. A [`Study`] has them all.
//! A [`forecast`] plays a scenario on from one moment of its record.

mod additions;
mod backlog;
mod calibration;
mod change;
mod comparisons;
mod dates;
mod explanation;
pub(crate) mod forecast;
mod groups;
mod history;
mod inferred;
mod node_choice;
mod parents;
mod play;
mod question;
mod range;
mod reasons;
mod repeats;
mod reservations;
mod run;
mod scenario;
mod search;
mod sizing;
mod target;
mod tenants;
mod trust;
mod waits;
mod window;
mod workload;

pub(crate) use additions::{unfit_additions, useless_stand_in};
pub(crate) use calibration::{Calibration, LEAST_JOBS};
pub(crate) use change::{Change, Growth, StandIn};
pub(crate) use comparisons::Study;
pub(crate) use dates::Dates;
pub(crate) use explanation::Step;
pub(crate) use groups::{Agreement, Group, Grouping};
pub(crate) use history::History;
pub(crate) use inferred::{Inferred, Measure, Owner};
pub(crate) use question::{EASY, Question};
pub(crate) use range::Range;
pub(crate) use run::{Comparison, Run};
pub(crate) use scenario::Scenario;
pub(crate) use target::Target;
pub(crate) use trust::{Trust, Verdict};
pub(crate) use waits::{CAUSES, Waits, share};
pub(crate) use window::Window;
pub(crate) use workload::{Settings, Source, Workload};
