//! Mixed cards, groups of cards, racks and blocks, and gangs whose containers differ.

mod choices;
#[cfg(feature = "cli")]
mod logs;
mod promises;
