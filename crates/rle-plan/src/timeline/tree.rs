//! The B+-tree of changes: its shape, and how it is updated.
//!
//! A leaf is a small step function of its own over a range of time. A branch holds, for each
//! child, an offset that applies to everything below and the lowest and highest amounts there. An
//! update therefore walks to the two ends of its interval and only moves the offsets in between.
//!
//! The first step of a leaf marks where the leaf begins and may repeat the amounts before it. No
//! other step does. That keeps every update within its leaves; readers join such neighbours.

use std::hint::select_unpredictable;
use std::mem;

use super::row::Row;

const MAX_STEPS: usize = 64;
/// A root that is a leaf has no bounds to keep, so it stays one for as long as it can split into two.
const MAX_ROOT_STEPS: usize = 2 * MAX_STEPS - 2;
const MAX_CHILDREN: usize = 32;
/// Leaves grow by this many steps and not by doubling, which bounds the memory per step.
const SPARE_STEPS: usize = 8;

#[derive(Clone)]
pub(super) struct Step<R> {
    pub(super) start: i64,
    pub(super) amounts: R,
}

#[derive(Clone)]
pub(super) struct Child<R> {
    pub(super) start: i64,
    pub(super) offset: R,
    /// Like `high`, this includes `offset`.
    pub(super) low: R,
    pub(super) high: R,
    pub(super) node: Node<R>,
}

/// Never empty. The root starts at `i64::MIN` and ends at `i64::MAX`.
#[derive(Clone)]
pub(super) enum Node<R> {
    Leaf(Vec<Step<R>>),
    Branch(Vec<Child<R>>),
}

/// What an update did to a node.
struct Outcome {
    negative: bool,
    bounds_may_differ: bool,
}

/// What a node lists in order of time. Each lasts until the next one starts.
pub(super) trait Entry: Sized {
    fn start(&self) -> i64;

    /// The index of the entry in force at `time`, or of the first.
    #[inline]
    fn find(entries: &[Self], time: i64) -> usize {
        match entries.len() {
            64.. => find_among::<64, Self>(entries, time),
            32.. => find_among::<32, Self>(entries, time),
            16.. => find_among::<16, Self>(entries, time),
            8.. => find_among::<8, Self>(entries, time),
            4.. => find_among::<4, Self>(entries, time),
            _ => entries[1..].iter().filter(|entry| entry.start() <= time).count(),
        }
    }

    /// Like `find`, for a scan that goes on from an earlier node.
    #[inline]
    fn find_from_first(entries: &[Self], time: i64) -> usize {
        if time <= entries[0].start() { 0 } else { Self::find(entries, time) }
    }

    /// Where the entry at `index` ends, in a node that ends at `end`.
    #[inline]
    fn end(entries: &[Self], index: usize, end: i64) -> i64 {
        entries.get(index + 1).map_or(end, Self::start)
    }
}

/// Searches `N` to twice as many entries: it finds a quarter of the first or the last `N`, and then the entry in that.
///
/// Counting, unlike bisecting, lets all the loads of a pass wait for memory together. A fixed number needs no loop.
#[inline]
fn find_among<const N: usize, T: Entry>(entries: &[T], time: i64) -> usize {
    debug_assert!(entries.len() <= 2 * N, "the two windows leave a gap");
    let has_begun = |entry: &T| usize::from(entry.start() <= time);
    let quarter = |from: usize, width: usize| {
        let window = &entries[from..][..width];
        from + width / 4
            * (1..4).map(|quarter| has_begun(&window[quarter * width / 4])).sum::<usize>()
    };
    let last = entries.len() - N;
    let is_late = entries[last].start() <= time;
    let (mut first, mut width) = if N > 8 {
        (select_unpredictable(is_late, quarter(last, N), quarter(0, N)), N / 4)
    } else {
        (quarter(select_unpredictable(is_late, last, 0), N), N / 4)
    };
    if width > 8 {
        (first, width) = (quarter(first, width), width / 4);
    }
    first + entries[first..][1..width].iter().map(has_begun).sum::<usize>()
}

impl<R> Entry for Step<R> {
    #[inline]
    fn start(&self) -> i64 {
        self.start
    }
}

impl<R> Entry for Child<R> {
    #[inline]
    fn start(&self) -> i64 {
        self.start
    }
}

impl<R: Row> Child<R> {
    fn new(node: Node<R>) -> Self {
        let (low, high) = node.bounds();
        Self { start: node.start(), offset: R::ZERO, low, high, node }
    }

    #[inline]
    fn raise(&mut self, by: &R) {
        self.offset = self.offset.plus(by);
        self.low = self.low.plus(by);
        self.high = self.high.plus(by);
    }

    /// Hands the offset down, so that the node's own amounts are the true ones.
    #[inline]
    fn open(&mut self) -> &mut Node<R> {
        if self.offset != R::ZERO {
            let by = mem::replace(&mut self.offset, R::ZERO);
            match &mut self.node {
                Node::Leaf(steps) => {
                    for step in steps {
                        step.amounts = step.amounts.plus(&by);
                    }
                }
                Node::Branch(children) => children.iter_mut().for_each(|child| child.raise(&by)),
            }
        }
        &mut self.node
    }

