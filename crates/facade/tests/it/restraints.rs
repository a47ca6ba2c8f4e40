//! Caps, holds, pauses, maintenance and shortages in the simulator, all at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use allotter::queue::Policy;
use allotter::sim::{Cause, Faults, Job, Record, Simulation};
use allotter::{
    Cluster, Interval, JobId, NodeSpec, Placement, Queue, Ratio, Request, Resource, Span, Time,
};
use proptest::prelude::*;
use proptest::sample::select;

use crate::fixtures::seeded;

const CPUS: u64 = 8;

#[derive(Debug, Clone, Copy)]
struct Draw {
    gap: u32,
    cpus: u64,
    run: u32,
    spare: u32,
    hold: u32,
    /// Its user's cap has room for so many jobs.
    user: u64,
    has_parent: bool,
}

fn minute(minute: u32) -> Time {
    Time::ZERO + Span::from_mins(minute)
}

fn minutes((start, length): (u32, u32)) -> Interval {
    Interval::new(minute(start), minute(start + length)).unwrap()
}

fn simulation(policy: Policy, mut cluster: Cluster) -> Simulation {
    for host in ["a", "b"] {
        cluster.add_node(NodeSpec::new(host, Resource::new(0, CPUS / 2 * 1000))).unwrap();
    }
    Simulation::new(cluster, Queue::new(policy), Placement::best_fit()).with_causes()
}

fn job(id: u64, submit: u32, cpus: u64, run: u32, limit: u32) -> Job {
    let request = Request::new(JobId::new(id), Resource::new(0, cpus * 1000));
    Job::new(request.with_time_limit(Span::from_mins(limit)), minute(submit), Span::from_mins(run))
}

fn any_draw() -> impl Strategy<Value = Draw> {
    let hold = prop_oneof![3 => Just(0), 1 => 1..40_u32];
    (0..6_u32, 1..5_u64, 1..20_u32, 0..10_u32, hold, 1..4_u64, prop::bool::weighted(0.2)).prop_map(
        |(gap, cpus, run, spare, hold, user, has_parent)| Draw {
            gap,
            cpus,
            run,
            spare,
            hold,
            user,
            has_parent,
        },
    )
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn every_job_finishes_and_none_starts_against_a_rule(
        draws in prop::collection::vec(any_draw(), 1..40),
        pauses in prop::collection::vec((0..150_u32, 1..20_u32), 0..3),
        maintenance in prop::collection::vec((0..150_u32, 1..20_u32), 0..3),
        shortage in (0..100_u32, 1..60_u32, 0..CPUS),
        policy in select(Policy::ALL),
        has_faults: bool,
        has_licences: bool,
    ) {
        let (mut cluster, mut submit) = (Cluster::new(allotter::schema()), 0);
        let licence = has_licences.then(|| cluster.set_counter("cad", 2));
        let jobs: Vec<_> = (0..).zip(&draws).map(|(id, draw)| {
            submit += draw.gap;
            job(id, submit, draw.cpus, draw.run, draw.run + draw.spare)
                .map_request(|own| licence.filter(|_| draw.cpus == 2).into_iter().fold(own, |own, id| own.with_charge(id, 1)))
                .with_hold(Span::from_mins(draw.hold))
                .with_cap(format!("user {}", draw.user), Ratio::new(1, draw.user).unwrap())
                .with_cap("machine", Ratio::new(draw.cpus, CPUS).unwrap())
                .awaited_as(id.to_string(), 1)
                .with_after(id.checked_sub(1).filter(|_| draw.has_parent).map(|id| id.to_string()))
        }).collect();
        let [pauses, maintenance] = [pauses, maintenance].map(|all| all.into_iter().map(minutes).collect::<Vec<_>>());
        let (short, left) = (minutes((shortage.0, shortage.1)), shortage.2);
        let mut simulation = simulation(policy, cluster)
            .with_pauses(pauses.clone())
            .with_maintenance(maintenance.clone())
            .with_shortages([(Arc::from("machine"), short, Ratio::new(left, CPUS).unwrap())]);
        if has_faults {
            simulation = simulation.with_faults(Faults::new(Interval::ALL).with_node_losses(Span::from_mins(30)));
        }

        let (mut running, mut broken) = (BTreeMap::new(), Vec::new());
        let figures = simulation.run_with(jobs, |record, cluster| match record {
            Record::Started { job: Some(job), .. } => {
                let (id, now) = (job.request().job().number(), cluster.now());
                let draw = draws[usize::try_from(id).unwrap()];
                running.insert(id, draw);
                let end = now + job.request().time_limit();
                let rules = [
                    ("hold", now >= job.submit_time() + job.hold()),
                    ("pause", !pauses.iter().any(|pause| pause.contains(now))),
                    ("maintenance", maintenance.iter().all(|down| end <= down.start() || now >= down.end())),
                    ("cap", running.values().filter(|other| other.user == draw.user).count() as u64 <= draw.user),
                    ("shortage", !short.contains(now) || running.values().map(|one| one.cpus).sum::<u64>() <= left),
                    ("parent", job.ready_time().is_some_and(|ready| ready <= now)),
                ];
                broken.extend(rules.into_iter().filter(|rule| !rule.1).map(|rule| (id, rule.0)));
            }
            Record::Ended { job: Some(job), .. } => drop(running.remove(&job.request().job().number())),
            _ => {}
        });
        prop_assert_eq!(broken, []);
        prop_assert_eq!(figures.waits().count(), draws.len() as u64);
        let blamed: f64 = figures.causes().map(|(_, seconds)| seconds).sum();
        prop_assert!((blamed - figures.waits().total_secs()).abs() < 1e-3);
    }
}

#[test]
fn each_delays_a_job_by_just_its_own_length_and_is_the_cause() {
    let (plain, during) =
        (|| simulation(Policy::Easy, Cluster::new(allotter::schema())), minutes((5, 10)));
    let late = job(2, 6, 1, 1, 1);
    let capped = |job: Job| job.with_cap("cap", Ratio::ONE);
    let rules = vec![
        (plain(), vec![late.clone().with_hold(Span::from_mins(7))], Cause::Hold, 7),
        (plain(), vec![capped(job(1, 0, 1, 9, 9)), capped(late.clone())], Cause::Limit, 3),
        (plain().with_pauses([during]), vec![job(1, 4, 1, 9, 9), late.clone()], Cause::Outage, 9),
        (
            plain().with_maintenance([during]),
            vec![job(1, 3, 1, 1, 3), job(2, 3, 1, 1, 2)],
            Cause::Outage,
            12,
        ),
        (
            plain().with_shortages([(Arc::from("cap"), during, Ratio::percent(50))]),
            vec![capped(job(1, 0, 1, 1, 1)), capped(job(3, 0, 1, 1, 1)), capped(late)],
            Cause::Outage,
            9,
        ),
    ];
    for (simulation, jobs, cause, minutes) in rules {
        let causes: Vec<_> = simulation.run(jobs).causes().collect();
        assert_eq!(causes, [(cause, f64::from(60 * minutes))]);
    }
}
