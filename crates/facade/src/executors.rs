//! An application's executors: all of [`opportunistic::executors`], and [`Manager`], which runs them on a [`Cluster`].

use std::collections::{BTreeMap, BTreeSet};

use opportunistic::NodeId;
#[doc(no_inline)]
pub use opportunistic::executors::{
    Action, Demand, Executor, ExecutorId, Executors, Exit, Grant, Pool, Profile, ProfileError,
    ProfileId, ReleaseCause, Scaling, UnknownExecutor,
};
use resource_types::Time;

use crate::cluster::{Allocation, Cluster, Proposal, Refusal, UnknownJob};
use crate::node::{Node, NodeStatus};
use crate::placement::Placement;
use crate::request::{JobId, NodeSet, Request};

/// Plays the resource manager for one application: each of its executors is a job of a [`Cluster`].
///
/// Call [`grant`](Self::grant) after any change to either side, and carry out the [actions](Executors::poll_action)
/// that follow. Whenever one of its containers has ended, also on an [`Action::Release`] or an
/// [`Event::Stop`](crate::cluster::Event::Stop), call [`end`](Self::end).
///
/// ```
/// use allotter::executors::{Action, Executors, Exit, Manager, Profile};
/// use allotter::{Cluster, JobId, NodeSpec, Placement, Request, Resource};
///
/// let mut cluster = Cluster::new(allotter::schema());
/// cluster.add_node(NodeSpec::new("a", Resource::new(64 << 30, 8000)))?;
/// let mut executors = Executors::new(Profile::new(Resource::new(4 << 30, 4000)))?;
/// executors.set_target(3);
///
/// let (mut manager, mut jobs) = (Manager::new(Placement::spread()), 0);
/// let refusals = manager.grant(&mut executors, &mut cluster, |demand| {
///     jobs += 1;
///     Request::new(JobId::new(jobs), demand.size().clone())
/// });
/// assert_eq!((executors.live().len(), refusals.len()), (2, 1)); // The third finds no CPU.
///
/// let Some(Action::Launch(first)) = executors.poll_action() else { panic!() };
/// manager.end(&mut executors, &mut cluster, *first.container(), Exit::Failed)?;
/// assert_eq!((executors.failures(), cluster.free().cpu()), (1, 4000));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Manager {
    placement: Placement,
    /// The jobs that have been committed and not yet granted, since their victims have still to leave.
    starting: BTreeMap<JobId, ProfileId>,
    granted: BTreeSet<JobId>,
}

impl Manager {
    /// A manager that chooses nodes by `placement`.
    pub fn new(placement: Placement) -> Self {
        Self { placement, starting: BTreeMap::new(), granted: BTreeSet::new() }
    }

    /// Starts a job for each executor that is missing, and grants it once it runs. Returns why any profile is still short.
    ///
    /// `request` describes one container of the demand's size, under an id that is not in use. It is kept off excluded
    /// hosts, and goes to a preferred host or rack if one has room. It passes through no [`Queue`](crate::Queue), and so
    /// heeds no queue's bookings. The executors get the cluster's time and its number of hosts, and lose any whose job
    /// has been released behind their back.
    ///
    /// Costs O(nodes + executors) for each profile, and a proposal for each job and each preferred place.
    pub fn grant(
        &mut self,
        executors: &mut Executors<JobId>,
        cluster: &mut Cluster,
        mut request: impl FnMut(&Demand) -> Request,
    ) -> Vec<(ProfileId, Refusal)> {
        executors.advance(cluster.now());
        for gone in self.granted.extract_if(.., |&job| cluster.job(job).is_none()) {
            executors.handle_completion(gone, Exit::Preempted);
        }
        // No message is ever repeated here, and the id of a job that has ended may be used again.
        executors.forget(|_| true);
        self.grant_started(executors, cluster);

        let open = cluster.nodes().filter(|node| node.status() == NodeStatus::Open);
        let usable: NodeSet =
            open.filter(|node| !executors.is_excluded(node.spec().host())).map(Node::id).collect();
        let excluded = executors.excluded().len();
        executors.set_host_count(usable.len() + excluded);
        let first_return = executors.excluded().map(|(_, until)| until).min();
        let exclusion = first_return.map(|until| Exclusion { usable, until });

        let mut refusals = Vec::new();
        for demand in executors.restate_all() {
            let outcome = self.start(cluster, &demand, exclusion.as_ref(), || request(&demand));
            refusals.extend(outcome.err().map(|refusal| (demand.profile(), refusal)));
        }
        self.grant_started(executors, cluster);
        refusals
    }

    /// Releases the job of a container that has ended, and returns the executor that was lost with it, if any. A job
    /// that the cluster had told to stop counts as [`Exit::Preempted`], however its process exited.
    ///
    /// # Errors
    ///
    /// Fails if the job is not one of this manager's, as on a second call.
    pub fn end(
        &mut self,
        executors: &mut Executors<JobId>,
        cluster: &mut Cluster,
        job: JobId,
        exit: Exit,
    ) -> Result<Option<Executor<JobId>>, UnknownJob> {
        if !self.granted.remove(&job) && self.starting.remove(&job).is_none() {
            return Err(UnknownJob { job });
        }
        let was_stopped = cluster.release(job).is_ok_and(|held| held.stopping().is_some());
        executors.advance(cluster.now());
        Ok(executors.handle_completion(job, if was_stopped { Exit::Preempted } else { exit }))
    }

