//! What is due to happen, in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use resource_types::{Span, Time};
use slotmap::{DefaultKey, SlotMap};

/// The events lie apart, so that a heap moves small entries.
type Heap = BinaryHeap<Reverse<(Time, u64, DefaultKey)>>;

/// Events of one instant come in the order in which they were added.
#[derive(Debug, Clone)]
pub(super) struct Agenda<E> {
    /// Most events are messages that are due in a moment. They get a heap that stays in cache, apart from
    /// the ends of all running tasks.
    soon: Heap,
    later: Heap,
    events: SlotMap<DefaultKey, E>,
    added: u64,
    now: Time,
}

impl<E> Agenda<E> {
    pub(super) fn new() -> Self {
        Self {
            soon: Heap::new(),
            later: Heap::new(),
            events: SlotMap::new(),
            added: 0,
            now: Time::MIN,
        }
    }

    pub(super) fn push(&mut self, time: Time, event: E) {
        self.added += 1;
        let heap = if time.saturating_since(self.now) <= Span::SECOND {
            &mut self.soon
        } else {
            &mut self.later
        };
        heap.push(Reverse((time, self.added, self.events.insert(event))));
    }

    pub(super) fn next_time(&self) -> Option<Time> {
        self.soon.peek().max(self.later.peek()).map(|Reverse((time, ..))| *time)
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<E> {
        self.now = now;
        self.next_time().filter(|&time| time <= now)?;
        let heap =
            if self.soon.peek() > self.later.peek() { &mut self.soon } else { &mut self.later };
        let Reverse((.., key)) = heap.pop()?;
        self.events.remove(key)
    }
}
