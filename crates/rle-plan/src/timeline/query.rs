//! Reading the tree.

use std::hint::select_unpredictable;
use std::{mem, slice};

use super::row::Row;
use super::tree::{Child, Entry, Node, Step};

/// Which way a search goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Toward {
    Future,
    Past,
}

/// What a visitor wants after seeing the bounds of a stretch of time.
enum Next {
    Pass,
    /// Visit its parts. A single step has none and is passed.
    Open,
    Found(i64),
}

impl<R: Row> Node<R> {
    #[inline]
    pub(super) fn at(&self, time: i64) -> R {
        let (steps, offset, _) = self.leaf_at(time);
        steps[0].amounts.plus(&offset)
    }

    #[inline]
    pub(super) fn lowest(&self, from: i64, to: i64) -> R {
        self.extreme::<false>(i64::MAX, from, to)
    }

    #[inline]
    pub(super) fn highest(&self, from: i64, to: i64) -> R {
        self.extreme::<true>(i64::MAX, from, to)
    }

    /// The highest amounts at `time`, `time + every` and so on.
    pub(super) fn highest_periodic(&self, time: i64, every: u64) -> R {
        let mut highest = self.at(time);
        let mut sample = time;
        if every > 0 && time < i64::MAX {
            self.walk::<true>(i64::MAX, &R::ZERO, time, i64::MAX, &mut |start, end, low, high| {
                if end <= sample || !high.any(&highest, |high, highest| high > highest) {
                    return Next::Pass;
                }
                if sample < start {
                    let behind = start.abs_diff(sample) % every;
                    sample = start.saturating_add_unsigned((every - behind) % every);
                }
                if sample < end {
                    if low != high {
                        return Next::Open;
                    }
                    highest = highest.higher(high);
                }
                Next::Pass
            });
        }
        highest
    }

    /// The first or last start of `duration` in `from..to` throughout which the amounts suit.
    ///
    /// `suits` is given bounds, and answers if it is the same for all amounts between them.
    #[inline]
    pub(super) fn search(
        &self,
        (from, to): (i64, i64),
        duration: u64,
        toward: Toward,
        suits: impl Fn(&R, &R) -> Option<bool>,
    ) -> Option<i64> {
        // The visitors own their state, so that it can stay in registers.
        if toward == Toward::Future {
            let mut start = from;
            self.walk::<true>(i64::MAX, &R::ZERO, from, to, &mut move |_, end, low, high| {
                let Some(suits) = suits(low, high) else { return Next::Open };
                // Whether a stretch suits is too erratic for the branch predictor.
                start = select_unpredictable(suits, start, end);
                if start.saturating_add_unsigned(duration) <= end.min(to) && start < end {
                    return Next::Found(start);
                }
                Next::Pass
            })
        } else {
            let mut end = to;
            self.walk::<false>(i64::MAX, &R::ZERO, from, to, &mut move |start, _, low, high| {
                match suits(low, high) {
                    None => Next::Open,
                    Some(false) => {
                        end = start;
                        Next::Pass
                    }
                    Some(true) if end == i64::MAX => Next::Found(end - 1),
                    Some(true) => match end.checked_sub_unsigned(duration) {
                        Some(latest) if latest >= start.max(from) => Next::Found(latest),
                        _ => Next::Pass,
                    },
                }
            })
        }
    }

    /// The first and last times that a root stores, apart from the beginning of time.
    pub(super) fn extent(&self) -> Option<(i64, i64)> {
        let (steps, _, leaf_end) = self.leaf_at(i64::MIN);
        let first = Step::end(steps, 0, leaf_end);
        (first < i64::MAX).then(|| (first, self.leaf_at(i64::MAX).0[0].start))
    }

    /// The steps of one leaf from `time` on, their offset, and where the leaf ends.
    #[inline]
    fn leaf_at(&self, time: i64) -> (&[Step<R>], R, i64) {
        let (mut node, mut offset, mut end) = (self, R::ZERO, i64::MAX);
        loop {
            match node {
                Self::Leaf(steps) => return (&steps[Step::find(steps, time)..], offset, end),
                Self::Branch(children) => {
                    let index = Child::find(children, time);
                    end = Child::end(children, index, end);
                    offset = offset.plus(&children[index].offset);
                    node = &children[index].node;
                }
            }
        }
    }

    #[inline]
    fn extreme<const HIGH: bool>(&self, end: i64, from: i64, to: i64) -> R {
        match self {
            Self::Leaf(steps) => {
                let steps = &steps[Step::find(steps, from)..];
                let later = steps[1..].iter().take_while(|step| step.start < to);
                later.fold(steps[0].amounts.clone(), |best, step| {
                    pick::<HIGH, R>(&best, &step.amounts)
                })
            }
            Self::Branch(children) => extreme_of_branch::<HIGH, R>(children, end, from, to),
        }
    }

