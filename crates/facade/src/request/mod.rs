//! What a job needs.

mod node_set;
mod owner;

use std::fmt;

pub use node_set::NodeSet;
use opportunistic::Class;
pub(crate) use owner::{DEFAULT_TENANT, Owner};
use resource_types::{Kind, Resource, Schema, Span, Unit};
use rle_plan::ReservationId;

/// The type that lives on devices. Its amounts are slots, and a [`Cluster`](crate::Cluster) tracks
/// which device each lies on. Later types are plain amounts, like memory and CPU.
pub const GPU: Kind = Kind::new(2);

/// The slots on one device, so amounts of [`GPU`] are thousandths of a card.
pub const SLOTS_PER_DEVICE: u16 = 1000;

/// The schema of the trace readers and the command: `memory` in bytes, `cpu` and `gpu` in thousandths.
#[expect(clippy::missing_panics_doc, reason = "the names are fixed and valid")]
pub fn schema() -> Schema {
    Schema::new(("memory", Unit::One), ("cpu", Unit::Milli))
        .and_then(|schema| schema.with("gpu", Unit::Milli))
        .expect("the names are distinct words")
}

/// The caller's number for a job. It may be used again once the job is released.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
pub struct JobId(u64);

impl JobId {
    /// The job with this number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The number it was made with.
    pub const fn number(self) -> u64 {
        self.0
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a job has a claim on. A [`Queue`](crate::Queue) serves the tiers in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Tier {
    /// Guaranteed work on its reservation.
    Reserved,
    /// Guaranteed work on what no reservation holds.
    Guaranteed,
    /// Work on whatever is idle.
    Opportunistic,
}

/// Its name in lower case.
impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Reserved => "reserved",
            Self::Guaranteed => "guaranteed",
            Self::Opportunistic => "opportunistic",
        })
    }
}

/// What a job needs: one or more containers of one size, which start together or not at all.
///
/// The size's [`GPU`] amount says what devices a container needs: up to 1,000 is a share of one
/// device, and a multiple of 1,000 is so many whole ones.
///
/// ```
/// use allotter::{GPU, JobId, Request, Resource, Span};
///
/// let half_a_card = Resource::new(16 << 30, 4000).with(GPU, 500);
/// let request = Request::new(JobId::new(7), half_a_card).with_gang(4).with_time_limit(Span::HOUR);
/// assert_eq!((request.devices(), request.total().get(GPU)), (1, 2000));
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Request {
    job: JobId,
    size: Resource,
    devices: u32,
    gang: u32,
    limit: Span,
    priority: i32,
    class: Class,
    apart: bool,
    reservation: Option<ReservationId>,
    eligible: Option<NodeSet>,
    preferred: Option<NodeSet>,
    owner: Owner,
}

impl Request {
    /// The most containers in one gang.
    pub const MAX_GANG: u32 = 1 << 20;

    /// One guaranteed container of `size`, on any node, with no time limit and priority 0.
    pub fn new(job: JobId, size: Resource) -> Self {
        let devices =
            u32::try_from(size.get(GPU) / u64::from(SLOTS_PER_DEVICE)).unwrap_or(u32::MAX);
        Self {
            job,
            devices: devices.max(u32::from(size.get(GPU) > 0)),
            size,
            gang: 1,
            limit: Span::MAX,
            priority: 0,
            class: Class::Guaranteed,
            apart: false,
            reservation: None,
            eligible: None,
            preferred: None,
            owner: Owner::default(),
        }
    }

    /// The same needs for another job.
    #[must_use]
    pub fn with_job(self, job: JobId) -> Self {
        Self { job, ..self }
    }

    /// Each container needs `slots` on each of `count` devices. This replaces the size's [`GPU`] amount.
    #[must_use]
    pub fn with_devices(self, count: u32, slots: u16) -> Self {
        let size = self.size.with(GPU, u64::from(count) * u64::from(slots));
        Self { size, devices: if slots == 0 { 0 } else { count }, ..self }
    }

    /// So many containers, which may share nodes.
    #[must_use]
    pub fn with_gang(self, gang: u32) -> Self {
        Self { gang, apart: false, ..self }
    }

    /// So many containers, each on a node of its own.
    #[must_use]
    pub fn with_gang_apart(self, gang: u32) -> Self {
        Self { gang, apart: true, ..self }
    }

    /// Promises to end within `limit`, which lets guaranteed work use the time before a reservation.
    #[must_use]
    pub fn with_time_limit(self, limit: Span) -> Self {
        Self { limit, ..self }
    }

    /// Lower numbers go first in a [`Queue`](crate::Queue), as in YARN.
    #[must_use]
    pub fn with_priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Guaranteed or opportunistic.
    #[must_use]
    pub fn with_class(self, class: Class) -> Self {
        Self { class, ..self }
    }

