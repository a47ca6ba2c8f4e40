//! A target that follows the backlog.

use std::collections::BTreeMap;
use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use resource_types::{Ratio, Span, Time};

use super::{EXECUTOR, grant, orders, second, seeded};
use crate::executors::{Action, ExecutorId, Executors, Exit, Profile, ReleaseCause, Scaling};

const SLOTS: u32 = 2;
const FIRST_WAIT: u32 = 2;
const INTERVAL: u32 = 3;
const IDLE: u32 = 5;

fn scaled(scaling: Scaling) -> Executors {
    Executors::new(Profile::new(EXECUTOR).with_task_slots(SLOTS).with_scaling(scaling)).unwrap()
}

#[test]
fn the_target_doubles_its_step_and_idle_executors_go() {
    let mut executors = scaled(Scaling::new(1, 100));
    let (mut containers, mut log) = (1.., String::new());
    executors.set_backlog(39);
    while let Some(now) = executors.next_wake() {
        executors.advance(now);
        let released = orders(&mut executors).len();
        for container in containers.by_ref().take(executors.missing() as usize) {
            executors.handle_grants([grant(container)]);
            executors.handle_launched(&container);
        }
        orders(&mut executors);
        let (seconds, target) = (now.as_secs_f64(), executors.target());
        writeln!(log, "{seconds} s: target {target}, {released} released").unwrap();
        if now == second(6) {
            executors.set_backlog(0);
        }
    }
    insta::assert_snapshot!(log, @r"
    0 s: target 1, 0 released
    1 s: target 2, 0 released
    2 s: target 4, 0 released
    3 s: target 8, 0 released
    4 s: target 16, 0 released
    5 s: target 20, 0 released
    6 s: target 20, 0 released
    6 s: target 1, 0 released
    60 s: target 1, 1 released
    61 s: target 1, 1 released
    62 s: target 1, 2 released
    63 s: target 1, 4 released
    64 s: target 1, 8 released
    65 s: target 1, 3 released
    ");
}

#[test]
fn extreme_backlogs_and_times_stay_within_bounds() {
    let mut executors = scaled(
        Scaling::new(0, u32::MAX).with_share(Ratio::whole(9)).with_ramp(Span::ZERO, Span::ZERO),
    );
    executors.set_backlog(u64::MAX);
    (0..40).for_each(|_| executors.advance(executors.next_wake().unwrap()));
    executors.advance(Time::MAX);
    assert_eq!((executors.target(), executors.next_wake()), (u32::MAX, None));

    let mut crossed = scaled(Scaling::new(5, 2));
    crossed.advance(Time::ZERO);
    assert_eq!(crossed.target(), 5);
}

#[derive(Debug, Clone, Copy)]
enum Event {
    Wait(u32),
    Backlog(u32),
    Launch,
    Tasks(Index, u32),
    Lose(Index),
}

/// Looks at everything every second.
#[derive(Default)]
struct Model {
    bounds: (u32, u32),
    percent: u32,
    now: u32,
    target: u32,
    step: u32,
    has_begun: bool,
    pending: u32,
    pending_since: u32,
    /// By executor, whose container has the same number: its tasks, and when that last changed.
    executors: BTreeMap<u64, (u32, u32)>,
    released: Vec<(u32, u64)>,
}

impl Model {
    fn overdue(&self) -> Option<u64> {
        let idle = self
            .executors
            .iter()
            .filter(|&(_, &(tasks, since))| tasks == 0 && since + IDLE <= self.now);
        idle.min_by_key(|&(_, &(_, since))| since).map(|(&id, _)| id)
    }

    fn count(&self) -> u32 {
        self.executors.len().try_into().unwrap()
    }

    fn look(&mut self, is_new_second: bool) {
        self.has_begun |= self.overdue().is_some();
        let tasks = self.pending + self.executors.values().map(|(tasks, _)| tasks).sum::<u32>();
        let (least, most) = self.bounds;
        let needed =
            (least..most).find(|count| count * SLOTS * 100 >= tasks * self.percent).unwrap_or(most);
        let ceiling = if self.has_begun { needed } else { most };
        if self.target > ceiling {
            (self.target, self.step) = (ceiling, 1);
        }
        self.target = self.target.max(least);

        let waited = (self.now - self.pending_since).checked_sub(FIRST_WAIT);
        if is_new_second && self.pending > 0 && waited.is_some_and(|waited| waited % INTERVAL == 0)
        {
            let old = self.target;
            self.target = needed.min(old.max(self.count()) + self.step);
            self.step = if self.target == old + self.step { 2 * self.step } else { 1 };
        }
        while let Some(id) = self.overdue().filter(|_| self.count() > self.target) {
            self.executors.remove(&id);
            self.released.push((self.now, id));
        }
    }

    fn pick(&self, index: Index) -> Option<u64> {
        self.executors.keys().nth(index.index(self.executors.len().max(1))).copied()
    }
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        3 => (1..9_u32).prop_map(Event::Wait),
        1 => prop_oneof![Just(0), 0..60_u32].prop_map(Event::Backlog),
        2 => Just(Event::Launch),
        2 => (any::<Index>(), 0..=SLOTS).prop_map(|(index, tasks)| Event::Tasks(index, tasks)),
        1 => any::<Index>().prop_map(Event::Lose),
    ]
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn waking_when_asked_agrees_with_looking_every_second(
        events in vec(event(), 0..60), least in 0..3_u32, most in 3..25_u32, first in 0..6_u32, percent in 30..=100_u32,
    ) {
        let scaling = Scaling::new(least, most)
            .with_ramp(Span::from_secs(FIRST_WAIT), Span::from_secs(INTERVAL))
            .with_idle_timeout(Span::from_secs(IDLE))
            .with_share(Ratio::percent(percent.into()));
        let (mut executors, mut launched, mut released) = (scaled(scaling), 0, Vec::new());
        let mut model = Model { bounds: (least, most), percent, target: first, step: 1, ..Model::default() };
        executors.set_target(first);
        executors.advance(Time::ZERO);
        model.look(false);

        for event in events {
            match event {
                Event::Wait(seconds) => {
                    for _ in 0..seconds {
                        model.now += 1;
                        model.look(true);
                    }
                }
                Event::Backlog(pending) => {
                    executors.set_backlog(pending.into());
                    model.pending_since = if model.pending == 0 { model.now } else { model.pending_since };
                    model.step = if pending == 0 { 1 } else { model.step };
                    (model.pending, model.has_begun) = (pending, model.has_begun || pending > 0);
                }
                Event::Launch => {
                    if model.count() < model.target {
                        launched += 1;
                        executors.handle_grants([grant(launched)]);
                        executors.handle_launched(&launched);
                        model.executors.insert(launched, (0, model.now));
                    }
                }
                Event::Tasks(index, tasks) => {
                    if let Some(id) = model.pick(index) {
                        executors.set_running_tasks(ExecutorId::new(id), tasks).unwrap();
                        if model.executors[&id].0 != tasks {
                            model.executors.insert(id, (tasks, model.now));
                        }
                        model.has_begun |= tasks > 0;
                    }
                }
                Event::Lose(index) => {
                    if let Some(id) = model.pick(index) {
                        executors.handle_completion(id, Exit::Preempted);
                        model.executors.remove(&id);
                    }
                }
            }
            model.look(false);

            while let Some(now) = executors.next_wake().filter(|&due| due <= second(model.now)) {
                executors.advance(now);
                prop_assert_ne!(executors.next_wake(), Some(now));
                for action in orders(&mut executors) {
                    if let Action::Release { container, cause: ReleaseCause::Idle } = action {
                        released.push((now, container));
                    }
                }
            }
            let expected: Vec<_> = model.released.iter().map(|&(when, id)| (second(when), id)).collect();
            prop_assert_eq!((executors.target(), &released), (model.target, &expected));
            executors.advance(second(model.now));
        }
    }
}
