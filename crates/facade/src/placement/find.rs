//! Finding a job's domain and nodes, through the index where that pays.

use std::cmp::Reverse;

use addr_alloc::Strategy;
use opportunistic::NodeId;

use super::Placement;
use super::cache::Cache;
use super::parts::{Bin, fit_parts};
use super::ranking::Ranking;
use super::search::{Access, Members, Reach, Search, UNFIT};
use super::selections::Selections;
use super::site::{Site, Sites};
use super::sorted::{Order, Sorted};
use super::tally::{Counted, Entry, Tally};
use crate::node::{Fleet, Node, Scope};
use crate::request::{DeviceFilter, NodeSet, Part, Request};

/// Up to so many nodes are quicker to score afresh than to look up.
const FEW_NODES: usize = 8;

/// Victims are sought on so many nodes more than a job has containers.
const SHORTLIST: usize = 32;

#[derive(Clone, Default)]
pub(super) struct Index {
    sorted: Cache<(Option<NodeSet>, DeviceFilter, Order), Sorted>,
    rankings: Cache<(Option<NodeSet>, Part, Reach), Ranking>,
    tallies: Cache<(Option<NodeSet>, Counted), Tally>,
    selections: Selections,
}

/// A job, and where to look for its place.
pub(crate) struct Query<'a, A> {
    pub(crate) fleet: &'a Fleet,
    pub(crate) request: &'a Request,
    pub(crate) reach: Reach,
    pub(crate) scope: Scope,
    pub(crate) eligible: Option<&'a NodeSet>,
    /// Some of those, if the job is one container that is known to fit nowhere else.
    pub(crate) among: Option<&'a [NodeId]>,
    /// A further test that the index cannot keep, which must deny the nodes that the job's selector does not match. It is asked only of nodes that would otherwise win.
    pub(crate) access: &'a A,
}

impl<A> Clone for Query<'_, A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A> Copy for Query<'_, A> {}

impl Placement {
    /// Sites in free room.
    #[inline]
    pub(crate) fn find(&mut self, query: Query<'_, impl Fn(NodeId) -> Access>) -> Option<Sites> {
        self.by_domain(query, |placement, query, is_indexed| match query.request.only_part() {
            Some(part)
                if part.is_tasks()
                    && (placement.listings.is_none() || query.request.preferred().is_some()) =>
            {
                placement.find_tasks(query, part, is_indexed)
            }
            Some(part) => placement.search(query, part, None, is_indexed),
            None => placement.find_parts(query, is_indexed),
        })
    }

    /// Shows `choose` the nodes on which to seek victims, for one domain after another, until it is content.
    pub(crate) fn shortlists(
        &mut self,
        query: Query<'_, impl Fn(NodeId) -> Access>,
        mut choose: impl FnMut(Vec<NodeId>, Option<&NodeSet>) -> bool,
    ) {
        let length = query.request.gang() as usize + SHORTLIST;
        self.by_domain(query, |placement, query, is_indexed| {
            let nodes = placement.lists(query, length, is_indexed)?.concat();
            choose(nodes, query.eligible).then_some(())
        });
    }

