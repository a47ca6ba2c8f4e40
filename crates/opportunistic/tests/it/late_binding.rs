//! Jobs and nodes over a network that repeats, reorders and loses messages.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;

use opportunistic::late_binding::{Action, Binder, OfferId, Offers, ToBinder, ToNode};
use opportunistic::{Class, ContainerId, NodeId, NodeQueue};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::{cpu, id, seeded};

const NODES: usize = 3;
const TASKS: [u32; 2] = [3, 2];
const RETRIES: u32 = 1;
const NODE: NodeId = NodeId::new(0);

#[derive(Debug, Clone, Copy)]
enum Message {
    Probe(ContainerId),
    ToNode(ToNode),
    ToBinder(ToBinder),
}

/// A message, with the job and the node that it passes between.
type Packet = (usize, usize, Message);

#[derive(Debug, Clone, Copy)]
enum Event {
    Deliver(Index),
    Lose(Index),
    /// Delivers again any message that was ever sent.
    Replay(Index),
    Finish(Index),
    Crash(Index),
    Evict(Index),
    Add(usize),
    Cancel(usize, Index),
    /// A node offers a job room that it did not probe for.
    Spare(Index, usize),
    Tick,
    Restart(Index),
    DeclareLost(Index),
}

struct Worker {
    queue: NodeQueue,
    offers: Offers<usize>,
}

impl Worker {
    fn new(timeout: u32) -> Self {
        Self { queue: NodeQueue::new(cpu(2), 2), offers: Offers::new().with_timeout(timeout) }
    }
}

#[derive(Default)]
struct World {
    timeout: u32,
    /// `None` once the job has finished.
    binders: Vec<Option<Binder>>,
    workers: Vec<Worker>,
    probes: usize,
    network: Vec<Packet>,
    sent: Vec<Packet>,
    /// The job and task in each container, by node.
    running: BTreeMap<(usize, ContainerId), (usize, u32)>,
    /// Every run to the end, and every end that a binder reported.
    ran: Vec<(usize, u32)>,
    reported: Vec<(usize, u32)>,
    /// Every crash, and every task that a binder gave up.
    crashed: Vec<(usize, u32)>,
    failed: Vec<(usize, u32)>,
    /// Every task that there has been, and those that were cancelled.
    tasks: Vec<(usize, u32)>,
    cancelled: Vec<(usize, u32)>,
    /// The containers whose tasks are being killed, which takes them until the next `Event::Finish`.
    dying: BTreeSet<(usize, ContainerId)>,
}

fn node_id(node: usize) -> NodeId {
    NodeId::new(node.try_into().unwrap())
}

impl World {
    fn new(probes: u32, timeout: u32) -> Self {
        let binder = |tasks| {
            Some(
                Binder::new(tasks, probes)
                    .with_patience(2)
                    .with_timeout(timeout)
                    .with_retries(RETRIES),
            )
        };
        let tasks =
            (0..).zip(TASKS).flat_map(|(job, tasks)| (0..tasks).map(move |task| (job, task)));
        let workers = (0..NODES).map(|_| Worker::new(timeout)).collect();
        let mut world = Self {
            timeout,
            binders: TASKS.map(binder).into(),
            workers,
            tasks: tasks.collect(),
            ..Self::default()
        };
        world.obey();
        world
    }

