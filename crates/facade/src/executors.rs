//! An application's executors: all of [`opportunistic::executors`], and [`Manager`], which runs them on a [`Cluster`].

use std::collections::BTreeMap;

#[doc(no_inline)]
pub use opportunistic::executors::{
    Action, Demand, Executor, ExecutorId, Executors, Exit, Grant, Pool, Profile, ProfileError,
    ProfileId, ReleaseCause, Scaling, UnknownExecutor,
};

use crate::cluster::{Allocation, Cluster, Proposal, Refusal, UnknownJob};
use crate::node::{Node, NodeStatus};
use crate::placement::Placement;
use crate::request::{JobId, NodeSet, Request};

/// Plays the resource manager for one application: each of its executors is a job of a [`Cluster`].
///
/// Call [`grant`](Self::grant) after any change to either side, and carry out the [actions](Executors::poll_action)
/// that follow. Whenever a container has ended, also on an [`Action::Release`] or an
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
}

impl Manager {
    /// A manager that chooses nodes by `placement`.
    pub fn new(placement: Placement) -> Self {
        Self { placement, starting: BTreeMap::new() }
    }

    /// Starts a job for each executor that is missing, and grants it once it runs. Returns why any profile is still short,
    /// on the hosts that are not excluded.
    ///
    /// `request` describes one container of the demand's size, under an id that is not in use. It is kept off excluded
    /// hosts, and goes to a preferred host or rack if one has room. It passes through no [`Queue`](crate::Queue), and so
    /// heeds no queue's bookings. The executors get the cluster's time and its number of hosts.
    ///
    /// Costs O(nodes + executors), and a proposal for each job.
    pub fn grant(
        &mut self,
        executors: &mut Executors<JobId>,
        cluster: &mut Cluster,
        mut request: impl FnMut(&Demand) -> Request,
    ) -> Vec<(ProfileId, Refusal)> {
        executors.advance(cluster.now());
        // No message is ever repeated here, and the id of a job that has ended may be used again.
        executors.forget(|_| true);
        self.grant_started(executors, cluster);

        let (excluded, is_open) =
            (executors.excluded().len(), |node: &&Node| node.status() == NodeStatus::Open);
        let usable = cluster
            .nodes()
            .filter(is_open)
            .filter(|node| !executors.is_excluded(node.spec().host()));
        let usable: NodeSet = usable.map(Node::id).collect();
        executors.set_host_count(usable.len() + excluded);
        let allowed = Some(usable).filter(|_| excluded > 0);

        let mut refusals: Vec<(ProfileId, Refusal)> = Vec::new();
        while let Some(demand) = executors.restate_all().into_iter().find(|demand| {
            let starting = self.starting.values().filter(|&&profile| profile == demand.profile());
            starting.count() < demand.count() as usize
                && refusals.iter().all(|&(profile, _)| profile != demand.profile())
        }) {
            let request = keep_to(request(&demand), allowed.as_ref());
            let job = request.job();
            match self
                .propose(cluster, &request, &demand)
                .and_then(|proposal| cluster.commit(proposal))
            {
                Ok(_) => drop(self.starting.insert(job, demand.profile())),
                Err(refusal) => refusals.push((demand.profile(), refusal)),
            }
            self.grant_started(executors, cluster);
        }
        refusals
    }

    /// Releases the job of a container that has ended, and returns the executor that was lost with it, if any. A job
    /// that the cluster had told to stop counts as [`Exit::Preempted`], however its process exited.
    ///
    /// # Errors
    ///
    /// Fails if the cluster has no such job, as on a second call.
    pub fn end(
        &mut self,
        executors: &mut Executors<JobId>,
        cluster: &mut Cluster,
        job: JobId,
        exit: Exit,
    ) -> Result<Option<Executor<JobId>>, UnknownJob> {
        let was_stopped = cluster.release(job)?.stopping().is_some();
        self.starting.remove(&job);
        executors.advance(cluster.now());
        Ok(executors.handle_completion(job, if was_stopped { Exit::Preempted } else { exit }))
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
        self.starting.retain(|&job, &mut profile| {
            let Some(job) = cluster.job(job) else { return false };
            grant(job).map(|grant| grants.push(grant.for_profile(profile))).is_none()
        });
        executors.handle_grants(grants);
    }

    /// A place on a preferred host, or else in a preferred rack, or else anywhere.
    fn propose(
        &mut self,
        cluster: &Cluster,
        request: &Request,
        demand: &Demand,
    ) -> Result<Proposal, Refusal> {
        let mut among = |nodes: NodeSet| {
            let preferring =
                (!nodes.is_empty()).then(|| request.clone().with_preferred(nodes.clone()))?;
            let proposal = cluster.try_propose(&preferring, &mut self.placement)?;
            proposal.sites().iter().all(|site| nodes.contains(site.node())).then_some(proposal)
        };
        let hosts = demand.hosts().filter_map(|(host, _)| Some(cluster.find_node(host)?.id()));
        let in_racks = demand.racks().flat_map(|(rack, _)| {
            cluster.nodes().filter(move |node| node.spec().rack() == rack).map(Node::id)
        });
        let nearby = among(hosts.collect()).or_else(|| among(in_racks.collect()));
        nearby.map_or_else(|| cluster.propose(request, &mut self.placement), Ok)
    }
}

/// `request` on those of its own nodes that are `allowed`; `None` allows all.
fn keep_to(request: Request, allowed: Option<&NodeSet>) -> Request {
    let eligible = match (request.eligible(), allowed) {
        (_, None) => return request,
        (None, Some(allowed)) => allowed.clone(),
        (Some(own), Some(allowed)) => own.iter().filter(|&node| allowed.contains(node)).collect(),
    };
    request.with_eligible(eligible)
}