    /// Brings the bounds up to date after the opened node has changed, and says if they moved.
    fn close(&mut self) -> bool {
        let (low, high) = self.node.bounds();
        let moved = low != self.low || high != self.high;
        (self.low, self.high) = (low, high);
        moved
    }
}

impl<R: Row> Node<R> {
    /// Builds a tree from changes in order of time. It is zero before the first of them, and of
    /// several at one time the last counts.
    pub(super) fn build(changes: impl IntoIterator<Item = (i64, R)>) -> Self {
        let mut steps = vec![Step { start: i64::MIN, amounts: R::ZERO }];
        for (start, amounts) in changes {
            steps.pop_if(|last| last.start == start);
            if start < i64::MAX && steps.last().is_none_or(|last| last.amounts != amounts) {
                steps.push(Step { start, amounts });
            }
        }
        if steps.len() <= MAX_ROOT_STEPS {
            return Self::Leaf(steps);
        }
        let mut level = group(steps, MAX_STEPS, Self::Leaf);
        while level.len() > MAX_CHILDREN {
            level = group(level, MAX_CHILDREN, Self::Branch);
        }
        Self::Branch(level)
    }

    /// Adds `delta` over `from..to` of a root, and returns whether an amount there became negative.
    #[inline]
    pub(super) fn add(&mut self, from: i64, to: i64, delta: &R) -> bool {
        let negative = self.add_below(i64::MAX, from, to, delta).negative;
        self.rebalance_root();
        negative
    }

    /// Makes a root zero before `time`.
    pub(super) fn clear_before(&mut self, time: i64) {
        if time == i64::MAX {
            *self = Self::build([]);
        } else if time > i64::MIN {
            self.clear_below(time);
            self.rebalance_root();
        }
    }

    /// Applies `moved`, which must keep their order, to all times but the beginning of time.
    pub(super) fn move_times(&mut self, moved: impl Fn(i64) -> i64 + Copy) {
        let apply =
            |start: &mut i64| *start = if *start == i64::MIN { *start } else { moved(*start) };
        match self {
            Self::Leaf(steps) => steps.iter_mut().for_each(|step| apply(&mut step.start)),
            Self::Branch(children) => {
                for child in children {
                    apply(&mut child.start);
                    child.node.move_times(moved);
                }
            }
        }
    }

    pub(super) fn bounds(&self) -> (R, R) {
        match self {
            Self::Leaf(steps) => bounds(steps, |step| (&step.amounts, &step.amounts)),
            Self::Branch(children) => bounds(children, |child| (&child.low, &child.high)),
        }
    }

    fn start(&self) -> i64 {
        match self {
            Self::Leaf(steps) => steps[0].start,
            Self::Branch(children) => children[0].start,
        }
    }

    /// How many entries the node has, and how many it may have.
    #[inline]
    fn fill(&self) -> (usize, usize) {
        match self {
            Self::Leaf(steps) => (steps.len(), MAX_STEPS),
            Self::Branch(children) => (children.len(), MAX_CHILDREN),
        }
    }

    #[inline]
    fn add_below(&mut self, end: i64, from: i64, to: i64, delta: &R) -> Outcome {
        match self {
            Self::Leaf(steps) => Outcome {
                negative: add_to_leaf(steps, end, from, to, delta),
                bounds_may_differ: true,
            },
            Self::Branch(children) => add_to_branch(children, end, from, to, delta),
        }
    }

    fn clear_below(&mut self, time: i64) {
        match self {
            Self::Leaf(steps) => {
                steps.drain(..Step::find(steps, time));
                if steps[0].amounts == R::ZERO {
                    steps[0].start = i64::MIN;
                } else {
                    steps[0].start = time;
                    insert(steps, 0, Step { start: i64::MIN, amounts: R::ZERO });
                }
            }
            Self::Branch(children) => {
                children.drain(..Child::find(children, time));
                children[0].start = i64::MIN;
                children[0].open().clear_below(time);
                children[0].close();
                rebalance(children, 0);
            }
        }
    }

    #[inline]
    fn rebalance_root(&mut self) {
        let (len, max) = self.fill();
        if len > if matches!(self, Self::Leaf(_)) { MAX_ROOT_STEPS } else { max } {
            let right = Child::new(self.split());
            let left = Child::new(mem::replace(self, Self::Branch(Vec::new())));
            *self = Self::Branch(vec![left, right]);
        }
        while let Self::Branch(children) = self
            && let [only] = &mut children[..]
        {
            *self = mem::replace(only.open(), Self::Branch(Vec::new()));
        }
    }

    /// Takes away the later half.
    fn split(&mut self) -> Self {
        fn halve<T>(entries: &mut Vec<T>) -> Vec<T> {
            let later = entries.split_off(entries.len() / 2);
            entries.shrink_to_fit();
            later
        }
        match self {
            Self::Leaf(steps) => Self::Leaf(halve(steps)),
            Self::Branch(children) => Self::Branch(halve(children)),
        }
    }

