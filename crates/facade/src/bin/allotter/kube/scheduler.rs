//! One round of decisions after another. It does no I/O and reads no clock.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use allotter::{Span, Time};

use super::claims::{Progress, Writer};
use super::model::{self, Figures, Memory, Model, Reason, Standing};
use super::objects::Outcome;
use super::outbox::{Action, Binds, Conditions, Events, Evictions, Verb, VolcanoStatuses};
use super::settings::{Files, Settings};
use super::watched::{PodId, Watched};

/// The queue is looked at this often even if nothing has happened, as shares decay and limits run out.
const RETRY: Span = Span::from_secs(5);

/// A clock that is set back by less is waited for.
const CLOCK_SLACK: Span = Span::from_secs(10);

/// Deciding further ahead of the binds would only let decisions go stale.
const MOST_UNSENT: usize = 128;

/// After so many calls of the queue, watches and requests get their turn.
const MOST_ROUNDS: usize = 16;

pub(super) struct Scheduler {
    pub(super) watched: Watched,
    model: Model,
    claims: Writer,
    binds: Binds,
    evictions: Evictions,
    conditions: Conditions,
    events: Events,
    volcano: VolcanoStatuses,

    /// What was last said of each reservation.
    standings: BTreeMap<String, Standing>,
    /// Lines for the log.
    notices: VecDeque<String>,
    /// When the queue is next looked at, the reservations' standings are, and what is unused is forgotten.
    next_schedule: Time,
    next_report: Time,
    next_tidy: Time,
}

impl Scheduler {
    pub(super) fn new(
        settings: Rc<Settings>,
        files: Files,
        memory: Memory,
        watched: Watched,
        now: Time,
    ) -> Self {
        Self {
            events: Events::new(&settings.name),
            model: Model::new(settings, files, memory, &watched, now),
            watched,
            claims: Writer::default(),
            binds: Binds::default(),
            evictions: Evictions::default(),
            conditions: Conditions::default(),
            volcano: VolcanoStatuses::default(),
            standings: BTreeMap::new(),
            notices: VecDeque::new(),
            next_schedule: now,
            next_report: now,
            next_tidy: now,
        }
    }

    pub(super) fn set_files(&mut self, files: Files) {
        self.model.set_files(files, &mut self.watched);
    }

    /// Decides what can be decided at `now`. Returns when to call again if nothing else happens first.
    pub(super) fn pass(&mut self, now: Time) -> Time {
        // 1. Follow the clock and the watches. What the watches show may call for more of them.
        let now = self.follow_clock(now);
        if self.watched.is_complete() {
            self.watched.spread_news();
        }
        if !self.watched.is_complete() {
            return now + RETRY;
        } else if self.model.lacks_type(&self.watched) {
            self.model.start_over(&mut self.watched, now);
        }
        if self.next_schedule <= now {
            (self.next_schedule, self.model.needs_schedule, self.watched.changes.has_new_claims) =
                (now + RETRY, true, true);
        }
        // 2. Decide, until nothing changes or enough binds are waiting to be sent.
        let is_settled = (0..MOST_ROUNDS).any(|_| self.round());
        // 3. Evict, once every victim can go.
        if is_settled && self.evictions.order(&self.events, &mut self.model, &mut self.watched) {
            self.conditions.note_change();
        }
        // 4. Say how things stand.
        if self.may_explain() {
            self.conditions.sweep_some(
                self.evictions.has_undecided(),
                &mut self.model,
                &self.watched,
            );
        }
        self.volcano.review(&self.watched, now);
        if std::mem::take(&mut self.model.has_new_standings) || self.next_report <= now {
            self.report(now);
        }
        if self.next_tidy <= now {
            self.tidy(now);
        }
        let retries = [self.binds.retry_until(now), self.evictions.retry_until(now)];
        let times =
            retries.into_iter().chain([self.conditions.next_sweep(now), self.model.next_timer()]);
        times.flatten().fold(self.next_schedule, Time::min)
    }

    /// Returns the time to go by.
    fn follow_clock(&mut self, now: Time) -> Time {
        if now.saturating_add(CLOCK_SLACK) < self.model.now() {
            self.model.start_over(&mut self.watched, now);
            self.binds.retry_until(Time::MAX);
            self.evictions.retry_until(Time::MAX);
            (self.conditions, self.next_schedule, self.next_report, self.next_tidy) =
                (Conditions::default(), now, now, now);
        }
        self.model.advance(now, &mut self.watched);
        self.model.now()
    }

    /// Takes in the changes, and calls the queue if that is due. Returns whether there was nothing more to do.
    fn round(&mut self) -> bool {
        model::settle(&mut self.model, &mut self.watched);
        for id in self.model.newly_waiting.drain(..) {
            self.claims.give_back(id, &self.watched);
        }
        let started = model::review_promises(&mut self.model, &mut self.watched);
        self.bind(started);
        if !self.has_changes() && std::mem::take(&mut self.watched.changes.has_new_claims) {
            for progress in
                self.claims.review(&mut self.watched, &self.model.eligibility, self.model.now())
            {
                match progress {
                    Progress::Ready(id) => self.binds.push(id),
                    Progress::Delayed(id, words) => self.conditions.explain(
                        id,
                        Reason::waiting(words),
                        &self.model,
                        &self.watched.pods,
                    ),
                }
            }
        }
        if !self.has_changes() {
            let victims = model::victims(&mut self.model, &mut self.watched);
            self.evictions.set_victims(victims, &mut self.model, &mut self.watched);
        }
        if self.has_changes() || !self.may_schedule() {
            return !self.has_changes();
        }
        let decided =
            model::schedule(&mut self.model, &mut self.watched, MOST_UNSENT - self.binds.unsent());
        self.next_schedule = decided.next_wake.unwrap_or(Time::MAX).min(self.model.now() + RETRY);
        self.bind(decided.started);
        self.conditions.note_change();
        false
    }

