//! Giving the room of counters to their lines, and sending the jobs that they no longer admit to those.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use resource_types::Time;
use smallvec::SmallVec;

use super::room::{Room, Viewer, may_start};
use super::{CounterLines, Least, Place, Waiters};
use crate::cluster::Cluster;
use crate::queue::Policy;
use crate::queue::rank::Rank;
use crate::request::{CounterId, CounterKey, JobId};

/// A counter looks at so many of the jobs in its line that cannot have a seat, for those that could borrow room.
const MOST_LOOKED_AT: usize = 16;

/// What the queue must do with a job once the counters are settled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::queue) enum Move {
    /// It goes to its backlog as an arrival, even if it is there.
    In,
    /// It is set aside.
    Out,
    /// Its booking may be earlier, since what it had lent has come back.
    Wake,
    /// It charges a counter that has been removed, and has been forgotten here.
    Refuse,
}

impl Waiters {
    /// The last seat whose booking binds all, or the last whose booking does not.
    fn last_booked(&self, binds_all: bool) -> Option<(JobId, u64)> {
        self.booked
            .values()
            .rfind(|seat| seat.booking.binds_all == binds_all)
            .map(|seat| (seat.job, seat.amount))
    }
}

impl CounterLines {
    /// Takes in the changes to the cluster's counters and to the jobs, and notes the jobs that must move. It costs what has changed.
    pub(in crate::queue) fn settle(&mut self, cluster: &Cluster) {
        let changed: SmallVec<[_; 4]> = match cluster.counters().changed(&mut self.mark) {
            Some(changed) => changed.collect(),
            None => self.counters.keys().copied().map(CounterKey::Named).collect(),
        };
        for counter in changed {
            if let CounterKey::Named(counter) = counter {
                self.touch(counter);
            }
        }
        while let Some(&(_, counter)) =
            self.expiries.first().filter(|first| first.0 < cluster.now())
        {
            self.expiries.pop_first();
            self.touch(counter);
        }
        while let Some(counter) = self.stale.pop_first() {
            if self.counters.get(&counter).is_none_or(|waiters| waiters.jobs == 0) {
                self.counters.remove(&counter);
            } else if cluster.counters().has(counter) {
                self.take_back_seats(counter, cluster);
                if cluster.tenants().is_some() {
                    self.give_rounds(counter);
                }
                self.serve_line(counter, cluster);
                self.line_up_free_jobs(counter, cluster);
                self.wake_lenders(counter, cluster);
            } else {
                let charges =
                    |id: &JobId| self.jobs[id].request.charges().any(|(other, _)| other == counter);
                for id in self.jobs.keys().copied().filter(charges).collect::<Vec<_>>() {
                    self.leave(id);
                    self.moves.insert(id, Move::Refuse);
                }
            }
        }
    }

    /// The jobs that must move, lowest id first.
    pub(in crate::queue) fn take_moves(&mut self) -> BTreeMap<JobId, Move> {
        std::mem::take(&mut self.moves)
    }

    /// The last seats go first, once jobs ahead of them have come to need their room or the counter has shrunk.
    fn take_back_seats(&mut self, counter: CounterId, cluster: &Cluster) {
        let capacity = cluster.counters()[CounterKey::Named(counter)].capacity();
        if capacity < std::mem::replace(&mut self.waiters(counter).capacity, capacity) {
            let waiters = &self.counters[&counter];
            let seats = waiters
                .booked
                .values()
                .map(|seat| (seat.job, seat.amount))
                .chain(waiters.unbooked.values().copied());
            for (id, _) in seats.filter(|&(_, amount)| capacity < amount.into()).collect::<Vec<_>>()
            {
                self.send_to_line(id, counter);
            }
        }
        let last_seats: [fn(&Waiters) -> _; 3] = [
            |waiters| waiters.unbooked.values().next_back().copied(),
            |waiters| waiters.last_booked(false),
            |waiters| waiters.last_booked(true),
        ];
        for last_seat in last_seats {
            while let Some((id, amount)) = last_seat(&self.counters[&counter]) {
                let entry = &self.jobs[&id];
                let room = self.room(counter, Viewer::Job(entry), cluster);
                if room.allowance(amount) == Time::MAX
                    || entry.booking.is_some_and(|own| room.keeps_booking(amount, own.start))
                {
                    break;
                }
                self.send_to_line(id, counter);
            }
        }
    }

    fn send_to_line(&mut self, id: JobId, counter: CounterId) {
        self.set_place(id, Place::InLine(counter));
        self.moves.insert(id, Move::Out);
    }

