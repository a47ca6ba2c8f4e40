//! One case of each, with what the queue says of it.

use std::fmt::Write;

use allotter::cluster::{Refusal, TimeLimitError};
use allotter::queue::{Conditions, Decision, Estimate, Policy};
use allotter::request::{Ending, Selector, Sharing};
use allotter::tenants::{Tenant, Tenants};
use allotter::{
    Class, Cluster, GPU, JobId, NodeId, NodeSpec, Placement, Queue, Request, Reservation, Resource,
    Span,
};

use crate::fixtures::{cluster, hour, hours, place, request, size};

/// A queue and its cluster, and a transcript of what they decide.
struct Farm {
    cluster: Cluster,
    queue: Queue,
    log: String,
}

fn job(id: u64, cpus: u64, hours: u32) -> Request {
    request(id, cpus, 0).with_time_limit(Span::from_hours(hours))
}

fn id(number: u64) -> JobId {
    JobId::new(number)
}

impl Farm {
    fn new(policy: Policy, cpus: impl IntoIterator<Item = u64>) -> Self {
        let cluster = cluster(cpus.into_iter().map(|cpus| size(cpus, 0)));
        Self { cluster, queue: Queue::new(policy), log: String::new() }
    }

    fn push(&mut self, requests: impl IntoIterator<Item = Request>) {
        requests.into_iter().for_each(|request| self.push_with(request, Conditions::new()));
    }

    fn push_with(&mut self, request: Request, conditions: Conditions) {
        let outcome = self.queue.push_with(request, conditions, &self.cluster);
        self.note(outcome);
    }

    fn note(&mut self, outcome: Result<(), Refusal>) {
        if let Err(refusal) = outcome {
            writeln!(self.log, "refused: {refusal}").unwrap();
        }
    }

    /// Ends some jobs at an hour, makes a pass, and notes each start, refusal and wait.
    fn pass(&mut self, at: u32, ended: &[(u64, Ending)]) {
        self.cluster.advance(hour(at)).unwrap();
        for &(job, ending) in ended {
            self.queue.finish(id(job), ending, &mut self.cluster).unwrap();
        }
        let (mut placement, log) = (Placement::best_fit(), &mut self.log);
        self.queue.schedule(&mut self.cluster, &mut placement);
        self.queue.check_invariants(&self.cluster);
        writeln!(log, "hour {at}").unwrap();
        while let Some(decision) = self.queue.poll_decision() {
            match decision {
                Decision::Placed { job, start, .. } => {
                    let sites = self.cluster.job(job).unwrap().sites().iter();
                    let sites: Vec<_> = sites
                        .map(|site| format!("{} on node {}", site.tasks(), site.node()))
                        .collect();
                    writeln!(log, "  {job} is placed ({start:?}): {}", sites.join(", "))
                }
                Decision::Refused { job, refusal, .. } => writeln!(log, "  {job} {refusal}"),
                _ => unreachable!(),
            }
            .unwrap();
        }
        for job in self.queue.requests().map(Request::job) {
            let wait = self.queue.explain(job, &self.cluster, &mut placement).unwrap();
            writeln!(
                log,
                "  {job}: {}",
                wait.display(self.cluster.schema(), |time| time - hour(0))
            )
            .unwrap();
        }
    }
}

const DONE: Ending = Ending::Succeeded;

#[test]
fn a_selector_follows_the_nodes_as_they_join_and_change() {
    let mut farm = Farm::new(Policy::Easy, [4]);
    let arm = |id| job(id, 4, 2).with_selector("arm & !spot".parse().unwrap());
    farm.push([arm(1)]);
    (1..=3).for_each(|id| farm.push_with(arm(id), Conditions::new().or_park()));
    farm.pass(0, &[]);
    let node = |host, labels: &[&str]| NodeSpec::new(host, size(4, 0)).with_labels(labels);
    farm.cluster.add_node(node("a", &["arm"])).unwrap();
    let spot = farm.cluster.add_node(node("b", &["arm", "spot"])).unwrap();
    farm.pass(0, &[]);
    farm.cluster.update_node(spot, node("b", &["arm"])).unwrap();
    farm.cluster.update_node(NodeId::new(1), node("a", &[])).unwrap();
    farm.pass(1, &[]);
    insta::assert_snapshot!(farm.log);
}

