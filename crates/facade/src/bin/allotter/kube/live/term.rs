//! One term as leader: watches in, calls out.

use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use kube::Client;
use tokio::task::yield_now;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::api;
use super::files::OpenFiles;
use super::process::{log, now};
use super::state::{Keeper, State};
use super::status::Status;
use super::watch::{Update, Watches};
use crate::kube::objects::{Call, Outcome};
use crate::kube::outbox::{Action, Verb};
use crate::kube::scheduler::Scheduler;
use crate::kube::settings::Settings;
use crate::kube::watched::{Source, Watched};
use crate::{output, text};

/// Each request in flight has a connection of its own.
const MOST_IN_FLIGHT: usize = 32;

/// Conditions and events are sent only while fewer requests are in flight, so that they never hold up a bind.
const REPORTS_BELOW: usize = 4;

/// While several requests are in flight, the thread pauses so long after an answer. More have come by then, and it wakes once for all.
const GATHER: Duration = Duration::from_millis(1);

/// How long requests in flight get at shutdown, and then the last write of the state. By default Kubernetes waits 30 seconds.
const GRACE: Duration = Duration::from_secs(20);
const GRACE_FOR_STATE: Duration = Duration::from_secs(3);

/// How often the files are looked at, and the gauges set.
const TICK: Duration = Duration::from_secs(1);

/// How often the state is written, if it has changed. A new file has it written at once.
const SAVE_EVERY: Duration = Duration::from_secs(5);

/// How many requests may be in flight. Throttling and outages halve it, and answers widen it again.
struct Window(usize);

pub(crate) struct Term<'a> {
    pub(crate) client: &'a Client,
    pub(crate) settings: &'a Rc<Settings>,
    pub(crate) status: &'a Status,
    pub(crate) is_dry_run: bool,
}

