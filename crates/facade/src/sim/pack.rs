//! Filling a cluster with work that never leaves.

use opportunistic::Class;
use resource_types::{Ratio, Rounding, Span};

use super::{Job, Leftover, Packed, Random, Straddles};
use crate::cluster::Cluster;
use crate::placement::{Placement, Site};
use crate::request::{GPU, JobId};

/// A seeded order in which to offer jobs to a cluster, up to a load on its devices.
///
/// The jobs are shuffled. Then the last are dropped, or random copies are added, until one more would take
/// their demand for devices past the load. Their times, limits, classes and parents play no part.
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
/// let packed = packing.run(Placement::best_fit());
/// assert_eq!((packed.placed(), packed.dropped()), (4, 2));
/// assert_eq!((packed.allocated(), packed.leftover().slivers()), (0.8, 0.2));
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

        let (mut random, mut offers) = (Random::new(seed), jobs.iter().collect::<Vec<_>>());
        random.shuffle(&mut offers);
        let too_many = offered > target;
        while let Some(dropped) = offers.pop_if(|_| offered > target) {
            offered -= demand(dropped);
        }
        let copies = std::iter::repeat_with(|| &jobs[random.below(jobs.len())]).take_while(|job| {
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

    /// Offers each job in turn to a copy of the cluster.
    pub fn run(&self, placement: Placement) -> Packed {
        self.run_with(placement, |_, _| {})
    }

    /// Like [`run`](Self::run), and shows `observe` each job's sites: none if it was dropped.
    pub fn run_with(
        &self,
        mut placement: Placement,
        mut observe: impl FnMut(&Job, &[Site]),
    ) -> Packed {
        let mut cluster = self.cluster.clone();
        let first_id =
            cluster.jobs().last().map_or(0, |job| job.request().job().number().wrapping_add(1));
        let capacity = u128::from(cluster.capacity().get(GPU));
        let allocated = |cluster: &Cluster| {
            (capacity - u128::from(cluster.free().get(GPU))) as f64 / capacity as f64
        };
        let (mut offered, mut placed, mut curve) = (0, 0, vec![allocated(&cluster)]);
        let mut straddles = Straddles::default();
        for (job, number) in self.offers().zip(0..) {
            let id = JobId::new(first_id.wrapping_add(number));
            let request = job
                .request()
                .clone()
                .with_job(id)
                .with_class(Class::Opportunistic)
                .with_time_limit(Span::MAX);
            let proposal = cluster.try_propose(&request, &mut placement);
            placed += u64::from(proposal.is_some_and(|proposal| cluster.commit(proposal).is_ok()));
            let sites = cluster.job(id).map_or(&[][..], |allocation| allocation.sites());
            straddles.count(sites, &cluster);
            observe(job, sites);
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
            straddles,
            leftover: Leftover::of(&cluster, self.jobs),
        }
    }
}

/// The curve stops at ten times the cluster's size.
const LONGEST_CURVE: usize = 1000;

fn demand(job: &Job) -> u128 {
    job.request().total().get(GPU).into()
}
