//! Among tenants, a line serves its users in rounds of one job each, so that nobody waits behind all the jobs of another.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::{CounterLines, Entry};
use crate::request::{CounterId, JobId, Owner};

/// The rounds of the jobs in one line. A round is the turn of an entry's rank.
#[derive(Debug, Clone, Default)]
pub(super) struct Rounds {
    /// A user's jobs of each priority are apart, so that an urgent one does not wait behind the rest.
    of_user: HashMap<(Owner, i32), BTreeSet<(u64, JobId)>>,
    /// The jobs that have no round, as none has without tenants.
    without: BTreeSet<JobId>,
}

impl Rounds {
    pub(super) fn add(&mut self, entry: &Entry) {
        match entry.rank.turn() {
            Some(round) => {
                self.of_user.entry(user(entry)).or_default().insert((round, entry.request.job()))
            }
            None => self.without.insert(entry.request.job()),
        };
    }

    pub(super) fn remove(&mut self, entry: &Entry) {
        let id = entry.request.job();
        let Some(round) = entry.rank.turn() else {
            self.without.remove(&id);
            return;
        };
        self.of_user.entry(user(entry)).and_replace_entry_with(|_, mut jobs| {
            jobs.remove(&(round, id));
            (!jobs.is_empty()).then_some(jobs)
        });
    }
}

impl CounterLines {
    /// Puts each job that is new in the line of `counter` in the round after its user's last, or else in the one that is being served.
    pub(super) fn give_rounds(&mut self, counter: CounterId) {
        let mut new: Vec<_> = self.counters[&counter].rounds.without.iter().copied().collect();
        new.sort_by_key(|id| &self.jobs[id].rank);
        for id in new {
            let waiters = &self.counters[&counter];
            let after_seats = || Some(waiters.unbooked.last_key_value()?.0.turn()? + 1);
            let present = waiters
                .line
                .first()
                .and_then(|(rank, _)| rank.turn())
                .or_else(after_seats)
                .unwrap_or(1);
            let last = waiters.rounds.of_user.get(&user(&self.jobs[&id])).and_then(BTreeSet::last);
            self.set_round(id, last.map_or(present, |&(round, _)| present.max(round + 1)));
        }
    }

    #[cfg(feature = "serde")]
    pub(in crate::queue) fn round(&self, id: JobId) -> Option<u64> {
        self.entry(id)?.rank.turn()
    }

    pub(in crate::queue) fn set_round(&mut self, id: JobId, round: u64) {
        let line = self
            .entry(id)
            .and_then(Entry::line)
            .filter(|line| self.counters[line].backfillers.contains(&id));
        if let Some(entry) = self.leave(id) {
            self.index(Entry { rank: entry.rank.with_turn(Some(round)), ..entry });
        }
        if let Some(line) = line {
            self.waiters(line).backfillers.push(id);
        }
    }
}

fn user(entry: &Entry) -> (Owner, i32) {
    (entry.request.owner().clone(), entry.request.priority())
}