impl Term<'_> {
    /// Schedules until `stop`, and sends nothing unless it still `leads`. Returns whether every request has then been answered, or
    /// `None` if it has lost the lead.
    pub(crate) async fn run(
        &self,
        files: &mut OpenFiles,
        leads: impl Fn() -> bool,
        mut stop: Pin<&mut impl Future<Output = ()>>,
    ) -> Option<bool> {
        let mut keeper = Keeper::new(self.client.clone(), &self.settings.name);
        let state = tokio::select! { state = keeper.load(!self.is_dry_run) => state, () = &mut stop => return Some(true) };
        files.refresh(true);
        files.fall_back(&state.files).ok();
        let mut scheduler = Scheduler::new(
            Rc::clone(self.settings),
            files.in_force(),
            state.memory,
            Watched::new(self.settings, keeper.created),
            now(),
        );
        // A gang counts its pods that have succeeded.
        let mut watches =
            Watches::new(self.client.clone(), Some("status.phase!=Failed"), Source::loss);
        // These are no tasks of their own, so that none outlives the lease.
        let (mut in_flight, mut saving) = (FuturesUnordered::new(), FuturesUnordered::new());
        let (mut window, mut ticks, mut next_save) =
            (Window(MOST_IN_FLIGHT), interval(TICK), Instant::now());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

        let mut has_ticked = false;
        loop {
            std::iter::from_fn(|| watches.updates.try_recv().ok())
                .for_each(|update| apply(update, &mut scheduler.watched));
            if std::mem::take(&mut has_ticked) || ticks.tick().now_or_never().is_some() {
                if files.refresh(false) {
                    scheduler.set_files(files.in_force());
                    next_save = Instant::now();
                }
                self.status.show(Some(&scheduler));
                self.status.show_files(files);
            }
            let wake = scheduler.pass(now());
            watches.start_awaited(&scheduler.watched.stores);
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
            if saving.is_empty() && scheduler.watched.is_complete() && next_save <= Instant::now() {
                next_save = Instant::now() + SAVE_EVERY;
                saving.extend(
                    keeper
                        .call(&State::new(files.texts(), scheduler.memory()))
                        .map(|call| self.save(call)),
                );
            }
            self.status.set_ready(scheduler.watched.is_in_sync());

            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(failure) = saving.next() => failure.into_iter().for_each(|cause| keeper.handle_failure(&cause)),
                Some(first) = in_flight.next() => {
                    let more = std::iter::from_fn(|| in_flight.next().now_or_never().flatten());
                    for (action, outcome) in std::iter::once(first).chain(more) {
                        window.adjust(&outcome);
                        scheduler.handle_outcome(&action, &outcome);
                    }
                    if in_flight.len() > 1 {
                        std::thread::sleep(GATHER);
                    }
                }
                Some(update) = watches.updates.recv() => apply(update, &mut scheduler.watched),
                _ = ticks.tick() => has_ticked = true,
                () = yield_now(), if scheduler.is_behind() => {}
                () = sleep(wake.saturating_since(now()).into()) => {}
            }
        }
        let answered = in_flight.all(async |(action, outcome)| {
            matches!(action.verb, Verb::Event) || !matches!(outcome, Outcome::Unknown(_))
        });
        let is_settled = timeout(GRACE, answered).await.unwrap_or(false);
        let last = keeper.call(&State::new(files.texts(), scheduler.memory())).filter(|_| leads());
        let saves = saving.chain(futures_util::stream::iter(last).then(|call| self.save(call)));
        timeout(GRACE_FOR_STATE, saves.count()).await.ok();
        Some(is_settled)
    }

    /// Returns the cause if it has failed.
    async fn save(&self, call: Call) -> Option<String> {
        let cause = match api::perform(self.client, &[call]).await {
            Outcome::Done => return None,
            Outcome::Outdated => {
                "it has been deleted, and the next leader will make it again".to_owned()
            }
            Outcome::Denied(cause) | Outcome::Unknown(cause) => cause,
        };
        self.status.failures.inc();
        Some(cause)
    }

    async fn perform(&self, action: Action) -> (Action, Outcome) {
        let outcome = if self.is_dry_run {
            // Signals and watches must have their turn.
            yield_now().await;
            Outcome::Done
        } else {
            api::perform(self.client, &action.calls).await
        };
        self.report(&action, &outcome);
        (action, outcome)
    }

    fn report(&self, Action { subject, verb, .. }: &Action, outcome: &Outcome) {
        let (what, is_decision) = match verb {
            Verb::Bind { node, .. } => (format!("bind {subject} to {node}"), true),
            Verb::Evict { node, is_dry_run, .. } => {
                (format!("evict {subject} from {node}"), !is_dry_run)
            }
            Verb::Explain { message, .. } => (format!("hold {subject}: {message}"), true),
            Verb::Claim { what: Some(what), .. } => (what.clone(), true),
            Verb::Claim { claim, .. } => (format!("prepare {} for {subject}", claim.key), false),
            Verb::Seal => (format!("fix the terms of {subject}"), false),
            Verb::Event => (format!("record an event for {subject}"), false),
            Verb::GroupStatus => (format!("write the status of PodGroup {subject}"), false),
        };
        match (outcome, verb) {
            (Outcome::Denied(cause) | Outcome::Unknown(cause), _) => {
                self.status.failures.inc();
                output::log_warning(&format!("cannot {what}: {cause}"));
            }
            (Outcome::Done, Verb::Bind { waited, .. }) if !self.is_dry_run => {
                self.status.binds.inc();
                self.status.waits.observe(Duration::from(*waited).as_secs_f64());
            }
            (Outcome::Done, Verb::Evict { is_dry_run: false, .. }) if !self.is_dry_run => {
                self.status.evictions.inc();
            }
            _ => {}
        }
        if is_decision && *outcome == Outcome::Done {
            // A log that cannot be written is no reason to stop scheduling.
            output::print(text::for_terminal(&what)).ok();
        }
    }
}

fn apply(update: Update, watched: &mut Watched) {
    match update {
        Update::Pod(change) => watched.handle_pod(change, now()),
        Update::Other(store) => store(&mut watched.stores),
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
