//! Why jobs wait.

use std::collections::BTreeMap;

use allotter::queue::Policy;
use allotter::resource_types::Kind;
use allotter::sim::{Allocators, Cause, Faults, Figures, Job, Record, Simulation};
use allotter::tenants::{Tenant, Tenants};
use allotter::trace::Generator;
use allotter::{
    Class, Cluster, GPU, JobId, NodeId, NodeSet, Placement, Queue, Request, Reservation, Resource,
    Span, Time,
};
use proptest::prelude::*;

use crate::fixtures::{cluster, hour, hours, request, seeded, size};

const CPUS: Cause = Cause::Short(Kind::CPU);

fn simulation(cluster: Cluster, policy: Policy) -> Simulation {
    Simulation::new(cluster, Queue::new(policy), Placement::first_fit()).with_causes()
}

/// A job that runs for an hour.
fn at(start: u32, request: Request) -> Job {
    Job::new(request.with_time_limit(Span::HOUR), hour(start), Span::HOUR)
}

fn in_hours(figures: &Figures) -> Vec<(Cause, f64)> {
    figures.causes().map(|(cause, seconds)| (cause, (seconds / 3.6).round() / 1000.0)).collect()
}

#[test]
fn each_cause_is_told_apart() {
    let causes = |nodes: &[Resource], policy, jobs: &[Request]| {
        let jobs = jobs.iter().map(|request| at(0, request.clone()));
        in_hours(&simulation(cluster(nodes.to_vec()), policy).run(jobs))
    };
    let (two, cpus) = ([size(4, 0), size(4, 0)], |cpus| request(0, cpus, 0));
    assert_eq!(causes(&two, Policy::Easy, &[cpus(4), cpus(4), cpus(1)]), [(CPUS, 1.0)]);
    assert_eq!(
        causes(&two[..1], Policy::Fifo, &[cpus(3), cpus(4), cpus(1)]),
        [(CPUS, 2.0), (Cause::Turn, 1.0)]
    );
    // What is free would hold one of the two.
    assert_eq!(
        causes(&two, Policy::Easy, &[3, 3, 2, 2].map(cpus)),
        [(CPUS, 1.0), (Cause::Fragmentation, 1.0)]
    );

    // The idle node has no card, so its CPUs are no help.
    let (mixed, card) = ([size(4, 2000), size(64, 0)], request(0, 2, 1000));
    assert_eq!(causes(&mixed, Policy::Easy, &[cpus(4), card.clone()]), [(CPUS, 1.0)]);
    assert_eq!(
        causes(&mixed, Policy::Easy, &[request(0, 1, 2000), card]),
        [(Cause::Short(GPU), 1.0)]
    );
    let shares = [600, 600, 600].map(|slots| request(0, 1, slots));
    assert_eq!(causes(&mixed, Policy::Easy, &shares), [(Cause::Fragmentation, 1.0)]);

    let memory = Request::new(JobId::new(0), Resource::new(6, 1000));
    let found = causes(&[Resource::new(10, 4000)], Policy::Easy, &[memory.clone(), memory]);
    assert_eq!(found, [(Cause::Short(Kind::MEMORY), 1.0)]);
}

#[test]
fn rules_and_faults_are_not_taken_for_a_shortage() {
    let causes = |cluster, jobs: Vec<Job>| in_hours(&simulation(cluster, Policy::Easy).run(jobs));
    let mut limited = cluster([size(1, 0)]);
    limited.set_tenants(Tenants::new([Tenant::new("a").with_max_jobs(1)]).unwrap());
    assert_eq!(
        causes(limited, vec![at(0, request(0, 1, 0).with_tenant("a")); 2]),
        [(Cause::Limit, 1.0)]
    );

    for is_pinned in [false, true] {
        let (mut reserved, night) =
            (cluster([size(4, 0)]), Reservation::once(hours(1, 3), size(4, 0)));
        let nodes = NodeSet::from([NodeId::new(0)]);
        let id = if is_pinned {
            reserved.reserve_nodes(&night, &nodes)
        } else {
            reserved.reserve(night)
        };
        let jobs =
            vec![at(0, request(0, 1, 0).with_reservation(id.unwrap())), at(1, request(0, 1, 0))];
        assert_eq!(causes(reserved, jobs), [(Cause::Reservation, 3.0)]);
    }

    let drained = simulation(cluster([size(1, 0)]), Policy::Easy)
        .with_outages([(NodeId::new(0), hours(0, 3))]);
    assert_eq!(
        in_hours(&drained.run(vec![at(1, request(0, 1, 0)); 2])),
        [(Cause::Outage, 2.0), (CPUS, 3.0)]
    );

    let borrower = Job::new(request(0, 1, 0).with_class(Class::Opportunistic), hour(0), Span::DAY);
    let preempting = simulation(cluster([size(1, 0)]), Policy::Easy).with_grace(Span::HOUR);
    let found = in_hours(&preempting.run([borrower, at(2, request(0, 1, 0))]));
    assert_eq!(found, [(CPUS, 1.0), (Cause::Turn, 1.0), (Cause::Restart, 3.0)]);
}

