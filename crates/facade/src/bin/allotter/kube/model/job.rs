//! What a group of pods is as a job of the library, apart from its size and its nodes.

use allotter::request::Part;
use allotter::{Class, JobId, Request, ReservationId, Span, Time};

use crate::kube::objects::ClaimKind;
use crate::kube::watched::{PodId, Pods, Role, Tracked};

pub(super) struct Job {
    pub(super) id: JobId,
    pub(super) role: Role,
    pub(super) tenant: Option<String>,
    pub(super) reservation: Option<ReservationId>,
    /// When its first pod started.
    pub(super) started: Time,
    /// When its role next changes.
    pub(super) role_ends: Option<Time>,
    priority: i32,
    limit: Span,
    is_permanent: bool,
    may_preempt: bool,
}

impl Job {
    /// It has the id of the oldest pod, and the role of the one that is hardest to evict. There must be a pod.
    pub(super) fn new(ids: &[PodId], pods: &Pods, now: Time) -> Self {
        let all = || ids.iter().map(|&id| &pods[id]);
        // If some pods have GPUs, a launcher that has none does not say how long they run.
        let has_gpus = |one: &Tracked| {
            let needs = &one.pod.needs;
            !needs.gpu_requests.is_empty()
                || needs.amounts.slices() > 0
                || one.pod.claims_of(ClaimKind::Device).next().is_some()
        };
        let any_has_gpus = all().any(has_gpus);
        let timed = || all().filter(|one| has_gpus(one) == any_has_gpus);

        let started = all().map(Tracked::started).fold(now, Time::min);
        let declared =
            timed().map(|one| one.pod.limit().unwrap_or(Span::MAX)).fold(Span::ZERO, Span::max);
        let outstays = (declared < Span::MAX && all().all(|one| one.node().is_some()))
            .then(|| started.saturating_add(declared));
        let changes = all().filter_map(|one| one.role(now).1).min();
        let (role, role_ends) =
            match all().map(|one| one.role(now).0).fold(Role::Leaving, Role::min) {
                Role::Guaranteed if outstays.is_some_and(|time| time <= now) => {
                    (Role::Borrower, changes)
                }
                Role::Guaranteed => (Role::Guaranteed, outstays.into_iter().chain(changes).min()),
                other => (other, changes),
            };
        Self {
            id: ids.iter().copied().fold(ids[0], JobId::min),
            role,
            tenant: None,
            reservation: None,
            started,
            role_ends,
            // In the library the lower number is the more urgent.
            priority: !all().map(|one| one.pod.priority).fold(i32::MIN, i32::max),
            limit: timed().map(|one| one.pod.limit_with_grace()).fold(Span::ZERO, Span::max),
            is_permanent: declared == Span::MAX
                && timed()
                    .any(|one| one.pod.controller.is_permanent() && one.leaves_by().is_none()),
            may_preempt: all().all(|one| one.pod.needs.may_preempt),
        }
    }

    /// Completes a request that has only its parts and nodes.
    pub(super) fn apply_to(&self, request: Request) -> Request {
        let mut request =
            request.with_job(self.id).with_priority(self.priority).with_time_limit(self.limit);
        if let Some(tenant) = &self.tenant {
            request = request.with_tenant(tenant);
        }
        if let Some(reservation) = self.reservation {
            request = request.with_reservation(reservation);
        }
        if self.is_permanent {
            request = request.permanent();
        }
        if !self.may_preempt {
            request = request.never_preempting();
        }
        match self.role {
            Role::Protected => request.protected(),
            Role::Guaranteed => request,
            Role::Borrower => request.with_class(Class::Opportunistic),
            Role::Leaving => request.with_class(Class::Opportunistic).with_priority(i32::MAX),
        }
    }
}

/// A request with nothing but these parts, of which there must be one.
pub(super) fn request_of(parts: impl IntoIterator<Item = Part>) -> Request {
    let mut parts = parts.into_iter();
    let first = Request::from_part(JobId::new(0), parts.next().expect("a group has a pod"));
    parts.fold(first, Request::with_part)
}
