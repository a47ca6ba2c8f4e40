//! Leases: who holds which slots.

use std::fmt;
use std::sync::Arc;

use crate::AddressAllocator;
use crate::search::Part;

/// Names a lease within the allocator that gave it, which never uses the id again.
///
/// Later leases have greater ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct LeaseId(pub(crate) u64);

impl LeaseId {
    /// The id with this [`number`](Self::number), for ids that travel as plain numbers.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// Its number.
    pub const fn number(self) -> u64 {
        self.0
    }
}

impl fmt::Display for LeaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The lease was released before, or never given.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{resource} lease {lease} is not held")]
#[non_exhaustive]
pub struct UnknownLease {
    /// The allocator's name.
    pub resource: Arc<str>,
    /// The lease asked for.
    pub lease: LeaseId,
}

/// A view of one lease of an [`AddressAllocator`].
#[derive(Clone, Copy)]
pub struct Lease<'a> {
    allocator: &'a AddressAllocator,
    /// Never empty.
    rows: &'a [Row],
}

impl<'a> Lease<'a> {
    /// The id that releases it.
    pub fn id(self) -> LeaseId {
        self.rows[0].lease
    }

    /// Each device's index and the slots held on it, lowest index first.
    #[inline]
    pub fn parts(self) -> impl ExactSizeIterator<Item = (usize, u64)> + Clone + 'a {
        self.rows.iter().map(|row| (row.device, row.slots))
    }

    /// The address of each of its devices, in the order of [`parts`](Self::parts).
    pub fn addresses(self) -> impl ExactSizeIterator<Item = &'a str> + Clone {
        self.rows.iter().map(|row| self.allocator.catalog.address(row.device))
    }
}

impl fmt::Debug for Lease<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.parts().collect();
        f.debug_struct("Lease").field("id", &self.id()).field("parts", &parts).finish()
    }
}

/// One device of one lease.
#[derive(Clone, PartialEq, Eq)]
struct Row {
    lease: LeaseId,
    device: usize,
    /// 0 once released.
    slots: u64,
}

/// All leases in one list. Ids only grow, so appending keeps it sorted, and a lease of any size
/// needs no allocation of its own. Released rows are swept out once they are the majority.
#[derive(Clone)]
pub(crate) struct Ledger {
    rows: Vec<Row>,
    released: usize,
    pub(crate) next: LeaseId,
}

impl Ledger {
    pub(crate) const EMPTY: Self = Self { rows: Vec::new(), released: 0, next: LeaseId(0) };

    #[inline]
    pub(crate) fn record(&mut self, parts: &[Part]) -> LeaseId {
        let lease = self.next;
        self.next.0 += 1;
        for &(device, slots) in parts {
            self.rows.push(Row { lease, device, slots });
        }
        lease
    }

    /// Shifts the device indices down after the device at `removed` has gone.
    pub(crate) fn close_gap(&mut self, removed: usize) {
        for row in &mut self.rows {
            row.device -= usize::from(row.device > removed);
        }
    }

    /// Where the rows of `lease` start, if it is held.
    #[inline]
    fn position(&self, lease: LeaseId) -> Option<usize> {
        let start = match &self.rows[..] {
            // The newest lease is tried first: short tasks release theirs while older ones stay.
            [.., older, _] if older.lease < lease => self.rows.len() - 1,
            rows => rows.partition_point(|row| row.lease < lease),
        };
        self.rows.get(start).is_some_and(|row| row.lease == lease && row.slots > 0).then_some(start)
    }

    fn held(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.slots > 0)
    }
}

impl PartialEq for Ledger {
    fn eq(&self, other: &Self) -> bool {
        self.next == other.next && self.held().eq(other.held())
    }
}

impl AddressAllocator {
    /// Ends a lease and frees its slots. Amortised O(k + log l), for k devices and l leases.
    ///
    /// # Errors
    ///
    /// Fails if the lease is not held, as on a second release.
    #[inline]
    pub fn release_lease(&mut self, lease: LeaseId) -> Result<(), UnknownLease> {
        let ledger = &mut self.ledger;
        let Some(start) = ledger.position(lease) else {
            return Err(UnknownLease { resource: self.catalog.name.clone(), lease });
        };
        let mut end = start;
        while let Some(row) = ledger.rows.get_mut(end).filter(|row| row.lease == lease) {
            self.stock.update(row.device, |slots| slots.free += row.slots);
            row.slots = 0;
            end += 1;
        }
        if end == ledger.rows.len() {
            ledger.rows.truncate(start);
        } else {
            ledger.released += end - start;
        }
        if ledger.released > ledger.rows.len() / 2 {
            ledger.rows.retain(|row| row.slots > 0);
            ledger.released = 0;
        }
        Ok(())
    }

    /// The lease with this id, while it is held. O(k + log l).
    #[inline]
    pub fn lease(&self, lease: LeaseId) -> Option<Lease<'_>> {
        self.leases_from(self.ledger.position(lease)?).next()
    }

    /// Every lease that is held, oldest first.
    pub fn leases(&self) -> impl Iterator<Item = Lease<'_>> {
        self.leases_from(0)
    }

    /// The leases on the device at `index` and the slots each has there, oldest first. O(l).
    pub fn holders(&self, index: usize) -> impl Iterator<Item = (LeaseId, u64)> {
        self.ledger.held().filter(move |row| row.device == index).map(|row| (row.lease, row.slots))
    }

    #[inline]
    fn leases_from(&self, start: usize) -> impl Iterator<Item = Lease<'_>> {
        let leases = self.ledger.rows[start..].chunk_by(|a, b| a.lease == b.lease);
        leases.filter(|rows| rows[0].slots > 0).map(|rows| Lease { allocator: self, rows })
    }
}
