//! Two ways onto one `Cluster`, after a node has been retired: an application's executors, and a distributed allocator.

use std::error::Error;

use allotter::executors::{Action, Executors, Exit, Manager, Profile};
use allotter::opportunistic::{Allocator, Application, Ask, AskKey};
use allotter::resource_types::{Dialect, Unit};
use allotter::{Cluster, JobId, NodeSpec, Placement, Ratio, Request, Span};

fn main() -> Result<(), Box<dyn Error>> {
    let schema = allotter::schema().with("disk", Unit::Mebi)?;
    let size = |text| schema.parse(text, Dialect::Kubernetes);
    let mut cluster = Cluster::new(schema.clone());
    for host in ["a", "b", "c", "d"] {
        cluster.add_node(NodeSpec::new(host, size("memory=64Gi,cpu=16,disk=500Gi")?))?;
    }
    cluster.retire_node(cluster.find_node("a").ok_or("it was just added")?.id())?;
    let mut jobs = 0;
    let mut next_job = || {
        jobs += 1;
        JobId::new(jobs)
    };

    // Memory is in bytes here, and so is the least overhead.
    let profile = Profile::new(size("memory=8Gi,cpu=4,disk=50Gi")?)
        .with_overhead(Ratio::percent(10), 384 << 20);
    let mut executors = Executors::new(profile)?.with_host_exclusion(1, Span::HOUR);
    executors.set_target(3);
    let mut manager = Manager::new(Placement::spread());
    while executors.running() < 3 {
        let refusals = manager.grant(&mut executors, &mut cluster, |demand| {
            Request::new(next_job(), demand.size().clone())
        });
        if let Some((_, refusal)) = refusals.first() {
            return Err(refusal.display(&schema, |time| time).to_string().into());
        }
        while let Some(action) = executors.poll_action() {
            match action {
                Action::Launch(new) if new.host() == "b" => {
                    println!("executor {} crashes on b, which is excluded", new.id());
                    manager.end(&mut executors, &mut cluster, *new.container(), Exit::Failed)?;
                }
                Action::Launch(new) => {
                    println!("executor {} runs on {}", new.id(), new.host());
                    executors.handle_launched(new.container());
                }
                Action::Release { container, .. } => {
                    manager.end(&mut executors, &mut cluster, container, Exit::Released)?;
                }
                other => return Err(format!("{other:?}").into()),
            }
        }
    }

    // The cluster's own view has its own ids, so what is placed on it can be queued as it is.
    let (mut application, mut placed) = (Application::new("ada"), Vec::new());
    application.ask(Ask::new(AskKey::default(), size("cpu=1")?, 1).on_host("c", 1).strict());
    Allocator::new(0, 42).heartbeat(&mut application, &cluster.view(), cluster.now(), &mut placed);
    for container in placed {
        cluster.enqueue(Request::new(next_job(), container.size().clone()), container.node())?;
        let node = cluster.node(container.node()).ok_or("it was just used")?;
        println!("the container that must be on c is on {}", node.spec().host());
    }
    Ok(())
}