#[test]
fn a_job_that_is_freed_has_its_old_place_and_a_failure_goes_down_the_line() {
    let logs = [Policy::Easy, Policy::Conservative].map(|policy| {
        let mut farm = Farm::new(policy, [8]);
        farm.push([job(1, 2, 1), job(2, 2, 2)]);
        farm.push_with(job(3, 6, 3), Conditions::new().after_success(id(1)));
        farm.push([job(4, 8, 1)]);
        farm.push_with(job(5, 1, 1), Conditions::new().after_success(id(2)).after(id(1)));
        farm.push_with(job(6, 1, 1), Conditions::new().after_success(id(5)));
        farm.push_with(job(7, 1, 1), Conditions::new().after(id(6)).not_before(hour(9)).held());
        farm.pass(0, &[]);
        farm.pass(1, &[(1, DONE)]);
        farm.pass(2, &[(2, Ending::Failed)]);
        farm.log
    });
    insta::assert_snapshot!(logs.join("\n"));
}

#[test]
fn circles_unknown_jobs_and_changes_to_jobs_that_do_not_wait_are_refused() {
    let mut farm = Farm::new(Policy::Easy, [8]);
    let after = |job| Conditions::new().after_success(id(job));
    for (job_id, awaited) in [(1, 1), (1, 9)] {
        farm.push_with(job(job_id, 1, 1), after(awaited));
    }
    farm.push([job(1, 1, 1)]);
    (2..=4).for_each(|next| farm.push_with(job(next, 1, 1), after(next - 1)));
    farm.pass(0, &[]);
    // Job 1 is preempted, and comes back.
    farm.cluster.release(id(1)).unwrap();
    farm.push_with(job(1, 1, 1), after(4));
    let outcomes = [
        farm.queue.set_conditions(id(2), after(4), &farm.cluster),
        farm.queue.update(job(1, 1, 1), &farm.cluster),
        farm.queue.hold(id(1), &farm.cluster),
    ];
    for outcome in outcomes {
        farm.note(outcome);
    }
    farm.queue.remove(id(3));
    farm.pass(1, &[(1, Ending::Cancelled)]);
    insta::assert_snapshot!(farm.log);
}

