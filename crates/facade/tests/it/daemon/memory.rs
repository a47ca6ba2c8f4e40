//! Memory follows what is live.

use std::collections::VecDeque;

use allotter::queue::{Decision, Policy};
use allotter::tenants::Tenants;
use allotter::{
    Class, Cluster, Interval, JobId, NodeId, NodeSet, NodeSpec, Placement, Queue, Reservation, Span,
};

use crate::fixtures::{cluster, events, request, size};

const STEP: Span = Span::from_mins(30);
const YEAR: u64 = 365 * 48;

struct Churn {
    cluster: Cluster,
    queue: Queue,
    placement: Placement,
    /// Oldest first.
    nodes: VecDeque<NodeId>,
}

impl Churn {
    fn new(placement: Placement) -> Self {
        let mut churn = Self {
            cluster: cluster([]),
            queue: Queue::new(Policy::Easy),
            placement,
            nodes: VecDeque::new(),
        };
        churn.cluster.set_tenants(Tenants::default().with_half_life(Span::DAY));
        (0..16).for_each(|number| churn.add_node(YEAR + number));
        churn
    }

    /// No two have the same size or name, and racks come and go too.
    fn add_node(&mut self, number: u64) {
        let capacity = size(8, 2000).with(allotter::Kind::MEMORY, number);
        let spec =
            NodeSpec::new(format!("n{number}"), capacity).in_rack(format!("r{}", number / 4));
        self.nodes.push_back(self.cluster.add_node(spec).unwrap());
    }

    /// Replaces a node, and submits two jobs. Twice a day it makes a reservation, which nobody cancels.
    fn step(&mut self, step: u64) {
        let (oldest, now) = (self.nodes.pop_front().unwrap(), self.cluster.now() + STEP);
        self.cluster.advance(now).unwrap();
        self.cluster.lose_node(oldest).unwrap();
        let is_over = |job: &&allotter::cluster::Allocation| {
            job.stopping().is_some()
                || job.started().is_some_and(|start| start + job.request().time_limit() <= now)
        };
        let over: Vec<JobId> =
            self.cluster.jobs().filter(is_over).map(|job| job.request().job()).collect();
        for job in over {
            self.cluster.release(job).unwrap();
        }
        self.cluster.retire_node(oldest).unwrap();
        self.add_node(step);

        let newest: NodeSet = self.nodes.iter().rev().take(10).copied().collect();
        if step.is_multiple_of(24) {
            let times = Reservation::once(
                Interval::starting(now + Span::HOUR, Span::HOUR).unwrap(),
                size(4, 0),
            );
            self.cluster.reserve(times.clone()).ok();
            self.cluster.reserve_nodes(&times, &[self.nodes[15]].into()).unwrap();
        }
        let gang = request(2 * step, 8, 0)
            .with_gang_apart(3)
            .within("rack")
            .with_time_limit(STEP * (1 + step % 7));
        let single = request(2 * step + 1, 1 + step % 8, 100 + step % 900).with_eligible(newest);
        for job in [gang, single.with_time_limit(STEP * 4)] {
            self.queue.push(job.with_tenant(&(step % 3).to_string()), &self.cluster).ok();
        }
        self.queue.purge(&self.cluster);
        self.queue.schedule(&mut self.cluster, &mut self.placement);
        while let Some(Decision::Placed { .. } | Decision::Refused { .. }) =
            self.queue.poll_decision()
        {}
        events(&mut self.cluster);
    }
}

#[test]
fn a_year_of_churn_ends_with_less_than_twice_the_heap_of_its_first_tenth() {
    let mut churn = None;
    let mut heap = allocation_counter::measure(|| churn = Some(Churn::new(Placement::best_fit())))
        .bytes_current;
    let mut churn = churn.unwrap();
    let tenths: Vec<_> = (0..10)
        .map(|tenth| {
            let steps = tenth * YEAR / 10..(tenth + 1) * YEAR / 10;
            heap += allocation_counter::measure(|| steps.for_each(|step| churn.step(step)))
                .bytes_current;
            heap
        })
        .collect();
    assert!(
        churn.cluster.jobs().len() > 4 && churn.queue.len() < 50,
        "it must stay busy, and keep up"
    );
    assert!(tenths[9] < 2 * tenths[0], "{tenths:?}");
}

#[test]
fn opportunistic_jobs_that_start_at_once_leave_nothing_behind() {
    let Churn { mut cluster, mut queue, mut placement, .. } = Churn::new(Placement::first_fit());
    let mut run = |jobs: std::ops::Range<u64>| {
        let heap = allocation_counter::measure(|| {
            for id in jobs {
                queue
                    .push(
                        request(id, 1, 0).with_gang_apart(16).with_class(Class::Opportunistic),
                        &cluster,
                    )
                    .unwrap();
                queue.schedule(&mut cluster, &mut placement);
                assert!(queue.poll_decision().is_some());
                cluster.release(JobId::new(id)).unwrap();
            }
        });
        heap.bytes_current
    };
    run(0..100);
    assert!(run(100..2000) < 10_000);
}
