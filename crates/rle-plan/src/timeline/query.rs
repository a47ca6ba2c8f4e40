//! Reading the tree.

use std::hint::{black_box, select_unpredictable};
use std::ops::ControlFlow::{self, Break, Continue};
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

/// What a search toward the future wants: so long a time before `to` in which the amounts suit.
struct Run<F> {
    to: i64,
    duration: u64,
    suits: F,
}

impl<R: Row> Node<R> {
    #[inline]
    pub(super) fn at(&self, time: i64) -> R {
        let (mut node, mut offset) = (self, R::ZERO);
        loop {
            match node {
                Self::Leaf(steps) => return steps[Step::find(steps, time)].amounts.plus(&offset),
                Self::Branch(children) => {
                    let child = &children[Child::find(children, time)];
                    (node, offset) = (&child.node, offset.plus(&child.offset));
                }
            }
        }
    }

    #[inline]
    pub(super) fn lowest(&self, from: i64, to: i64) -> R {
        self.extreme_of_root::<false>(from, to)
    }

    #[inline]
    pub(super) fn highest(&self, from: i64, to: i64) -> R {
        self.extreme_of_root::<true>(from, to)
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
        if toward == Toward::Future {
            let run = Run { to, duration, suits };
            return match self.extend_run(i64::MAX, &R::ZERO, from, from, &run) {
                Break(start) => Some(start),
                // What lasts for ever is long enough.
                Continue(start) => (to == i64::MAX && start < to).then_some(start),
            };
        }
        let mut end = to;
        self.walk::<false>(
            i64::MAX,
            &R::ZERO,
            from,
            to,
            &mut move |start, _, low, high| match suits(low, high) {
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
            },
        )
    }

    /// Goes through the entries from `from` on, in a node that ends at `end`. The amounts have suited since `start`.
    /// Gives the start of the run, once that is long enough or the node is done.
    fn extend_run(
        &self,
        end: i64,
        offset: &R,
        from: i64,
        mut start: i64,
        run: &Run<impl Fn(&R, &R) -> Option<bool>>,
    ) -> ControlFlow<i64, i64> {
        let (end, duration) = (end.min(run.to), run.duration);
        let pass = |start, suits, until: i64| {
            // Whether a stretch suits is too erratic for the branch predictor.
            let start = select_unpredictable(suits, start, until);
            if until.wrapping_sub(start).cast_unsigned() >= duration {
                Break(start)
            } else {
                Continue(start)
            }
        };
        match self {
            Self::Leaf(steps) => {
                let suits = |step: &Step<R>| {
                    let amounts = step.amounts.plus(offset);
                    (run.suits)(&amounts, &amounts) == Some(true)
                };
                let steps = &steps[Step::find_from_first(steps, from)..];
                let mut step = &steps[0];
                for next in steps[1..].iter().take_while(|next| next.start < end) {
                    start = pass(start, suits(step), next.start)?;
                    step = next;
                }
                pass(start, suits(step), end)
            }
            Self::Branch(children) => {
                let children = &children[Child::find_from_first(children, from)..];
                for (index, child) in
                    children.iter().take_while(|child| child.start < end).enumerate()
                {
                    let until = Child::end(children, index, end).min(end);
                    start = match (run.suits)(&child.low.plus(offset), &child.high.plus(offset)) {
                        Some(suits) => pass(start, suits, until),
                        None => child.node.extend_run(
                            until,
                            &offset.plus(&child.offset),
                            from,
                            start,
                            run,
                        ),
                    }?;
                }
                Continue(start)
            }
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

    /// Most intervals lie in one leaf, to which a loop descends faster than calls do.
    #[inline]
    fn extreme_of_root<const HIGH: bool>(&self, from: i64, to: i64) -> R {
        let (mut node, mut offset, mut end) = (self, R::ZERO, i64::MAX);
        let best = loop {
            match node {
                Self::Leaf(steps) => break extreme_of_leaf::<HIGH, R>(steps, from, to),
                Self::Branch(children) => {
                    let first = Child::find(children, from);
                    let child_end = Child::end(children, first, end);
                    if child_end < to {
                        break extreme_of_branch::<HIGH, R>(&children[first..], end, from, to);
                    }
                    (node, offset, end) =
                        (&children[first].node, offset.plus(&children[first].offset), child_end);
                }
            }
        };
        best.plus(&offset)
    }

    #[inline]
    fn extreme<const HIGH: bool>(&self, end: i64, from: i64, to: i64) -> R {
        match self {
            Self::Leaf(steps) => extreme_of_leaf::<HIGH, R>(steps, from, to),
            Self::Branch(children) => extreme_of_branch::<HIGH, R>(children, end, from, to),
        }
    }

    /// Folds the steps and the offset of each leaf that starts in `from..to`. One must start at `from`.
    fn fold_leaves<S>(
        &self,
        state: S,
        offset: &R,
        from: i64,
        to: i64,
        visit: &mut impl FnMut(S, &[Step<R>], &R) -> S,
    ) -> S {
        let Self::Branch(children) = self else { return state };
        let children = children[Child::find_from_first(children, from)..].iter();
        children.take_while(|child| child.start < to).fold(state, |state, child| {
            let offset = offset.plus(&child.offset);
            match &child.node {
                Self::Leaf(steps) => visit(state, steps, &offset),
                branch @ Self::Branch(_) => branch.fold_leaves(state, &offset, from, to, visit),
            }
        })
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

#[inline]
fn extreme_of_leaf<const HIGH: bool, R: Row>(steps: &[Step<R>], from: i64, to: i64) -> R {
    let steps = &steps[Step::find_from_first(steps, from)..];
    let later = steps[1..].iter().take_while(|step| step.start < to);
    let best =
        later.fold(steps[0].amounts.clone(), |best, step| pick::<HIGH, R>(&best, &step.amounts));
    // Keeps the loop out of SSE2's registers, which have no 64-bit comparison and take twice as long.
    best.zip(&R::ZERO, |amount, _| black_box(amount))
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
    let first = Child::find_from_first(children, from);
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
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, folded: B, mut visit: F) -> B {
        let Self { root, rest, offset, leaf_end, start, amounts, to } = self;
        if start >= to {
            return folded;
        }
        let mut state =
            fold_leaf((folded, start, amounts), rest.as_slice(), &offset, to, &mut visit);
        if leaf_end < to {
            state = root.fold_leaves(state, &R::ZERO, leaf_end, to, &mut |state, steps, offset| {
                let repeats = steps[0].amounts.plus(offset) == state.2;
                fold_leaf(state, &steps[usize::from(repeats)..], offset, to, &mut visit)
            });
        }
        let (folded, start, amounts) = state;
        visit(folded, (start, to, amounts))
    }
}

/// Visits the step that is open, with its start and amounts, and then each of `steps` that ends before `to`.
#[inline]
fn fold_leaf<B, R: Row>(
    (folded, start, amounts): (B, i64, R),
    steps: &[Step<R>],
    offset: &R,
    to: i64,
    visit: &mut impl FnMut(B, (i64, i64, R)) -> B,
) -> (B, i64, R) {
    let Some(mut step) = steps.first().filter(|first| first.start < to) else {
        return (folded, start, amounts);
    };
    let mut folded = visit(folded, (start, step.start, amounts));
    for next in steps[1..].iter().take_while(|next| next.start < to) {
        folded = visit(folded, (step.start, next.start, step.amounts.plus(offset)));
        step = next;
    }
    (folded, step.start, step.amounts.plus(offset))
}
