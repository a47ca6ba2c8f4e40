//! Selectors, conditions, counters, alternatives, tasks and nodes to oneself, and the questions that a service asks.

mod cases;
mod model;
mod selectors;
