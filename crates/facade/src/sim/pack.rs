//! Filling a cluster with work that never leaves.

use opportunistic::Class;
use resource_types::{Ratio, Rounding, Span};

use super::{Chance, Job};
use crate::cluster::Cluster;
use crate::placement::{Mix, Placement, Site, slivers};
use crate::request::{GPU, JobId};

/// A seeded order in which to offer jobs to a cluster, up to a load on its devices.
///
/// The jobs are shuffled. Then the last are dropped, or random copies are added, until one more would take
/// their demand for devices past the load. Their times, limits and classes play no part.
///
/// ```
/// use allotter::sim::{Job, Packing};
/// use allotter::{Cluster, GPU, JobId, NodeSpec, Placement, Ratio, Request, Resource, Span, Time};
///
/// let mut cluster = Cluster::new(allotter::schema());
/// cluster.add_node(NodeSpec::new("two-cards", Resource::ZERO.with(GPU, 2000)))?;
/// let request = Request::new(JobId::new(1), Resource::ZERO.with(GPU, 400));
/// let jobs = [Job::new(request, Time::ZERO, Span::HOUR)];
///
/// let packing = Packing::new(&cluster, &jobs, Ratio::percent(130), 1)?;
/// let packed = packing.run(Placement::best_fit(), |_, _| {});
/// assert_eq!((packed.placed, packed.dropped), (4, 2));
/// assert_eq!((packed.allocated, packed.left.slivers), (0.8, 0.2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Packing<'a> {
    cluster: &'a Cluster,
    jobs: &'a [Job],
    offers: Vec<&'a Job>,
}

/// Why there is nothing to pack.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PackingError {
    /// The load is a share of the devices.
    #[error("no node has a GPU")]
    NoDevices,
    /// No number of copies would reach the load.
    #[error("no pod needs a GPU")]
    NoDemand,
    /// It would take more than [`Packing::MAX_OFFERS`] to reach the load.
    #[error("reaching that load takes more than {} pods", Packing::MAX_OFFERS)]
    TooManyOffers,
}

/// How full a cluster got. All figures but the counts are shares of its devices, from 0 to 1.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Packed {
    /// How many jobs found room.
    pub placed: u64,
    /// How many did not.
    pub dropped: u64,
    /// What was allocated when the demand offered reached the cluster's size, or at the end if it never did.
    pub allocated_at_full_load: f64,
    /// What was allocated at the end.
    pub allocated: f64,
    /// What was allocated as the demand offered reached 0%, 1%, 2% and so on of the cluster's size.
    pub curve: Vec<f64>,
    /// Why the rest is free.
    pub left: Leftover,
}

/// The free devices, split by what keeps one more job from them. The job is drawn from those that need
/// devices, and the first cause that holds counts. The parts add up to all that is free.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Leftover {
    /// On cards with less free than the job needs, or on a node with too few such cards.
    pub slivers: f64,
    /// On a node without the CPU, memory or other amounts to go with them.
    pub cpu_or_memory: f64,
    /// Of a model that the job cannot use.
    pub model: f64,
    /// What the job could still use.
    pub usable: f64,
}

impl<'a> Packing<'a> {
    /// The most jobs offered in one run.
    pub const MAX_OFFERS: usize = 10_000_000;

    /// Draws the offers for `cluster` at `load`, where 1 is a demand for just its devices.
    ///
    /// # Errors
    ///
    /// Refuses a cluster or jobs with no devices, and a load that takes too many jobs.
    pub fn new(
        cluster: &'a Cluster,
        jobs: &'a [Job],
        load: Ratio,
        seed: u64,
    ) -> Result<Self, PackingError> {
        let capacity = Some(cluster.capacity().get(GPU))
            .filter(|&slots| slots > 0)
            .ok_or(PackingError::NoDevices)?;
        let target = u128::from(
            load.checked_scale(capacity, Rounding::Down).ok_or(PackingError::TooManyOffers)?,
        );
        let mut offered = Some(jobs.iter().map(demand).sum::<u128>())
            .filter(|&slots| slots > 0)
            .ok_or(PackingError::NoDemand)?;

        let (mut chance, mut offers) = (Chance::new(seed), jobs.iter().collect::<Vec<_>>());
        chance.shuffle(&mut offers);
        let too_many = offered > target;
        while let Some(dropped) = offers.pop_if(|_| offered > target) {
            offered -= demand(dropped);
        }
        let copies = std::iter::repeat_with(|| &jobs[chance.below(jobs.len())]).take_while(|job| {
            offered += demand(job);
            !too_many && offered <= target
        });
        offers.extend(copies.take(Self::MAX_OFFERS));
        if offers.len() > Self::MAX_OFFERS {
            return Err(PackingError::TooManyOffers);
        }
        Ok(Self { cluster, jobs, offers })
    }

