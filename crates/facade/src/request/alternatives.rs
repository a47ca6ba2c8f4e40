//! Requests that can be met in several ways.
//!
//! Such a request is *open* until one of its alternatives is chosen. What is asked of an open request holds for at least one
//! alternative, so a quick test need not go through them. Only a chosen one is placed or booked.

use std::sync::Arc;

use resource_types::Resource;

use super::{Needs, Request};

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
        let all = self.all_needs().iter().chain(other.all_needs()).enumerate();
        let all = all.map(|(position, needs)| {
            Arc::new(Needs {
                chosen: Some(position),
                reservation: *reservation,
                charges: charges.clone(),
                sharing: *sharing,
                ..Needs::clone(needs)
            })
        });
        Self { alternatives: Some(Arc::new(all.collect())), ..self.clone() }.reopened()
    }

    /// The request as it is with each of its [alternatives](Self::or) chosen, best first. If it has none, that is the request itself.
    pub fn alternatives(&self) -> impl Iterator<Item = Self> {
        let ruled_out = self.needs.ruled_out.as_deref().unwrap_or_default();
        let is_left =
            |needs: &&Arc<Needs>| needs.chosen.is_none_or(|own| !ruled_out.contains(&own));
        self.all_needs().iter().filter(is_left).map(|needs| self.with_needs(needs))
    }

    /// Which of its [alternatives](Self::or) it stands for, counting from 0. The request of a proposal, or of a job that has been placed, has one
    /// chosen if there are any. Pushing it again opens them all.
    pub fn chosen(&self) -> Option<usize> {
        self.needs.chosen
    }

    /// The alternatives that are still to be chosen from, if there are any.
    #[inline]
    pub(super) fn open_needs(&self) -> Option<&[Arc<Needs>]> {
        self.alternatives.as_deref().filter(|_| self.needs.chosen.is_none()).map(Vec::as_slice)
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.open_needs().is_some()
    }

    /// The same request with no alternative chosen.
    #[inline]
    pub(crate) fn reopened(self) -> Self {
        let Some(all) = &self.alternatives else { return self };
        Self { needs: Arc::new(Needs { chosen: None, ..Needs::clone(&all[0]) }), ..self }
    }

    /// The same request with its first alternative chosen, if it is open.
    #[inline]
    pub(crate) fn or_first(self) -> Self {
        if self.is_open() { self.choose(Some(0)) } else { self }
    }

    /// The request with the alternative at `position` chosen. With `None`, or a position that it does not have, it is unchanged.
    #[inline]
    pub(crate) fn choose(&self, position: Option<usize>) -> Self {
        let needs = position.and_then(|position| self.all_needs().get(position));
        self.with_needs(needs.unwrap_or(&self.needs))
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

    /// The request with only the alternatives that are `kept`, or `None` if none is.
    pub(crate) fn narrowed(&self, kept: impl Fn(&Self) -> bool) -> Option<Self> {
        if !self.is_open() {
            return kept(self).then(|| self.clone());
        }
        let others = self.alternatives().filter(|request| !kept(request));
        let ruled_out: Box<[_]> = others.filter_map(|request| request.chosen()).collect();
        (ruled_out.len() < self.all_needs().len()).then(|| {
            self.with_needs(&Arc::new(Needs {
                ruled_out: Some(ruled_out),
                ..Needs::clone(&self.needs)
            }))
        })
    }

    /// The least that `amounts` gives of each type, over the open alternatives.
    #[cold]
    pub(super) fn least_of(&self, amounts: fn(&Self) -> Resource) -> Resource {
        let each = self.alternatives().map(|request| amounts(&request));
        each.reduce(|least, next| least.each_min(&next)).unwrap_or_default()
    }

    #[cold]
    fn find_among_open<T>(&self, find: &mut dyn FnMut(&Self) -> Option<T>) -> Option<T> {
        self.alternatives().find_map(|request| find(&request))
    }

    fn all_needs(&self) -> &[Arc<Needs>] {
        self.alternatives.as_deref().map_or(std::slice::from_ref(&self.needs), Vec::as_slice)
    }

    #[inline]
    fn with_needs(&self, needs: &Arc<Needs>) -> Self {
        let (owner, alternatives) = (self.owner.clone(), self.alternatives.clone());
        Self { needs: Arc::clone(needs), owner, alternatives, ..*self }
    }
}
