//! The queue's promises, on unlike nodes with partitions, models, shares of cards, gangs and reservations.

mod calls;
#[cfg(feature = "cli")]
mod cases;
mod promises;
