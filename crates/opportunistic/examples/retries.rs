//! One job on one node of two cores. A task is added and one is cancelled; one crashes once, and one always.

use std::error::Error;

use opportunistic::late_binding::{Action, Binder, Offers};
use opportunistic::{ContainerId, NodeId, NodeQueue, Resource};

const NODE: NodeId = NodeId::new(0);
const CORE: Resource = Resource::new(0, 1);
const FLAKY: u32 = 1;
const BROKEN: u32 = 2;
const ENDLESS: u32 = 3;

fn main() -> Result<(), Box<dyn Error>> {
    let mut binder = Binder::new(4, 2).with_retries(2);
    let (mut queue, mut offers) = (NodeQueue::new(Resource::new(0, 2), 20), Offers::new());
    let mut ids = (0..).map(|sequence| ContainerId::new(0, sequence));
    let mut has_flaked = false;

    while binder.unfinished() > 0 {
        for container in ids.by_ref().take(binder.wanted() as usize) {
            binder.probe(NODE, container);
            if offers.handle_probe((), container) && queue.enqueue(container, CORE).is_err() {
                offers.handle_stopped(container);
            }
        }
        while let Some(container) = queue.poll_start(|_| true) {
            offers.handle_started(container);
        }
        while let Some(action) = offers.poll_action() {
            match action {
                Action::Send { message, .. } => {
                    if let Some(task) = binder.handle_message(NODE, message) {
                        println!("task {task} has finished");
                    }
                }
                Action::Run { task: ENDLESS, .. } => {
                    binder.cancel_task(ENDLESS);
                    let added = binder.add_tasks(1).ok_or("there are too many tasks")?;
                    println!("task {ENDLESS} hangs, and is replaced by task {}", added.start);
                }
                Action::Run { task, container, .. } => {
                    queue.release(container)?;
                    if task == BROKEN || (task == FLAKY && !has_flaked) {
                        println!("task {task} crashes");
                        has_flaked |= task == FLAKY;
                        offers.handle_failed(container);
                    } else {
                        offers.handle_finished(container);
                    }
                }
                Action::Kill(container) => {
                    println!("the task in container {container} is killed");
                    queue.release(container)?;
                    offers.handle_stopped(container);
                }
                Action::Release(container) => drop(queue.release(container)?),
                _ => {}
            }
        }
        while let Some(task) = binder.poll_failed() {
            println!("task {task} is given up");
        }
        while let Some((_, message)) = binder.poll_message() {
            offers.handle_message((), message);
        }
    }
    Ok(())
}
