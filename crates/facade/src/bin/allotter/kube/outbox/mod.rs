//! The requests that carry out the model's decisions, and what follows from their outcomes.

mod action;
mod binds;
mod conditions;
mod events;
mod evictions;
mod volcano;

pub(super) use action::{Action, Verb};
pub(super) use binds::Binds;
pub(super) use conditions::Conditions;
pub(super) use events::Events;
pub(super) use evictions::Evictions;
pub(super) use volcano::VolcanoStatuses;
