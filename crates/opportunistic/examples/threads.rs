//! Three allocators and six nodes, each a thread, joined only by channels.
//!
//! Allocators place tasks from their own views and never hear of one another. Nodes check each token,
//! queue what they can, and report their load. Halfway through, guaranteed work takes over a node.
//! Whatever is refused or evicted is asked for again, so every task is done exactly once.

use std::error::Error;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use opportunistic::resource_types::Rounding;
use opportunistic::tokens::Keyring;
use opportunistic::{
    Allocator, Application, Ask, AskKey, Container, ContainerId, NodeId, NodeQueue, NodeSpec,
    Nodes, Resource, Selection, Span, Time,
};

const ALLOCATORS: u32 = 3;
const NODES: u32 = 6;
const TASKS_EACH: u32 = 100;
const QUEUE_LIMIT: usize = 4;
const CAPACITY: Resource = Resource::new(4096, 4);
const TASK: Resource = Resource::new(1024, 1);
const TASK_TIME: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_millis(2);

type Failure = Box<dyn Error + Send + Sync>;

enum ToNode {
    Queue(Box<Container>),
    Guaranteed(ContainerId),
}

#[derive(Clone, Copy)]
enum ToAllocator {
    Load { node: NodeId, queued: usize, all: usize },
    Done,
    Refused,
    Evicted,
}

/// The shared clock; the library itself reads none.
fn now(epoch: Instant) -> Time {
    Span::from_duration(epoch.elapsed(), Rounding::Down).map_or(Time::MAX, |span| Time::ZERO + span)
}

/// Runs until every sender to it has gone.
fn run_node(
    node: NodeId,
    mut queue: NodeQueue,
    inbox: &Receiver<ToNode>,
    allocators: &[Sender<ToAllocator>],
    epoch: Instant,
) -> Result<(), Failure> {
    // An allocator that has finished no longer listens, and guaranteed work has none.
    let tell = |issuer: u32, message| allocators.get(issuer as usize).map(|to| to.send(message));
    let mut running: Vec<(ContainerId, Instant)> = Vec::new();
    loop {
        match inbox.recv_timeout(TICK) {
            Ok(ToNode::Queue(container)) => {
                let token = container.token().ok_or("the allocators sign every container")?;
                if queue.enqueue_token(token.as_bytes(), now(epoch)).is_err() {
                    tell(container.id().issuer(), ToAllocator::Refused);
                }
            }
            Ok(ToNode::Guaranteed(id)) => {
                for &victim in &queue.preempt(id, CAPACITY, |_| true)? {
                    running.retain(|&(id, _)| id != victim);
                    queue.release(victim)?;
                    tell(victim.issuer(), ToAllocator::Evicted);
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
        for (id, _) in running.extract_if(.., |(_, started)| started.elapsed() >= TASK_TIME) {
            queue.release(id)?;
            tell(id.issuer(), ToAllocator::Done);
        }
        while let Some(id) = queue.poll_start(|_| true) {
            running.push((id, Instant::now()));
        }
        let (queued, all) = (queue.queue_len(), queue.len());
        for issuer in 0..ALLOCATORS {
            tell(issuer, ToAllocator::Load { node, queued, all });
        }
    }
}

/// Runs until its application's tasks are done.
fn run_allocator(
    mut allocator: Allocator,
    mut view: Nodes,
    inbox: &Receiver<ToAllocator>,
    nodes: &[Sender<ToNode>],
    epoch: Instant,
) -> Result<(), Failure> {
    let (mut application, mut containers) = (Application::new("ada"), Vec::new());
    let (mut sent, mut done, mut refused, mut evicted) = (0, 0, 0, 0);
    while done < TASKS_EACH {
        application.ask(Ask::new(AskKey::default(), TASK, TASKS_EACH + refused + evicted - sent));
        allocator.heartbeat(&mut application, &view, now(epoch), &mut containers);
        for container in containers.drain(..) {
            nodes[container.node().index()].send(ToNode::Queue(container.into()))?;
            sent += 1;
        }
        thread::sleep(TICK);
        for message in [inbox.recv()?].into_iter().chain(inbox.try_iter()) {
            match message {
                ToAllocator::Load { node, queued, all } => view.report_load(node, queued, all)?,
                ToAllocator::Done => done += 1,
                ToAllocator::Refused => refused += 1,
                ToAllocator::Evicted => evicted += 1,
            }
        }
    }
    let issuer = allocator.issuer();
    println!("allocator {issuer}: {done} tasks done, {refused} refused, {evicted} evicted");
    Ok(())
}

fn main() -> Result<(), Failure> {
    let keys = Keyring::new(1, b"a real secret is 32 random bytes")?;
    let spec = |index| NodeSpec::new(format!("n{index}"), CAPACITY).with_queue_limit(QUEUE_LIMIT);
    let view: Nodes = (0..NODES).map(spec).collect();
    let (to_nodes, node_inboxes): (Vec<_>, Vec<_>) = (0..NODES).map(|_| mpsc::channel()).unzip();
    let (to_allocators, inboxes): (Vec<_>, Vec<_>) =
        (0..ALLOCATORS).map(|_| mpsc::channel()).unzip();
    let epoch = Instant::now();

    let mut threads = Vec::new();
    for (node, inbox) in view.iter().zip(node_inboxes) {
        let mut queue = NodeQueue::new(CAPACITY, QUEUE_LIMIT);
        queue.require_tokens(node.host(), keys.clone());
        let (node, allocators) = (node.id(), to_allocators.clone());
        threads.push(thread::spawn(move || run_node(node, queue, &inbox, &allocators, epoch)));
    }
    for (issuer, inbox) in (0..).zip(inboxes) {
        let allocator = Allocator::new(issuer, 42)
            .with_selection(Selection::LeastLoaded { samples: 2 })
            .with_tokens(keys.clone(), Span::MINUTE);
        let (view, nodes) = (view.clone(), to_nodes.clone());
        threads.push(thread::spawn(move || run_allocator(allocator, view, &inbox, &nodes, epoch)));
    }

    thread::sleep(6 * TASK_TIME);
    to_nodes[0].send(ToNode::Guaranteed(ContainerId::new(ALLOCATORS, 0)))?;
    drop((to_nodes, to_allocators));
    for thread in threads {
        thread.join().map_err(|_| "a thread panicked")??;
    }
    println!("{} tasks on {NODES} nodes in {:.0?}", ALLOCATORS * TASKS_EACH, epoch.elapsed());
    Ok(())
}