    fn append(&mut self, later: &mut Self) {
        match (self, later) {
            (Self::Leaf(steps), Self::Leaf(later)) => {
                steps.reserve_exact(later.len());
                let repeats = steps[steps.len() - 1].amounts == later[0].amounts;
                steps.extend(later.drain(usize::from(repeats)..));
            }
            (Self::Branch(children), Self::Branch(later)) => children.append(later),
            _ => unreachable!("all leaves are at one depth"),
        }
    }
}

#[inline]
fn add_to_leaf<R: Row>(steps: &mut Vec<Step<R>>, end: i64, from: i64, to: i64, delta: &R) -> bool {
    let mut first = Step::find(steps, from);
    if steps[first].start < from {
        let amounts = steps[first].amounts.clone();
        first += 1;
        insert(steps, first, Step { start: from, amounts });
    }

    let mut signs = R::ZERO;
    let mut after = first;
    for step in steps[first..].iter_mut().take_while(|step| step.start < to) {
        step.amounts = step.amounts.plus(delta);
        signs = signs.zip(&step.amounts, |a, b| a | b);
        after += 1;
    }

    if to < Step::end(steps, after - 1, end) {
        let amounts = steps[after - 1].amounts.minus(delta);
        insert(steps, after, Step { start: to, amounts });
    } else if after < steps.len() {
        remove_if_repeated(steps, after);
    }
    if first > 0 {
        remove_if_repeated(steps, first);
    }
    signs.is_negative()
}

fn add_to_branch<R: Row>(
    children: &mut Vec<Child<R>>,
    end: i64,
    from: i64,
    to: i64,
    delta: &R,
) -> Outcome {
    let first = Child::find(children, from);
    let mut last = first;
    let (mut negative, mut bounds_may_differ) = (false, false);
    loop {
        let child_end = Child::end(children, last, end);
        let child = &mut children[last];
        if from <= child.start && child_end <= to {
            child.raise(delta);
            bounds_may_differ = true;
        } else if child.open().add_below(child_end, from, to, delta).bounds_may_differ {
            bounds_may_differ |= child.close();
        }
        negative |= child.low.is_negative();
        if child_end >= to.min(end) {
            break;
        }
        last += 1;
    }
    if last > first {
        rebalance(children, last);
    }
    // Rebalancing the last may have joined the first to its neighbour.
    rebalance(children, first.min(children.len() - 1));
    Outcome { negative, bounds_may_differ }
}

/// Splits the child at `index` if it is too full, and joins it to a neighbour if it is too empty.
#[inline]
fn rebalance<R: Row>(children: &mut Vec<Child<R>>, index: usize) {
    let (len, max) = children[index].node.fill();
    if len > max {
        split_child(children, index);
    } else if len < max / 4 && children.len() > 1 {
        join_children(children, index.saturating_sub(1));
    }
}

#[cold]
fn split_child<R: Row>(children: &mut Vec<Child<R>>, index: usize) {
    let later = Child::new(children[index].open().split());
    children[index].close();
    children.insert(index + 1, later);
}

#[cold]
fn join_children<R: Row>(children: &mut Vec<Child<R>>, index: usize) {
    let mut later = children.remove(index + 1);
    children[index].open().append(later.open());
    children[index].close();
    rebalance(children, index);
}

#[inline]
fn insert<R>(steps: &mut Vec<Step<R>>, index: usize, step: Step<R>) {
    if steps.len() == steps.capacity() {
        steps.reserve_exact(SPARE_STEPS);
    }
    steps.insert(index, step);
}

#[inline]
fn remove_if_repeated<R: Row>(steps: &mut Vec<Step<R>>, index: usize) {
    if steps[index].amounts == steps[index - 1].amounts {
        steps.remove(index);
        if steps.capacity() > steps.len() + 2 * SPARE_STEPS {
            steps.shrink_to(steps.len() + SPARE_STEPS);
        }
    }
}

#[inline]
fn bounds<T, R: Row>(entries: &[T], of: impl Fn(&T) -> (&R, &R)) -> (R, R) {
    let (low, high) = of(&entries[0]);
    entries[1..]
        .iter()
        .map(of)
        .fold((low.clone(), high.clone()), |(lowest, highest), (low, high)| {
            (lowest.lower(low), highest.higher(high))
        })
}

/// Deals entries evenly into nodes, leaving each some room to grow.
fn group<T, R: Row>(entries: Vec<T>, max: usize, node: fn(Vec<T>) -> Node<R>) -> Vec<Child<R>> {
    let count = entries.len().div_ceil(max * 3 / 4);
    let mut entries = entries.into_iter();
    (1..=count)
        .rev()
        .map(|left| {
            let share = entries.len() / left;
            Child::new(node(entries.by_ref().take(share).collect()))
        })
        .collect()
}
