//! Small cases whose answers follow from the rules.

use allotter::cluster::Event;
use allotter::queue::Policy;
use allotter::tenants::{Tenant, Tenants};
use allotter::{Class, Cluster, GPU, JobId, Kind, Placement, Queue, Request, Resource, Span, Time};

use crate::fixtures::{cluster, events, hour, request, size};

struct Site {
    cluster: Cluster,
    queue: Queue,
    placement: Placement,
    next: u64,
    stopped: Vec<u64>,
}

impl Site {
    fn new(policy: Policy, nodes: impl IntoIterator<Item = Resource>, tenants: Tenants) -> Self {
        let mut cluster = cluster(nodes);
        cluster.set_tenants(tenants);
        Self {
            cluster,
            queue: Queue::new(policy),
            placement: Placement::first_fit(),
            next: 1,
            stopped: Vec::new(),
        }
    }

    /// Jobs are numbered from 1.
    fn submit(&mut self, count: usize, job: &Request) -> &mut Self {
        for _ in 0..count {
            self.queue.push(job.clone().with_job(JobId::new(self.next)), &self.cluster).unwrap();
            self.next += 1;
        }
        self
    }

    /// Victims leave at once, and do not come back.
    fn schedule(&mut self) -> &mut Self {
        self.queue.schedule(&mut self.cluster, &mut self.placement);
        for event in events(&mut self.cluster) {
            if let Event::Stop { job, .. } = event {
                self.cluster.release(job).unwrap();
                self.stopped.push(job.number());
            }
        }
        self
    }

    /// Jobs end at their limits.
    fn advance(&mut self, time: Time) -> &mut Self {
        self.cluster.advance(time).unwrap();
        let ended = self.cluster.jobs().filter(|job| {
            job.started().unwrap().saturating_add(job.request().time_limit()) <= time
        });
        for job in ended.map(|job| job.request().job()).collect::<Vec<_>>() {
            self.cluster.release(job).unwrap();
        }
        self
    }

    fn running(&self) -> Vec<u64> {
        self.cluster
            .jobs()
            .filter(|job| job.started().is_some())
            .map(|job| job.request().job().number())
            .collect()
    }

    fn gpus(&self, tenant: &str) -> u64 {
        self.cluster.tenant_usage(tenant).map_or(0, |usage| usage.held().get(GPU) / 1000)
    }

    fn why(&mut self, job: u64) -> String {
        let wait = self.queue.explain(JobId::new(job), &self.cluster, &mut self.placement).unwrap();
        wait.display(self.cluster.schema(), |time| format!("hour {}", time.as_secs_f64() / 3600.0))
            .to_string()
    }
}

fn gpus(tenant: &str, cards: u64) -> Request {
    request(0, 0, cards * 1000).with_tenant(tenant).with_time_limit(Span::HOUR)
}

fn nodes(count: usize, cards: u64) -> impl Iterator<Item = Resource> {
    std::iter::repeat_n(size(0, cards * 1000), count)
}

fn guarantees<const N: usize>(teams: [(&str, u64); N]) -> Tenants {
    Tenants::new(teams.map(|(name, cards)| Tenant::new(name).with_guarantee(GPU, cards * 1000)))
        .unwrap()
}

/// The example of Ghodsi et al., "Dominant Resource Fairness" (NSDI 2011).
#[test]
fn dominant_shares_come_out_equal() {
    for &policy in Policy::ALL {
        let mut site = Site::new(policy, [Resource::new(18 << 30, 9000)], Tenants::default());
        for (tenant, gib, cpu) in [("a", 4, 1000), ("b", 1, 3000)] {
            site.submit(
                10,
                &Request::new(JobId::new(0), Resource::new(gib << 30, cpu)).with_tenant(tenant),
            );
        }
        assert_eq!(site.schedule().running(), [1, 2, 3, 11, 12], "{policy}");
    }
}

