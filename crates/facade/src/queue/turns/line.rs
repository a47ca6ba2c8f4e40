//! The jobs of one tier that await a turn.

use std::collections::BTreeMap;

use resource_types::{Resource, Span, Time};

use super::tree::Tree;
use crate::queue::job::JobKey;
use crate::queue::lists::{ByRank, GroupId, WaitLists};
use crate::tenants::AccountId;

#[derive(Debug, Clone, Default)]
pub(super) struct Line {
    pub(super) len: usize,
    /// The jobs of each user, by account.
    pub(super) jobs: Vec<ByRank>,
    /// For each tenant with limits, by account, the groups of all the jobs under it.
    needs: Vec<BTreeMap<GroupId, Need>>,
    pub(super) tree: Tree,
}

/// Some jobs of one group.
#[derive(Debug, Clone)]
struct Need {
    /// What each of them needs.
    total: Resource,
    jobs: usize,
    /// None of them has a shorter time limit.
    shortest: Span,
    /// The latest time by which the tenant's limits let one of them end, when that was last checked. `None` if none could start.
    allowance: Option<Time>,
}

impl Line {
    /// `limited` are the tenants whose limits bind the job's `user`.
    pub(super) fn add(
        &mut self,
        key: JobKey,
        user: AccountId,
        limited: &[AccountId],
        lists: &WaitLists,
    ) {
        let (job, Some(group)) = (&lists[key], lists.group_of(key)) else { return };
        if self.jobs.len() <= user {
            self.jobs.resize_with(user + 1, ByRank::default);
        }
        self.len += 1;
        self.jobs[user].insert(job.rank.clone(), key);
        for &tenant in limited {
            if self.needs.len() <= tenant {
                self.needs.resize_with(tenant + 1, BTreeMap::new);
            }
            let new = || Need {
                total: job.request.total(),
                jobs: 0,
                shortest: Span::MAX,
                allowance: Some(Time::MAX),
            };
            let need = self.needs[tenant].entry(group).or_insert_with(new);
            (need.jobs, need.shortest) =
                (need.jobs + 1, need.shortest.min(job.request.time_limit()));
        }
    }

    pub(super) fn remove(
        &mut self,
        key: JobKey,
        user: AccountId,
        limited: &[AccountId],
        lists: &WaitLists,
    ) {
        let Some(group) = lists.group_of(key) else { return };
        self.len -= 1;
        self.jobs[user].remove(&lists[key].rank);
        self.tree.touch(user);
        for &tenant in limited {
            let needs = &mut self.needs[tenant];
            needs.entry(group).and_modify(|need| need.jobs -= 1);
            if needs[&group].jobs == 0 {
                needs.remove(&group);
            }
        }
    }

    /// The jobs under `top` in turn, as [`Tree::in_turn`] has their users.
    pub(super) fn in_turn(
        &self,
        top: AccountId,
        is_left_out: impl Fn(AccountId) -> bool,
    ) -> impl Iterator<Item = JobKey> {
        self.tree
            .in_turn(top, is_left_out)
            .filter_map(|id| self.jobs.get(id))
            .flat_map(ByRank::keys)
    }

    pub(super) fn follow_ranks(&mut self, lists: &WaitLists) {
        for (user, jobs) in self.jobs.iter_mut().enumerate().filter(|(_, jobs)| !jobs.is_empty()) {
            jobs.rank_again(|key| lists[key].rank.clone());
            self.tree.touch(user);
        }
    }

    /// Tests the jobs under `tenant` against its limits, and shows `freed` each group that they allow more than before. Returns whether
    /// they hold any back.
    pub(super) fn check_limits(
        &mut self,
        tenant: AccountId,
        now: Time,
        has_admitted_head: bool,
        allowance: impl Fn(&Resource) -> Option<Time>,
        mut freed: impl FnMut(GroupId),
    ) -> bool {
        let Some(needs) = self.needs.get_mut(tenant) else { return false };
        let (mut is_blocked, mut holds_any) = (!needs.is_empty() && !has_admitted_head, false);
        for (&group, need) in needs {
            let new =
                allowance(&need.total).filter(|&end| now.saturating_add(need.shortest) <= end);
            if std::mem::replace(&mut need.allowance, new) < new {
                freed(group);
            }
            is_blocked &= need.allowance.is_none();
            holds_any |= need.allowance != Some(Time::MAX);
        }
        self.tree.set_blocked(tenant, is_blocked);
        holds_any
    }
}
