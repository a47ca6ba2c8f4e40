//! The simulator: policies against a slow model, reservations, allocators and faults.

use std::collections::BTreeMap;

use allotter::executors::Profile;
use allotter::queue::Policy;
use allotter::sim::{Allocators, Faults, Job, Record, Service, Simulation};
use allotter::{
    Class, Cluster, Interval, NodeId, Placement, Queue, Ratio, Reservation, Span, Time,
};
use proptest::prelude::*;

use crate::fixtures::{
    assert_empty, assert_not_overcommitted, cluster, hour, hours, request, seeded, size,
};

const CPUS: u64 = 6;

fn simulation(cluster: Cluster, policy: Policy) -> Simulation {
    Simulation::new(cluster, Queue::new(policy), Placement::best_fit())
}

/// Each job's last start, by its id.
fn starts(simulation: Simulation, jobs: impl IntoIterator<Item = Job>) -> Vec<Time> {
    let mut starts = BTreeMap::new();
    simulation.run_with(jobs, |record, cluster| {
        if let Record::Started { job: Some(job), .. } = record {
            starts.insert(job.request().job(), cluster.now());
        }
    });
    starts.into_values().collect()
}

#[derive(Debug, Clone, Copy)]
struct Plain {
    submit: usize,
    cpus: u64,
    run: usize,
    limit: usize,
}

/// The CPUs promised at each tick.
struct Ticks(Vec<u64>);

impl Ticks {
    fn earliest(&self, job: Plain, from: usize) -> usize {
        (from..self.0.len())
            .find(|&start| {
                self.0[start..start + job.limit].iter().all(|used| used + job.cpus <= CPUS)
            })
            .unwrap()
    }

    fn book(&mut self, job: Plain, start: usize) {
        self.0[start..start + job.limit].iter_mut().for_each(|used| *used += job.cpus);
    }

    fn lift(&mut self, job: Plain, start: usize) {
        self.0[start..start + job.limit].iter_mut().for_each(|used| *used -= job.cpus);
    }
}

/// Plays every tick, straight from the definitions of the policies.
fn slow_starts(jobs: &[Plain], policy: Policy) -> Vec<usize> {
    let (mut ticks, mut starts) = (Ticks(vec![0; 600]), vec![None::<usize>; jobs.len()]);
    let mut booked = starts.clone();
    for now in 0..400 {
        let ended: Vec<_> = (0..jobs.len())
            .filter(|&i| starts[i].is_some_and(|start| start + jobs[i].run == now))
            .collect();
        for &i in &ended {
            ticks.lift(jobs[i], starts[i].unwrap());
        }
        let waiting: Vec<_> =
            (0..jobs.len()).filter(|&i| jobs[i].submit <= now && starts[i].is_none()).collect();
        let mut head = None;
        for i in waiting {
            if policy == Policy::Conservative {
                if let Some(old) = booked[i].take_if(|_| !ended.is_empty()) {
                    ticks.lift(jobs[i], old);
                }
                if booked[i].is_none() {
                    booked[i] = Some(ticks.earliest(jobs[i], now));
                    ticks.book(jobs[i], booked[i].unwrap());
                }
                starts[i] = booked[i].filter(|&start| start == now);
                continue;
            }
            let start = ticks.earliest(jobs[i], now);
            if start == now {
                ticks.book(jobs[i], now);
                starts[i] = Some(now);
            } else if policy == Policy::Fifo {
                break;
            } else if policy == Policy::Easy && head.is_none() {
                ticks.book(jobs[i], start);
                head = Some((jobs[i], start));
            }
        }
        if let Some((job, start)) = head {
            ticks.lift(job, start);
        }
    }
    starts.into_iter().flatten().collect()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn policies_agree_with_playing_every_tick(drawn in prop::collection::vec((0..3_usize, 1..=CPUS, 1..8_usize, 0..6_usize), 0..25)) {
        let plain = drawn.iter().scan(0, |submit, &(gap, cpus, run, spare)| {
            *submit += gap;
            Some(Plain { submit: *submit, cpus, run, limit: run + spare })
        });
        let (plain, span) = (plain.collect::<Vec<_>>(), |ticks: usize| Span::from_millis(ticks as u64));
        let jobs = plain.iter().zip(0..).map(|(job, id)| Job::new(request(id, job.cpus, 0).with_time_limit(span(job.limit)), Time::ZERO + span(job.submit), span(job.run)));
        for &policy in Policy::ALL {
            let expected: Vec<_> = slow_starts(&plain, policy).into_iter().map(|start| Time::ZERO + span(start)).collect();
            prop_assert_eq!(starts(simulation(cluster([size(CPUS, 0)]), policy), jobs.clone()), expected, "{}", policy);
        }
    }
}

#[test]
fn a_night_is_kept_from_guaranteed_work_and_lent_to_the_rest() {
    let mut cluster = cluster([size(16, 8000)]);
    let night = cluster
        .reserve(Reservation::recurring(hours(22, 26), size(0, 6000), Span::DAY).unwrap())
        .unwrap();
    let job = |request: allotter::Request, submit| {
        Job::new(request.with_time_limit(Span::from_hours(2)), hour(submit), Span::from_hours(2))
    };
    let jobs = [
        job(request(1, 1, 4000), 21),
        job(request(2, 1, 4000).with_class(Class::Opportunistic), 21),
        job(request(3, 1, 6000).with_reservation(night), 22),
    ];
    for &policy in Policy::ALL {
        assert_eq!(
            starts(simulation(cluster.clone(), policy), jobs[..2].to_vec()),
            [26, 21].map(hour)
        );
        assert_eq!(
            starts(simulation(cluster.clone(), policy), jobs.clone()),
            [26, 24, 22].map(hour)
        );
    }
    let figures = simulation(cluster, Policy::Easy).with_grace(Span::MINUTE).run(jobs);
    assert_eq!(
        (figures.preemptions(), figures.waits_in(allotter::Tier::Reserved).max()),
        (1, Span::MINUTE)
    );
}

