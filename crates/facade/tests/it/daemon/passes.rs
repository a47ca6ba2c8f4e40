//! Passes that stop early, jobs that never preempt or are protected, and requests that change.

use std::collections::BTreeMap;

use allotter::placement::Site;
use allotter::queue::{Decision, Estimate, Policy, Wait};
use allotter::tenants::{Tenant, Tenants};
use allotter::{
    Class, Cluster, GPU, JobId, Kind, NodeId, NodeSet, Placement, Queue, Request, Span,
};
use proptest::prelude::*;

use crate::fixtures::{cluster, events, hour, place, request, seeded, size};
use crate::tenants::org::org;
use crate::world::{World, index, time, world};

/// Each job's start and sites. With a `bound`, passes stop after so many starts.
fn play(
    world: &World,
    policy: Policy,
    tenants: Option<Tenants>,
    bound: usize,
) -> BTreeMap<usize, (usize, Vec<Site>)> {
    let (mut cluster, reservations) = world.cluster();
    if let Some(tenants) = tenants {
        cluster.set_tenants(tenants);
    }
    let (mut queue, mut placement, mut runs) =
        (Queue::new(policy), world.placement(&cluster), BTreeMap::<usize, (usize, _)>::new());
    for now in 0..200 {
        cluster.advance(time(now)).unwrap();
        for (&id, _) in runs.iter().filter(|&(&id, &(start, _))| start + world.tasks[id].run == now)
        {
            cluster.release(JobId::new(id as u64)).unwrap();
        }
        for (id, task) in world.tasks.iter().enumerate().filter(|(_, task)| task.submit == now) {
            queue.push(task.request(id, &world.hosts, &reservations), &cluster).ok();
        }
        let mut is_done = false;
        while !is_done {
            let mut shown = Vec::new();
            is_done = queue.schedule_while(&mut cluster, &mut placement, |job| {
                shown.push(job);
                shown.len() < bound
            });
            queue.check_invariants(&cluster);
            assert!(shown.len() <= bound && is_done == (shown.len() < bound));
            runs.extend(
                shown
                    .iter()
                    .map(|&job| (index(job), (now, cluster.job(job).unwrap().sites().to_vec()))),
            );
        }
    }
    runs
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn bounded_passes_start_what_whole_ones_do(
        world in world(),
        org in prop::option::of(org()),
        policy in prop::sample::select(&[Policy::Fifo, Policy::Greedy, Policy::Easy][..]),
        bound in 1..3_usize,
    ) {
        let tenants = org.map(|org| org.without_preemption().tenants());
        prop_assert_eq!(play(&world, policy, tenants.clone(), bound), play(&world, policy, tenants, usize::MAX));
    }

    /// After a stop, jobs ahead may see room that they would have been shown only at the next release.
    #[test]
    fn bounded_conservative_passes_lose_no_job(world in world(), org in prop::option::of(org())) {
        let world = World { reservations: Vec::new(), ..world };
        let tenants = org.map(|org| org.without_preemption().tenants());
        let [bounded, whole] = [1, usize::MAX].map(|bound| play(&world, Policy::Conservative, tenants.clone(), bound));
        prop_assert!(bounded.keys().eq(whole.keys()));
    }
}

fn placed(queue: &mut Queue, cluster: &mut Cluster) -> Vec<u64> {
    queue.schedule(cluster, &mut Placement::first_fit());
    let decisions = std::iter::from_fn(|| queue.poll_decision());
    decisions
        .map(
            |decision| {
                if let Decision::Placed { job, .. } = decision { job.number() } else { u64::MAX }
            },
        )
        .collect()
}

fn borrower(id: u64, cpus: u64) -> Request {
    request(id, cpus, 0).with_class(Class::Opportunistic)
}

#[test]
fn a_job_that_never_preempts_waits_for_free_room_and_holds_up_nobody() {
    for (policy, has_tenants) in [Policy::Greedy, Policy::Easy, Policy::Conservative]
        .into_iter()
        .flat_map(|policy| [(policy, false), (policy, true)])
    {
        let (mut queue, mut cluster) = (Queue::new(policy), cluster([size(4, 0)]));
        if has_tenants {
            cluster.set_tenants(Tenants::default().with_priority_preemption());
        }
        place(&mut cluster, &borrower(1, 2)).unwrap();
        queue.push(request(2, 4, 0).never_preempting(), &cluster).unwrap();
        queue.push(request(3, 2, 0).with_priority(1), &cluster).unwrap();
        assert_eq!(
            (placed(&mut queue, &mut cluster), events(&mut cluster)),
            (vec![3], vec![]),
            "{policy}"
        );
        cluster.release(JobId::new(3)).unwrap();
        assert_eq!((placed(&mut queue, &mut cluster), events(&mut cluster)), (vec![], vec![]));
        cluster.release(JobId::new(1)).unwrap();
        assert_eq!(placed(&mut queue, &mut cluster), [2], "{policy}");
    }
}

