//! What a job needs.

mod alternatives;
mod charge;
mod ending;
mod node_set;
mod owner;
mod part;
mod selector;
mod sharing;
#[cfg(feature = "serde")]
mod stored;

use std::fmt;
use std::sync::Arc;

use alternatives::Alternatives;
pub use charge::CounterId;
pub(crate) use charge::{Charge, CounterKey};
pub use ending::Ending;
pub use node_set::NodeSet;
use opportunistic::Class;
pub(crate) use owner::{DEFAULT_TENANT, Owner};
pub(crate) use part::DeviceFilter;
pub use part::{GPU, Part, SLOTS_PER_DEVICE};
use resource_types::{Resource, Schema, Span, Unit};
use rle_plan::ReservationId;
pub(crate) use selector::Label;
pub use selector::{ParseSelectorError, Selector};
pub(crate) use sharing::Party;
pub use sharing::Sharing;
#[cfg(feature = "serde")]
pub(crate) use stored::{NodeSets, RequestAdditions, StoredRequest};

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

/// What a job needs: one or more containers, which start together or not at all.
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
///
/// Containers that differ are [`Part`]s. The methods that a part has too concern the first, unless they say otherwise.
///
/// ```
/// use allotter::request::Part;
/// use allotter::{GPU, JobId, Request, Resource};
///
/// let workers = Part::new(Resource::new(256 << 30, 32_000).with(GPU, 4000)).with_gang_apart(16);
/// let launcher = Request::new(JobId::new(8), Resource::new(4 << 30, 2000));
/// let request = launcher.with_part(workers.with_models(["h100"]).in_one_group()).within("block").near("rack");
/// assert_eq!((request.gang(), request.total().get(GPU)), (17, 64_000));
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Request {
    job: JobId,
    limit: Span,
    priority: i32,
    class: Class,
    may_preempt: bool,
    is_protected: bool,
    is_permanent: bool,
    owner: Owner,
    needs: Arc<Needs>,
}

/// Copies of a request share this, so that passing one from queue to proposal to allocation costs little.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Needs {
    parts: Parts,
    reservation: Option<ReservationId>,
    eligible: Option<NodeSet>,
    selector: Option<Selector>,
    preferred: Option<NodeSet>,
    levels: Option<Box<Levels>>,
    /// The named counters that it charges. Its tenants' limits follow from its owner.
    charges: Option<Arc<[Charge]>>,
    sharing: Sharing,
    /// Every way to meet the request, if there are several. The fields above are then those of the chosen one, or until one is chosen of the first.
    alternatives: Option<Box<Alternatives>>,
}

/// Most jobs have one part, and need no further allocation for it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Parts {
    One(Part),
    Many(Vec<Part>),
}

impl Parts {
    #[inline]
    fn as_slice(&self) -> &[Part] {
        match self {
            Self::One(part) => std::slice::from_ref(part),
            Self::Many(parts) => parts,
        }
    }

    #[inline]
    fn total(&self) -> Resource {
        match self {
            Self::One(part) => part.total(),
            Self::Many(parts) => {
                parts.iter().fold(Resource::ZERO, |sum, part| sum.saturating_add(&part.total()))
            }
        }
    }

    #[inline]
    fn least_size(&self) -> Resource {
        let parts = self.as_slice();
        parts[1..].iter().fold(parts[0].size().clone(), |least, part| least.each_min(part.size()))
    }

    fn as_mut(&mut self) -> &mut [Part] {
        match self {
            Self::One(part) => std::slice::from_mut(part),
            Self::Many(parts) => parts,
        }
    }
}

/// The levels of which a job must, and would like to, keep to one domain.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
struct Levels {
    required: Option<Box<str>>,
    preferred: Option<Box<str>>,
}

/// All that decides where a job fits.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Shape<'a> {
    parts: &'a Parts,
    levels: Option<&'a Levels>,
    reservation: Option<ReservationId>,
    eligible: Option<&'a NodeSet>,
    selector: Option<&'a Selector>,
    sharing: Sharing,
    may_preempt: bool,
    alternatives: Option<&'a [Needs]>,
    owner: Option<&'a Owner>,
}

