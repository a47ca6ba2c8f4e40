//! Making a pod's claims ready before it is bound, and giving them back if it is not.
//!
//! Each write follows from what the API server last showed, and carries that object's version. So one that is lost is made again, and
//! a new leader needs to know nothing of the last.

mod devices;
mod gpus;
mod step;
mod volumes;
mod writer;

pub(super) use gpus::held_gpus;
pub(super) use writer::{Progress, Writer};
