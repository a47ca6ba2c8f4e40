//! What is due to happen, in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use resource_types::Time;
use slotmap::{DefaultKey, SlotMap};

/// Events of one instant come in the order in which they were added.
#[derive(Debug, Clone)]
pub(super) struct Agenda<E> {
    /// The events lie apart, so that the heap moves small entries.
    order: BinaryHeap<Reverse<(Time, u64, DefaultKey)>>,
    events: SlotMap<DefaultKey, E>,
    added: u64,
}

impl<E> Agenda<E> {
    pub(super) fn new() -> Self {
        Self { order: BinaryHeap::new(), events: SlotMap::new(), added: 0 }
    }

    pub(super) fn push(&mut self, time: Time, event: E) {
        self.added += 1;
        self.order.push(Reverse((time, self.added, self.events.insert(event))));
    }

    pub(super) fn next_time(&self) -> Option<Time> {
        self.order.peek().map(|Reverse((time, ..))| *time)
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<E> {
        self.next_time().filter(|&time| time <= now)?;
        let Reverse((.., key)) = self.order.pop()?;
        self.events.remove(key)
    }
}
