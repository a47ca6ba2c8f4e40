//! Fair Tree: users are ranked by walking the accounts, the least served siblings first.

use std::f64::consts::LN_2;

use resource_types::{Span, Time};

use super::Association;

#[derive(Debug, Clone)]
pub(super) struct FairTree {
    nodes: Vec<Node>,
    /// Zero if use is never forgotten.
    half_life: Span,
    users: usize,
}

#[derive(Debug, Clone, Default)]
struct Node {
    /// Accounts that take their parent's share are passed over.
    parent: Option<usize>,
    children: Vec<usize>,
    is_user: bool,
    shares: Option<u32>,
    /// Of its own jobs, as of `since`.
    used: f64,
    since: Time,
    running: u64,
    /// What its running jobs are charged each second.
    rate: f64,
    /// As of the last calculation: its use with its children's, and its shares over that, beside its siblings'.
    total: f64,
    level: f64,
    factor: f64,
}

/// How many users are yet to be ranked, and the last rank given.
struct Ranks {
    left: usize,
    last: usize,
}

impl FairTree {
    pub(super) fn new(associations: &[Association], half_life: Span) -> Self {
        let mut nodes = Vec::<Node>::new();
        for (id, association) in associations.iter().enumerate() {
            let parent = association.parent.map(|parent| match &nodes[parent] {
                Node { shares: None, parent: Some(above), .. } => *above,
                _ => parent,
            });
            let (is_user, shares) = (association.user.is_some(), association.shares);
            if let Some(parent) = parent.filter(|_| is_user || shares.is_some()) {
                nodes[parent].children.push(id);
            }
            nodes.push(Node { parent, is_user, shares, since: Time::MIN, ..Node::default() });
        }
        let users = nodes.iter().filter(|node| node.is_user).count();
        Self { nodes, half_life, users }
    }

    /// Has each association start with what it had `used` by `time`. Nothing that runs before then counts again.
    pub(super) fn set_past_use(&mut self, time: Time, used: &[f64]) {
        for (node, &used) in self.nodes.iter_mut().zip(used) {
            (node.used, node.since) = (used, time);
        }
    }

    /// As of the last calculation.
    pub(super) fn factor(&self, user: usize) -> f64 {
        self.nodes[user].factor
    }

    pub(super) fn start(&mut self, user: usize, rate: f64, now: Time) {
        let node = &mut self.nodes[user];
        node.accrue(self.half_life, now);
        (node.running, node.rate) = (node.running + 1, node.rate + rate);
    }

    pub(super) fn end(&mut self, user: usize, rate: f64, now: Time) {
        let node = &mut self.nodes[user];
        node.accrue(self.half_life, now);
        node.running -= 1;
        // Rounding must not leave an idle user a rate.
        node.rate = if node.running == 0 { 0.0 } else { (node.rate - rate).max(0.0) };
    }

    /// No job may have started or ended after `time`.
    pub(super) fn calculate(&mut self, time: Time) {
        for node in &mut self.nodes {
            node.accrue(self.half_life, time);
            node.total = node.used;
        }
        for id in (0..self.nodes.len()).rev() {
            let children = std::mem::take(&mut self.nodes[id].children);
            let shares: f64 =
                children.iter().filter_map(|&child| self.nodes[child].shares).map(f64::from).sum();
            let used: f64 = children.iter().map(|&child| self.nodes[child].total).sum();
            for &child in &children {
                let child = &mut self.nodes[child];
                child.level = match child.shares {
                    Some(0) => 0.0,
                    Some(own) if child.total > 0.0 => {
                        f64::from(own) / shares / (child.total / used)
                    }
                    _ => f64::INFINITY,
                };
            }
            self.nodes[id].total += used;
            self.nodes[id].children = children;
        }
        let top = self.nodes.first().map(|root| root.children.clone()).unwrap_or_default();
        self.rank(top, false, &mut Ranks { left: self.users, last: self.users });
    }

