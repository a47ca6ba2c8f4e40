//! Finding the jobs that could use room that has been gained, without looking at the others.
//!
//! A lane's groups are searched one after another, in the order of their first jobs, until its usable nodes are full.
//! Within a group, a time limit that is refused stands for all longer ones.

use std::cmp::Ordering;

use super::{Stop, Walk};
use crate::placement::Placement;
use crate::queue::job::JobKey;
use crate::queue::lists::{GroupId, LaneId};
use crate::queue::offers::Offers;
use crate::queue::rank::Rank;

impl Walk {
    /// Shows the groups of each lane the nodes that it has gained since they last looked. The walk is at `position`.
    #[inline]
    pub(in crate::queue) fn show_gains(&mut self, position: &Rank, offers: Offers<'_>) {
        while let Some(lane) = self.with_news.pop() {
            self.show_gains_of(lane, position, offers);
        }
    }

    /// The walk has come to `first`, the first job of `group`, which is the next of its lane to look at.
    pub(in crate::queue) fn open_group(
        &mut self,
        group: GroupId,
        first: &Rank,
        position: &Rank,
        offers: Offers<'_>,
    ) {
        let lane = offers.lists.group(group).lane();
        let walked = &mut self.lanes[lane];
        // A later gain may have given the lane an earlier stop, which has led past this one.
        if walked.next_group.take_if(|next| next == first).is_none() {
            return;
        }
        // Dropping the nodes that have filled up pays only where there are others to go on with.
        if walked.usable.len() > 1 {
            let smallest = offers.lists.smallest(lane);
            walked
                .usable
                .retain(|&node| smallest.is_some_and(|jobs| offers.may_hold(node, jobs, first)));
        }
        self.stop_in_group(group, position, offers, None);
        self.stop_at_next_group(lane, first, offers);
    }

    /// Whether the stop at `rank` is still the group's next. A later gain may have given it an earlier one.
    pub(in crate::queue) fn take_stop_in_group(&mut self, group: GroupId, rank: &Rank) -> bool {
        self.next_in_group[group].take_if(|next| next == rank).is_some()
    }

    /// Adds a stop for the group's first job behind `position` that passes the quick test, or given a `placement`, that
    /// could start.
    pub(in crate::queue) fn stop_in_group(
        &mut self,
        id: GroupId,
        position: &Rank,
        offers: Offers<'_>,
        mut placement: Option<&mut Placement>,
    ) {
        let group = offers.lists.group(id);
        let Some(first) = group.first().filter(|_| offers.cluster.has_amounts_for(group.sample()))
        else {
            return;
        };
        let (rank, usable) = (first.max(position), self.usable(group.lane()));
        let (mut longest_admitted, mut shortest_refused) = (None, None);
        let mut is_admitted = |limit| {
            if Some(limit) > longest_admitted
                && shortest_refused.is_none_or(|refused| limit < refused)
            {
                let starts = match &mut placement {
                    Some(placement) => {
                        let request = group.sample().clone().with_time_limit(limit);
                        offers.propose(&request, rank, usable, placement).is_some()
                    }
                    None => offers.may_start(group.sample(), limit, rank, usable),
                };
                *if starts { &mut longest_admitted } else { &mut shortest_refused } = Some(limit);
            }
            Some(limit) <= longest_admitted
        };
        // In a crowd, the group's test says nothing of the job's own selector.
        let may_use = |key| {
            let own =
                offers.lists.crowds().and_then(|crowds| Some(crowds.nodes(crowds.member_of(key)?)));
            own.zip(usable)
                .is_none_or(|(own, usable)| usable.iter().any(|&node| own.contains(node)))
        };
        let mut found = group.find(walked_range(position, None), &mut is_admitted);
        while let Some((passed, _)) = found.take_if(|(_, key)| !may_use(*key)) {
            found = group.find(walked_range(&passed, None), &mut is_admitted);
        }
        let Some((rank, key)) = found else { return };
        if self.next_in_group.len() <= id {
            self.next_in_group.resize(id + 1, None);
        }
        if self.next_in_group[id].as_ref().is_none_or(|next| rank < *next) {
            self.next_in_group[id] = Some(rank.clone());
            self.stop_at(rank, Stop::InGroup(id), key);
        }
    }

    fn show_gains_of(&mut self, id: LaneId, position: &Rank, offers: Offers<'_>) {
        let lane = &mut self.lanes[id];
        let (shown, known) =
            (std::mem::replace(&mut lane.shown, lane.gained.len()), lane.usable.len());
        if let Some(smallest) = offers.lists.smallest(id) {
            let gained = lane.gained[shown..].iter().copied();
            lane.usable.extend(gained.filter(|&node| offers.may_hold(node, smallest, position)));
        }
        if lane.usable.len() == known && !lane.has_gained_everywhere {
            return;
        }
        // The walk has passed the first jobs of some groups, but perhaps not their last.
        let mut last = Rank::FRONT;
        while last < *position {
            let new = self.usable(id).map(|usable| &usable[known..]);
            let Some((first, group)) =
                offers.find_group(id, walked_range(&last, Some(position)), position, new)
            else {
                break;
            };
            self.stop_in_group(group, position, offers, None);
            last = first;
        }
        self.stop_at_next_group(id, position, offers);
    }

    fn stop_at_next_group(&mut self, lane: LaneId, after: &Rank, offers: Offers<'_>) {
        let Some((first, group)) =
            offers.find_group(lane, walked_range(after, None), after, self.usable(lane))
        else {
            return;
        };
        let next = &mut self.lanes[lane].next_group;
        if next.as_ref().is_none_or(|next| first < *next) {
            *next = Some(first.clone());
            self.stop_at(first, Stop::Group(group), JobKey::default());
        }
    }
}

/// The ranks behind `after`, up to `last`. The jobs that await a turn, which come last in their lane, are left out.
fn walked_range(after: &Rank, last: Option<&Rank>) -> impl Fn(&Rank) -> Ordering {
    move |rank| if rank.awaits_turn() { Ordering::Greater } else { rank.cmp_to_range(after, last) }
}