#[test]
fn a_job_that_never_preempts_keeps_to_a_limit_that_opportunistic_work_fills() {
    for &policy in Policy::ALL {
        let (mut queue, mut cluster) = (Queue::new(policy), cluster([size(2, 0), size(4, 0)]));
        cluster.set_tenants(
            Tenants::new([Tenant::new("default").with_limit(Kind::CPU, 4000)]).unwrap(),
        );
        place(&mut cluster, &borrower(1, 2)).unwrap();
        queue.push(request(2, 3, 0).never_preempting(), &cluster).unwrap();
        assert_eq!((placed(&mut queue, &mut cluster), events(&mut cluster)), (vec![], vec![]));
        let wait = queue.explain(JobId::new(2), &cluster, &mut Placement::first_fit());
        assert!(matches!(wait, Some(Wait::Limit { .. })), "{wait:?}");
        cluster.release(JobId::new(1)).unwrap();
        assert_eq!(placed(&mut queue, &mut cluster), [2], "{policy}");
    }
}

#[test]
fn a_protected_job_is_not_reclaimed() {
    let (mut queue, mut cluster) = (Queue::new(Policy::Easy), cluster([size(8, 2000)]));
    cluster.set_tenants(
        Tenants::new([Tenant::new("owed").with_guarantee(GPU, 2000)]).unwrap().with_reclaim(),
    );
    place(&mut cluster, &request(1, 1, 1000)).unwrap();
    place(&mut cluster, &request(2, 1, 1000).protected()).unwrap();
    for id in [3, 4] {
        queue.push(request(id, 1, 1000).with_tenant("owed"), &cluster).unwrap();
    }
    assert_eq!(placed(&mut queue, &mut cluster), [3]);
    assert_eq!(
        [1, 2].map(|id| cluster.job(JobId::new(id)).unwrap().stopping().is_some()),
        [true, false]
    );
}

#[test]
fn a_job_that_is_given_other_nodes_keeps_its_place_and_is_booked_on_those() {
    let job = |id, nodes: &[u32]| {
        request(id, 4, 0)
            .with_time_limit(Span::from_hours(2))
            .with_eligible(nodes.iter().copied().map(NodeId::new).collect::<NodeSet>())
    };
    for (policy, has_tenants) in [Policy::Easy, Policy::Conservative]
        .into_iter()
        .flat_map(|policy| [(policy, false), (policy, true)])
    {
        let (mut queue, mut cluster) =
            (Queue::new(policy), cluster([size(4, 0), size(4, 0), size(4, 0)]));
        if has_tenants {
            cluster.set_tenants(Tenants::default());
        }
        for (id, nodes) in [(1, [0]), (2, [1]), (3, [0]), (4, [0])] {
            queue.push(job(id, &nodes), &cluster).unwrap();
        }
        assert_eq!(placed(&mut queue, &mut cluster), [1, 2]);
        let mut booked_on = |nodes| {
            queue.update(job(3, nodes), &cluster).unwrap();
            (
                placed(&mut queue, &mut cluster),
                queue.booking(JobId::new(3)).map(|booking| booking.sites()[0].node().index()),
            )
        };
        assert_eq!(booked_on(&[0, 1]), (vec![], Some(0)), "{policy}");
        assert_eq!(booked_on(&[1]), (vec![], Some(1)), "{policy}");
        assert_eq!(booked_on(&[1, 2]), (vec![3], None), "{policy}");
        assert!(
            queue.update(job(4, &[]), &cluster).is_err()
                && queue.get(JobId::new(4)) == Some(&job(4, &[0]))
        );

        let starts = |until| {
            queue
                .estimates_until(hour(until), &cluster, &Placement::first_fit())
                .all(|(_, one)| one != Estimate::Indefinite)
        };
        assert_eq!([1, 2].map(starts), [false, true]);
    }
}