    fn play(&mut self, event: Event) {
        match event {
            Event::Deliver(index) | Event::Lose(index) if !self.network.is_empty() => {
                let packet = self.network.swap_remove(index.index(self.network.len()));
                if matches!(event, Event::Deliver(_)) {
                    self.deliver(packet);
                }
            }
            Event::Replay(index) => self.deliver(*index.get(&self.sent)),
            Event::Finish(index) | Event::Crash(index) if !self.running.is_empty() => {
                let &(node, container) = *index.get(&self.running.keys().collect::<Vec<_>>());
                if matches!(event, Event::Finish(_)) {
                    self.finish(node, container);
                } else {
                    self.crash(node, container);
                }
            }
            Event::Add(job) => {
                let added = self.binders[job].as_mut().and_then(|binder| binder.add_tasks(1));
                self.tasks.extend(added.into_iter().flatten().map(|task| (job, task)));
            }
            Event::Cancel(job, index) => {
                let task = (job, index.index(6).try_into().unwrap());
                let is_open = self.tasks.contains(&task) && !self.ended().contains(&task);
                let binder = self.binders[job].as_mut();
                assert_eq!(binder.is_some_and(|binder| binder.cancel_task(task.1)), is_open);
                self.cancelled.extend(is_open.then_some(task));
            }
            Event::Evict(index) => {
                let node = index.index(NODES);
                let Worker { queue, offers } = &mut self.workers[node];
                let residents: Vec<_> =
                    queue.containers().map(opportunistic::Resident::id).collect();
                if let Some(&container) = residents.get(index.index(1000) % 4) {
                    queue.release(container).unwrap();
                    offers.handle_stopped(container);
                    self.running.remove(&(node, container));
                    self.dying.remove(&(node, container));
                }
            }
            Event::Spare(index, job) => {
                self.probes += 1;
                let (Worker { queue, offers }, container) =
                    (&mut self.workers[index.index(NODES)], id(self.probes as u64));
                if queue.adopt(container, cpu(1), Class::Opportunistic).is_ok() {
                    offers.handle_spare(job, container);
                }
            }
            Event::Tick => {
                self.binders.iter_mut().flatten().for_each(Binder::tick);
                self.workers.iter_mut().for_each(|worker| worker.offers.tick());
            }
            Event::Restart(index) => {
                self.workers[index.index(NODES)] = Worker::new(self.timeout);
                self.running.retain(|&(node, _), _| node != index.index(NODES));
                self.dying.retain(|&(node, _)| node != index.index(NODES));
            }
            Event::DeclareLost(index) => {
                for binder in self.binders.iter_mut().flatten() {
                    binder.handle_node_lost(node_id(index.index(NODES)));
                }
            }
            _ => {}
        }
        self.obey();
    }

    fn finish(&mut self, node: usize, container: ContainerId) {
        let (Worker { queue, offers }, task) =
            (&mut self.workers[node], self.running.remove(&(node, container)));
        queue.release(container).unwrap();
        if self.dying.remove(&(node, container)) {
            offers.handle_stopped(container);
        } else {
            self.ran.extend(task);
            offers.handle_finished(container);
        }
    }

    fn crash(&mut self, node: usize, container: ContainerId) {
        self.crashed.extend(self.running.remove(&(node, container)));
        self.dying.remove(&(node, container));
        self.workers[node].queue.release(container).unwrap();
        self.workers[node].offers.handle_failed(container);
    }

    /// Each task as often as it has been reported finished or failed, or was cancelled.
    fn ended(&self) -> Vec<(usize, u32)> {
        sorted([&self.reported[..], &self.failed, &self.cancelled].concat())
    }

    fn crashes(&self, task: (usize, u32)) -> u32 {
        self.crashed.iter().map(|&other| u32::from(other == task)).sum()
    }

    fn send(&mut self, packet: Packet) {
        self.network.push(packet);
        self.sent.push(packet);
    }

    fn deliver(&mut self, (job, node, message): Packet) {
        let Worker { queue, offers } = &mut self.workers[node];
        match (message, &mut self.binders[job]) {
            (Message::Probe(container), _) => {
                if offers.handle_probe(job, container) && queue.enqueue(container, cpu(1)).is_err()
                {
                    offers.handle_stopped(container);
                }
            }
            (Message::ToNode(message), _) => offers.handle_message(job, message),
            (Message::ToBinder(message), Some(binder)) => {
                let finished = binder.handle_message(node_id(node), message);
                self.reported.extend(finished.map(|task| (job, task)));
            }
            (Message::ToBinder(message), None) => {
                if let Some(answer) = message.dismissal() {
                    self.send((job, node, Message::ToNode(answer)));
                }
            }
        }
    }