#[test]
fn a_gang_whose_nodes_are_never_free_together_is_given_up() {
    let mut cluster = cluster([size(4, 0), size(4, 0), size(64, 0)]);
    for node in [0, 1] {
        let half_day =
            Reservation::recurring(hours(12 * node, 12 * node + 12), size(0, 0), Span::DAY)
                .unwrap();
        cluster.reserve_nodes(&half_day, &[NodeId::new(node)].into_iter().collect()).unwrap();
    }
    let jobs = [request(1, 1, 0).with_gang_apart(3), request(2, 1, 0)]
        .map(|request| Job::new(request.with_time_limit(Span::HOUR), Time::ZERO, Span::HOUR));
    let figures = simulation(cluster, Policy::Greedy).run(jobs);
    assert_eq!(
        (figures.waits().count(), figures.refused().map(|(_, count)| count).sum::<u64>()),
        (1, 1)
    );
}

#[test]
fn late_binding_costs_four_messages_on_an_idle_cluster() {
    let job = Job::new(request(1, 1, 0).with_class(Class::Opportunistic), Time::ZERO, Span::SECOND)
        .with_tasks(6);
    let response = |allocators: Allocators| {
        let simulation = simulation(cluster(vec![size(1, 0); 12]), Policy::Fifo);
        simulation
            .with_allocators(allocators.with_delay(Span::from_millis(5)))
            .run([job.clone()])
            .responses()
            .max()
            .as_millis()
    };
    assert_eq!(
        [Allocators::new(1), Allocators::new(1).with_late_binding(2)].map(response),
        [1010, 1020]
    );
}

#[test]
fn a_repair_does_not_end_a_planned_outage() {
    let hour = |hours| Time::ZERO + Span::from_hours(hours);
    let faults = Faults::new(Interval::new(hour(0), hour(1)).unwrap())
        .with_node_losses(Span::SECOND)
        .with_repair(Span::from_hours(4));
    let simulation =
        Simulation::new(cluster([size(1, 0)]), Queue::new(Policy::Easy), Placement::first_fit())
            .with_faults(faults)
            .with_outages([(NodeId::new(0), Interval::new(hour(1), hour(100)).unwrap())]);
    let mut starts = Vec::new();
    simulation.run_with([Job::new(request(1, 1, 0), hour(1), Span::HOUR)], |record, cluster| {
        if let Record::Started { .. } = record {
            starts.push(cluster.now());
        }
    });
    assert_eq!(starts, [hour(100)]);
}

/// Faults and jobs for an hour, then a quiet time in which the services must recover.
fn run_with_faults(seed: u64) {
    let minutes = |minutes| Time::ZERO + Span::from_mins(minutes);
    let jobs = (0..60_u32).map(|index| {
        let (id, turn) = (u64::from(index), seed + u64::from(index));
        let request = request(id, 1 + turn % 3, [0, 0, 400, 1000][(turn / 3 % 4) as usize]);
        let job = |request| Job::new(request, minutes(index), Span::from_mins(3 + index % 7));
        match turn % 5 {
            0 | 1 => job(request.with_class(Class::Opportunistic)).with_tasks(3),
            2 => job(request.with_gang(2)),
            _ => job(request.with_time_limit(Span::from_mins(10))),
        }
    });
    let service = |node| {
        Service::new(Profile::new(size(1, 0)).with_overhead(Ratio::ZERO, 0), hours(0, 12), 4)
            .with_target(minutes(20), 2)
            .with_target(minutes(40), 5)
            .with_host(NodeId::new(node), 2)
    };
    let faults = Faults::new(Interval::new(Time::ZERO, minutes(60)).unwrap())
        .with_node_losses(Span::from_mins(6))
        .with_device_failures(Span::from_mins(10))
        .with_repeats(Ratio::percent(20))
        .with_jitter(Span::from_secs(20));
    let allocators =
        Allocators::new(3).with_view_age(Span::from_secs(30)).with_delay(Span::from_millis(50));
    let simulation = simulation(
        cluster((0..10).map(|node| size(4, node % 2 * 2000))),
        Policy::ALL[(seed % 4) as usize],
    )
    .with_allocators(if seed.is_multiple_of(3) {
        allocators
    } else {
        allocators.with_late_binding(2)
    })
    .with_services([service(0), service(1)])
    .with_faults(faults)
    .with_grace(Span::from_secs(5))
    .with_seed(seed);

    let (mut finished, mut done) = (0, false);
    let figures = simulation.run_with(jobs.clone(), |record, cluster| match record {
        Record::Started { .. } => assert_not_overcommitted(cluster),
        Record::Ended { job: Some(_), stopped: None, .. } => finished += 1,
        Record::Done => {
            assert_empty(cluster);
            done = true;
        }
        _ => {}
    });
    assert_eq!(
        (figures.waits().count(), figures.services_short(), done),
        (60, 0, true),
        "seed {seed}"
    );
    assert_eq!(
        finished,
        jobs.map(|job| job.tasks()).sum::<u32>(),
        "each task finishes once; seed {seed}"
    );
    assert!(figures.executors_launched() >= 10, "seed {seed}");
}

#[test]
fn faults_leak_nothing_and_targets_are_met_again() {
    (0..24).for_each(run_with_faults);
}

#[test]
#[ignore = "slow; run it with `--release -- --ignored`"]
fn a_thousand_fault_runs() {
    (0..1000).for_each(run_with_faults);
}
