//! The words that the refusals of one need and of several share. `place` follows the count.

use std::fmt;

pub(crate) fn not_now(available: u64, nearest: Option<u64>, place: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        write!(f, "{available} available now{place}")?;
        nearest.map_or(Ok(()), |free| write!(f, "; the nearest miss has {free} free"))
    })
}

pub(crate) fn never(capacity: u64, nearest: Option<u64>, place: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| match (capacity, nearest) {
        (0, Some(slots)) => write!(f, "but the largest has {slots}{place}"),
        (_, Some(slots)) => write!(
            f,
            "but there can never be more than {capacity}{place}; the next largest has {slots}"
        ),
        (_, None) => write!(f, "but there can never be more than {capacity}{place}"),
    })
}
