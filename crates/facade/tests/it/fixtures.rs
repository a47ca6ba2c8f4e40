//! Small clusters and requests.

use allotter::cluster::{Event, Refusal, Start, StopCause};
use allotter::request::Sharing;
use allotter::{
    Class, Cluster, GPU, Interval, JobId, NodeSpec, Placement, Request, Resource, Span, Time,
};
use proptest::test_runner::{Config, RngSeed};

/// `PROPTEST_RNG_SEED` gives another seed.
pub(crate) fn seeded(cases: u32) -> Config {
    let given = Some(Config::default().rng_seed).filter(|seed| matches!(seed, RngSeed::Fixed(_)));
    Config {
        cases,
        rng_seed: given.unwrap_or(RngSeed::Fixed(1)),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Whole CPUs, and thousandths of a GPU.
pub(crate) fn size(cpus: u64, gpu: u64) -> Resource {
    Resource::new(0, cpus * 1000).with(GPU, gpu)
}

pub(crate) fn cluster(nodes: impl IntoIterator<Item = Resource>) -> Cluster {
    let mut cluster = Cluster::new(allotter::schema());
    for (index, capacity) in nodes.into_iter().enumerate() {
        cluster.add_node(NodeSpec::new(format!("n{index}"), capacity)).unwrap();
    }
    cluster
}

pub(crate) fn request(id: u64, cpus: u64, gpu: u64) -> Request {
    Request::new(JobId::new(id), size(cpus, gpu))
}

pub(crate) fn hour(hours: u32) -> Time {
    Time::ZERO + Span::from_hours(hours)
}

pub(crate) fn hours(start: u32, end: u32) -> Interval {
    Interval::new(hour(start), hour(end)).unwrap()
}

pub(crate) fn place(cluster: &mut Cluster, request: &Request) -> Result<Start, Refusal> {
    cluster.commit(cluster.propose(request, &mut Placement::best_fit())?)
}

pub(crate) fn events(cluster: &mut Cluster) -> Vec<Event> {
    std::iter::from_fn(|| cluster.poll_event()).collect()
}

/// The refusal as a user reads it, with times in hours.
pub(crate) fn refusal(cluster: &Cluster, request: &Request) -> String {
    let hours = |time: Time| format!("hour {}", time.as_secs_f64() / 3600.0);
    let refusal = cluster.propose(request, &mut Placement::best_fit()).unwrap_err();
    refusal.display(cluster.schema(), hours).to_string()
}

/// Checks the books of every node and device against the jobs.
pub(crate) fn assert_not_overcommitted(cluster: &Cluster) {
    for node in cluster.nodes() {
        let (mut held, mut slots) = (Resource::ZERO, [0; 8]);
        for job in cluster.jobs().filter(|job| job.started().is_some()) {
            for site in job.sites().iter().filter(|site| site.node() == node.id()) {
                let part = &job.request().parts()[site.part()];
                let size = part.size().saturating_mul(site.tasks().into());
                held += &size;
                assert_eq!(site.devices().len(), (part.devices() * site.tasks()) as usize);
                for &device in site.devices() {
                    slots[usize::from(device)] += size.get(GPU) / site.devices().len() as u64;
                }
            }
        }
        let here: Vec<_> = node
            .jobs()
            .filter_map(|job| cluster.job(job))
            .filter(|job| job.started().is_some())
            .collect();
        for (one, other) in
            here.iter().flat_map(|one| here.iter().map(|other| (one.request(), other.request())))
        {
            let may_share = match one.sharing() {
                Sharing::Nobody => one.job() == other.job(),
                Sharing::Alike => other.sharing() == Sharing::Alike,
                Sharing::SameUser => one.user() == other.user(),
                _ => true,
            };
            assert!(
                may_share,
                "jobs {} and {} share {}",
                one.job(),
                other.job(),
                node.spec().host()
            );
        }
        let capacity = node.spec().capacity();
        assert!(held.fits_in(capacity), "{} holds {held}", node.spec().host());
        let staying = cluster
            .jobs()
            .filter(|job| !matches!(job.stopping(), Some(StopCause::Preempted { .. })));
        let guaranteed =
            staying.filter(|job| job.request().class() == Class::Guaranteed).flat_map(|job| {
                let sites = job.sites().iter().filter(|site| site.node() == node.id());
                sites.map(|site| {
                    job.request().parts()[site.part()].size().saturating_mul(site.tasks().into())
                })
            });
        assert!(guaranteed.sum::<Resource>().fits_in(capacity));
        assert!(slots.iter().all(|&slots| slots <= 1000), "{} holds {slots:?}", node.spec().host());
        if let Some(room) =
            node.free().filter(|_| cluster.jobs().all(|job| job.started().is_some()))
        {
            assert_eq!(room.amounts().cpu(), capacity.cpu() - held.cpu());
        }
    }
}

pub(crate) fn assert_empty(cluster: &Cluster) {
    assert_eq!(cluster.jobs().len(), 0);
    assert_eq!(cluster.free(), cluster.capacity());
    for node in cluster.nodes() {
        assert_eq!(node.jobs().count(), 0);
        assert!(node.free().unwrap().devices().iter().all(|&free| free == 1000));
    }
}