    /// Guaranteed work starts only while `reservation` is open, and draws on it. If a pooled one had room for
    /// it and ends before the nodes do, a [`Queue`](crate::Queue) keeps it as ordinary work.
    /// Opportunistic work borrows from every reservation, and ignores this.
    #[must_use]
    pub fn with_reservation(self, reservation: ReservationId) -> Self {
        Self { reservation: Some(reservation), ..self }
    }

    /// Runs on none but these nodes.
    #[must_use]
    pub fn with_eligible(self, nodes: NodeSet) -> Self {
        Self { eligible: Some(nodes), ..self }
    }

    /// Runs on these nodes while they have room.
    #[must_use]
    pub fn with_preferred(self, nodes: NodeSet) -> Self {
        Self { preferred: Some(nodes), ..self }
    }

    /// Counts towards this [tenant](crate::tenants), and not towards the one named `default`.
    #[must_use]
    pub fn with_tenant(self, tenant: &str) -> Self {
        Self { owner: Owner::new(tenant, self.owner.user()), ..self }
    }

    /// Belongs to this user. The users of a tenant share it equally, and its jobs that name none count as one more.
    #[must_use]
    pub fn with_user(self, user: &str) -> Self {
        Self { owner: Owner::new(self.owner.tenant(), user), ..self }
    }

    /// The caller's id for the job.
    pub fn job(&self) -> JobId {
        self.job
    }

    /// The size of one container, devices included.
    pub fn size(&self) -> &Resource {
        &self.size
    }

    /// The size of all its containers together. Amounts stop at `u64::MAX`.
    #[inline]
    pub fn total(&self) -> Resource {
        if self.gang == 1 {
            return self.size.clone();
        }
        self.size.saturating_mul(self.gang.into())
    }

    /// How many devices one container uses.
    pub fn devices(&self) -> u32 {
        self.devices
    }

    /// How many containers it has.
    pub fn gang(&self) -> u32 {
        self.gang
    }

    /// Whether each container needs a node of its own.
    pub fn is_apart(&self) -> bool {
        self.apart
    }

    /// Its time limit; [`Span::MAX`] if it has none.
    pub fn time_limit(&self) -> Span {
        self.limit
    }

    /// Its priority; lower numbers go first.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Whether it is guaranteed or opportunistic.
    pub fn class(&self) -> Class {
        self.class
    }

    /// Its class and reservation taken together.
    pub fn tier(&self) -> Tier {
        match (self.class, self.reservation) {
            (Class::Guaranteed, Some(_)) => Tier::Reserved,
            (Class::Guaranteed, None) => Tier::Guaranteed,
            (Class::Opportunistic, _) => Tier::Opportunistic,
        }
    }

    /// The reservation it draws on.
    pub fn reservation(&self) -> Option<ReservationId> {
        self.reservation.filter(|_| self.class == Class::Guaranteed)
    }

    /// The nodes it may use; `None` for all.
    pub fn eligible(&self) -> Option<&NodeSet> {
        self.eligible.as_ref()
    }

    /// The nodes it tries first.
    pub fn preferred(&self) -> Option<&NodeSet> {
        self.preferred.as_ref()
    }

    /// The tenant that it names.
    pub fn tenant(&self) -> Option<&str> {
        Some(self.owner.tenant()).filter(|name| !name.is_empty())
    }

    /// The user that it names.
    pub fn user(&self) -> Option<&str> {
        Some(self.owner.user()).filter(|name| !name.is_empty())
    }

    #[cfg(feature = "sim")]
    pub(crate) fn with_owner(self, owner: Owner) -> Self {
        Self { owner, ..self }
    }

    pub(crate) fn owner(&self) -> &Owner {
        &self.owner
    }

    /// The slots it needs on each of its devices. If its amount makes neither a share nor whole devices,
    /// this is more than any device has.
    pub(crate) fn slots(&self) -> u16 {
        let amount = self.size.get(GPU);
        match self.devices {
            0 | 1 => amount,
            devices => amount.div_ceil(devices.into()),
        }
        .try_into()
        .unwrap_or(u16::MAX)
    }

    pub(crate) fn prefers(&self, node: opportunistic::NodeId) -> bool {
        self.preferred.as_ref().is_some_and(|nodes| nodes.contains(node))
    }

    /// The same job as ordinary guaranteed work.
    pub(crate) fn without_reservation(self) -> Self {
        Self { reservation: None, ..self }
    }

    pub(crate) fn allows(&self, node: opportunistic::NodeId) -> bool {
        self.eligible.as_ref().is_none_or(|nodes| nodes.contains(node))
    }
}
