//! What a cluster proposes on random hardware, against the model that tries every place.

use allotter::placement::Site;
use allotter::{Class, Cluster, JobId, Placement, Request};
use proptest::prelude::*;

use crate::fixtures::{assert_not_overcommitted, seeded};
use crate::model::Model;
use crate::world::{LEVELS, Piece, Run, Task, World, index, world};

fn without_reservations() -> impl Strategy<Value = World> {
    world().prop_map(|world| {
        World { reservations: Vec::new(), ..world }.with_tasks(|task| task.reservation = None)
    })
}

/// Every third job borrows.
fn request(world: &World, id: usize) -> Request {
    let class = if id.is_multiple_of(3) { Class::Opportunistic } else { Class::Guaranteed };
    world.tasks[id].request(id, &world.hosts, &[]).with_class(class)
}

fn run(sites: &[Site]) -> Run {
    Run { start: 0, sites: sites.to_vec() }
}

fn model<'a>(world: &'a World, cluster: &Cluster, counts: impl Fn(&Request) -> bool) -> Model<'a> {
    let mut model = Model::new(world);
    for job in cluster.jobs().filter(|job| counts(job.request())) {
        model.add(index(job.request().job()), &run(job.sites()));
    }
    model
}

/// Shows `check` the cluster before each task is placed. Victims leave at once, and other jobs now and then.
fn fill(world: &World, mut check: impl FnMut(usize, &Cluster, &mut Placement)) {
    let (mut cluster, _) = world.cluster();
    let mut placement = world.placement(&cluster);
    for (id, task) in world.tasks.iter().enumerate() {
        check(id, &cluster, &mut placement);
        if let Some(proposal) = cluster.try_propose(&request(world, id), &mut placement) {
            let victims = proposal.victims().to_vec();
            cluster.commit(proposal).unwrap();
            for victim in victims {
                cluster.release(victim).unwrap();
            }
        }
        cluster.release(JobId::new(id.wrapping_sub(task.run) as u64)).ok();
        assert_not_overcommitted(&cluster);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_job_is_refused_only_if_the_model_finds_no_place(world in without_reservations()) {
        fill(&world, |id, cluster, placement| {
            let (task, request) = (&world.tasks[id], request(&world, id));
            let stays = |other: &Request| other.class() == Class::Guaranteed || request.class() == Class::Opportunistic;
            let proposal = cluster.propose(&request, placement);
            assert_eq!(proposal.is_ok(), model(&world, cluster, stays).fits(task, 0), "{id}");
            assert_eq!(cluster.check(&request).is_ok(), Model::new(&world).fits(task, 0), "{id}");
            if let Ok(proposal) = proposal {
                let is_left = |other: &Request| !proposal.victims().contains(&other.job());
                assert!(model(&world, cluster, is_left).fits_at(id, &run(proposal.sites())), "{id}");
                assert_eq!(proposal.victims().is_empty(), model(&world, cluster, |_| true).fits(task, 0), "{id}");
            }
        });
    }

    #[test]
    fn preferences_are_met_whenever_they_can_be(world in without_reservations()) {
        fill(&world, |id, cluster, placement| {
            let Some(proposal) = cluster.try_propose(&request(&world, id), placement) else { return };
            let (task, model, sites) = (world.tasks[id], model(&world, cluster, |_| true), proposal.sites());
            let host = |site: &Site| world.hosts[site.node().index()];
            if let Some(level) = task.near {
                let fits_in = |name| model.fits_within(&task, 0, |host| host.domain(level) == Some(name));
                let is_near = |site: &Site| host(site).domain(level).is_some_and(|name| Some(name) == host(&sites[0]).domain(level));
                assert!(sites.iter().all(is_near) || !(0..4).any(fits_in), "{id} is not in one {}", LEVELS[level]);
            } else {
                let grouped = |piece| Piece { in_one_group: true, ..piece };
                let grouped = Task { first: grouped(task.first), second: task.second.map(grouped), ..task };
                let is_grouped = |site: &Site| {
                    let group = |card: &u16| usize::from(*card) / host(site).group;
                    site.devices().iter().all(|card| group(card) == group(&site.devices()[0]))
                };
                assert!(sites.iter().all(is_grouped) || !model.fits(&grouped, 0), "{id} straddles groups");
            }
        });
    }

    #[test]
    fn the_index_gives_the_answers_of_scoring_every_node(world in without_reservations()) {
        let mut exhaustive = world.placement(&world.cluster().0).without_index();
        fill(&world, |id, cluster, placement| {
            let request = request(&world, id);
            assert_eq!(cluster.try_propose(&request, placement), cluster.try_propose(&request, &mut exhaustive));
        });
    }
}