#[test]
fn weights_divide_the_time_however_many_users_there_are() {
    let teams = Tenants::new([Tenant::new("a").with_weight(3), Tenant::new("b")]).unwrap();
    for &policy in Policy::ALL {
        for (users, cards, longest, half_life) in
            [(1, 1, 1, 0), (10, 1, 3, 0), (10, 1, 40, 0), (5, 2, 9, 168), (10, 8, 2, 168)]
        {
            let tenants = teams.clone().with_half_life(Span::from_hours(half_life));
            let mut site = Site::new(policy, nodes(1, 8), tenants);
            let (mut seed, rounds) = (1_u32, 60 * longest);
            for job in 0..1600 / cards {
                seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
                let request = if job % 3 == 0 {
                    gpus("b", cards).with_user(&(job / 3 % users).to_string())
                } else {
                    gpus("a", cards)
                };
                site.submit(
                    1,
                    &request.with_time_limit(Span::from_hours(1 + (seed >> 16) % longest)),
                );
            }
            let first: u64 =
                (0..rounds).map(|now| site.advance(hour(now)).schedule().gpus("a")).sum();
            let share = first as f64 / f64::from(8 * rounds);
            assert!(
                (share - 0.75).abs() <= 0.02,
                "{policy}, {users} users, {cards} cards: {share}"
            );
        }
    }
}

#[test]
fn yesterdays_user_goes_last() {
    for &policy in Policy::ALL {
        let mut site =
            Site::new(policy, nodes(1, 8), Tenants::default().with_half_life(Span::WEEK));
        site.submit(1, &gpus("a", 8).with_time_limit(Span::DAY)).schedule().advance(hour(30));
        site.submit(8, &gpus("a", 1)).submit(8, &gpus("b", 1)).schedule();
        assert_eq!((site.gpus("a"), site.gpus("b")), (0, 8), "{policy}");
    }
}

#[test]
fn with_a_half_life_jobs_just_started_count_at_once() {
    let mut site =
        Site::new(Policy::Easy, nodes(1, 8), Tenants::default().with_half_life(Span::WEEK));
    site.submit(8, &gpus("a", 1)).submit(8, &gpus("b", 1)).schedule();
    assert_eq!((site.gpus("a"), site.gpus("b")), (4, 4));
}

#[test]
fn reclaim_stops_the_newest_borrowers_down_to_their_guarantee() {
    for &policy in Policy::ALL {
        for (submitted, stopped) in [(3, &[8, 7, 6][..]), (6, &[8, 7, 6, 5])] {
            let mut site =
                Site::new(policy, nodes(1, 8), guarantees([("a", 4), ("b", 4)]).with_reclaim());
            site.submit(8, &gpus("a", 1))
                .schedule()
                .submit(submitted, &gpus("b", 1))
                .schedule()
                .schedule();
            assert_eq!(
                (&site.stopped[..], site.gpus("b")),
                (stopped, stopped.len() as u64),
                "{policy}"
            );
        }
    }
}

#[test]
fn without_preempt_no_guaranteed_job_is_stopped() {
    for &policy in Policy::ALL {
        let mut site = Site::new(policy, nodes(1, 8), guarantees([("a", 4), ("b", 4)]));
        site.submit(8, &gpus("a", 1)).schedule().submit(3, &gpus("b", 1));
        site.submit(1, &gpus("a", 1).with_priority(-1_000_000)).schedule();
        assert_eq!((site.stopped.len(), site.gpus("a")), (0, 8), "{policy}");
    }
}

#[test]
fn an_urgent_job_preempts_the_least_urgent_of_its_own_tenant() {
    for &policy in Policy::ALL {
        let mut site =
            Site::new(policy, nodes(1, 3), Tenants::default().with_priority_preemption());
        for (tenant, priority) in [("b", 20), ("a", 10), ("a", 5)] {
            site.submit(1, &gpus(tenant, 1).with_priority(priority)).schedule();
        }
        site.submit(1, &gpus("b", 1).with_priority(20))
            .schedule()
            .submit(1, &gpus("a", 1))
            .schedule();
        assert_eq!(site.running(), [1, 3, 5], "{policy}");
    }
}

#[test]
fn an_urgent_job_preempts_for_room_under_a_limit() {
    let tenants =
        Tenants::new([Tenant::new("a").with_limit(GPU, 2000)]).unwrap().with_priority_preemption();
    let mut site = Site::new(Policy::Easy, nodes(2, 8), tenants);
    site.submit(2, &gpus("a", 1)).schedule().submit(1, &gpus("a", 1).with_priority(-1)).schedule();
    assert_eq!(site.running(), [1, 3]);
}