    fn obey(&mut self) {
        for job in 0..TASKS.len() {
            let Some(mut binder) = self.binders[job].take() else { continue };
            while let Some((node, message)) = binder.poll_message() {
                self.send((job, node.index(), Message::ToNode(message)));
            }
            self.failed.extend(iter::from_fn(|| binder.poll_failed()).map(|task| (job, task)));
            for _ in 0..binder.wanted() {
                self.probes += 1;
                let (node, container) = (self.probes % NODES, id(self.probes as u64));
                binder.probe(node_id(node), container);
                self.send((job, node, Message::Probe(container)));
            }
            self.binders[job] = Some(binder).filter(|binder| binder.unfinished() > 0);
        }
        for node in 0..NODES {
            loop {
                let Worker { queue, offers } = &mut self.workers[node];
                while let Some(container) = queue.poll_start(|_| true) {
                    offers.handle_started(container);
                }
                match offers.poll_action() {
                    Some(Action::Send { job, message, .. }) => {
                        self.send((job, node, Message::ToBinder(message)));
                    }
                    Some(Action::Run { job, task, container, .. }) => {
                        assert_eq!(self.running.insert((node, container), (job, task)), None);
                    }
                    Some(Action::Release(container)) => {
                        assert!(!self.running.contains_key(&(node, container)));
                        queue.release(container).unwrap();
                    }
                    Some(Action::Kill(container)) => {
                        assert!(self.running.contains_key(&(node, container)));
                        assert!(self.dying.insert((node, container)));
                    }
                    _ => break,
                }
            }
        }
    }

    /// Runs without faults until every job has finished and every node is empty.
    fn settle(&mut self) {
        for round in 0..1000 {
            for packet in std::mem::take(&mut self.network) {
                self.deliver(packet);
                self.obey();
            }
            while let Some(&(node, container)) = self.running.keys().next() {
                self.finish(node, container);
                self.obey();
            }
            if self.network.is_empty() {
                let is_idle = |worker: &Worker| worker.queue.is_empty() && worker.offers.is_empty();
                if self.binders.iter().all(Option::is_none) && self.workers.iter().all(is_idle) {
                    return;
                }
            }
            // Full queues refuse probe after probe, so the network need not fall silent before a tick.
            if self.network.is_empty() || round % 8 == 7 {
                self.play(Event::Tick);
            }
        }
        panic!("a task is stuck, or a container has leaked");
    }
}

fn sorted(mut tasks: Vec<(usize, u32)>) -> Vec<(usize, u32)> {
    tasks.sort_unstable();
    tasks
}

fn network_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        12 => any::<Index>().prop_map(Event::Deliver),
        2 => any::<Index>().prop_map(Event::Lose),
        8 => any::<Index>().prop_map(Event::Replay),
        2 => any::<Index>().prop_map(Event::Finish),
        2 => any::<Index>().prop_map(Event::Crash),
        1 => any::<Index>().prop_map(Event::Evict),
        1 => prop_oneof![
            (0..TASKS.len()).prop_map(Event::Add),
            (0..TASKS.len(), any::<Index>()).prop_map(|(job, index)| Event::Cancel(job, index)),
        ],
        1 => (any::<Index>(), 0..TASKS.len()).prop_map(|(index, job)| Event::Spare(index, job)),
        1 => Just(Event::Tick),
    ]
}

