//! Changing a waiting job's priority, limit or nodes, so that it keeps what it has been promised.

use super::{Backlog, Rule};
use crate::cluster::Cluster;
use crate::placement::Site;
use crate::queue::waiting::{Standing, Waiting};

impl Backlog {
    /// Puts `new` in place of the job with its id.
    pub(in crate::queue) fn replace_job(&mut self, mut new: Waiting, cluster: &Cluster) {
        self.catch_up_between_passes(cluster);
        let id = new.request.job();
        let filed = self.lists.key(id).map(|key| &self.lists.jobs[key]);
        let state = filed.map(|filed| (filed.is_entered, filed.is_deferred));
        let Some(old) = self.get(id).cloned() else { return };
        self.remove(id);
        // Otherwise its rank alone says what it gets.
        if old.rank.turn().is_none() && self.rule != Rule::Conservative {
            return self.push(new);
        }
        new.rank.set_turn(old.rank.turn());
        new.account = old.account.filter(|_| old.rank.turn().is_some());
        let (limit, is_entered) =
            (new.request.time_limit(), state.is_some_and(|(is_entered, _)| is_entered));
        let is_moved = (old.request.eligible(), old.request.parts())
            != (new.request.eligible(), new.request.parts());
        let is_allowed = |site: &Site| {
            new.request.allows(site.node()) && site.part_of(&new.request).allows(site.node())
        };
        new.booking = match old.booking {
            Some(Standing::Booked(ref hold)) if !hold.sites.iter().all(is_allowed) => None,
            Some(Standing::Nowhere { .. } | Standing::BehindOthers) if is_moved => None,
            booking if limit == old.request.time_limit() => booking,
            Some(Standing::Booked(hold)) if is_entered => self
                .future
                .hold_at(cluster, &new.request, hold.start, &hold.sites)
                .map(Standing::Booked),
            // The next walk checks one that is lifted before all others are back, so it must not have grown.
            Some(Standing::Booked(hold)) if limit < old.request.time_limit() => {
                Some(Standing::Booked(hold))
            }
            _ => None,
        };
        let keeps_turn = self.rule != Rule::Conservative;
        let Some((_, is_deferred)) = state.filter(|_| new.booking.is_some() || keeps_turn) else {
            return self.push(new);
        };
        let key = self.file(new, cluster);
        if is_deferred && self.lists.jobs[key].job.booking.is_some() {
            self.defer(key);
        } else if is_entered {
            self.enter(key);
        }
        if keeps_turn {
            self.unvisited.push(key);
        } else {
            self.has_gained_all |= is_moved;
        }
    }
}
