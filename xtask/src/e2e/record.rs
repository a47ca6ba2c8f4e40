//! A live run is recorded, by recorders that are killed and stopped on the way, and the record is replayed.

use std::collections::{BTreeMap, VecDeque};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::control_plane::ControlPlane;
use super::objects::{ALL_PODS, name_of, node_of};
use super::process::{Process, wait_for};
use super::replay::{JOB_COUNT, Job, MACHINE, add_nodes, offline};
use crate::cargo;

/// It plays the kubelet.
struct Run {
    jobs: BTreeMap<String, Job>,
    /// Oldest first.
    running: VecDeque<String>,
    /// Each job's node, and the time of what let it start.
    starts: BTreeMap<String, (String, Timestamp)>,
}

fn start_recorder(plane: &mut ControlPlane) -> Result<Process> {
    let mut recorder =
        plane.start_allotter("record cluster --kubeconfig=recorder.kubeconfig", &[])?;
    recorder.wait_for_line("recording in ").map(|_| recorder)
}

/// Kubernetes' times are whole seconds, so an end has a second to itself. Returns the one that has just begun.
fn next_second() -> Result<Timestamp> {
    let next = Timestamp::from_second(Timestamp::now().as_second() + 1)?;
    sleep(
        Timestamp::now().duration_until(next).try_into().unwrap_or(Duration::ZERO)
            + Duration::from_millis(10),
    );
    Ok(next)
}

pub(super) fn same_schedule(plane: &mut ControlPlane) -> Result<()> {
    plane.apply("record-role.yaml")?;
    plane.admin.create(
        "/api/v1/namespaces/allotter/serviceaccounts",
        &json!({"metadata": {"name": "recorder"}}),
    )?;
    let binding = json!({
        "metadata": {"name": "recorder"}, "roleRef": {"kind": "ClusterRole", "name": "allotter-record"},
        "subjects": [{"kind": "ServiceAccount", "name": "recorder", "namespace": "allotter"}],
    });
    plane.admin.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding)?;
    plane.sign_in("recorder")?;
    // The manifest's own pods would be recorded too.
    plane.admin.patch(
        "/apis/apps/v1/namespaces/allotter/deployments/allotter",
        &json!({"spec": {"replicas": 0}}),
    )?;
    wait_for("the manifest's pods to go", || {
        Ok(plane.admin.list("/api/v1/pods")?.is_empty().then_some(()))
    })?;
    add_nodes(plane)?;
    let (scheduler, mut recorder) =
        (plane.scheduler("--queue=greedy")?, Some(start_recorder(plane)?));

    let mut run = Run { jobs: BTreeMap::new(), running: VecDeque::new(), starts: BTreeMap::new() };
    for number in 0..JOB_COUNT {
        let (job, began) = (Job::nth(number), Timestamp::now());
        let name = job.name.clone();
        plane.admin.submit([job.pod()])?;
        run.jobs.insert(name.clone(), job);
        let created = plane.admin.pod(&name)?["metadata"]["creationTimestamp"]
            .as_str()
            .map_or(Ok(began), str::parse)?;
        run.settle(plane, created)?;
        match number {
            // Pods come, end and are deleted while no recorder runs.
            9 => drop(recorder.take()),
            24 => recorder.take().context("no recorder")?.stop()?,
            19 | 29 => recorder = Some(start_recorder(plane)?),
            _ => {}
        }
        if number % 5 == 1 {
            run.end_oldest(plane, next_second()?)?;
            next_second()?;
        }
    }
    expect_forecast(plane, &run)?;
    // Nothing comes any more, so the ends need not wait for their times.
    let mut time = next_second()?;
    while !run.running.is_empty() {
        time += SignedDuration::from_secs(1);
        run.end_oldest(plane, time)?;
    }
    let rows = || {
        Ok(std::fs::read_to_string(plane.folder.join("cluster/jobs.csv"))?
            .matches(",completed,")
            .count())
    };
    wait_for("every end", || rows().map(|count| (count >= run.jobs.len()).then_some(())))?;
    recorder.context("no recorder")?.stop()?;

    let replayed = offline::<f64>(plane, "cluster", "--queue=greedy --placement=best-fit")?;
    let zero = run.starts.values().map(|(_, time)| *time).min().context("nothing has started")?;
    for own in &replayed {
        let (node, time) = &run.starts[&own.job];
        let is_same = *node == own.node
            && (0.0..1.0).contains(&(own.start_s - zero.duration_until(*time).as_secs_f64() + 0.1));
        ensure!(
            is_same,
            "{} ran on {node} from {time}, and is replayed on {} from {} s after {zero}",
            own.job,
            own.node,
            own.start_s
        );
    }
    scheduler.stop()
}

/// A forecast finds as many jobs running and waiting as there are.
fn expect_forecast(plane: &ControlPlane, run: &Run) -> Result<()> {
    let waiting = run.jobs.len() - run.starts.len();
    ensure!(waiting > 5, "only {waiting} jobs wait, which shows little");
    let words = format!("{} jobs are running and {waiting} jobs are waiting", run.running.len());
    let mut command = Command::new(&plane.allotter);
    command.current_dir(plane.folder.join("cluster")).args([
        "forecast",
        "jobs.csv",
        "--nodes=nodes.csv",
        "--queue=greedy",
    ]);
    wait_for(&words, || {
        next_second()?;
        Ok(cargo::read(&mut command)?.contains(&words).then_some(()))
    })
}

impl Run {
    fn end_oldest(&mut self, plane: &ControlPlane, time: Timestamp) -> Result<()> {
        let name = self.running.pop_front().context("nothing runs")?;
        let state = json!({"terminated": {"exitCode": 0, "finishedAt": time.to_string()}});
        plane.admin.set_status(
            &name,
            &json!({"phase": "Succeeded", "containerStatuses": [{"name": "main", "state": state}]}),
        )?;
        plane.admin.remove(&name)?;
        self.settle(plane, time)
    }

    /// Waits until no pod that waits fits, and has those that were bound start at `time`.
    fn settle(&mut self, plane: &ControlPlane, time: Timestamp) -> Result<()> {
        let pods = wait_for("the binds", || {
            let pods = plane.admin.list(ALL_PODS)?;
            let size = |pod: &Value| {
                self.jobs
                    .get(&name_of(pod))
                    .map_or([0; 3], |job| [job.cpus, job.memory_gib, job.gpus])
            };
            let fits = |pod: &Value| {
                MACHINE.iter().any(|&(name, cpus, gpus)| {
                    let sharing =
                        pods.iter().filter(|other| node_of(other) == Some(name)).chain([pod]);
                    (0..3).all(|kind| {
                        sharing.clone().map(|one| size(one)[kind]).sum::<u32>()
                            <= [cpus, 256, gpus][kind]
                    })
                })
            };
            Ok((!pods.iter().any(|pod| node_of(pod).is_none() && fits(pod))).then(|| pods.clone()))
        })?;
        for (name, node) in pods.iter().filter_map(|pod| Some((name_of(pod), node_of(pod)?))) {
            if !self.starts.contains_key(&name) {
                plane.admin.set_status(&name, &json!({"startTime": time.to_string()}))?;
                self.starts.insert(name.clone(), (node.to_owned(), time));
                self.running.push_back(name);
            }
        }
        Ok(())
    }
}
