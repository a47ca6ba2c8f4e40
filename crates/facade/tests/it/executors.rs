//! Executors as jobs of a cluster.

use std::iter;

use allotter::executors::{Action, Executor, Executors, Exit, Manager, Profile};
use allotter::{Class, Cluster, JobId, NodeId, NodeSpec, Placement, Request, Span};

use crate::fixtures::{cluster, hour, place, request, size};

struct Application {
    cluster: Cluster,
    executors: Executors<JobId>,
    manager: Manager,
}

impl Application {
    /// Executors of two CPUs, on nodes `n0` to `n3` of four, in two racks.
    fn new(target: u32) -> Self {
        let mut cluster = cluster([]);
        for index in 0..4 {
            let spec =
                NodeSpec::new(format!("n{index}"), size(4, 0)).in_rack(format!("r{}", index / 2));
            cluster.add_node(spec).unwrap();
        }
        let profile =
            Profile::new(size(2, 0)).with_overhead(allotter::Ratio::ZERO, 0).with_failure_limit(99);
        let mut executors = Executors::new(profile).unwrap().with_host_exclusion(1, Span::HOUR);
        executors.set_target(target);
        Self { cluster, executors, manager: Manager::new(Placement::first_fit()) }
    }

    /// Gives each job the lowest id that is free, and returns the refusals.
    fn grant(&mut self) -> Vec<String> {
        let used: Vec<_> = self.cluster.jobs().map(|job| job.request().job()).collect();
        let mut ids = (0..).map(JobId::new).filter(|id| !used.contains(id));
        let refusals = self.manager.grant(&mut self.executors, &mut self.cluster, |demand| {
            Request::new(ids.next().unwrap(), demand.size().clone())
        });
        refusals.into_iter().map(|(_, refusal)| refusal.to_string()).collect()
    }

    fn end(&mut self, job: u64, exit: Exit) {
        self.manager.end(&mut self.executors, &mut self.cluster, JobId::new(job), exit).unwrap();
    }

    fn hosts(&self) -> Vec<&str> {
        self.executors.live().map(Executor::host).collect()
    }
}

#[test]
fn executors_go_to_their_host_then_its_rack_then_anywhere() {
    let mut application = Application::new(9);
    application.executors.prefer([("n3", "r1", 5)]);
    assert_eq!(
        application.grant(),
        ["cannot start yet: even the best node is short of cpu: 2000 asked, 0 available"]
    );
    assert_eq!(application.hosts(), ["n3", "n3", "n2", "n2", "n0", "n0", "n1", "n1"]);
}

#[test]
fn crashes_exclude_hosts_until_none_is_left() {
    let mut application = Application::new(1);
    for host in ["n0", "n1", "n2", "n3"] {
        assert_eq!((application.grant().len(), application.hosts()), (0, vec![host]));
        application.end(0, Exit::Failed);
    }
    assert_eq!(application.grant(), ["cannot start yet: no node is eligible and open"]);
    let actions: Vec<_> = iter::from_fn(|| application.executors.poll_action()).collect();
    assert!(
        matches!(actions[..], [Action::AllExcluded { until, .. }] if until == hour(1)),
        "{actions:?}"
    );

    // An excluded host that leaves does not make up for a good one that joins.
    application.cluster.retire_node(NodeId::new(0)).unwrap();
    application.cluster.add_node(NodeSpec::new("n4", size(4, 0))).unwrap();
    assert_eq!((application.grant().len(), application.executors.all_excluded_until()), (0, None));
    assert_eq!(application.hosts(), ["n4"]);
}

#[test]
fn an_executor_that_the_cluster_stopped_has_not_failed() {
    let mut application = Application::new(1);
    application.grant();
    application.cluster.lose_node(NodeId::new(0)).unwrap();
    application.end(0, Exit::Failed);
    application.grant();
    let Application { executors, .. } = &application;
    assert_eq!(
        (executors.failures(), executors.completions(Exit::Preempted), application.hosts()),
        (0, 1, vec!["n1"])
    );
}

#[test]
fn an_executor_is_granted_only_once_its_victims_have_left() {
    let mut application = Application::new(1);
    for id in 10..14 {
        place(&mut application.cluster, &request(id, 4, 0).with_class(Class::Opportunistic))
            .unwrap();
    }
    for _ in 0..2 {
        assert_eq!(
            (
                application.grant().len(),
                application.hosts().len(),
                application.cluster.jobs().len()
            ),
            (0, 0, 5)
        );
    }
    let victim =
        application.cluster.jobs().find(|job| job.stopping().is_some()).unwrap().request().job();
    application.cluster.release(victim).unwrap();
    application.grant();
    assert_eq!((application.hosts().len(), application.cluster.jobs().len()), (1, 4));
}

#[test]
fn a_manager_ends_only_its_own_jobs_and_notices_those_that_others_release() {
    let mut application = Application::new(1);
    place(&mut application.cluster, &request(7, 1, 0)).unwrap();
    application.grant();
    let Application { cluster, executors, manager } = &mut application;
    assert!(manager.end(executors, cluster, JobId::new(7), Exit::Failed).is_err());
    assert!(cluster.job(JobId::new(7)).is_some());

    cluster.release(JobId::new(0)).unwrap();
    application.grant();
    let live: Vec<_> =
        application.executors.live().map(|executor| executor.id().number()).collect();
    assert_eq!((live, application.cluster.jobs().len()), (vec![2], 2));
}
