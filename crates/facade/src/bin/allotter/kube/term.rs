//! One term as leader: watches in, requests out. Nothing is carried from one term to the next.

use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use allotter::Time;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};

use super::api::Api;
use super::scheduler::{Action, Outcome, Scheduler, Settings, Verb};
use super::status::Status;
use super::{log, watch};
use crate::output;

/// Each request in flight has a connection of its own.
const MOST_IN_FLIGHT: usize = 32;

/// How many changes a watch may be ahead by.
const BACKLOG: usize = 256;

/// How long requests in flight get at shutdown. By default Kubernetes waits 30 seconds.
const GRACE: Duration = Duration::from_secs(20);

/// How many requests may be in flight. Throttling and outages halve it, and answers widen it again.
struct Window(usize);

pub(super) struct Term<'a> {
    pub(super) api: &'a Api,
    pub(super) settings: &'a Rc<Settings>,
    pub(super) status: &'a Status,
    pub(super) is_dry_run: bool,
}

impl Term<'_> {
    /// Schedules until `stop`. Returns whether every request has then been answered.
    pub(super) async fn run(&self, mut stop: Pin<&mut impl Future<Output = ()>>) -> bool {
        let ((node_sender, mut nodes), (pod_sender, mut pods)) =
            (mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
        let mut watches = JoinSet::new();
        watches.spawn(watch::follow(self.api.clone(), node_sender));
        watches.spawn(watch::follow(self.api.clone(), pod_sender));
        let mut scheduler = Scheduler::new(Rc::clone(self.settings), now());
        // Not tasks of their own, so that none outlives the lease.
        let mut in_flight = FuturesUnordered::new();
        let mut window = Window(MOST_IN_FLIGHT);

        loop {
            while let Ok(change) = nodes.try_recv() {
                scheduler.handle_node(change);
            }
            while let Ok(change) = pods.try_recv() {
                scheduler.handle_pod(change);
            }
            let wake = scheduler.pass(now());
            while let Some(notice) = scheduler.poll_notice() {
                log(&notice);
            }
            while in_flight.len() < window.0
                && let Some(action) = scheduler.poll_action()
            {
                in_flight.push(self.perform(action));
            }
            self.status.set_ready(scheduler.is_in_sync());
            self.status.nodes.set(scheduler.node_count());
            self.status.waiting.set(scheduler.waiting_count());

            tokio::select! {
                biased;
                () = &mut stop => break,
                Some((action, outcome)) = in_flight.next() => {
                    window.adjust(&outcome);
                    scheduler.handle_outcome(&action, &outcome);
                }
                Some(change) = nodes.recv() => scheduler.handle_node(change),
                Some(change) = pods.recv() => scheduler.handle_pod(change),
                () = yield_now(), if scheduler.is_behind() => {}
                () = sleep(wake.saturating_since(now()).into()) => {}
            }
        }
        let answered = in_flight.all(async |(_, outcome)| !matches!(outcome, Outcome::Unknown(_)));
        timeout(GRACE, answered).await.unwrap_or(false)
    }

    async fn perform(&self, action: Action) -> (Action, Outcome) {
        let outcome = if self.is_dry_run {
            // Lets signals and watches have their turn.
            yield_now().await;
            Outcome::Done
        } else {
            self.api.perform(&action, &self.settings.name).await
        };
        self.report(&action, &outcome);
        (action, outcome)
    }

    fn report(&self, Action { namespace, name, verb, .. }: &Action, outcome: &Outcome) {
        let (what, metric) = match verb {
            Verb::Bind { node } => {
                (format!("bind {namespace}/{name} to {node}"), Some(&self.status.binds))
            }
            Verb::Evict { node } => {
                (format!("evict {namespace}/{name} from {node}"), Some(&self.status.evictions))
            }
            Verb::Explain { message, .. } => (format!("hold {namespace}/{name}: {message}"), None),
        };
        match outcome {
            Outcome::Done => {
                metric.filter(|_| !self.is_dry_run).inspect(|metric| metric.count());
                // A log that cannot be written is no reason to stop scheduling.
                output::print(crate::output::text::for_terminal(&what)).ok();
            }
            Outcome::Outdated => {}
            Outcome::Denied(cause) | Outcome::Unknown(cause) => {
                self.status.failures.count();
                output::log_warning(&format!("cannot {what}: {cause}"));
            }
        }
    }
}

impl Window {
    fn adjust(&mut self, outcome: &Outcome) {
        self.0 = match outcome {
            Outcome::Unknown(_) => self.0.div_ceil(2),
            _ => MOST_IN_FLIGHT.min(self.0 + 1),
        };
    }
}

fn now() -> Time {
    Time::from_millis(jiff::Timestamp::now().as_millisecond())
}
