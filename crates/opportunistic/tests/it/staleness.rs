//! Many allocators on old reports, in simulated time.

use std::collections::VecDeque;

use opportunistic::{Allocator, Application, LoadReport, NodeId, Selection, Span, Time};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::{LEAST_LOADED, cluster, tasks};

const NODES: u32 = 100;
const ALLOCATORS: u32 = 50;
const SLOTS: usize = 4;
const TASKS_PER_JOB: u32 = 10;
const LOAD: f64 = 0.8;
const MEAN_TASK_MS: f64 = 100.0;

/// How reports come to be old, with the time in milliseconds.
#[derive(Debug, Clone, Copy)]
enum Reports {
    /// All nodes report together, at this interval.
    Together(u32),
    /// Each node reports at this interval, at a moment of its own.
    Staggered(u32),
    /// Nodes report every 10 ms, and each report takes this long to arrive.
    Delayed(u32),
    /// Nodes report only when their load changes, and each report takes this long to arrive.
    OnChange(u32),
}

#[derive(Debug, Clone, Copy)]
struct Experiment {
    /// Jobs come in `bursts` of `seconds` each, with a quiet time between.
    seconds: u32,
    bursts: u32,
    /// How many times longer tasks take on every fourth node.
    slowdown: f64,
}

const USUAL: Experiment = Experiment { seconds: 10, bursts: 1, slowdown: 1.0 };

/// A first-in, first-out queue before some slots. All times are in milliseconds.
#[derive(Clone)]
struct Server {
    slowdown: f64,
    free_at: Vec<f64>,
    /// Each unfinished task's start and end.
    tasks: Vec<(f64, f64)>,
    arrivals: u64,
    /// The load and the arrivals when it was last asked whether they had changed.
    seen: Option<(usize, u64)>,
}

impl Server {
    /// Returns the task's wait.
    fn accept(&mut self, now: f64, length: f64) -> f64 {
        let slot = self.free_at.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
        let start = slot.max(now);
        *slot = start + length * self.slowdown;
        self.tasks.push((start, *slot));
        self.arrivals += 1;
        start - now
    }

    fn has_changed(&mut self, now: u32) -> bool {
        let state = (self.report(now).load(), self.arrivals);
        self.seen.replace(state) != Some(state)
    }

    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "small times")]
    fn report(&mut self, now: u32) -> LoadReport {
        self.tasks.retain(|&(_, end)| end > now.into());
        let queued = self.tasks.iter().filter(|&&(start, _)| start > now.into()).count();
        let each = (MEAN_TASK_MS * self.slowdown) as u64 / self.free_at.len() as u64;
        let ahead = (self.tasks.len() + 1).saturating_sub(self.free_at.len()) as u64;
        LoadReport::new(time(now), queued, self.arrivals)
            .with_load(self.tasks.len())
            .with_wait(Span::from_millis(ahead * each), Span::from_millis(each))
    }
}

fn time(millis: u32) -> Time {
    Time::from_millis(millis.into())
}