#[test]
fn under_a_limit_gangs_run_one_after_the_other_and_hold_up_nobody() {
    for &policy in Policy::ALL {
        let mut site = Site::new(
            policy,
            nodes(2, 8),
            Tenants::new([Tenant::new("a").with_limit(GPU, 4000)]).unwrap(),
        );
        site.submit(2, &gpus("a", 1).with_gang(4)).submit(3, &gpus("b", 4)).schedule();
        assert_eq!(
            (site.running(), site.queue.booking(JobId::new(2))),
            (vec![1, 3, 4, 5], None),
            "{policy}"
        );
        assert_eq!(site.advance(hour(1)).schedule().running(), [2], "{policy}");
    }
}

#[test]
fn a_lone_borrower_goes_rather_than_a_gang() {
    for &policy in Policy::ALL {
        let mut site = Site::new(
            policy,
            nodes(4, 8).chain(nodes(1, 1)),
            guarantees([("b", 8)]).with_reclaim(),
        );
        site.submit(1, &gpus("a", 1).with_eligible([allotter::NodeId::new(4)].into())).schedule();
        site.submit(1, &gpus("a", 8).with_gang(4)).schedule().submit(1, &gpus("b", 1)).schedule();
        assert_eq!(site.stopped, [1], "{policy}");
    }
}

#[test]
fn a_gang_that_needs_two_nodes_breaks_one_gang() {
    for class in [Class::Guaranteed, Class::Opportunistic] {
        let mut site = Site::new(Policy::Easy, nodes(4, 8), guarantees([("b", 16)]).with_reclaim());
        for pair in [[0, 2], [1, 3]] {
            let gang =
                gpus("a", 8).with_gang(2).with_eligible(pair.map(allotter::NodeId::new).into());
            site.submit(1, &gang.with_class(class)).schedule();
        }
        assert_eq!(site.submit(1, &gpus("b", 8).with_gang(2)).schedule().stopped, [2], "{class:?}");
    }
}

#[test]
fn opportunistic_work_goes_before_borrowed_work() {
    let mut site = Site::new(Policy::Easy, nodes(1, 4), guarantees([("b", 4)]).with_reclaim());
    site.submit(2, &gpus("a", 1).with_class(Class::Opportunistic))
        .schedule()
        .submit(2, &gpus("a", 1))
        .schedule();
    assert_eq!(site.submit(1, &gpus("b", 3)).schedule().stopped, [1, 2, 4]);
}

#[test]
fn a_wide_job_keeps_its_place_against_a_tenant_with_a_lesser_share() {
    let mut site = Site::new(Policy::Easy, nodes(2, 8), Tenants::default());
    site.submit(1, &gpus("a", 8).with_time_limit(Span::WEEK))
        .submit(1, &gpus("b", 1).with_time_limit(Span::from_hours(2)));
    site.schedule().submit(1, &gpus("a", 8)).schedule();
    for now in 1..3 {
        site.advance(hour(now))
            .submit(1, &gpus("b", 1).with_time_limit(Span::from_hours(2)))
            .schedule();
    }
    assert_eq!(site.running(), [1, 3]);
}

#[test]
fn an_urgent_job_takes_the_booking_of_its_own_user() {
    let mut site = Site::new(Policy::Easy, nodes(1, 8), Tenants::default());
    site.submit(2, &gpus("a", 8))
        .schedule()
        .submit(1, &gpus("b", 8))
        .submit(1, &gpus("a", 8).with_priority(-1))
        .schedule();
    let order = [1, 2, 3].map(|now| site.advance(hour(now)).schedule().running());
    assert_eq!(order, [[4], [3], [2]]);
}

#[test]
fn tenants_change_while_jobs_run() {
    let limit =
        |cards: u64| Tenants::new([Tenant::new("a").with_limit(GPU, cards * 1000)]).unwrap();
    let mut site = Site::new(Policy::Easy, nodes(1, 8), limit(4));
    site.submit(6, &gpus("a", 1)).submit(1, &gpus("a", 3)).schedule().cluster.set_tenants(limit(5));
    assert_eq!(site.schedule().gpus("a"), 5);

    site.cluster.set_tenants(limit(2));
    site.queue.purge(&site.cluster);
    assert_eq!((site.schedule().gpus("a"), site.queue.len()), (5, 1));

    site.cluster.set_tenants(guarantees([("a", 2), ("b", 6)]).with_reclaim());
    assert_eq!(site.submit(1, &gpus("b", 6)).schedule().running(), [1, 2, 8]);
}

