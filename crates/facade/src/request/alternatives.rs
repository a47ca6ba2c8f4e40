//! Requests that can be met in several ways.
//!
//! Such a request is *open* until one of its alternatives is chosen. What is asked of an open request holds for at least one
//! alternative, so a quick test need not go through them. Only a chosen one is placed or booked.

use std::sync::Arc;

use resource_types::Resource;

use super::{Needs, Part, Parts, Request};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Alternatives {
    /// Best first. They have no alternatives of their own.
    pub(super) all: Arc<Vec<Needs>>,
    chosen: Option<usize>,
    /// The positions of those that an open request leaves out.
    ruled_out: Box<[usize]>,
}

impl Request {
    /// Adds alternatives that it likes less: the parts, nodes and domains of `other`. The rest of `other`, such as its id, time limit,
    /// reservation and charges, is ignored, and the builder methods that follow change every alternative.
    ///
    /// The job starts on the first alternative that fits, and a [`Queue`](crate::Queue) books it on the one that can start soonest. Until
    /// then, the methods that describe a request describe its first alternative, but for [`total`](Self::total).
    ///
    /// ```
    /// use allotter::{Cluster, GPU, JobId, NodeSpec, Placement, Request, Resource};
    ///
    /// let mut cluster = Cluster::new(allotter::schema());
    /// cluster.add_node(NodeSpec::new("old", Resource::ZERO.with(GPU, 8000)).with_model("a100"))?;
    /// let cards = |count, model| Request::new(JobId::new(1), Resource::ZERO).with_devices(count, 1000).with_models([model]);
    ///
    /// let proposal = cluster.propose(&cards(2, "h100").or(cards(4, "a100")), &mut Placement::best_fit())?;
    /// assert_eq!((proposal.request().chosen(), proposal.request().devices()), (Some(1), 4));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[must_use]
    #[expect(clippy::needless_pass_by_value, reason = "a builder takes what it is built from")]
    pub fn or(self, other: Self) -> Self {
        let Needs { reservation, charges, sharing, .. } = &*self.needs;
        let all = self.all_needs().iter().chain(other.all_needs()).map(|needs| Needs {
            reservation: *reservation,
            charges: charges.clone(),
            sharing: *sharing,
            alternatives: None,
            ..needs.clone()
        });
        self.among(Arc::new(all.collect()), None, Box::default())
    }

    /// The request as it is with each of its [alternatives](Self::or) chosen, best first. If it has none, that is the request itself.
    pub fn alternatives(&self) -> impl Iterator<Item = Self> {
        self.positions().map(|position| self.choose(Some(position)))
    }

    /// Which of its [alternatives](Self::or) it stands for, counting from 0. The request of a proposal, or of a job that has been placed, has one
    /// chosen if there are any. Pushing it again opens them all.
    pub fn chosen(&self) -> Option<usize> {
        self.needs.alternatives.as_ref()?.chosen
    }

    /// The alternatives that are still to be chosen from, if there are any.
    #[inline]
    pub(super) fn open_needs(&self) -> Option<&[Needs]> {
        self.needs
            .alternatives
            .as_ref()
            .filter(|own| own.chosen.is_none())
            .map(|own| own.all.as_slice())
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.open_needs().is_some()
    }

    /// The same request with no alternative chosen.
    #[inline]
    pub(crate) fn reopened(self) -> Self {
        match &self.needs.alternatives {
            Some(own) => self.among(Arc::clone(&own.all), None, Box::default()),
            None => self,
        }
    }

    /// The same request with the alternative that is chosen, and no others.
    #[cfg(feature = "sim")]
    pub(crate) fn alone(mut self) -> Self {
        Arc::make_mut(&mut self.needs).alternatives = None;
        self
    }

    /// The same request with its first alternative chosen, if it is open.
    #[inline]
    pub(crate) fn or_first(self) -> Self {
        if self.is_open() { self.choose(Some(0)) } else { self }
    }

    /// The request with the alternative at `position` chosen. With `None`, or a position that it does not have, it is unchanged.
    #[inline]
    pub(crate) fn choose(&self, position: Option<usize>) -> Self {
        match (&self.needs.alternatives, position) {
            (Some(own), Some(chosen)) if chosen < own.all.len() => {
                self.among(Arc::clone(&own.all), position, Box::default())
            }
            _ => self.clone(),
        }
    }

    /// The first answer of `find` for an alternative that is open, or else its answer for the request itself.
    #[inline]
    pub(crate) fn find_alternative<T>(
        &self,
        mut find: impl FnMut(&Self) -> Option<T>,
    ) -> Option<T> {
        if self.is_open() { self.find_among_open(&mut find) } else { find(self) }
    }

    #[inline]
    pub(crate) fn any_alternative(&self, mut test: impl FnMut(&Self) -> bool) -> bool {
        self.find_alternative(|request| test(request).then_some(())).is_some()
    }

    /// Whether `test` holds for a part of the request, or of an alternative that is open.
    #[inline]
    pub(crate) fn any_part(&self, mut test: impl FnMut(&Part) -> bool) -> bool {
        match self.open_needs() {
            Some(_) => self.any_open_part(&mut test),
            None => self.parts().iter().any(test),
        }
    }

    /// The request with only the alternatives that are `kept`, or `None` if none is.
    pub(crate) fn narrowed(&self, kept: impl Fn(&Self) -> bool) -> Option<Self> {
        if !self.is_open() {
            return kept(self).then(|| self.clone());
        }
        let (all, is_kept) = (Arc::clone(&self.needs.alternatives.as_ref()?.all), |&at: &usize| {
            kept(&self.choose(Some(at)))
        });
        let ruled_out: Box<[_]> = (0..all.len()).filter(|position| !is_kept(position)).collect();
        (ruled_out.len() < all.len()).then(|| self.among(all, None, ruled_out))
    }

    /// The least that `amounts` gives of each type, over the open alternatives.
    #[cold]
    pub(super) fn least_of(&self, amounts: fn(&Parts) -> Resource) -> Resource {
        let each = self.positions().map(|position| amounts(&self.all_needs()[position].parts));
        each.reduce(|least, next| least.each_min(&next)).unwrap_or_default()
    }

    #[cold]
    fn find_among_open<T>(&self, find: &mut dyn FnMut(&Self) -> Option<T>) -> Option<T> {
        self.alternatives().find_map(|request| find(&request))
    }

    #[cold]
    fn any_open_part(&self, test: &mut dyn FnMut(&Part) -> bool) -> bool {
        self.positions().flat_map(|position| self.all_needs()[position].parts.as_slice()).any(test)
    }

    fn all_needs(&self) -> &[Needs] {
        self.needs.alternatives.as_ref().map_or(std::slice::from_ref(&self.needs), |own| &own.all)
    }

    /// The positions of the alternatives that are not ruled out.
    fn positions(&self) -> impl Iterator<Item = usize> {
        let ruled_out = self.needs.alternatives.as_ref().map_or(&[][..], |own| &own.ruled_out);
        (0..self.all_needs().len()).filter(|position| !ruled_out.contains(position))
    }

    /// The same job with these alternatives.
    #[cold]
    fn among(&self, all: Arc<Vec<Needs>>, chosen: Option<usize>, ruled_out: Box<[usize]>) -> Self {
        let mut needs = all[chosen.unwrap_or(0)].clone();
        needs.alternatives = Some(Box::new(Alternatives { all, chosen, ruled_out }));
        Self { needs: Arc::new(needs), owner: self.owner.clone(), ..*self }
    }
}