impl Experiment {
    /// The mean wait of a task, in milliseconds.
    fn wait(self, selection: Selection, reports: Reports) -> f64 {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut exponential =
            |mean: f64| -mean * ((f64::from(random.next_u32()) + 1.0) / 2_f64.powi(32)).ln();
        let server = |node| Server {
            slowdown: if node % 4 == 0 { self.slowdown } else { 1.0 },
            free_at: vec![0.0; SLOTS],
            tasks: Vec::new(),
            arrivals: 0,
            seen: None,
        };
        let mut servers: Vec<_> = (0..NODES).map(server).collect();
        let speed: f64 = servers.iter().map(|server| SLOTS as f64 / server.slowdown).sum();
        let gap = f64::from(TASKS_PER_JOB) * MEAN_TASK_MS / (LOAD * speed);
        let allocator = |issuer| Allocator::new(issuer, 1).with_selection(selection);
        let mut allocators: VecDeque<_> = (0..ALLOCATORS).map(allocator).collect();
        let (mut view, mut in_flight) = (cluster(servers.len(), 10), VecDeque::new());
        let (mut application, mut containers) = (Application::new("ada"), Vec::new());
        let (mut next_job, mut waited, mut count) = (0.0_f64, 0.0, 0.0);

        // Nodes that report only changes are silent in a quiet hour, so that can be skipped.
        let is_silent = matches!(reports, Reports::OnChange(_));
        let (busy, period) =
            (self.seconds * 1000, if is_silent { 3_600_000 } else { self.seconds * 5000 });
        let played = |burst| if is_silent || burst + 1 == self.bursts { busy } else { period };
        for now in (0..self.bursts).flat_map(|burst| burst * period..burst * period + played(burst))
        {
            for (node, server) in (0..).zip(&mut servers) {
                let (is_due, delay) = match reports {
                    Reports::Together(interval) => (now % interval == 0, 0),
                    Reports::Staggered(interval) => (now % interval == node * interval / NODES, 0),
                    Reports::Delayed(delay) => (now % 10 == node % 10, delay),
                    Reports::OnChange(delay) => (server.has_changed(now), delay),
                };
                if is_due {
                    in_flight.push_back((now + delay, NodeId::new(node), server.report(now)));
                }
            }
            while let Some((_, node, report)) = in_flight.pop_front_if(|(due, ..)| *due <= now) {
                view.update(node, &report).unwrap();
            }
            if let Reports::OnChange(delay) = reports {
                view.confirm(time(now.saturating_sub(delay)));
            }
            next_job = next_job.max(now.into());
            while now % period < busy && next_job < f64::from(now + 1) {
                application.ask(tasks(TASKS_PER_JOB));
                allocators.rotate_left(1);
                allocators[0].heartbeat(&mut application, &view, time(now), &mut containers);
                for container in &containers {
                    let server = &mut servers[container.node().index()];
                    waited += server.accept(next_job, exponential(MEAN_TASK_MS));
                    count += 1.0;
                }
                next_job += exponential(gap);
            }
        }
        waited / count
    }
}

const MODELS: [fn(u32) -> Reports; 4] =
    [Reports::Together, Reports::Staggered, Reports::Delayed, Reports::OnChange];

/// Checks that least loaded makes tasks wait at most `most` times as long as random, at each of `ages`.
fn assert_against_random(experiment: Experiment, ages: &[u32], most: f64) {
    let random = experiment.wait(Selection::Random, Reports::Together(1000));
    for reports in ages.iter().flat_map(|&age| MODELS.map(|model| model(age))) {
        let ratio = experiment.wait(LEAST_LOADED, reports) / random;
        assert!(ratio <= most, "{ratio} times random with {reports:?}");
    }
}

#[test]
fn least_loaded_is_twice_as_good_as_random_on_new_reports() {
    assert_against_random(Experiment { seconds: 3, ..USUAL }, &[10], 0.5);
}

#[test]
fn least_loaded_is_no_worse_than_random_on_old_reports() {
    assert_against_random(USUAL, &[300, 1000, 3000], 1.05);
}

#[test]
fn a_quiet_spell_does_not_make_old_reports_trusted() {
    assert_against_random(Experiment { seconds: 3, bursts: 4, ..USUAL }, &[1000], 1.05);
}

#[test]
fn the_shortest_wait_beats_the_least_load_when_some_nodes_are_slow() {
    let experiment = Experiment { slowdown: 4.0, ..USUAL };
    for samples in [2, 4] {
        let [by_wait, by_load] =
            [Selection::ShortestWait { samples }, Selection::LeastLoaded { samples }]
                .map(|selection| experiment.wait(selection, Reports::Staggered(100)));
        assert!(by_wait < 0.8 * by_load, "{by_wait} ms against {by_load} ms");
    }
}