#[test]
fn a_wait_names_the_limit_or_whose_turn_it_is() {
    let teams = [
        Tenant::new("research").with_limit(GPU, 4000),
        Tenant::new("vision").with_parent("research"),
        Tenant::new("ads").with_max_jobs(1),
    ];
    let mut said = Vec::new();
    for policy in [Policy::Fifo, Policy::Easy] {
        let mut site = Site::new(policy, nodes(1, 8), Tenants::new(teams.clone()).unwrap());
        site.submit(2, &gpus("vision", 3))
            .submit(2, &gpus("ads", 1))
            .submit(1, &gpus("web", 3))
            .schedule();
        site.submit(1, &gpus("web", 2))
            .submit(1, &gpus("search", 8).with_user("u1"))
            .submit(1, &gpus("vision", 1).with_time_limit(Span::DAY));
        site.schedule();
        said.extend([2, 4, 6, 7, 8].map(|job| format!("{policy}, job {job}: {}", site.why(job))));
        let refusal = site.cluster.check(&gpus("vision", 5)).unwrap_err();
        said.push(refusal.display(site.cluster.schema(), |time| time).to_string());
    }
    insta::assert_snapshot!(said.join("\n"));
}

#[test]
fn a_job_is_not_started_only_to_be_preempted_in_the_same_pass() {
    for &policy in Policy::ALL {
        let mut site =
            Site::new(policy, nodes(1, 8), Tenants::default().with_priority_preemption());
        site.submit(1, &gpus("a", 8).with_user("first"))
            .submit(1, &gpus("a", 8).with_user("second").with_priority(-1));
        assert_eq!((site.schedule().running(), site.stopped.len()), (vec![2], 0), "{policy}");
        assert_eq!(site.advance(hour(1)).schedule().running(), [1], "{policy}");
    }
}

#[test]
fn a_job_within_its_guarantee_never_backs_off() {
    let mut site =
        Site::new(Policy::Greedy, nodes(601, 1), guarantees([("a", 599), ("b", 2)]).with_reclaim());
    site.submit(600, &gpus("a", 1)).schedule();
    site.submit(
        1,
        &gpus("b", 1).with_gang(2).with_eligible((0..600).map(allotter::NodeId::new).collect()),
    );
    for minute in 0..20 {
        site.advance(Time::ZERO + Span::from_mins(minute)).schedule();
    }
    assert_eq!(site.gpus("b"), 0);
    // With one more job, on the node that the gang cannot use, tenant a can spare two.
    site.submit(1, &gpus("a", 1)).schedule();
    assert_eq!(site.gpus("b"), 2);
}

fn cohort(limit: u64) -> Tenants {
    let member = |name| Tenant::new(name).with_parent("cohort").with_guarantee(GPU, limit * 500);
    Tenants::new([Tenant::new("cohort").with_limit(GPU, limit * 1000), member("a"), member("b")])
        .unwrap()
}

