//! An application with two kinds of executor, on twelve nodes of which two are bad, in simulated time.
//!
//! The workers follow a backlog of tasks that prefer two hosts; one GPU executor runs throughout. Executors
//! crash on `n0` and never start on `n1`, so both hosts are excluded for a while.

use std::collections::BTreeMap;
use std::error::Error;

use opportunistic::executors::{
    Action, ExecutorId, Executors, Exit, Grant, Profile, ProfileId, Scaling,
};
use opportunistic::{
    Allocator, Application, ContainerId, Kind, NodeSpec, Nodes, Resource, Span, Time,
};

const GPU: Kind = Kind::new(2);
const TASK_SLOTS: u32 = 4;
const TASK_TIME: Span = Span::from_secs(20);

fn application() -> Result<Executors<ContainerId>, Box<dyn Error>> {
    let workers = Profile::new(Resource::new(4096, 4))
        .with_required_types([Kind::MEMORY])
        .with_task_slots(TASK_SLOTS)
        .with_scaling(Scaling::new(0, 8).with_idle_timeout(Span::from_secs(30)));
    let mut executors = Executors::new(workers)?
        .with_launch_timeout(Span::from_secs(10))
        .with_failure_window(Span::HOUR)
        .with_host_exclusion(2, Span::from_mins(10));
    let trainer = executors.add_profile(Profile::new(Resource::new(8192, 2).with(GPU, 1)))?;
    executors.pool_mut(trainer).ok_or("it was just added")?.set_target(1);
    Ok(executors)
}

fn main() -> Result<(), Box<dyn Error>> {
    let spec = |index| {
        let gpus = u64::from(index >= 10);
        NodeSpec::new(format!("n{index}"), Resource::new(65_536, 32).with(GPU, gpus)).in_rack("/r0")
    };
    let nodes: Nodes = (0..12).map(spec).collect();
    let (mut allocator, mut asks, mut placed) =
        (Allocator::new(0, 1), Application::new("ada"), Vec::new());
    let mut executors = application()?;
    executors.set_host_count(nodes.len());
    // When each busy worker's tasks end.
    let (mut pending, mut busy) = (100, BTreeMap::<ExecutorId, Time>::new());

    for second in 0..180 {
        let now = Time::ZERO + Span::from_secs(second);
        executors.advance(now);
        busy.retain(|_, end| *end > now);
        let workers =
            executors.live().filter(|each| each.profile() == ProfileId::FIRST && each.is_running());
        for worker in workers.map(opportunistic::executors::Executor::id).collect::<Vec<_>>() {
            if !busy.contains_key(&worker) {
                let tasks = TASK_SLOTS.min(pending);
                pending -= tasks;
                busy.extend((tasks > 0).then_some((worker, now + TASK_TIME)));
                executors.set_running_tasks(worker, tasks)?;
            }
        }
        executors.set_backlog(pending.into());
        executors.prefer_for_tasks([(pending / 4, [("n0", "/r0"), ("n1", "/r0")])]);

        allocator.heartbeat(&mut asks, &nodes, now, &mut placed);
        executors
            .handle_grants(placed.iter().filter_map(|each| Grant::from_container(each, &nodes)));
        while let Some(action) = executors.poll_action() {
            match action {
                Action::Launch(new) => {
                    let (id, profile, host) = (new.id(), new.profile(), new.host());
                    println!("{second:3} s  executor {id} of profile {profile} goes to {host}");
                    match host {
                        "n0" => {
                            executors.handle_completion(*new.container(), Exit::from_yarn(1));
                        }
                        "n1" => {}
                        _ => executors.handle_launched(new.container()),
                    }
                }
                Action::Release { container, cause, .. } => {
                    println!("{second:3} s  container {container} is handed back: {cause:?}");
                    executors.handle_completion(container, Exit::Released);
                }
                Action::GiveUp { failures, .. } => {
                    return Err(format!("{failures} failures").into());
                }
                Action::AllExcluded { .. } => return Err("every host is excluded".into()),
                _ => {}
            }
        }
        while let Some(demand) = executors.poll_demand() {
            demand.apply_to(&mut asks, 0);
        }
    }
    let excluded: Vec<_> = executors.excluded().map(|(host, _)| host).collect();
    println!(
        "{pending} tasks wait, {} executor runs, and {excluded:?} are excluded",
        executors.running()
    );
    Ok(())
}