    /// Commits the jobs that `demand` lacks: on its hosts, then in its racks, then anywhere.
    fn start(
        &mut self,
        cluster: &mut Cluster,
        demand: &Demand,
        exclusion: Option<&Exclusion>,
        mut request: impl FnMut() -> Request,
    ) -> Result<(), Refusal> {
        let starting = self.starting.values().filter(|&&profile| profile == demand.profile());
        let missing = (demand.count() as usize).saturating_sub(starting.count());
        if missing == 0 {
            return Ok(());
        }
        let mut places = PreferredPlaces::new(demand, cluster);
        for _ in 0..missing {
            let asked = request();
            let restricted = exclusion.map(|exclusion| exclusion.restrict(&asked));
            let request = restricted.as_ref().unwrap_or(&asked);
            let proposal =
                match places.propose(request, cluster, &mut self.placement) {
                    Some(proposal) => proposal,
                    None => cluster.propose(request, &mut self.placement).map_err(|refusal| {
                        match exclusion {
                            Some(exclusion) => exclusion.explain(refusal, &asked, cluster),
                            None => refusal,
                        }
                    })?,
                };
            cluster.commit(proposal)?;
            self.starting.insert(request.job(), demand.profile());
        }
        Ok(())
    }

    fn grant_started(&mut self, executors: &mut Executors<JobId>, cluster: &Cluster) {
        let grant = |job: &Allocation| {
            job.started().filter(|_| job.stopping().is_none())?;
            let node = cluster.node(job.sites().first()?.node())?.spec();
            Some(Grant::new(
                job.request().job(),
                node.host(),
                node.rack(),
                job.request().size().clone(),
            ))
        };
        let mut grants = Vec::new();
        self.starting.retain(|&id, &mut profile| {
            let Some(job) = cluster.job(id) else { return false };
            let Some(grant) = grant(job) else { return true };
            grants.push(grant.for_profile(profile));
            self.granted.insert(id);
            false
        });
        executors.handle_grants(grants);
    }
}

/// The open nodes that are not excluded, and when the first of the others returns.
struct Exclusion {
    usable: NodeSet,
    until: Time,
}

impl Exclusion {
    fn restrict(&self, request: &Request) -> Request {
        request.clone().with_eligible(match request.eligible() {
            Some(own) => own.iter().filter(|&node| self.usable.contains(node)).collect(),
            None => self.usable.clone(),
        })
    }

    /// Exclusions end, so a request that only they rule out is refused for now, not for ever.
    fn explain(&self, refusal: Refusal, asked: &Request, cluster: &Cluster) -> Refusal {
        if refusal.is_never() && cluster.check(asked).is_ok() {
            Refusal::NotNow { obstacle: refusal.obstacle().clone(), from: Some(self.until) }
        } else {
            refusal
        }
    }
}

/// The hosts and racks in which a demand still wants executors, and how many.
struct PreferredPlaces {
    hosts: Vec<(NodeId, u32)>,
    racks: BTreeMap<String, (NodeSet, u32)>,
}

impl PreferredPlaces {
    fn new(demand: &Demand, cluster: &Cluster) -> Self {
        let hosts =
            demand.hosts().filter_map(|(host, count)| Some((cluster.find_node(host)?.id(), count)));
        let mut racks: BTreeMap<_, _> =
            demand.racks().map(|(rack, count)| (rack, (Vec::new(), count))).collect();
        for node in cluster.nodes() {
            if let Some((members, _)) = racks.get_mut(node.spec().rack()) {
                members.push(node.id());
            }
        }
        let racks = racks.into_iter().map(|(rack, (members, count))| {
            (rack.to_owned(), (NodeSet::from_iter(members), count))
        });
        Self { hosts: hosts.collect(), racks: racks.collect() }
    }

    /// Proposes `request` in the next place that has room for it, and counts it there. Places without room are dropped.
    fn propose(
        &mut self,
        request: &Request,
        cluster: &Cluster,
        placement: &mut Placement,
    ) -> Option<Proposal> {
        let mut among = |nodes: &NodeSet| {
            let proposal =
                cluster.try_propose(&request.clone().with_preferred(nodes.clone()), placement)?;
            proposal.sites().iter().all(|site| nodes.contains(site.node())).then_some(proposal)
        };
        while let Some((host, wanted)) = self.hosts.pop() {
            if wanted > 0
                && let Some(proposal) = among(&[host].into())
            {
                self.hosts.push((host, wanted - 1));
                if let Some((_, wanted)) = self.racks.get_mut(cluster.node(host)?.spec().rack()) {
                    *wanted = wanted.saturating_sub(1);
                }
                return Some(proposal);
            }
        }
        while let Some((rack, (members, wanted))) = self.racks.pop_first() {
            if wanted > 0
                && let Some(proposal) = among(&members)
            {
                self.racks.insert(rack, (members, wanted - 1));
                return Some(proposal);
            }
        }
        None
    }
}
