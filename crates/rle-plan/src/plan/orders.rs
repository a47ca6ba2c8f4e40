//! The orders in which an agent tries stages that may run in any.

use std::collections::BTreeSet;

/// Orders of some ranks, starting with the ascending one. None comes twice, and in the end all come. Equal ranks stand
/// for stages that are alike, so exchanging them makes no new order.
pub(super) struct Orders {
    current: Vec<usize>,
    tried: BTreeSet<Vec<usize>>,
}

impl Orders {
    pub(super) fn new(ascending: Vec<usize>) -> Self {
        Self { current: ascending, tried: BTreeSet::new() }
    }

    pub(super) fn current(&self) -> &[usize] {
        &self.current
    }

    /// How many have failed.
    pub(super) fn tried(&self) -> usize {
        self.tried.len()
    }

    /// Moves on from an order that failed at `position`, and returns whether there is another. What failed goes
    /// to the front, which most often helps.
    pub(super) fn advance(&mut self, position: usize) -> bool {
        self.tried.insert(self.current.clone());
        self.current[..=position].rotate_right(1);
        for _ in 0..=self.tried.len() {
            if !self.tried.contains(&self.current) {
                return true;
            }
            next_permutation(&mut self.current);
        }
        false
    }
}

/// Steps to the next order in a dictionary, and from the last round to the first.
fn next_permutation(order: &mut [usize]) {
    let Some(pivot) = order.windows(2).rposition(|pair| pair[0] < pair[1]) else {
        return order.reverse();
    };
    let next_larger = order.iter().rposition(|&other| other > order[pivot]).unwrap_or(pivot);
    order.swap(pivot, next_larger);
    order[pivot + 1..].reverse();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_order_comes_once_wherever_they_fail() {
        let ranks = [([0, 1, 2, 3, 4], 120), ([0, 0, 0, 3, 3], 10), ([0; 5], 1)];
        for ((ranks, expected), position) in
            ranks.into_iter().flat_map(|each| (1..5).map(move |at| (each, at)))
        {
            let (mut orders, mut count) = (Orders::new(ranks.into()), 1);
            while orders.advance(position) {
                count += 1;
            }
            assert_eq!((count, orders.tried.len()), (expected, expected));
        }
    }
}
