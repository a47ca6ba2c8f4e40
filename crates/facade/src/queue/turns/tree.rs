//! The accounts that have jobs awaiting a turn, in the tree of their tenants, with each level sorted by share.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BinaryHeap};

use resource_types::Time;
use smallvec::SmallVec;

use crate::tenants::{AccountId, Accounts};

/// An account's place among its siblings. The lowest goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::queue) struct Place {
    pub(super) has_its_guarantee: bool,
    /// Its booked work, its share, and a second share that settles ties.
    pub(super) shares: [Share; 3],
    /// The arrival of its next job.
    pub(super) next_arrival: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Share(pub(super) f64);

/// The places of a user and its ancestors, from the root down.
pub(in crate::queue) type Path = SmallVec<[Place; 4]>;

/// It is sorted only when it is read, and then only along the paths above the accounts that have changed.
#[derive(Debug, Clone, Default)]
pub(super) struct Tree {
    /// There is one for each account.
    branches: Vec<Branch>,
    /// The accounts whose place may have changed. Children come out before their parents.
    stale: BinaryHeap<AccountId>,
    /// The accounts whose place changes with time alone.
    growing: Vec<AccountId>,
    /// The time to which those places were reckoned.
    reckoned: Option<Time>,
}

#[derive(Debug, Clone, Default)]
struct Branch {
    /// A tenant's children that have a job which no limit is known to stop.
    children: BTreeMap<Place, AccountId>,
    /// Its place among its parent's children, if it is one of them.
    place: Option<Place>,
    /// Whether the limits of this tenant let no job under it start.
    is_blocked: bool,
    is_stale: bool,
    is_growing: bool,
}

impl Tree {
    /// Notes that the place of `id` may have changed, and so those of its ancestors.
    pub(super) fn touch(&mut self, id: AccountId) {
        if id != Accounts::ROOT && !std::mem::replace(&mut self.branch(id).is_stale, true) {
            self.stale.push(id);
        }
    }

    pub(super) fn set_blocked(&mut self, tenant: AccountId, is_blocked: bool) {
        if std::mem::replace(&mut self.branch(tenant).is_blocked, is_blocked) != is_blocked {
            self.touch(tenant);
        }
    }

    pub(super) fn is_blocked(&self, id: AccountId) -> bool {
        self.branches.get(id).is_some_and(|branch| branch.is_blocked)
    }

    /// Brings the order up to date. `next_arrival` gives that of a user's next job. `place` takes an account and its next
    /// job's arrival, and also says whether the place grows with time.
    pub(super) fn sort(
        &mut self,
        accounts: &Accounts,
        now: Time,
        next_arrival: impl Fn(AccountId) -> Option<u64>,
        place: impl Fn(AccountId, u64) -> (Place, bool),
    ) {
        let reckoning = accounts.reckoning_time(now);
        if std::mem::replace(&mut self.reckoned, reckoning) != reckoning {
            while let Some(id) = self.growing.pop() {
                self.branches[id].is_growing = false;
                self.touch(id);
            }
        }
        while let Some(id) = self.stale.pop() {
            let (branch, parent) = (&mut self.branches[id], accounts[id].parent);
            branch.is_stale = false;
            let next = next_arrival(id)
                .or_else(|| Some(branch.children.first_key_value()?.0.next_arrival));
            let (new, grows) =
                next.filter(|_| !branch.is_blocked).map(|next| place(id, next)).unzip();
            if grows == Some(true) && !std::mem::replace(&mut branch.is_growing, true) {
                self.growing.push(id);
            }
            let old = std::mem::replace(&mut branch.place, new);
            if old != new {
                let siblings = &mut self.branches[parent].children;
                // After arrivals have been numbered afresh, a sibling may have come to the old place.
                if let Some(old) = old.filter(|old| siblings.get(old) == Some(&id)) {
                    siblings.remove(&old);
                }
                siblings.extend(new.map(|new| (new, id)));
            }
            self.touch(parent);
        }
    }

    /// The accounts under `top` in turn, each before those under it, but for those at their limits and those that `is_left_out`.
    /// The tree must have been sorted.
    pub(super) fn in_turn(
        &self,
        top: AccountId,
        is_left_out: impl Fn(AccountId) -> bool,
    ) -> impl Iterator<Item = AccountId> {
        let root = self.branches.get(top).map(|root| root.children.values());
        let mut open: SmallVec<[_; 4]> = root.into_iter().collect();
        std::iter::from_fn(move || {
            loop {
                if let Some(&id) = open.last_mut()?.find(|&&id| !is_left_out(id)) {
                    open.push(self.branches[id].children.values());
                    return Some(id);
                }
                open.pop();
            }
        })
    }

    /// The tree must have been sorted.
    pub(super) fn path(&self, user: AccountId, accounts: &Accounts) -> Path {
        let mut path: Path =
            accounts.path(user).filter_map(|id| self.branches.get(id)?.place).collect();
        path.reverse();
        path
    }

    fn branch(&mut self, id: AccountId) -> &mut Branch {
        if self.branches.len() <= id {
            self.branches.resize_with(id + 1, Branch::default);
        }
        &mut self.branches[id]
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