    /// Seats the jobs of the line that fit, makes the first that does not its head, and lets in those that could borrow.
    fn serve_line(&mut self, counter: CounterId, cluster: &Cluster) {
        let (now, capacity) =
            (cluster.now(), cluster.counters()[CounterKey::Named(counter)].capacity());
        let (mut after, mut has_head) = (Rank::FRONT, false);
        let (mut backfillers, mut looked_at, mut expiry) = (Vec::new(), 0, None::<Time>);
        while looked_at < MOST_LOOKED_AT {
            // Behind the head, only the jobs that could get some room are worth a look.
            let needs_head = !has_head && self.policy != Some(Policy::Greedy);
            let Some((rank, id)) =
                self.next_in_line(counter, &after, needs_head.then_some(capacity), cluster)
            else {
                break;
            };
            after = rank;
            let entry = &self.jobs[&id];
            let Some((allowance, tightest)) = self.tightest(entry, cluster) else {
                self.set_place(id, Place::Seated);
                self.moves.insert(id, Move::In);
                continue;
            };
            let is_held_here = |(other, room, amount): (_, Room<'_>, _)| {
                other == counter && room.allowance(amount) < Time::MAX
            };
            if !self.rooms(entry, cluster).any(is_held_here) {
                self.send_to_line(id, tightest);
                continue;
            }
            looked_at += 1;
            let request = entry.request.clone();
            if needs_head {
                let latest = |latest: Time, (_, room, amount): (_, Room<'_>, _)| {
                    Some(latest.max(room.earliest(amount)?))
                };
                let start = self.rooms(entry, cluster).try_fold(Time::MIN, latest);
                if let Some(start) = start {
                    self.set_head(counter, Some((id, start)));
                    has_head = true;
                }
            }
            // The job is worth a look until it is too long even for this counter.
            let own = self.rooms(&self.jobs[&id], cluster).find(|&(other, ..)| other == counter);
            let ends =
                own.map(|(_, room, amount)| room.allowance(amount)).into_iter().chain([allowance]);
            let last_starts = ends.map(|end| end.saturating_sub(request.time_limit()));
            expiry = last_starts.filter(|&last| last >= now).chain(expiry).min();
            if may_start(allowance, now, request.time_limit()) {
                backfillers.push(id);
            }
            for (other, _) in request.charges().filter(|&(other, _)| other != counter) {
                let watchers = &mut self.waiters(other).watchers;
                watchers.extend((!watchers.contains(&counter)).then_some(counter));
            }
        }
        if !has_head {
            self.set_head(counter, None);
        }
        let waiters = self.counters.entry(counter).or_default();
        self.moves.extend(
            waiters
                .backfillers
                .iter()
                .filter(|id| !backfillers.contains(id))
                .map(|&id| (id, Move::Out)),
        );
        self.moves.extend(
            backfillers
                .iter()
                .filter(|id| !waiters.backfillers.contains(id))
                .map(|&id| (id, Move::In)),
        );
        waiters.backfillers = backfillers;
        if let Some(old) = std::mem::replace(&mut waiters.expiry, expiry) {
            self.expiries.remove(&(old, counter));
        }
        self.expiries.extend(expiry.map(|time| (time, counter)));
    }

    /// The first job in line behind `after` that needs no more than `most`, or without that, for which the counter has room now.
    fn next_in_line(
        &self,
        counter: CounterId,
        after: &Rank,
        most: Option<u128>,
        cluster: &Cluster,
    ) -> Option<(Rank, JobId)> {
        let line = &self.counters[&counter].line;
        line.first()?;
        let steps: SmallVec<[_; 4]> = match most {
            Some(most) => [(Time::MIN, most)].into_iter().collect(),
            None => self.room(counter, Viewer::Behind(after), cluster).steps().collect(),
        };
        let fits = |least: &Least| {
            steps.iter().all(|&(time, left)| {
                u128::from(least.amount) <= left || may_start(time, cluster.now(), least.limit)
            })
        };
        line.find(|(rank, _)| if rank > after { Ordering::Equal } else { Ordering::Less }, fits)
            .cloned()
    }

    fn line_up_free_jobs(&mut self, counter: CounterId, cluster: &Cluster) {
        let last = self.room(counter, Viewer::Last, cluster);
        let largest = self.counters[&counter].free.iter().rev();
        let doubtful = largest.take_while(|&&(amount, _)| last.allowance(amount) < Time::MAX);
        let held = doubtful.filter(|(amount, id)| {
            self.room(counter, Viewer::Job(&self.jobs[id]), cluster).allowance(*amount) < Time::MAX
        });
        for (_, id) in held.copied().collect::<Vec<_>>() {
            self.send_to_line(id, counter);
        }
    }

    fn wake_lenders(&mut self, counter: CounterId, cluster: &Cluster) {
        let (state, waiters) = (
            &cluster.counters()[CounterKey::Named(counter)],
            self.counters.entry(counter).or_default(),
        );
        if waiters.lent_at.is_some_and(|used| state.used < used) {
            for seat in waiters.booked.values() {
                self.moves.entry(seat.job).or_insert(Move::Wake);
            }
        }
        waiters.lent_at = (state.used + waiters.seated > state.capacity()).then_some(state.used);
    }
}