    /// Shows `visit` the start, end and bounds of each entry that overlaps `from..to`, and returns
    /// what it finds.
    fn walk<const FORWARD: bool>(
        &self,
        end: i64,
        offset: &R,
        from: i64,
        to: i64,
        visit: &mut impl FnMut(i64, i64, &R, &R) -> Next,
    ) -> Option<i64> {
        match self {
            Self::Leaf(steps) => scan::<FORWARD, _>(steps, end, from, to, |step, end| {
                let amounts = step.amounts.plus(offset);
                match visit(step.start, end, &amounts, &amounts) {
                    Next::Found(time) => Some(time),
                    Next::Pass | Next::Open => None,
                }
            }),
            Self::Branch(children) => scan::<FORWARD, _>(children, end, from, to, |child, end| {
                match visit(child.start, end, &child.low.plus(offset), &child.high.plus(offset)) {
                    Next::Pass => None,
                    Next::Open => child.node.walk::<FORWARD>(
                        end,
                        &offset.plus(&child.offset),
                        from,
                        to,
                        visit,
                    ),
                    Next::Found(time) => Some(time),
                }
            }),
        }
    }
}

#[inline]
fn pick<const HIGH: bool, R: Row>(a: &R, b: &R) -> R {
    if HIGH { a.higher(b) } else { a.lower(b) }
}

fn extreme_of_branch<const HIGH: bool, R: Row>(
    children: &[Child<R>],
    end: i64,
    from: i64,
    to: i64,
) -> R {
    let bound = |child: &Child<R>| if HIGH { child.high.clone() } else { child.low.clone() };
    let inside = |index: usize| {
        let (child, end) = (&children[index], Child::end(children, index, end));
        if from <= child.start && end <= to {
            bound(child)
        } else {
            child.node.extreme::<HIGH>(end, from, to).plus(&child.offset)
        }
    };
    let first = Child::find(children, from);
    let mut best = inside(first);
    let mut last = first;
    for child in children[first + 1..].iter().take_while(|child| child.start < to) {
        last += 1;
        if Child::end(children, last, end) <= to {
            best = pick::<HIGH, R>(&best, &bound(child));
        } else if pick::<HIGH, R>(&best, &bound(child)) != best {
            best = pick::<HIGH, R>(&best, &inside(last));
        }
    }
    best
}

/// Calls `look` with each entry that overlaps `from..to` and its end, until it finds a time.
#[inline]
fn scan<const FORWARD: bool, T: Entry>(
    entries: &[T],
    end: i64,
    from: i64,
    to: i64,
    mut look: impl FnMut(&T, i64) -> Option<i64>,
) -> Option<i64> {
    let mut index = T::find(entries, if FORWARD { from } else { to - 1 });
    loop {
        let entry_end = T::end(entries, index, end);
        if let Some(time) = look(&entries[index], entry_end) {
            return Some(time);
        }
        if FORWARD && entry_end < to && index + 1 < entries.len() {
            index += 1;
        } else if !FORWARD && entries[index].start() > from && index > 0 {
            index -= 1;
        } else {
            return None;
        }
    }
}

/// The start, end and amounts of each step in a range, with equal neighbours joined.
///
/// It descends anew for each leaf, which needs no stack and so no allocation.
#[derive(Clone)]
pub(super) struct Cursor<'a, R> {
    root: &'a Node<R>,
    /// The rest of the current leaf.
    rest: slice::Iter<'a, Step<R>>,
    offset: R,
    leaf_end: i64,
    start: i64,
    amounts: R,
    to: i64,
}

impl<'a, R: Row> Cursor<'a, R> {
    #[inline]
    pub(super) fn new(root: &'a Node<R>, from: i64, to: i64) -> Self {
        let (steps, offset, leaf_end) = root.leaf_at(from);
        let amounts = steps[0].amounts.plus(&offset);
        Self { root, rest: steps[1..].iter(), offset, leaf_end, start: from, amounts, to }
    }

    #[inline]
    fn next_change(&mut self) -> (i64, R) {
        loop {
            if let Some(step) = self.rest.next() {
                return (step.start, step.amounts.plus(&self.offset));
            }
            let start = self.leaf_end;
            if start >= self.to {
                return (start, R::ZERO);
            }
            let (steps, offset, leaf_end) = self.root.leaf_at(start);
            let repeats = steps[0].amounts.plus(&offset) == self.amounts;
            self.rest = steps[usize::from(repeats)..].iter();
            (self.offset, self.leaf_end) = (offset, leaf_end);
        }
    }
}

impl<R: Row> Iterator for Cursor<'_, R> {
    type Item = (i64, i64, R);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let start = self.start;
        if start >= self.to {
            return None;
        }
        let (end, next) = self.next_change();
        self.start = end;
        Some((start, end.min(self.to), mem::replace(&mut self.amounts, next)))
    }

    /// Runs through each leaf in a plain loop.
    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(mut self, mut folded: B, mut visit: F) -> B {
        while let Some(step) = self.next() {
            folded = visit(folded, step);
            let (mut start, mut amounts, mut rest) =
                (self.start, self.amounts, self.rest.as_slice());
            while let [step, later @ ..] = rest
                && step.start < self.to
            {
                folded = visit(folded, (start, step.start, amounts));
                (start, amounts, rest) = (step.start, step.amounts.plus(&self.offset), later);
            }
            (self.start, self.amounts, self.rest) = (start, amounts, rest.iter());
        }
        folded
    }
}