impl Request {
    /// The most containers in one gang.
    pub const MAX_GANG: u32 = 1 << 20;

    /// One guaranteed container of `size`, on any node, with no time limit and priority 0.
    pub fn new(job: JobId, size: Resource) -> Self {
        Self::from_part(job, Part::new(size))
    }

    /// Like [`new`](Self::new), with the containers of `part`.
    pub fn from_part(job: JobId, part: Part) -> Self {
        let needs = Needs {
            parts: Parts::One(part),
            reservation: None,
            eligible: None,
            preferred: None,
            levels: None,
            charges: None,
            selector: None,
            sharing: Sharing::Anyone,
            alternatives: None,
        };
        Self {
            job,
            limit: Span::MAX,
            priority: 0,
            class: Class::Guaranteed,
            may_preempt: true,
            is_protected: false,
            is_permanent: false,
            owner: Owner::default(),
            needs: Arc::new(needs),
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
        self.map_first(|part| part.with_devices(count, slots))
    }

    /// All the parts that it has take only devices of these [models](crate::node::DeviceSpec), spelt exactly, in any
    /// mix. With none they take any.
    #[must_use]
    pub fn with_models(self, models: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let models: Vec<_> = models.into_iter().collect();
        self.map_parts(|part| part.with_models(&models))
    }

    /// In all the parts that it has, the devices of each container must be of one [group](crate::node::DeviceSpec::in_group). Without this they are
    /// whenever that lets the job start as soon.
    #[must_use]
    pub fn in_one_group(self) -> Self {
        self.map_parts(Part::in_one_group)
    }

    /// So many containers, which may share nodes.
    #[must_use]
    pub fn with_gang(self, gang: u32) -> Self {
        self.map_first(|part| part.with_gang(gang))
    }

    /// So many containers, each on a node of its own.
    #[must_use]
    pub fn with_gang_apart(self, gang: u32) -> Self {
        self.map_first(|part| part.with_gang_apart(gang))
    }

    /// So many [tasks](Part::with_tasks), which start together on as few nodes as have room for them, such as 8 on one and 2 on another.
    /// Placing them costs what the nodes do, however many tasks there are.
    #[must_use]
    pub fn with_tasks(self, tasks: u32) -> Self {
        self.map_first(|part| part.with_tasks(tasks))
    }

    /// Adds containers of another kind, which start with the rest.
    ///
    /// Fitting unlike containers that may share nodes is bin packing. The search for a place is exhaustive, but gives
    /// up after 10,000 dead ends. Containers that are apart are always matched to nodes exactly.
    #[must_use]
    #[expect(clippy::needless_pass_by_value, reason = "the request keeps it")]
    pub fn with_part(self, part: Part) -> Self {
        self.change(|needs| match &mut needs.parts {
            Parts::One(first) => needs.parts = Parts::Many(vec![first.clone(), part.clone()]),
            Parts::Many(parts) => parts.push(part.clone()),
        })
    }

    /// All its parts must run in one [domain](crate::NodeSpec::in_domain) of `level`, such as `rack`. Of those that
    /// have room it takes the one with the least, which keeps large ones whole.
    #[must_use]
    pub fn within(self, level: &str) -> Self {
        self.change(|needs| needs.levels.get_or_insert_default().required = Some(level.into()))
    }

    /// Like [`within`](Self::within), but it never waits for that. It settles for one domain of a level that has
    /// fewer, and then for any nodes.
    #[must_use]
    pub fn near(self, level: &str) -> Self {
        self.change(|needs| needs.levels.get_or_insert_default().preferred = Some(level.into()))
    }

    /// Promises to end within `limit`, which lets guaranteed work use the time before a reservation.
    #[must_use]
    pub fn with_time_limit(self, limit: Span) -> Self {
        Self { limit, is_permanent: self.is_permanent && limit == Span::MAX, ..self }
    }

    /// Says that the job, such as a service, is never expected to end, so that no booking counts on its room. It has no time
    /// limit, and giving it one undoes this.
    #[must_use]
    pub fn permanent(self) -> Self {
        Self { limit: Span::MAX, is_permanent: true, ..self }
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

    /// It waits for free room, and takes none from other work, not even opportunistic. While only that is in its way, it
    /// has no booking and holds up nobody.
    #[must_use]
    pub fn never_preempting(self) -> Self {
        Self { may_preempt: false, ..self }
    }

    /// If it is guaranteed, no [tenant](crate::tenants) may preempt it. It still counts as its own tenant's use.
    #[must_use]
    pub fn protected(self) -> Self {
        Self { is_protected: true, ..self }
    }

    /// Guaranteed work starts only while `reservation` is open, and draws on it. If a pooled one had room for
    /// it and ends before the nodes do, a [`Queue`](crate::Queue) keeps it as ordinary work.
    /// Opportunistic work borrows from every reservation, and ignores this.
    #[must_use]
    pub fn with_reservation(self, reservation: ReservationId) -> Self {
        self.change(|needs| needs.reservation = Some(reservation))
    }

    /// All its parts run on none but these nodes.
    #[must_use]
    #[expect(clippy::needless_pass_by_value, reason = "the request keeps it")]
    pub fn with_eligible(self, nodes: NodeSet) -> Self {
        self.change(|needs| needs.eligible = Some(nodes.clone()))
    }

    /// Takes all but `nodes` from the eligible nodes of each alternative.
    #[cfg(feature = "sim")]
    pub(crate) fn confined_to(self, nodes: &NodeSet) -> Self {
        self.change(|needs| {
            let is_eligible =
                |node: &_| needs.eligible.as_ref().is_none_or(|own| own.contains(*node));
            needs.eligible = Some(nodes.iter().filter(is_eligible).collect());
        })
    }

    /// All its parts run only on nodes whose labels `selector` matches, among any that are [eligible](Self::with_eligible). It follows the nodes
    /// as they join and change.
    #[must_use]
    #[expect(clippy::needless_pass_by_value, reason = "the request keeps it")]
    pub fn with_selector(self, selector: Selector) -> Self {
        self.change(|needs| needs.selector = Some(selector.clone()))
    }

    /// Says who else may run on its nodes. It still counts towards tenants and reservations only with the amounts that it asks for.
    #[must_use]
    pub fn with_sharing(self, sharing: Sharing) -> Self {
        self.change(|needs| needs.sharing = sharing)
    }

    /// The job as a whole holds `amount` of a [counter](crate::Cluster::set_counter) from its commit until its release, in place of any
    /// amount that was given before.
    #[must_use]
    pub fn with_charge(self, counter: CounterId, amount: u64) -> Self {
        let counter = CounterKey::Named(counter);
        let mut charges = self.named_charges().to_vec();
        charges.retain(|charge| charge.counter != counter);
        charges.extend((amount > 0).then_some(Charge { counter, amount, is_binding: true }));
        charges.sort_by_key(|charge| charge.counter);
        self.with_charges(&charges)
    }

    /// Runs on these nodes while they have room.
    #[must_use]
    #[expect(clippy::needless_pass_by_value, reason = "the request keeps it")]
    pub fn with_preferred(self, nodes: NodeSet) -> Self {
        self.change(|needs| needs.preferred = Some(nodes.clone()))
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

    /// The size of one container of its first part, devices included. See also [`total`](Self::total).
    #[inline]
    pub fn size(&self) -> &Resource {
        self.first().size()
    }

    /// The size of all its containers together. Amounts stop at `u64::MAX`. Until one of its [alternatives](Self::or) is chosen, it
    /// is the least of each type that any of them needs.
    #[inline]
    pub fn total(&self) -> Resource {
        if self.is_open() { self.least_of(Parts::total) } else { self.needs.parts.total() }
    }

    /// Its kinds of container, of which there is at least one.
    #[inline]
    pub fn parts(&self) -> &[Part] {
        self.needs.parts.as_slice()
    }

    /// How many devices one container uses.
    #[inline]
    pub fn devices(&self) -> u32 {
        self.first().devices()
    }

    /// How many containers all its parts have.
    #[inline]
    pub fn gang(&self) -> u32 {
        self.parts().iter().map(Part::gang).fold(0, u32::saturating_add)
    }

    /// Whether each container needs a node of its own.
    pub fn is_apart(&self) -> bool {
        self.first().is_apart()
    }

    /// The level that it must stay [within](Self::within).
    #[inline]
    pub fn required_level(&self) -> Option<&str> {
        self.needs.levels.as_ref()?.required.as_deref()
    }

    /// The level that it would like to stay [near](Self::near).
    #[inline]
    pub fn preferred_level(&self) -> Option<&str> {
        self.needs.levels.as_ref()?.preferred.as_deref()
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

    /// False if it is [never preempting](Self::never_preempting).
    pub fn may_preempt(&self) -> bool {
        self.may_preempt
    }

    /// Whether it is [protected](Self::protected).
    pub fn is_protected(&self) -> bool {
        self.is_protected
    }

    /// Whether it is [permanent](Self::permanent).
    pub fn is_permanent(&self) -> bool {
        self.is_permanent
    }

    /// Its class and reservation taken together.
    #[inline]
    pub fn tier(&self) -> Tier {
        match (self.class, self.needs.reservation) {
            (Class::Guaranteed, Some(_)) => Tier::Reserved,
            (Class::Guaranteed, None) => Tier::Guaranteed,
            (Class::Opportunistic, _) => Tier::Opportunistic,
        }
    }

    /// The reservation it draws on.
    #[inline]
    pub fn reservation(&self) -> Option<ReservationId> {
        self.needs.reservation.filter(|_| self.class == Class::Guaranteed)
    }

    /// The nodes it may use; `None` for all.
    #[inline]
    pub fn eligible(&self) -> Option<&NodeSet> {
        self.needs.eligible.as_ref()
    }

    /// What the labels of its nodes must match.
    #[inline]
    pub fn selector(&self) -> Option<&Selector> {
        self.needs.selector.as_ref()
    }

    /// Who else may run on its nodes.
    #[inline]
    pub fn sharing(&self) -> Sharing {
        self.needs.sharing
    }

    /// The counters that it [charges](Self::with_charge), each with its amount.
    pub fn charges(&self) -> impl Iterator<Item = (CounterId, u64)> {
        self.named_charges().iter().filter_map(|charge| match charge.counter {
            CounterKey::Named(id) if charge.is_binding => Some((id, charge.amount)),
            CounterKey::Named(_) | CounterKey::Limit(_) => None,
        })
    }

    /// The nodes it tries first.
    #[inline]
    pub fn preferred(&self) -> Option<&NodeSet> {
        self.needs.preferred.as_ref()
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

    pub(crate) fn with_charges(self, charges: &[Charge]) -> Self {
        self.change(|needs| needs.charges = (!charges.is_empty()).then(|| charges.into()))
    }

    #[inline]
    pub(crate) fn is_exclusive(&self) -> bool {
        self.needs.sharing != Sharing::Anyone
    }

    #[inline]
    pub(crate) fn party(&self) -> Party {
        Party { owner: self.owner.clone(), sharing: self.needs.sharing }
    }

    /// Its part, if that is its only one and is made of tasks.
    #[inline]
    pub(crate) fn tasks(&self) -> Option<&Part> {
        self.only_part().filter(|part| part.is_tasks())
    }

    /// Whether it needs only one container, whichever alternative is chosen.
    #[inline]
    pub(crate) fn is_one_container(&self) -> bool {
        let is_one = |needs: &Needs| matches!(&needs.parts, Parts::One(part) if part.gang() == 1);
        self.open_needs().map_or(is_one(&self.needs), |all| all.iter().all(is_one))
    }

    #[inline]
    pub(crate) fn named_charges(&self) -> &[Charge] {
        self.needs.charges.as_deref().unwrap_or_default()
    }

    pub(crate) fn owner(&self) -> &Owner {
        &self.owner
    }

    #[inline]
    pub(crate) fn first(&self) -> &Part {
        &self.parts()[0]
    }

    /// Its part, unless it has several.
    #[inline]
    pub(crate) fn only_part(&self) -> Option<&Part> {
        match &self.needs.parts {
            Parts::One(part) => Some(part),
            Parts::Many(_) => None,
        }
    }

    /// The owner is part of it if that is asked for, or if its limits could rule out some alternatives.
    pub(crate) fn shape(&self, with_owner: bool) -> Shape<'_> {
        Shape {
            parts: &self.needs.parts,
            levels: self.needs.levels.as_deref(),
            reservation: self.reservation(),
            eligible: self.eligible(),
            selector: self.selector(),
            sharing: self.sharing(),
            may_preempt: self.may_preempt,
            alternatives: self.open_needs(),
            owner: (with_owner || self.is_open()).then_some(&self.owner),
        }
    }

    #[inline]
    pub(crate) fn uses_devices(&self) -> bool {
        self.any_part(|part| part.devices() > 0)
    }

    /// What each of its containers needs at least.
    #[inline]
    pub(crate) fn least_size(&self) -> Resource {
        if self.is_open() {
            self.least_of(Parts::least_size)
        } else {
            self.needs.parts.least_size()
        }
    }

    /// If several parts are apart, one that needs as many nodes as they do together and fits wherever any does.
    pub(crate) fn merged_apart(&self) -> Option<Part> {
        let mut apart = self.parts().iter().filter(|part| part.is_apart());
        let merged = apart.next()?.merged(apart.next()?);
        Some(apart.fold(merged, |merged, part| merged.merged(part)))
    }

    pub(crate) fn map_parts(self, change: impl Fn(Part) -> Part) -> Self {
        self.change(|needs| {
            for part in needs.parts.as_mut() {
                *part = change(part.clone());
            }
        })
    }

    fn map_first(self, change: impl Fn(Part) -> Part) -> Self {
        self.change(|needs| {
            let first = &mut needs.parts.as_mut()[0];
            *first = change(first.clone());
        })
    }

    /// Changes its needs, and those of every alternative.
    fn change(mut self, change: impl Fn(&mut Needs)) -> Self {
        let needs = Arc::make_mut(&mut self.needs);
        change(needs);
        if let Some(alternatives) = &mut needs.alternatives {
            Arc::make_mut(&mut alternatives.all).iter_mut().for_each(change);
        }
        self
    }

    /// Whether amounts alone decide which nodes could take it.
    #[cfg(feature = "sim")]
    pub(crate) fn runs_anywhere(&self) -> bool {
        let is_plain =
            |part: &Part| part.eligible().is_none() && *part.filter() == DeviceFilter::default();
        self.needs.eligible.is_none()
            && self.needs.selector.is_none()
            && self.needs.alternatives.is_none()
            && !self.is_exclusive()
            && self.needs.levels.is_none()
            && self.parts().iter().all(is_plain)
    }

    pub(crate) fn prefers(&self, node: opportunistic::NodeId) -> bool {
        self.needs.preferred.as_ref().is_some_and(|nodes| nodes.contains(node))
    }

    /// The same job on any nodes.
    pub(crate) fn anywhere(self) -> Self {
        self.map_parts(Part::anywhere)
            .change(|needs| (needs.eligible, needs.selector, needs.preferred) = (None, None, None))
    }

    /// The same job as ordinary guaranteed work.
    pub(crate) fn without_reservation(self) -> Self {
        self.change(|needs| needs.reservation = None)
    }
}
