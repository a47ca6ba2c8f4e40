//! How the jobs of a file become requests on one machine.

use resource_types::Resource;
use rle_plan::ReservationId;

use super::error::UnknownReservation;
use super::logged_job::{Entry, Wish};
use super::machine::{MILLICORES, Machine};
use crate::request::{JobId, NodeSet, Request};
use crate::sim::Job;

pub(super) struct Binding {
    /// One for each wish.
    places: Vec<Place>,
    is_one_node: bool,
    has_memory: bool,
    /// The CPU of the pieces that jobs are split into, if they are.
    piece: Option<u64>,
}

struct Place {
    eligible: Option<NodeSet>,
    preferred: Option<NodeSet>,
    reservation: Option<ReservationId>,
}

impl Binding {
    /// `sizes` are the jobs' CPUs, if they may run on any nodes that have so many between them.
    pub(super) fn new(
        machine: &Machine,
        wishes: &[Wish],
        sizes: Option<impl Iterator<Item = u64>>,
        reservation: impl Fn(&str) -> Option<ReservationId>,
    ) -> Self {
        let (mut index, is_one_node) = (machine.index(), machine.nodes().len() == 1);
        let place = |wish: &Wish| Place {
            eligible: index.eligible(&wish.models, &wish.partitions),
            preferred: index.named(&wish.hosts),
            reservation: Some(&*wish.reservation)
                .filter(|name| !name.is_empty())
                .and_then(&reservation),
        };
        let nodes = machine.nodes().map(|node| node.capacity().cpu() / MILLICORES * MILLICORES);
        Self {
            places: wishes.iter().map(place).collect(),
            is_one_node,
            has_memory: machine.has_memory(),
            piece: sizes.filter(|_| !is_one_node).map(|sizes| nodes.chain(sizes).fold(0, gcd)),
        }
    }

    pub(super) fn check(
        &self,
        entries: &[Entry],
        wishes: &[Wish],
    ) -> Result<(), UnknownReservation> {
        let is_unknown = |wish: usize| {
            self.places[wish].reservation.is_none() && !wishes[wish].reservation.is_empty()
        };
        let suspects = if (0..wishes.len()).any(is_unknown) { entries } else { &[] };
        match suspects.iter().find(|entry| is_unknown(entry.wish as usize)) {
            Some(&Entry { line, wish, .. }) => {
                Err(UnknownReservation { line, name: wishes[wish as usize].reservation.clone() })
            }
            None => Ok(()),
        }
    }

    pub(super) fn job(&self, entry: &Entry) -> Job {
        let mut request = self
            .sized(entry)
            .with_time_limit(entry.limit)
            .with_priority(entry.priority)
            .with_class(entry.class);
        if entry.wish != 0 {
            let Place { eligible, preferred, reservation } = &self.places[entry.wish as usize];
            request = eligible.iter().cloned().fold(request, Request::with_eligible);
            request = preferred.iter().cloned().fold(request, Request::with_preferred);
            request = reservation.iter().copied().fold(request, Request::with_reservation);
        }
        let mut job = Job::new(request, entry.submit, entry.run)
            .with_tasks(entry.tasks)
            .with_line(entry.line);
        if let Some(name) = &entry.name {
            job = job.with_name(name.clone());
        }
        if let Some(wait) = entry.wait {
            job = job.with_recorded_wait(wait);
        }
        job
    }

    fn sized(&self, entry: &Entry) -> Request {
        let (id, memory) = (JobId::new(entry.id), if self.has_memory { entry.memory } else { 0 });
        if let Some(piece) = self.piece {
            let pieces = u32::try_from(entry.cpu / piece).unwrap_or(u32::MAX);
            Request::new(id, Resource::new(0, piece)).with_gang(pieces)
        } else if entry.nodes > 1 && !self.is_one_node {
            let nodes = u64::from(entry.nodes);
            Request::new(id, Resource::new(memory / nodes, entry.cpu / nodes))
                .with_devices(entry.cards.div_ceil(entry.nodes), entry.slots)
                .with_gang_apart(entry.nodes)
        } else if entry.cards > 0 {
            Request::new(id, Resource::new(memory, entry.cpu))
                .with_devices(entry.cards, entry.slots)
        } else {
            Request::new(id, Resource::new(memory, entry.cpu))
        }
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
