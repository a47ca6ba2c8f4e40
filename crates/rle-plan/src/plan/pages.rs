//! What a search has worked out of a ledger so far.

use std::cell::RefCell;
use std::collections::BTreeMap;

use resource_types::{Interval, Time};

use crate::{Reservation, Timeline};

/// A search that has gone this far starts afresh, which bounds its memory.
const MOST_PAGES: usize = 512;

/// Exactly what is left during each *page*, one turn of the ledger's shortest period, that has been needed.
/// A search for a start passes over the same pages many times.
#[derive(Default)]
pub(super) struct Pages(RefCell<BTreeMap<Time, (Interval, Timeline)>>);

impl Pages {
    /// Asks `question` of a page, if it is kept.
    pub(super) fn ask<T>(
        &self,
        page: Interval,
        question: impl FnOnce(&Timeline) -> T,
    ) -> Option<T> {
        self.0.borrow().get(&page.start()).map(|(_, left)| question(left))
    }

    pub(super) fn keep(&self, page: Interval, left: Timeline) {
        let mut pages = self.0.borrow_mut();
        if pages.len() == MOST_PAGES {
            pages.clear();
        }
        pages.insert(page.start(), (page, left));
    }

    /// Follows the ledger in booking `reservation`.
    pub(super) fn book(&mut self, reservation: &Reservation) {
        let pages = self.0.get_mut();
        if !reservation.series().is_empty() {
            // It may have changed the length of a page.
            pages.clear();
        }
        for run in reservation.singles() {
            for (page, left) in pages.range_mut(..run.end()).rev().map(|(_, kept)| kept) {
                let Some(part) = page.intersection(run.first()) else { break };
                left.remove(part, &run.size).expect("it was found to fit");
            }
        }
    }
}