#[test]
fn the_parts_add_up_whatever_happens_and_change_nothing() {
    for (seed, &policy) in (0..).zip(Policy::ALL) {
        let generator = Generator::new(seed).with_nodes(16).with_tasks(1500);
        let allocators = Allocators::new(2);
        let plain = Simulation::new(generator.cluster(), Queue::new(policy), Placement::best_fit())
            .with_allocators(if seed % 2 == 0 {
                allocators
            } else {
                allocators.with_late_binding(2)
            })
            .with_faults(Faults::new(hours(0, 9)).with_node_losses(Span::HOUR))
            .with_grace(Span::MINUTE);
        let (without, with) =
            (plain.clone().run(generator.jobs()), plain.with_causes().run(generator.jobs()));
        assert_eq!((without.causes().count(), without.waits()), (0, with.waits()));
        let sum: f64 = with.causes().map(|(_, seconds)| seconds).sum();
        assert!(with.causes().count() > 3 && (sum / with.waits().total_secs() - 1.0).abs() < 1e-9);
    }
}

/// Judges every waiting job after every event, oldest first.
fn model(simulation: Simulation, idle: &Cluster, jobs: &[Job]) -> BTreeMap<Cause, f64> {
    let (mut waiting, mut before, mut causes) =
        (Vec::<Request>::new(), idle.clone(), BTreeMap::new());
    simulation.run_with(jobs.to_vec(), |record, cluster| {
        let (seconds, mut left) = ((cluster.now() - before.now()).as_secs_f64(), BTreeMap::new());
        for request in waiting.iter().filter(|_| seconds > 0.0) {
            let could_use = idle.nodes().filter(|node| {
                node.free().unwrap().fits(request)
                    && request.eligible().is_none_or(|own| own.contains(node.id()))
            });
            let nodes: Vec<_> = could_use.map(allotter::node::Node::id).collect();
            let sum = |cluster: &Cluster| {
                nodes.iter().map(|&id| cluster.node(id).unwrap().free().unwrap().amounts()).sum()
            };
            let (whole, total): (Resource, _) = (sum(idle), request.total());
            let left: &mut Resource = left.entry(nodes.clone()).or_insert_with(|| sum(&before));
            let short = [GPU, Kind::CPU, Kind::MEMORY]
                .into_iter()
                .filter(|&kind| total.get(kind) > left.get(kind));
            let share = |&kind: &Kind| left.get(kind) as f64 / whole.get(kind) as f64;
            let cause =
                short.min_by(|one, other| share(one).total_cmp(&share(other))).map(Cause::Short);
            let cause = cause.unwrap_or_else(|| {
                *left -= &total;
                let fits = before.try_propose(request, &mut Placement::first_fit()).is_some();
                if fits { Cause::Turn } else { Cause::Fragmentation }
            });
            *causes.entry(cause).or_default() += seconds;
        }
        match record {
            Record::Submitted { job, .. } => waiting.push(job.request().clone()),
            Record::Started { job: Some(job), .. } | Record::Refused { job, .. } => {
                waiting.retain(|request| request.job() != job.request().job());
            }
            _ => {}
        }
        before = cluster.clone();
    });
    causes
}

/// Unlike nodes, and jobs with shares of cards, gangs and a partition, which arrive up to `gap` minutes apart.
fn workload(jobs: std::ops::Range<usize>, gap: u32) -> impl Strategy<Value = (Cluster, Vec<Job>)> {
    let nodes = prop::collection::vec((4..12_u64, 2..7_u64, 0..3_u64), 3..6);
    let gpu = prop::sample::select(&[0, 0, 0, 400, 700, 1000, 2000][..]);
    let job = ((1..7_u64, 1..5_u64, gpu), 1..3_u32, any::<bool>(), (0..gap, 1..90_u32));
    let amounts = |memory, cpus: u64, gpu| Resource::new(memory, cpus * 1000).with(GPU, gpu);
    (nodes, prop::collection::vec(job, jobs)).prop_map(move |(nodes, jobs)| {
        let mut now = Time::ZERO;
        let job = |(((memory, cpus, gpu), gang, is_confined, (gap, minutes)), id)| {
            now += Span::from_mins(gap);
            let request = Request::new(JobId::new(id), amounts(memory, cpus, gpu)).with_gang(gang);
            let request = request.with_time_limit(Span::from_mins(90));
            let request = if is_confined {
                request.with_eligible([0, 1].map(NodeId::new).into())
            } else {
                request
            };
            Job::new(request, now, Span::from_mins(minutes))
        };
        let nodes =
            nodes.into_iter().map(|(memory, cpus, cards)| amounts(memory, cpus, cards * 1000));
        (cluster(nodes), jobs.into_iter().zip(0..).map(job).collect())
    })
}

/// The share of all waiting that is put down to another cause than in the model.
fn error(idle: &Cluster, jobs: &[Job], policy: Policy) -> f64 {
    let figures = simulation(idle.clone(), policy).run(jobs.to_vec());
    let mut gaps = model(simulation(idle.clone(), policy), idle, jobs);
    figures.causes().for_each(|(cause, seconds)| *gaps.entry(cause).or_default() -= seconds);
    gaps.values().map(|gap| gap.abs()).sum::<f64>() / 2.0 / figures.waits().total_secs().max(1.0)
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_short_run_agrees_with_the_model((idle, jobs) in workload(1..25, 15), policy in prop::sample::select(Policy::ALL)) {
        prop_assert!(error(&idle, &jobs, policy) < 1e-9);
    }
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn a_sampled_run_comes_near_the_model((idle, jobs) in workload(1200..1201, 40), policy in prop::sample::select(&[Policy::Fifo, Policy::Easy][..])) {
        let error = error(&idle, &jobs, policy);
        prop_assert!(error < 0.03, "{error}");
    }
}