fn any_event() -> impl Strategy<Value = Event> {
    prop_oneof![
        40 => network_event(),
        4 => Just(Event::Tick),
        1 => any::<Index>().prop_map(Event::Restart),
        1 => any::<Index>().prop_map(Event::DeclareLost),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..seeded() })]

    #[test]
    fn each_task_runs_once_whatever_the_network_does(events in vec(network_event(), 0..400), probes in 1..4_u32) {
        let mut world = World::new(probes, u32::MAX);
        for event in events {
            world.play(event);
            let mut runs: Vec<_> = world.running.values().chain(&world.ran).collect();
            runs.sort_unstable();
            prop_assert!(runs.is_sorted_by(|a, b| a < b), "a task runs twice: {runs:?}");
        }
        world.settle();
        prop_assert_eq!(world.ended(), sorted(world.tasks.clone()));
        for &task in world.tasks.iter().filter(|task| !world.cancelled.contains(task)) {
            prop_assert_eq!(world.reported.contains(&task), world.ran.contains(&task));
            prop_assert_eq!(world.failed.contains(&task), world.crashes(task) > RETRIES);
            prop_assert!(world.crashes(task) <= RETRIES + 1);
        }
    }

    #[test]
    fn each_task_is_reported_once_despite_timeouts_and_restarts(events in vec(any_event(), 0..400), timeout in 1..4_u32) {
        let mut world = World::new(2, timeout);
        for event in events {
            world.play(event);
            prop_assert!(world.reported.iter().all(|task| world.ran.contains(task)));
            prop_assert!(world.failed.iter().all(|&task| world.crashes(task) > RETRIES));
        }
        world.settle();
        prop_assert_eq!(world.ended(), sorted(world.tasks.clone()));
    }
}

/// The ticks, from 1, at which `tick` had something to say, and what that was.
fn timetable<T: std::fmt::Debug>(ticks: u32, mut tick: impl FnMut() -> Vec<T>) -> String {
    let said = (1..=ticks).map(|number| (number, tick())).filter(|(_, said)| !said.is_empty());
    said.map(|(number, said)| format!("{number}: {said:?}")).collect::<Vec<_>>().join("\n")
}

#[test]
fn patience_doubles_until_an_offer_comes() {
    let mut binder = Binder::new(1, 1).with_patience(2);
    let mut withdrawn = Vec::new();
    for tick in 1..=20 {
        if binder.wanted() > 0 {
            binder.probe(NODE, id(tick));
        }
        binder.tick();
        withdrawn.extend(binder.poll_message().map(|_| tick));
        if tick == 17 {
            let offer = OfferId::new(id(0), 1);
            binder.handle_message(NODE, ToBinder::Offer(offer));
            binder.handle_message(NODE, ToBinder::Stopped(offer));
            assert_eq!(binder.poll_message(), Some((NODE, ToNode::Bind(offer, 0))));
        }
    }
    assert_eq!(withdrawn, [3, 8, 17, 20]);
}

#[test]
fn withdrawing_one_probe_does_not_prolong_the_others() {
    let mut binder = Binder::new(2, 2).with_patience(4);
    let withdrawn = (1..=9).filter(|&tick| {
        if tick <= 4 {
            binder.probe(NODE, id(tick));
        }
        binder.tick();
        binder.poll_message().is_some()
    });
    assert!(withdrawn.eq(5..=8));
}

#[test]
fn a_task_stays_bound_while_its_node_answers() {
    let (mut binder, offer) = (Binder::new(1, 2).with_timeout(2), OfferId::new(id(0), 1));
    binder.handle_message(NODE, ToBinder::Offer(offer));
    for _ in 0..10 {
        binder.tick();
        binder.handle_message(NODE, ToBinder::Running(offer));
    }
    let wanted = [(); 4].map(|()| {
        binder.tick();
        binder.wanted()
    });
    assert_eq!(wanted, [0, 0, 0, 2]);
    assert_eq!(iter::from_fn(|| binder.poll_message()).count(), 3);
}