#[test]
fn the_first_job_that_a_counter_holds_back_is_booked_on_it() {
    let logs = Policy::ALL.iter().map(|&policy| {
        let mut farm = Farm::new(policy, [8]);
        let solver = farm.cluster.set_counter("solver", 3);
        let job = |id, hours, amount| job(id, 1, hours).with_charge(solver, amount);
        farm.push([
            job(1, 2, 1),
            job(2, 1, 3),
            job(3, 4, 1),
            job(4, 1, 1),
            job(5, 9, 0),
            job(6, 1, 4),
        ]);
        farm.pass(0, &[]);
        farm.cluster.set_counter("solver", 6);
        farm.pass(1, &[(1, DONE)]);
        format!("{policy}\n{}", farm.log)
    });
    insta::assert_snapshot!(logs.collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_job_that_is_booked_on_nodes_lends_its_licence_until_then() {
    let mut farm = Farm::new(Policy::Easy, [8]);
    let cad = farm.cluster.set_counter("cad", 1);
    let licensed = |id, cpus, hours| job(id, cpus, hours).with_charge(cad, 1);
    farm.push([job(1, 4, 5), licensed(2, 6, 1), licensed(3, 1, 9), licensed(4, 1, 3)]);
    farm.pass(0, &[]);
    farm.pass(1, &[(1, DONE)]);
    assert_eq!(
        farm.cluster.remove_counter("cad").unwrap_err().to_string(),
        r#"jobs still hold 1 of "cad""#
    );
    farm.pass(2, &[(4, DONE)]);
    farm.queue.finish(id(2), DONE, &mut farm.cluster).unwrap();
    farm.cluster.remove_counter("cad").unwrap();
    farm.pass(3, &[]);
    insta::assert_snapshot!(farm.log);
}

#[test]
fn a_job_that_cannot_use_its_licence_does_not_keep_it() {
    for policy in [Policy::Greedy, Policy::Easy, Policy::Conservative] {
        let mut farm = Farm::new(policy, [4, 4]);
        let cad = farm.cluster.set_counter("cad", 1);
        let on =
            |id, node| job(id, 1, 9).with_charge(cad, 1).with_eligible([NodeId::new(node)].into());
        farm.push([on(1, 0), on(2, 1), on(3, 0)]);
        farm.pass(0, &[]);
        farm.cluster.drain_node(NodeId::new(1)).unwrap();
        farm.pass(1, &[(1, DONE)]);
        assert!(farm.cluster.job(id(3)).is_some(), "{policy}: {}", farm.log);
    }
}

#[test]
fn a_user_does_not_wait_for_a_counter_behind_all_the_jobs_of_another() {
    for (&policy, max_jobs) in Policy::ALL.iter().flat_map(|policy| [(policy, 1), (policy, 9)]) {
        let mut farm = Farm::new(policy, [64]);
        farm.cluster.set_tenants(Tenants::new([Tenant::new("a").with_max_jobs(max_jobs)]).unwrap());
        let pool = farm.cluster.set_counter("pool", 4);
        let of = |id, tenant, amount| job(id, 1, 1).with_charge(pool, amount).with_tenant(tenant);
        farm.push([of(0, "c", 4)]);
        farm.pass(0, &[]);
        farm.push((1..=40).map(|id| of(id, "a", 1)));
        farm.pass(0, &[]);
        farm.push([41, 42, 43].map(|id| of(id, "b", 1)));
        let estimate = farm.queue.estimate(id(43), &farm.cluster, &Placement::best_fit());
        let due = hour(if max_jobs == 1 { 1 } else { 2 });
        assert!(
            matches!(estimate, Some(Estimate::Start { time, .. }) if time == due),
            "{policy}, {max_jobs}: {estimate:?}"
        );
    }
}

#[test]
fn a_counter_that_shrinks_refuses_nobody_and_a_borrower_is_not_extended() {
    let mut farm = Farm::new(Policy::Conservative, [4, 1]);
    let cad = farm.cluster.set_counter("cad", 2);
    farm.push([job(1, 4, 2), job(2, 4, 1).with_charge(cad, 2), job(3, 1, 1).with_charge(cad, 1)]);
    farm.push_with(job(4, 1, 1).with_charge(cad, 2), Conditions::new().after(id(3)));
    farm.pass(0, &[]);
    let error = farm.queue.set_time_limit(id(3), Span::DAY, &mut farm.cluster).unwrap_err();
    assert!(
        matches!(error, TimeLimitError::WouldDelay { job, due, .. } if (job, due) == (id(2), hour(2)))
    );
    farm.cluster.set_counter("cad", 1);
    farm.pass(1, &[(3, DONE)]);
    farm.queue.hold(id(2), &farm.cluster).unwrap();
    farm.cluster.set_counter("cad", 2);
    farm.pass(1, &[]);
    insta::assert_snapshot!(farm.log);
}

#[test]
fn nodes_are_added_for_a_job_behind_a_booking_and_not_for_those_behind_a_claim() {
    let mut farm = Farm::new(Policy::Easy, [4]);
    let pool = farm.cluster.set_counter("pool", 20);
    farm.push([
        job(1, 2, 2).with_charge(pool, 1),
        job(2, 4, 1).with_eligible([NodeId::new(0)].into()),
        job(3, 2, 10),
    ]);
    farm.push((4..24).map(|id| job(id, 4, 9).with_charge(pool, if id == 4 { 20 } else { 1 })));
    let growth = farm
        .queue
        .nodes_to_add(&[NodeSpec::new("", size(4, 0))], &farm.cluster, &Placement::best_fit())
        .unwrap();
    assert_eq!((growth.nodes, growth.starting), (vec![1], vec![id(1), id(3)]));
}

#[test]
fn a_job_is_booked_on_the_alternative_that_starts_first_and_starts_on_any_within_its_limit() {
    for (limit, booked, started) in
        [(8, Some(1), Some(0)), (3, Some(0), Some(0)), (8, Some(1), Some(1))]
    {
        let mut farm = Farm::new(Policy::Easy, []);
        farm.cluster.set_tenants(
            Tenants::new([Tenant::new("team").with_limit(GPU, limit * 1000)]).unwrap(),
        );
        for model in ["h100", "a100"] {
            farm.cluster.add_node(NodeSpec::new(model, size(8, 4000)).with_model(model)).unwrap();
        }
        let cards = |id, count, model, hours| {
            job(id, 1, hours).with_devices(count, 1000).with_models([model])
        };
        farm.push([cards(1, 4, "h100", 5), cards(2, 4, "a100", 3)]);
        farm.pass(0, &[]);
        farm.push([cards(3, 2, "h100", 1).or(cards(3, 4, "a100", 1)).with_tenant("team")]);
        farm.pass(0, &[]);
        assert_eq!(farm.queue.booking(id(3)).unwrap().alternative(), booked);
        farm.pass(1, &[(if started == Some(0) { 1 } else { 2 }, DONE)]);
        assert_eq!(farm.cluster.job(id(3)).unwrap().request().chosen(), started);
    }
}

#[test]
fn tasks_take_the_fewest_nodes_and_jobs_keep_nodes_to_themselves() {
    let mut farm = Farm::new(Policy::Easy, [4, 8, 2, 4]);
    let of = |user, request: Request| request.with_user(user);
    farm.push([
        job(1, 1, 1).with_tasks(10),
        of("ada", job(2, 1, 2).with_sharing(Sharing::SameUser)),
        of("bob", job(3, 1, 9).with_class(Class::Opportunistic)),
        of("ada", job(4, 1, 3)),
    ]);
    farm.pass(0, &[]);
    farm.push([5, 6].map(|id| of("bob", job(id, 1, 4).with_sharing(Sharing::Nobody))));
    farm.pass(0, &[]);
    insta::assert_snapshot!(farm.log);
}

#[test]
fn a_reservation_moves_off_the_nodes_of_a_job_that_has_them_to_itself_and_not_among_them() {
    let mut cluster = cluster([4, 4, 4].map(|cpus| size(cpus, 0)));
    let pool = cluster.reserve(Reservation::once(hours(2, 6), size(1, 0))).unwrap();
    let gang = |nodes| job(1, 1, 4).with_gang_apart(nodes).with_sharing(Sharing::Nobody);
    assert!(place(&mut cluster, &gang(3)).is_err());
    place(&mut cluster, &gang(2)).unwrap();
    cluster.advance(hour(2)).unwrap();
    place(&mut cluster, &job(2, 1, 1).with_reservation(pool)).unwrap();
}

#[test]
fn the_nodes_to_add_start_what_waits_but_for_what_limits_and_conditions_hold() {
    let mut farm = Farm::new(Policy::Easy, [4]);
    let throttle = farm.cluster.set_counter("array", 2);
    farm.cluster.set_tenants(Tenants::new([Tenant::new("small").with_max_jobs(1)]).unwrap());
    farm.push((0..100).map(|id| job(id, 4, 1)));
    farm.push((100..110).map(|id| job(id, 2, 1).with_charge(throttle, 1)));
    farm.push((110..120).map(|id| job(id, 4, 1).with_tenant("small")));
    farm.push_with(job(120, 4, 1), Conditions::new().after(id(0)));
    for (id, label) in [(121, "arm"), (122, "riscv")] {
        farm.push_with(
            job(id, 1, 1).with_tasks(40).with_selector(Selector::label(label)),
            Conditions::new().or_park(),
        );
    }
    farm.pass(0, &[]);
    let kinds =
        [NodeSpec::new("x86", size(8, 0)), NodeSpec::new("arm", size(40, 0)).with_labels(["arm"])];
    let growth = farm.queue.nodes_to_add(&kinds, &farm.cluster, &Placement::best_fit()).unwrap();
    assert_eq!((&*growth.nodes, growth.starting.len()), (&[51, 1][..], 99 + 2 + 1 + 1));
}

#[test]
fn an_estimate_says_how_far_its_budget_has_reached() {
    let mut farm = Farm::new(Policy::Easy, [4]);
    farm.push((0..100).map(|id| job(id, 4, 1)));
    let within =
        |steps| farm.queue.estimates(&farm.cluster, &Placement::best_fit()).with_budget(steps);
    let of_new =
        |steps| within(steps).of_new(Request::new(id(100), Resource::new(0, 1)), Conditions::new());
    assert!(matches!(of_new(21), Estimate::OutOfBudget { reached, .. } if reached == hour(10)));
    assert!(matches!(of_new(1000), Estimate::Start { time, .. } if time == hour(100)));
    assert_eq!(within(21).filter(|(_, one)| matches!(one, Estimate::Start { .. })).count(), 10);
    assert_eq!((within(0).count(), within(9).of(id(100))), (100, None));
}

#[cfg(feature = "serde")]
#[test]
fn estimates_and_reasons_can_be_sent_as_json() {
    let mut farm = Farm::new(Policy::Easy, [4]);
    farm.push([job(1, 4, 1), job(2, 1, 1).with_tasks(3)]);
    farm.push_with(job(3, 1, 1), Conditions::new().after_success(id(2)));
    farm.pass(0, &[]);
    let Farm { cluster, queue, .. } = &farm;
    let answers = [2, 3].map(|job| {
        let mut placement = Placement::best_fit();
        let answers = (
            queue.estimate(id(job), cluster, &placement),
            queue.explain(id(job), cluster, &mut placement),
        );
        serde_json::to_string(&answers).unwrap()
    });
    insta::assert_snapshot!(answers.join("\n"));
}