#[test]
fn a_job_that_does_not_reclaim_says_why() {
    let mut site =
        Site::new(Policy::Greedy, nodes(1, 8), guarantees([("a", 4), ("b", 4)]).with_reclaim());
    site.submit(1, &gpus("c", 4).protected()).submit(1, &gpus("a", 4)).schedule();
    for job in [gpus("a", 1), gpus("b", 1), gpus("c", 1), gpus("b", 1).never_preempting()] {
        site.submit(1, &job);
    }
    site.schedule();
    let said = (3..7).map(|id| {
        let wait = site.queue.explain(JobId::new(id), &site.cluster, &mut site.placement).unwrap();
        let text = wait.display(site.cluster.schema(), |time| time).to_string();
        text.split_once("; it cannot reclaim: ").unwrap().1.to_owned()
    });
    insta::assert_snapshot!(said.collect::<Vec<_>>().join("\n"), @r#"
    it needs 1 gpu, and tenant "a" holds 4 gpu of a guarantee of 4 gpu
    stopping what others have borrowed would not make room
    its tenant is not guaranteed what it lacks
    it never preempts
    "#);
}

/// Each team is guaranteed one type and needs that, but its job also holds the type of the next team.
#[test]
fn three_tenants_that_are_short_of_different_types_do_not_preempt_in_a_circle() {
    let kinds = [Kind::MEMORY, Kind::CPU, GPU];
    let tenant = |team: usize| {
        kinds.iter().fold(Tenant::new(team.to_string()), |tenant, &kind| {
            tenant.with_guarantee(kind, if kind == kinds[team] { 1000 } else { 0 })
        })
    };
    let job = |team: usize| {
        let size = Resource::ZERO.with(kinds[team], 1000).with(kinds[(team + 1) % 3], 1000);
        Request::new(JobId::new(team as u64), size).with_tenant(&team.to_string())
    };
    for &policy in Policy::ALL {
        let tenants = Tenants::new((0..3).map(tenant)).unwrap().with_reclaim();
        let tenants = tenants.with_priority_preemption().with_global_priority_preemption();
        let mut site = Site::new(policy, [Resource::new(1000, 1000).with(GPU, 1000)], tenants);
        let mut arrivals = vec![0, 1, 2];
        for round in 0.. {
            assert!(round < 6, "{policy}");
            let Some(team) = arrivals.pop() else { break };
            site.queue.push(job(team), &site.cluster).unwrap();
            site.schedule();
            arrivals.extend(site.stopped.drain(..).map(|team| usize::try_from(team).unwrap()));
        }
        assert_eq!((site.running().len(), site.queue.len()), (1, 2), "{policy}");
    }
}

#[test]
fn two_tenants_do_not_preempt_in_a_circle() {
    for &policy in Policy::ALL {
        let tenants = guarantees([("a", 1), ("b", 1)]).with_reclaim().with_priority_preemption();
        let mut site = Site::new(policy, [size(4, 2000)], tenants);
        site.submit(1, &request(0, 4, 1000).with_tenant("a")).schedule();
        site.submit(1, &request(0, 4, 0).with_tenant("a").with_priority(-1));
        assert_eq!(
            site.submit(1, &request(0, 4, 1000).with_tenant("b")).schedule().running(),
            [1],
            "{policy}"
        );
    }
}

#[test]
fn a_borrowers_booking_does_not_fill_a_limit_against_a_guarantee() {
    for &policy in Policy::ALL {
        let mut site = Site::new(policy, nodes(2, 4), cohort(8).with_reclaim());
        site.submit(2, &gpus("a", 4).with_eligible([allotter::NodeId::new(0)].into())).schedule();
        assert_eq!(site.submit(1, &gpus("b", 1)).schedule().running(), [1, 3], "{policy}");
    }
}

#[test]
fn opportunistic_work_gives_way_under_a_limit_and_has_left_before_the_job_starts() {
    for &policy in Policy::ALL {
        let mut site = Site::new(policy, nodes(2, 8), cohort(4));
        site.submit(4, &gpus("a", 1).with_class(Class::Opportunistic))
            .schedule()
            .submit(1, &gpus("b", 2));
        site.queue.schedule(&mut site.cluster, &mut site.placement);
        assert_eq!(site.running(), [1, 2, 3, 4], "{policy}");
        assert_eq!(site.schedule().running(), [1, 2, 5], "{policy}");
    }
}

#[test]
fn several_jobs_reclaim_at_once_under_a_shared_limit() {
    let mut site = Site::new(Policy::Easy, nodes(2, 8), cohort(8).with_reclaim());
    site.submit(8, &gpus("a", 1)).schedule().submit(4, &gpus("b", 1)).schedule();
    assert_eq!((site.stopped.len(), site.running()), (4, vec![1, 2, 3, 4, 9, 10, 11, 12]));
}

#[test]
fn a_job_within_its_guarantee_spares_its_own_tenant() {
    let mut site = Site::new(
        Policy::Easy,
        nodes(1, 4),
        guarantees([("b", 2)]).with_reclaim().with_priority_preemption(),
    );
    site.submit(3, &gpus("a", 1)).schedule().submit(1, &gpus("b", 1).with_priority(9)).schedule();
    assert_eq!(site.submit(1, &gpus("b", 1)).schedule().stopped, [3]);
}

#[test]
fn a_parents_guarantee_is_no_right_to_pass_a_siblings_booking() {
    let member = |name| Tenant::new(name).with_parent("cohort");
    let tenants =
        Tenants::new([Tenant::new("cohort").with_guarantee(GPU, 8000), member("a"), member("b")])
            .unwrap();
    let mut site = Site::new(Policy::Easy, nodes(1, 8), tenants.with_reclaim());
    site.submit(1, &gpus("b", 1)).schedule().submit(1, &gpus("a", 8)).schedule();
    assert_eq!(site.submit(1, &gpus("b", 1).with_time_limit(Span::DAY)).schedule().running(), [1]);
}

#[test]
fn a_job_that_awaits_its_victims_goes_back_to_the_queue_for_a_more_urgent_one() {
    let mut site =
        Site::new(Policy::Easy, nodes(1, 8), Tenants::default().with_priority_preemption());
    site.submit(1, &gpus("a", 8).with_class(Class::Opportunistic)).schedule();
    site.submit(1, &gpus("a", 8).with_user("first"))
        .submit(1, &gpus("a", 8).with_user("second").with_priority(-1));
    assert_eq!((site.schedule().running(), &site.stopped[..]), (vec![3], &[1][..]));
    assert!(site.queue.get(JobId::new(2)).is_some());
    assert!(
        matches!(events(&mut site.cluster)[..], [Event::Started { job, .. }] if job.number() == 3)
    );
}

/// Eight CPUs with a half-life of an hour, at hour 2. Ann of `a` held them all in the first hour, and `b` two in the second.
fn site_with_a_past() -> Site {
    let tenants = Tenants::new([]).unwrap().with_half_life(Span::HOUR);
    let mut site = Site::new(Policy::Greedy, [size(8, 0)], tenants);
    let job = |cpus| request(0, cpus, 0).with_time_limit(Span::HOUR);
    site.submit(1, &job(8).with_tenant("a").with_user("ann")).schedule().advance(hour(1));
    site.submit(1, &job(2).with_tenant("b")).schedule().advance(hour(2));
    site
}

fn past_use(cluster: &Cluster) -> Vec<String> {
    let show = |(tenant, user, kind, average): (_, _, Kind, f64)| {
        format!("{tenant}/{user} {} {average:.0}", kind.index())
    };
    cluster.past_use().map(show).collect()
}

#[test]
fn past_use_that_is_carried_over_gives_the_same_turn() {
    let mut old = site_with_a_past();
    assert_eq!(past_use(&old.cluster), ["a/ann 1 2000", "b/ 1 1000"]);
    let saved = old.cluster.clone();
    let mut new = Site::new(Policy::Greedy, [size(8, 0)], saved.tenants().unwrap().clone());
    new.advance(hour(2));
    let mut forgetful = Site::new(Policy::Greedy, [size(8, 0)], saved.tenants().unwrap().clone());
    forgetful.advance(hour(2));

    // The queues have ranked both tenants, behind a job that runs, before the past is added.
    for site in [&mut old, &mut new, &mut forgetful] {
        let job = request(0, 8, 0).with_time_limit(Span::HOUR);
        site.submit(1, &job.clone().with_tenant("c")).schedule();
        site.submit(1, &job.clone().with_tenant("a")).submit(1, &job.with_tenant("b")).schedule();
    }
    new.cluster.advance(hour(3)).unwrap();
    for (tenant, user, kind, average) in saved.past_use() {
        new.cluster.add_past_use(tenant, user, kind, average, saved.now());
    }
    let turns = [&mut old, &mut new, &mut forgetful].map(|site| {
        site.advance(hour(3)).schedule();
        site.queue.check_invariants(&site.cluster);
        ["a", "b"].map(|tenant| site.cluster.tenant_usage(tenant).unwrap().jobs())
    });
    assert_eq!(turns, [[0, 1], [0, 1], [1, 0]]);
    for site in [&old, &new] {
        let mut found = past_use(&site.cluster);
        found.sort();
        assert_eq!(found, ["a/ann 1 1000", "b/ 1 500", "c/ 1 4000"]);
    }
}

#[test]
fn past_use_counts_what_still_runs_and_ignores_nonsense() {
    let mut bare = cluster([size(8, 0)]);
    bare.add_past_use("a", "", GPU, 1.0, hour(0));
    assert_eq!(bare.past_use().count(), 0);

    let mut site = site_with_a_past();
    site.submit(1, &request(0, 4, 0).with_tenant("b")).schedule().advance(hour(3));
    for average in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        site.cluster.add_past_use("a", "ann", GPU, average, hour(3));
    }
    site.cluster.add_past_use("b", "", GPU, 64.0, hour(9));
    assert_eq!(past_use(&site.cluster), ["a/ann 1 1000", "b/ 1 2500", "b/ 2 64"]);
}