    /// If `is_tied`, the first user gets the rank of the one before.
    fn rank(&mut self, mut siblings: Vec<usize>, mut is_tied: bool, ranks: &mut Ranks) {
        let nodes = &self.nodes;
        siblings.sort_by(|&one, &other| nodes[other].level.total_cmp(&nodes[one].level));
        let mut rest = &siblings[..];
        while let Some(&first) = rest.first() {
            let level = self.nodes[first].level;
            let count = rest
                .iter()
                .take_while(|&&id| self.nodes[id].level.total_cmp(&level).is_eq())
                .count();
            // Equal users share a rank. Equal accounts are walked as one, whose first user shares it too.
            let mut merged = Vec::new();
            for &id in &rest[..count] {
                let node = &mut self.nodes[id];
                merged.extend(&node.children);
                if node.is_user {
                    if !std::mem::replace(&mut is_tied, true) {
                        ranks.last = ranks.left;
                    }
                    ranks.left -= 1;
                    node.factor = ranks.last as f64 / self.users as f64;
                }
            }
            self.rank(merged, std::mem::take(&mut is_tied), ranks);
            rest = &rest[count..];
        }
    }
}

impl Node {
    fn accrue(&mut self, half_life: Span, now: Time) {
        let (forgotten, counted) = fade(now.saturating_since(self.since), half_life);
        self.used = self.used * (1.0 - forgotten) + self.rate * counted;
        self.since = self.since.max(now);
    }
}

/// The share of earlier use that is forgotten in `span`, and how many seconds of steady use throughout it still count at its end.
pub(super) fn fade(span: Span, half_life: Span) -> (f64, f64) {
    if half_life.is_zero() {
        return (0.0, span.as_secs_f64());
    }
    let decay = LN_2 / half_life.as_secs_f64();
    let forgotten = -(-decay * span.as_secs_f64()).exp_m1();
    (forgotten, forgotten / decay)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a parent's position, shares, and for a user how much it has used. Returns the users' ranks.
    fn ranks(rows: &[(usize, Option<u32>, Option<u32>)]) -> Vec<String> {
        let association = |&(parent, shares, used): &(usize, _, Option<u32>)| Association {
            parent: Some(parent),
            shares,
            user: used.map(|_| String::new()),
            ..Association::default()
        };
        let all: Vec<_> =
            [Association::default()].into_iter().chain(rows.iter().map(association)).collect();
        let mut tree = FairTree::new(&all, Span::ZERO);
        let users: Vec<_> = (1..).zip(rows).filter_map(|(id, row)| Some((id, row.2?))).collect();
        for &(id, used) in &users {
            tree.start(id, used.into(), Time::ZERO);
        }
        tree.calculate(Time::ZERO + Span::SECOND);
        users
            .iter()
            .map(|&(id, _)| format!("{:.0}", tree.factor(id) * users.len() as f64))
            .collect()
    }

    #[test]
    fn every_user_of_a_less_served_account_goes_first() {
        let accounts = [(0, Some(1), None), (0, Some(1), None)];
        let users = [
            (1, Some(1), Some(0)),
            (1, Some(1), Some(90)),
            (2, Some(1), Some(50)),
            (2, Some(3), Some(30)),
        ];
        assert_eq!(ranks(&[&accounts[..], &users].concat()), ["2", "1", "3", "4"]);
    }

    #[test]
    fn equal_accounts_are_walked_as_one_and_equal_users_share_a_rank() {
        let accounts = [(0, Some(1), None), (0, Some(1), None)];
        let users = [
            (1, Some(1), Some(1)),
            (1, Some(1), Some(9)),
            (2, Some(1), Some(5)),
            (2, Some(1), Some(5)),
        ];
        assert_eq!(ranks(&[&accounts[..], &users].concat()), ["4", "1", "3", "3"]);
    }

    #[test]
    fn no_shares_go_last_and_a_parent_account_is_passed_over() {
        let rows = [
            (0, None, None),
            (1, Some(1), Some(1)),
            (1, Some(1), Some(9)),
            (0, Some(1), Some(5)),
            (0, Some(0), Some(0)),
        ];
        assert_eq!(ranks(&rows), ["4", "2", "3", "1"]);
    }

    #[test]
    fn use_halves_with_each_half_life() {
        let mut node = Node { used: 8.0, ..Node::default() };
        node.accrue(Span::HOUR, Time::ZERO + Span::from_hours(3));
        assert!((node.used - 1.0).abs() < 1e-9);
    }
}