    /// The first answer of `find` for the domains that may hold the job: those of its preferred nodes, and then the
    /// tightest. `find` is also told whether to keep an index of the nodes.
    #[inline]
    fn by_domain<A, T>(
        &mut self,
        query: Query<'_, A>,
        mut find: impl FnMut(&mut Self, Query<'_, A>, bool) -> Option<T>,
    ) -> Option<T> {
        let selected = query.request.selector().map(|selector| match &mut self.index {
            Some(index) => index.selections.get(selector, query.eligible, query.fleet),
            None => Selections::default().get(selector, query.eligible, query.fleet),
        });
        let prefers_all = |nodes: &NodeSet| {
            self.index
                .as_ref()
                .is_some_and(|index| index.selections.prefers_all_nodes(nodes, query.fleet))
        };
        let selected = selected.filter(|nodes| !(query.scope.is_anywhere() && prefers_all(nodes)));
        let query = Query { eligible: selected.as_ref().or(query.eligible), ..query };
        if query.scope.is_anywhere() {
            return find(self, query, true);
        }
        let Query { fleet, request, eligible, .. } = query;
        let merged = request.merged_apart();
        let parts = request.parts().iter().chain(&merged);
        let lead = parts.max_by_key(|part| part.gang())?;
        let (members, counted) =
            (Members { fleet, eligible }, Counted::new(lead, query.scope, query.reach));
        let key = (eligible.cloned(), counted.clone());
        let mut tally = match &mut self.index {
            Some(index) => {
                std::mem::take(index.tallies.get(key.clone(), Tally::bytes(members.len()), fleet))
            }
            None => Tally::default(),
        };
        tally.update(&counted, members);

        let least: Entry = (lead.gang().into(), 0);
        let preferred = request.preferred().into_iter().flat_map(NodeSet::iter);
        let mut preferred: Vec<_> =
            preferred.filter_map(|node| tally.domain_of(node, members)).collect();
        preferred.retain(|&entry| entry >= least);
        preferred.sort_unstable();
        preferred.dedup();
        let others =
            std::iter::successors(tally.next(least), |&(count, at)| tally.next((count, at + 1)));
        let others = others.filter(|entry| preferred.binary_search(entry).is_err());
        let found = preferred.iter().copied().chain(others).find_map(|entry| {
            let nodes = tally.nodes(entry);
            // A domain's own index must catch up on the gangs that have gone to all the others.
            let is_indexed = nodes.len() > tally.len() * request.gang() as usize;
            find(self, Query { eligible: Some(nodes), among: None, ..query }, is_indexed)
        });
        if let Some(index) = &mut self.index {
            *index.tallies.get(key, Tally::bytes(members.len()), fleet) = tally;
        }
        found
    }

    /// The scorer chooses the node of tasks that fit on one. Otherwise the roomiest nodes are filled, and it chooses the last.
    fn find_tasks(
        &mut self,
        query: Query<'_, impl Fn(NodeId) -> Access>,
        part: &Part,
        is_indexed: bool,
    ) -> Option<Sites> {
        let on_one_node = |placement: &mut Self, tasks: u32, taken: &NodeSet| {
            let bundle = Some(part).filter(|part| part.may_bundle())?.bundle(tasks);
            bundle.size().fits_in(query.fleet.largest()).then_some(())?;
            let access =
                &|node| if taken.contains(node) { Access::Denied } else { (query.access)(node) };
            let Query { fleet, request, reach, scope, eligible, among, .. } = query;
            let query = Query { fleet, request, reach, scope, eligible, among, access };
            Some(placement.search(query, &bundle, None, is_indexed)?.pop()?.holding(tasks))
        };
        if let Some(site) = on_one_node(self, part.gang(), &NodeSet::from([])) {
            return Some([site].into());
        }
        let mut sites =
            self.search(Query { reach: Reach::Roomiest, ..query }, part, None, is_indexed)?;
        let (last, others) = sites.split_last_mut()?;
        if let Some(site) = on_one_node(self, last.tasks, &others.iter().map(Site::node).collect())
        {
            *last = site;
        }
        sites.sort_by_key(Site::node);
        Some(sites)
    }

    fn find_parts(
        &mut self,
        query: Query<'_, impl Fn(NodeId) -> Access>,
        is_indexed: bool,
    ) -> Option<Sites> {
        let Query { fleet, request, eligible, access, .. } = query;
        // Slurm gives a job that names some of its nodes the others from beside those, and the higher ones first.
        let named = request.first().eligible().filter(|_| self.listings.is_some());
        let named = named
            .filter(|nodes| nodes.len() == request.first().gang() as usize)
            .and_then(|nodes| nodes.iter().next());
        let length = request.gang() as usize + named.map_or(0, |_| SHORTLIST);
        let mut lists = self.lists(query, length, is_indexed)?;
        if let Some(named) = named {
            for list in &mut lists {
                list.sort_by_key(|&node| (node < named, node.index().abs_diff(named.index())));
            }
        }
        let preferred = request.preferred().into_iter().flat_map(NodeSet::iter);
        let preferred = preferred.filter(|&node| eligible.is_none_or(|nodes| nodes.contains(node)));
        fit_parts(
            request,
            self.scorer.strategy().unwrap_or(Strategy::Pack),
            |part| preferred.clone().chain(lists[part].iter().copied()),
            |node| access(node).limit(fleet.get(node)?.free()?).map(Bin::from),
        )
        .ok()
    }

    /// For each part, its best nodes; `None` if one does not fit even alone.
    fn lists(
        &mut self,
        query: Query<'_, impl Fn(NodeId) -> Access>,
        length: usize,
        is_indexed: bool,
    ) -> Option<Vec<Vec<NodeId>>> {
        let list = |part| {
            let sites = self.search(query, part, Some(length), is_indexed)?;
            Some(sites.iter().map(Site::node).collect())
        };
        query.request.parts().iter().map(list).collect()
    }

    #[inline]
    fn search(
        &mut self,
        query: Query<'_, impl Fn(NodeId) -> Access>,
        part: &Part,
        shortlist: Option<usize>,
        is_indexed: bool,
    ) -> Option<Sites> {
        let Query { fleet, request, reach, eligible: jobs, among, .. } = query;
        let (scorer, listings) = (&*self.scorer, self.listings.as_deref());
        let search = Search { fleet, request, part, scorer, listings, reach, shortlist };
        let is_narrower = |own: &&NodeSet| jobs.is_none_or(|nodes| own.len() < nodes.len());
        let eligible = part.eligible().filter(is_narrower).or(jobs);
        let members = Members { fleet, eligible };
        let access = |node| match part.eligible() {
            Some(own) if !(own.contains(node) && jobs.is_none_or(|nodes| nodes.contains(node))) => {
                Access::Denied
            }
            _ => (query.access)(node),
        };
        if members.len() == 1 {
            return search.run(
                members,
                members.nodes().flatten().map(|node| (0, node.id())),
                access,
            );
        }
        let among = among.filter(|nodes| nodes.len() <= FEW_NODES);
        let is_indexed = is_indexed && among.is_none() && members.len() > FEW_NODES;
        let Some(index) = self.index.as_mut().filter(|_| is_indexed) else {
            let rated = |node: &Node| {
                Some(Reverse((search.score(node), node.id()))).filter(|rating| rating.0.0 != UNFIT)
            };
            self.scratch.clear();
            match among {
                Some(nodes) => self
                    .scratch
                    .extend(nodes.iter().filter_map(|&id| fleet.get(id)).filter_map(rated)),
                None => self.scratch.extend(members.nodes().flatten().filter_map(rated)),
            }
            return search.run(members, std::iter::from_fn(|| Some(self.scratch.pop()?.0)), access);
        };
        if let Some(order) = self.order.filter(|_| reach == Reach::Free) {
            let order = order.for_part(part, fleet);
            let key = (eligible.cloned(), part.filter().clone(), order);
            let sorted = index.sorted.get(key, Sorted::bytes(members.len()), fleet);
            sorted.update(order, part.filter(), members);
            return match order {
                Order::FirstFit => search.run(members, sorted.by_id(search), access),
                _ => search.run(members, sorted.best_first(order, search), access),
            };
        }
        let key = (eligible.cloned(), part.alone(), reach);
        let ranking = index.rankings.get(key, Ranking::bytes(members.len()), fleet);
        ranking.update(search, members);
        search.run(members, ranking.best_first(members), access)
    }
}
