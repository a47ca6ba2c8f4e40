//! Three jobs and six nodes, each a thread, joined only by channels that lose messages.
//!
//! Each job has its own allocator, sends signed probes to random nodes, and binds its tasks to those that
//! start first. Nodes check each token and queue what they can. Halfway through, guaranteed work takes
//! over a node. Whatever is refused, evicted or lost is made good, and each task is reported done once.

use std::cell::Cell;
use std::error::Error;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use opportunistic::late_binding::{Action, Binder, Offers, ToBinder, ToNode};
use opportunistic::resource_types::Rounding;
use opportunistic::tokens::Keyring;
use opportunistic::{
    Allocator, Application, Ask, AskKey, Class, Container, ContainerId, NodeId, NodeQueue,
    NodeSpec, Nodes, Resource, Selection, Span, Time,
};

const JOBS: u32 = 3;
const NODES: u32 = 6;
const TASKS_EACH: u32 = 100;
const PROBES_PER_TASK: u32 = 2;
const QUEUE_LIMIT: usize = 8;
const CAPACITY: Resource = Resource::new(4096, 4);
const TASK: Resource = Resource::new(1024, 1);
const TASK_TIME: Duration = Duration::from_millis(20);
const POLL: Duration = Duration::from_millis(1);
const TICK: Duration = Duration::from_millis(10);
const LOSE_ONE_IN: u32 = 50;

/// Container ids carry their job's number, or one of these.
const GUARANTEED_ISSUER: u32 = JOBS;
const FIRST_NODE_ISSUER: u32 = JOBS + 1;

type Failure = Box<dyn Error + Send + Sync>;

enum Mail {
    /// A probe, and how many tasks its job has yet to bind.
    Probe(Box<Container>, u32),
    FromJob(u32, ToNode),
    Guaranteed(ContainerId),
}

/// One thread's channels to the other side.
struct Network<T> {
    peers: Vec<Sender<T>>,
    sent: Cell<u32>,
}

impl<T> Network<T> {
    fn new(peers: &[Sender<T>]) -> Self {
        Self { peers: peers.to_vec(), sent: Cell::new(0) }
    }

    fn send(&self, peer: usize, message: T) {
        self.sent.update(|sent| sent + 1);
        if !self.sent.get().is_multiple_of(LOSE_ONE_IN) {
            // A job that has finished no longer listens, which is one more way to lose a message.
            self.peers[peer].send(message).ok();
        }
    }
}

/// The shared clock; the library itself reads none.
fn now(epoch: Instant) -> Time {
    Span::from_duration(epoch.elapsed(), Rounding::Down).map_or(Time::MAX, |span| Time::ZERO + span)
}

/// Whether a tick is due. If so, the next interval begins.
fn is_tick_due(last: &mut Instant) -> bool {
    let is_due = last.elapsed() >= TICK;
    if is_due {
        *last = Instant::now();
    }
    is_due
}