#[test]
fn an_offer_that_crosses_its_cancellation_gets_no_task() {
    let mut binder = Binder::new(1, 2).with_timeout(2);
    let [first, second] = [0, 1].map(|sequence| OfferId::new(id(sequence), sequence));
    binder.probe(NODE, id(0));
    binder.probe(NODE, id(1));
    for message in [ToBinder::Offer(first), ToBinder::Stopped(first), ToBinder::Offer(second)] {
        binder.handle_message(NODE, message);
    }
    let sent = iter::from_fn(|| binder.poll_message()).map(|(_, message)| message);
    assert!(sent.eq([ToNode::Bind(first, 0), ToNode::Cancel(id(1)), ToNode::Cancel(id(1))]));

    (0..3).for_each(|_| binder.tick());
    binder.handle_message(NODE, ToBinder::Offer(second));
    assert_eq!(binder.unbound(), 0, "the cancellation is forgotten after the timeout");
}

#[test]
fn a_lost_node_gives_back_its_own_tasks_and_probes() {
    let (mut binder, other) = (Binder::new(3, 2), NodeId::new(1));
    for node in [NODE, other] {
        binder.probe(node, id(1));
        binder.handle_message(node, ToBinder::Offer(OfferId::new(id(0), 1)));
    }
    assert_eq!((binder.unbound(), binder.wanted()), (1, 0));
    binder.handle_node_lost(other);
    assert_eq!((binder.unbound(), binder.wanted()), (2, 3));
}

#[test]
fn a_node_repeats_itself_and_then_gives_up_on_a_silent_job() {
    let mut offers = Offers::new().with_timeout(2);
    for container in [id(0), id(1)] {
        assert!(offers.handle_probe("job", container) && !offers.handle_probe("job", container));
        offers.handle_started(container);
    }
    offers.handle_message("job", ToNode::Bind(OfferId::new(id(1), 2), 7));
    offers.handle_finished(id(1));
    assert_eq!((iter::from_fn(|| offers.poll_action()).count(), offers.len()), (4, 2));
    insta::assert_snapshot!(timetable(6, || {
        offers.tick();
        iter::from_fn(|| offers.poll_action()).collect()
    }));
    assert!(offers.is_empty());
}

#[test]
fn by_default_a_task_that_always_crashes_runs_four_times() {
    let mut binder = Binder::new(1, 2);
    let runs = (1..100).take_while(|&serial| {
        let offer = OfferId::new(id(serial), serial);
        binder.handle_message(NODE, ToBinder::Offer(offer));
        let is_bound = binder.unfinished() > 0;
        binder.handle_message(NODE, ToBinder::Failed(offer, 0));
        is_bound
    });
    assert_eq!(runs.count(), 4);
    assert_eq!([binder.poll_failed(), binder.poll_failed()], [Some(0), None]);
    assert_eq!(binder.wanted(), 0);
}

#[test]
fn a_cancelled_task_is_unfinished_until_its_node_has_killed_it() {
    let (mut binder, mut offers) = (Binder::new(1, 2), Offers::new());
    let offer = OfferId::new(id(0), 1);
    offers.handle_spare("job", id(0));
    binder.handle_message(NODE, ToBinder::Offer(offer));
    offers.handle_message("job", binder.poll_message().unwrap().1);
    assert!(binder.cancel_task(0) && !binder.cancel_task(0));

    // The first kill is lost.
    assert_eq!(binder.poll_message(), Some((NODE, ToNode::Kill(offer))));
    (0..2).for_each(|_| binder.tick());
    offers.handle_message("job", binder.poll_message().unwrap().1);
    assert_eq!(iter::from_fn(|| offers.poll_action()).last(), Some(Action::Kill(id(0))));
    assert_eq!((binder.unfinished(), binder.wanted()), (1, 0));

    offers.handle_stopped(id(0));
    let Some(Action::Send { message, .. }) = offers.poll_action() else {
        panic!("it says nothing")
    };
    assert_eq!((binder.handle_message(NODE, message), binder.unfinished()), (None, 0));
}

#[test]
fn task_numbers_do_not_wrap() {
    let mut binder = Binder::new(u32::MAX - 1, 1);
    assert_eq!([binder.add_tasks(2), binder.add_tasks(1)], [None, Some(u32::MAX - 1..u32::MAX)]);
    assert_eq!(binder.unfinished(), u32::MAX);
}