    /// The jobs in the order in which they are offered.
    pub fn offers(&self) -> impl ExactSizeIterator<Item = &'a Job> {
        self.offers.iter().copied()
    }

    /// Offers each job in turn to a copy of the cluster, and shows `observe` its sites: none if it was dropped.
    pub fn run(&self, mut placement: Placement, mut observe: impl FnMut(&Job, &[Site])) -> Packed {
        let mut cluster = self.cluster.clone();
        let first_id =
            cluster.jobs().last().map_or(0, |job| job.request().job().number().wrapping_add(1));
        let capacity = u128::from(cluster.capacity().get(GPU));
        let allocated = |cluster: &Cluster| {
            (capacity - u128::from(cluster.free().get(GPU))) as f64 / capacity as f64
        };
        let (mut offered, mut placed, mut curve) = (0, 0, vec![allocated(&cluster)]);
        for (job, number) in self.offers().zip(0..) {
            let id = JobId::new(first_id.wrapping_add(number));
            let request = job
                .request()
                .clone()
                .with_job(id)
                .with_class(Class::Opportunistic)
                .with_limit(Span::MAX);
            let proposal = cluster.try_propose(&request, &mut placement);
            placed += u64::from(proposal.is_some_and(|proposal| cluster.commit(proposal).is_ok()));
            observe(job, cluster.job(id).map_or(&[], |allocation| allocation.sites()));
            offered += demand(job);
            while curve.len() <= LONGEST_CURVE && offered * 100 >= capacity * curve.len() as u128 {
                curve.push(allocated(&cluster));
            }
        }
        Packed {
            placed,
            dropped: self.offers.len() as u64 - placed,
            allocated_at_full_load: curve.get(100).copied().unwrap_or(allocated(&cluster)),
            allocated: allocated(&cluster),
            curve,
            left: Leftover::of(&cluster, self.jobs),
        }
    }
}

/// The curve stops at ten times the cluster's size.
const LONGEST_CURVE: usize = 1000;

impl Leftover {
    fn of(cluster: &Cluster, jobs: &[Job]) -> Self {
        let mix = Mix::new(cluster.nodes(), jobs.iter().map(Job::request));
        let shapes = || mix.shapes.iter().filter(|shape| shape.devices > 0);
        let mut left = Self::default();
        for node in cluster.nodes() {
            let Some(room) = node.free().filter(|room| room.amounts().get(GPU) > 0) else {
                continue;
            };
            let (free, model) = (room.amounts().get(GPU), mix.model(node.spec().model()));
            for shape in shapes() {
                let (slivers, enough) = slivers(room, shape.slots);
                let slivers = if enough < shape.devices { free } else { slivers };
                let rest = match (shape.size.fits_in(room.amounts()), shape.allows(model)) {
                    (false, _) => &mut left.cpu_or_memory,
                    (true, false) => &mut left.model,
                    (true, true) => &mut left.usable,
                };
                *rest += shape.count as f64 * (free - slivers) as f64;
                left.slivers += shape.count as f64 * slivers as f64;
            }
        }
        let whole = shapes().map(|shape| shape.count).sum::<u64>().max(1) as f64
            * cluster.capacity().get(GPU) as f64;
        let [slivers, cpu_or_memory, model, usable] =
            [left.slivers, left.cpu_or_memory, left.model, left.usable].map(|part| part / whole);
        Self { slivers, cpu_or_memory, model, usable }
    }
}

fn demand(job: &Job) -> u128 {
    job.request().total().get(GPU).into()
}