/// Runs until every sender to it has gone.
fn run_node(
    number: u32,
    mut queue: NodeQueue,
    inbox: &Receiver<Mail>,
    jobs: &Network<(NodeId, ToBinder)>,
    epoch: Instant,
) -> Result<(), Failure> {
    let mut offers = Offers::new().with_timeout(10);
    let mut own_ids = (0..).map(|sequence| ContainerId::new(FIRST_NODE_ISSUER + number, sequence));
    let (mut running, mut last_tick) = (Vec::<(ContainerId, Instant)>::new(), epoch);
    loop {
        let mut spare = None;
        match inbox.recv_timeout(POLL) {
            Ok(Mail::Probe(container, unbound)) => {
                let token = container.token().ok_or("the allocators sign every container")?;
                let (id, job) = (container.id(), container.id().issuer());
                if offers.handle_probe(job, id) {
                    match queue.enqueue_token(token.as_bytes(), now(epoch)) {
                        Ok(_) => spare = Some((job, unbound.saturating_sub(1))),
                        Err(_) => offers.handle_stopped(id),
                    }
                }
            }
            Ok(Mail::FromJob(job, message)) => offers.handle_message(job, message),
            Ok(Mail::Guaranteed(id)) => {
                for &victim in &queue.preempt(id, CAPACITY, |_| true)? {
                    running.retain(|&(id, _)| id != victim);
                    queue.release(victim)?;
                    offers.handle_stopped(victim);
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        for (id, _) in running.extract_if(.., |(_, started)| started.elapsed() >= TASK_TIME) {
            queue.release(id)?;
            offers.handle_finished(id);
        }
        if is_tick_due(&mut last_tick) {
            offers.tick();
        }
        while let Some(action) = offers.poll_action() {
            match action {
                Action::Send { job, message, .. } => {
                    jobs.send(job as usize, (NodeId::new(number), message));
                }
                Action::Run { container, .. } => running.push((container, Instant::now())),
                Action::Release(container) => drop(queue.release(container)?),
                _ => {}
            }
        }
        while let Some(id) = queue.poll_start(|_| true) {
            offers.handle_started(id);
            if id.issuer() == GUARANTEED_ISSUER {
                running.push((id, Instant::now()));
            }
        }
        // Room that nothing waits for is offered to the job that has just probed.
        if let Some((job, tasks)) = spare {
            for id in own_ids.by_ref().take(tasks as usize) {
                if queue.queue_len() > 0 || queue.adopt(id, TASK, Class::Opportunistic).is_err() {
                    break;
                }
                offers.handle_spare(job, id);
            }
        }
    }
}

/// Runs until the job's tasks are done.
fn run_job(
    mut allocator: Allocator,
    view: &Nodes,
    inbox: &Receiver<(NodeId, ToBinder)>,
    nodes: &Network<Mail>,
    epoch: Instant,
) {
    let (job, mut binder) = (allocator.issuer(), Binder::new(TASKS_EACH, PROBES_PER_TASK));
    let (mut application, mut probes) = (Application::new("ada"), Vec::new());
    let (mut done, mut last_tick) = (Vec::new(), epoch);
    while binder.unfinished() > 0 {
        application.ask(Ask::new(AskKey::default(), TASK, binder.wanted()));
        allocator.heartbeat(&mut application, view, now(epoch), &mut probes);
        for probe in probes.drain(..) {
            binder.probe(probe.node(), probe.id());
            nodes.send(probe.node().index(), Mail::Probe(probe.into(), binder.unbound()));
        }
        thread::sleep(POLL);
        for (node, message) in inbox.try_iter() {
            done.extend(binder.handle_message(node, message));
        }
        if is_tick_due(&mut last_tick) {
            binder.tick();
        }
        while let Some((node, message)) = binder.poll_message() {
            nodes.send(node.index(), Mail::FromJob(job, message));
        }
    }
    done.sort_unstable();
    assert!(done.into_iter().eq(0..TASKS_EACH), "each task is reported once");
    let lost = nodes.sent.get() / LOSE_ONE_IN;
    println!("job {job}: {TASKS_EACH} tasks done, although {lost} of its messages were lost");
}

fn main() -> Result<(), Failure> {
    let keys = Keyring::new(1, b"a real secret is 32 random bytes")?;
    let view: Nodes =
        (0..NODES).map(|index| NodeSpec::new(format!("n{index}"), CAPACITY)).collect();
    let (to_nodes, node_inboxes): (Vec<_>, Vec<_>) = (0..NODES).map(|_| mpsc::channel()).unzip();
    let (to_jobs, job_inboxes): (Vec<_>, Vec<_>) = (0..JOBS).map(|_| mpsc::channel()).unzip();
    let epoch = Instant::now();

    let mut threads = Vec::new();
    for ((number, node), inbox) in (0..).zip(view.iter()).zip(node_inboxes) {
        let mut queue = NodeQueue::new(CAPACITY, QUEUE_LIMIT);
        queue.require_tokens(node.host(), keys.clone());
        let jobs = Network::new(&to_jobs);
        threads.push(thread::spawn(move || run_node(number, queue, &inbox, &jobs, epoch)));
    }
    for (issuer, inbox) in (0..).zip(job_inboxes) {
        let allocator = Allocator::new(issuer, 42)
            .with_selection(Selection::Random)
            .with_tokens(keys.clone(), Span::MINUTE);
        let (view, nodes) = (view.clone(), Network::new(&to_nodes));
        threads.push(thread::spawn(move || {
            run_job(allocator, &view, &inbox, &nodes, epoch);
            Ok(())
        }));
    }

    thread::sleep(6 * TASK_TIME);
    to_nodes[0].send(Mail::Guaranteed(ContainerId::new(GUARANTEED_ISSUER, 0)))?;
    drop((to_nodes, to_jobs));
    for thread in threads {
        thread.join().map_err(|_| "a thread panicked")??;
    }
    println!("{} tasks on {NODES} nodes in {:.0?}", JOBS * TASKS_EACH, epoch.elapsed());
    Ok(())
}
