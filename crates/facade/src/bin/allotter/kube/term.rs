//! One term as leader: watches in, requests out. Nothing but the files is carried from one term to the next.

use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use allotter::Time;
use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use kube::Client;
use prometheus_client::metrics::counter::Counter;
use tokio::task::yield_now;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::files::Files;
use super::scheduler::{Action, Outcome, Scheduler, Settings, Target, Verb};
use super::status::Status;
use super::watch::Watches;
use super::{api, log};
use crate::output;

/// Each request in flight has a connection of its own.
const MOST_IN_FLIGHT: usize = 32;

/// Conditions and events are sent only while fewer requests are in flight, so that they never hold up a bind.
const REPORTS_BELOW: usize = 4;

/// How long requests in flight get at shutdown. By default Kubernetes waits 30 seconds.
const GRACE: Duration = Duration::from_secs(20);

/// How often the files are looked at, and the gauges set.
const TICK: Duration = Duration::from_secs(1);

/// How many requests may be in flight. Throttling and outages halve it, and answers widen it again.
struct Window(usize);

pub(super) struct Term<'a> {
    pub(super) client: &'a Client,
    pub(super) settings: &'a Rc<Settings>,
    pub(super) status: &'a Status,
    pub(super) is_dry_run: bool,
}

impl Term<'_> {
    /// Schedules until `stop`, and sends nothing unless it still `leads`. Returns whether every request has then been answered, or
    /// `None` if it has lost the lead.
    pub(super) async fn run(
        &self,
        files: &mut Files,
        leads: impl Fn() -> bool,
        mut stop: Pin<&mut impl Future<Output = ()>>,
    ) -> Option<bool> {
        let mut watches = Watches::new(self.client.clone());
        files.refresh();
        let mut scheduler = Scheduler::new(Rc::clone(self.settings), files.rules(), now());
        // Not tasks of their own, so that none outlives the lease.
        let mut in_flight = FuturesUnordered::new();
        let (mut window, mut ticks) = (Window(MOST_IN_FLIGHT), interval(TICK));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

        loop {
            std::iter::from_fn(|| watches.updates.try_recv().ok())
                .for_each(|update| update(&mut scheduler));
            if ticks.tick().now_or_never().is_some() {
                self.tick(files, &mut scheduler);
            }
            let wake = scheduler.pass(now());
            scheduler.awaited().for_each(|source| watches.start(source));
            std::iter::from_fn(|| scheduler.poll_notice()).for_each(|notice| log(&notice));
            if !leads() {
                return None;
            }
            while in_flight.len() < window.0
                && let Some(action) = scheduler.poll_action().or_else(|| {
                    (in_flight.len() < REPORTS_BELOW).then(|| scheduler.poll_report())?
                })
            {
                in_flight.push(self.perform(action));
            }
            self.status.set_ready(scheduler.is_in_sync());

            tokio::select! {
                biased;
                () = &mut stop => break,
                Some((action, outcome)) = in_flight.next() => {
                    window.adjust(&outcome);
                    scheduler.handle_outcome(&action, &outcome);
                }
                Some(update) = watches.updates.recv() => update(&mut scheduler),
                _ = ticks.tick() => self.tick(files, &mut scheduler),
                () = yield_now(), if scheduler.is_behind() => {}
                () = sleep(wake.saturating_since(now()).into()) => {}
            }
        }
        let answered = in_flight.all(async |(action, outcome)| {
            matches!(action.verb, Verb::Event { .. }) || !matches!(outcome, Outcome::Unknown(_))
        });
        Some(timeout(GRACE, answered).await.unwrap_or(false))
    }

    fn tick(&self, files: &mut Files, scheduler: &mut Scheduler) {
        if files.refresh() {
            scheduler.set_rules(files.rules());
        }
        self.status.show(Some(scheduler));
    }

    async fn perform(&self, action: Action) -> (Action, Outcome) {
        let outcome = if self.is_dry_run {
            // Lets signals and watches have their turn.
            yield_now().await;
            Outcome::Done
        } else {
            api::perform(self.client, &action, &self.settings.name).await
        };
        self.report(&action, &outcome);
        (action, outcome)
    }

    fn report(&self, Action { namespace, name, verb, .. }: &Action, outcome: &Outcome) {
        let (what, metric) = match verb {
            Verb::Evict { is_dry_run: true, .. }
            | Verb::Event { .. }
            | Verb::Patch { target: Target::DeviceClaim, .. }
                if *outcome == Outcome::Done =>
            {
                return;
            }
            Verb::Bind { node } => {
                (format!("bind {namespace}/{name} to {node}"), Some(&self.status.binds))
            }
            Verb::Evict { node, .. } => {
                (format!("evict {namespace}/{name} from {node}"), Some(&self.status.evictions))
            }
            Verb::Explain { message, .. } => (format!("hold {namespace}/{name}: {message}"), None),
            Verb::Patch { what, .. } => (what.clone(), None),
            Verb::Event { .. } => (format!("record an event for {namespace}/{name}"), None),
        };
        match outcome {
            Outcome::Done => {
                metric.filter(|_| !self.is_dry_run).map(Counter::inc);
                // A log that cannot be written is no reason to stop scheduling.
                output::print(crate::text::for_terminal(&what)).ok();
            }
            Outcome::Outdated => {}
            Outcome::Denied(cause) | Outcome::Unknown(cause) => {
                self.status.failures.inc();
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
