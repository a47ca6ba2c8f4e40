//! The nodes and pods as the library sees them, and what it decides.
//!
//! The pods are the truth. Each that holds room or waits is in one *group*, which is one job of the library. When a pod changes,
//! the groups of its gang are dissolved and formed again.
//!
//! `state` joins the parts that come before it. The steps of a pass follow it, from `form` to `reasons`.

mod arrange;
mod backlog;
mod books;
mod decide;
mod feed;
mod figures;
mod form;
mod groups;
mod job;
mod memory;
mod reasons;
mod reservations;
mod settle;
mod state;
mod units;
mod victims;

pub(super) use decide::{review_promises, schedule, still_suits};
pub(super) use figures::Figures;
pub(super) use memory::Memory;
pub(super) use reasons::{Expected, Reason, Reasons};
pub(super) use reservations::Standing;
pub(super) use settle::settle;
pub(super) use state::Model;
pub(super) use victims::{Cause, Victims, victims};