    /// If any pod of a group has claims, none is bound until all those are ready.
    fn bind(&mut self, groups: Vec<Vec<PodId>>) {
        for pods in groups {
            if pods.iter().all(|&id| self.watched.pods[id].pod.claims.is_empty()) {
                for id in pods {
                    self.binds.push(id);
                }
            } else {
                self.claims.begin(&pods, &mut self.watched);
            }
        }
    }

    /// Logs the reservations whose standing has changed, and the events that were dropped.
    fn report(&mut self, now: Time) {
        self.next_report = now + RETRY;
        let old = std::mem::replace(&mut self.standings, self.model.standings());
        let changed = self.standings.iter().filter(|&(id, standing)| old.get(id) != Some(standing));
        self.notices
            .extend(changed.map(|(id, standing)| format!("reservation {id:?} is {standing}")));
        let gone = old.keys().filter(|id| !self.standings.contains_key(*id));
        self.notices.extend(gone.map(|id| format!("reservation {id:?} is cancelled")));
        let dropped = Some(self.events.take_dropped()).filter(|&count| count > 0);
        self.notices
            .extend(dropped.map(|count| format!("events dropped for lack of time: {count}")));
    }

    fn tidy(&mut self, now: Time) {
        self.next_tidy = now + Span::MINUTE;
        self.watched.pods.tidy();
        self.model.tidy();
        self.claims.tidy(&self.watched.pods);
        self.conditions.tidy(&self.watched.pods);
    }

    fn has_changes(&self) -> bool {
        self.model.has_changes(&self.watched)
    }

    fn may_schedule(&self) -> bool {
        self.model.needs_schedule
            && self.binds.unsent() + self.claims.unsent() <= MOST_UNSENT / 2
            && !self.model.waits_for_gang()
    }

    fn may_explain(&self) -> bool {
        !self.model.needs_schedule
            && !self.has_changes()
            && self.conditions.has_work(self.model.now())
    }

    /// Whether another pass would do more at once.
    pub(super) fn is_behind(&self) -> bool {
        self.watched.is_complete()
            && (self.has_changes()
                || self.watched.changes.has_new_claims
                || self.may_schedule()
                || self.may_explain())
    }

    /// The next eviction, bind or write to a claim. Each needs a [`handle_outcome`](Self::handle_outcome).
    pub(super) fn poll_action(&mut self) -> Option<Action> {
        let Self { watched, model, claims, binds, evictions, .. } = self;
        evictions
            .poll(watched)
            .or_else(|| watched.is_complete().then(|| binds.poll(model, watched))?)
            .or_else(|| {
                let (pod, claim, write) = claims.poll(watched)?;
                Some(Action {
                    subject: watched.pods[pod].pod.key(),
                    verb: Verb::Claim { pod, claim, what: write.what },
                    calls: vec![write.call],
                })
            })
    }

    /// The next seal, status, condition or event, which are in less of a hurry.
    pub(super) fn poll_report(&mut self) -> Option<Action> {
        // A seal has the limit of the pod's Job, and a gang that goes by that.
        let may_seal = self.watched.is_complete() && !self.has_changes();
        (may_seal.then(|| Binds::poll_seal(&mut self.watched, self.model.now())).flatten())
            .or_else(|| self.volcano.poll())
            .or_else(|| self.conditions.poll(&self.events, &self.model, &self.watched.pods))
            .or_else(|| self.events.poll())
    }

    pub(super) fn handle_outcome(&mut self, action: &Action, outcome: &Outcome) {
        let Self { watched, model, events, .. } = self;
        match &action.verb {
            Verb::Bind { pod, node, .. } => {
                if let Some(reason) =
                    self.binds.handle_outcome((*pod, node), outcome, events, model, watched)
                {
                    self.conditions.explain(*pod, reason, model, &watched.pods);
                }
            }
            Verb::Evict { pod, is_dry_run: true, .. } => {
                self.evictions.handle_dry_run(*pod, outcome, model, watched);
            }
            Verb::Evict { pod, .. } => self.evictions.handle_outcome(
                (*pod, &action.subject),
                outcome,
                events,
                model,
                watched,
            ),
            Verb::Claim { pod, claim, .. } => {
                self.claims.handle_outcome(*pod, claim, outcome, watched, model.now());
            }
            Verb::Explain { pod, .. } if *outcome != Outcome::Done => {
                self.conditions.handle_failure(*pod);
            }
            Verb::Explain { .. } | Verb::Seal | Verb::Event | Verb::GroupStatus => {}
        }
    }

    pub(super) fn poll_notice(&mut self) -> Option<String> {
        self.notices.pop_front()
    }

    pub(super) fn standings(&self) -> &BTreeMap<String, Standing> {
        &self.standings
    }

    pub(super) fn figures(&self) -> Figures {
        Figures::new(&self.model, &self.watched)
    }

    pub(super) fn memory(&self) -> Memory {
        self.model.memory()
    }
}
