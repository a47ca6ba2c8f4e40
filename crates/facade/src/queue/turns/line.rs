//! The jobs of one tier that await a turn, in the tree of their tenants.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BinaryHeap};

use resource_types::Resource;
use smallvec::SmallVec;

use crate::queue::lists::{Filed, JobKey};
use crate::queue::waiting::Rank;
use crate::tenants::{AccountId, Accounts};

/// Among siblings, the lowest goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::queue) struct Place {
    pub(super) has_its_guarantee: bool,
    pub(super) shares: [Share; 3],
    /// The arrival of its next job.
    pub(super) next: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Share(pub(super) f64);

/// The places of a user and its ancestors, from the root down.
pub(in crate::queue) type Path = SmallVec<[Place; 4]>;

#[derive(Debug, Clone, Default)]
pub(super) struct Line {
    pub(super) len: usize,
    /// By account.
    branches: Vec<Branch>,
    /// The accounts whose place may have changed. Children come out before their parents.
    stale: BinaryHeap<AccountId>,
    /// Those whose place changes with time alone.
    growing: Vec<AccountId>,
}

#[derive(Debug, Clone, Default)]
struct Branch {
    /// Of a user.
    jobs: BTreeMap<Rank, JobKey>,
    /// Of a tenant: those that have a job which no limit is known to stop.
    children: BTreeMap<Place, AccountId>,
    listed: Option<Place>,
    /// Of a tenant with limits: the groups of all the jobs under it.
    needs: BTreeMap<usize, Need>,
    /// Whether each of those is over a limit.
    is_blocked: bool,
    is_stale: bool,
    is_growing: bool,
}

#[derive(Debug, Clone)]
struct Need {
    total: Resource,
    jobs: usize,
    is_over: bool,
}

impl Line {
    /// `limited` are the tenants whose limits bind `user`.
    pub(super) fn add(
        &mut self,
        key: JobKey,
        filed: &Filed,
        user: AccountId,
        limited: &[AccountId],
    ) {
        if self.branches.len() <= user {
            self.branches.resize_with(user + 1, Branch::default);
        }
        self.len += 1;
        self.branches[user].jobs.insert(filed.job.rank.clone(), key);
        for &tenant in limited {
            let new = || Need { total: filed.job.request.total(), jobs: 0, is_over: false };
            self.branches[tenant].needs.entry(filed.group).or_insert_with(new).jobs += 1;
        }
    }

    pub(super) fn remove(&mut self, filed: &Filed, user: AccountId, limited: &[AccountId]) {
        self.len -= 1;
        self.branches[user].jobs.remove(&filed.job.rank);
        self.touch(user);
        for &tenant in limited {
            let needs = &mut self.branches[tenant].needs;
            needs.entry(filed.group).and_modify(|need| need.jobs -= 1);
            if needs[&filed.group].jobs == 0 {
                needs.remove(&filed.group);
            }
        }
    }

    /// Notes that the place of `id` may have changed, and so those of its ancestors.
    pub(super) fn touch(&mut self, id: AccountId) {
        if self.branches.len() <= id {
            self.branches.resize_with(id + 1, Branch::default);
        }
        if id != Accounts::ROOT && !std::mem::replace(&mut self.branches[id].is_stale, true) {
            self.stale.push(id);
        }
    }

    pub(super) fn touch_growing(&mut self) {
        while let Some(id) = self.growing.pop() {
            self.branches[id].is_growing = false;
            self.touch(id);
        }
    }

    /// Tests the jobs under `tenant` against its limits, and adds the groups that have come within them to `freed`.
    pub(super) fn check_limits(
        &mut self,
        tenant: AccountId,
        is_over: impl Fn(&Resource) -> bool,
        freed: &mut Vec<usize>,
    ) {
        let Some(branch) = self.branches.get_mut(tenant) else { return };
        branch.is_blocked = !branch.needs.is_empty();
        for (&group, need) in &mut branch.needs {
            let was_over = std::mem::replace(&mut need.is_over, is_over(&need.total));
            freed.extend((was_over && !need.is_over).then_some(group));
            branch.is_blocked &= need.is_over;
        }
    }

    /// Brings the order up to date. `place` takes an account and its next job's arrival, and also says whether the
    /// place grows with time.
    pub(super) fn relist(
        &mut self,
        accounts: &Accounts,
        place: impl Fn(AccountId, u64) -> (Place, bool),
    ) {
        while let Some(id) = self.stale.pop() {
            let (branch, parent) = (&mut self.branches[id], accounts[id].parent);
            branch.is_stale = false;
            let first_job = branch.jobs.first_key_value().map(|(rank, _)| rank.arrival);
            let next = first_job.or_else(|| Some(branch.children.first_key_value()?.0.next));
            let (new, grows) =
                next.filter(|_| !branch.is_blocked).map(|next| place(id, next)).unzip();
            if grows == Some(true) && !std::mem::replace(&mut branch.is_growing, true) {
                self.growing.push(id);
            }
            let old = std::mem::replace(&mut branch.listed, new);
            if old != new {
                let siblings = &mut self.branches[parent].children;
                old.and_then(|old| siblings.remove(&old));
                siblings.extend(new.map(|new| (new, id)));
            }
            self.touch(parent);
        }
    }

    /// The jobs in turn, but for those of tenants that are at their limits. The order must be up to date.
    pub(super) fn jobs(&self) -> impl Iterator<Item = JobKey> {
        let root = self.branches.first().map(|root| root.children.values());
        let mut open: SmallVec<[_; 4]> = root.into_iter().collect();
        let branches = std::iter::from_fn(move || {
            loop {
                if let Some(&id) = open.last_mut()?.next() {
                    open.push(self.branches[id].children.values());
                    return Some(&self.branches[id]);
                }
                open.pop();
            }
        });
        branches.flat_map(|branch| branch.jobs.values().copied())
    }

    /// The order must be up to date.
    pub(super) fn path(&self, user: AccountId, accounts: &Accounts) -> Path {
        let mut path: Path =
            accounts.path(user).filter_map(|id| self.branches.get(id)?.listed).collect();
        path.reverse();
        path
    }
}

impl Ord for Share {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Share {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Share {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Share {}
