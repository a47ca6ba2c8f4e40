//! Step functions from time to resources.

/// Runs `$body` on whichever width `$value` has.
macro_rules! any_width {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            $crate::timeline::Width::Two($inner) => $body,
            $crate::timeline::Width::Four($inner) => $body,
            $crate::timeline::Width::Many($inner) => $body,
        }
    };
}

/// Like `any_width!`, and gives the result the same width.
macro_rules! same_width {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            $crate::timeline::Width::Two($inner) => $crate::timeline::Width::Two($body),
            $crate::timeline::Width::Four($inner) => $crate::timeline::Width::Four($body),
            $crate::timeline::Width::Many($inner) => $crate::timeline::Width::Many($body),
        }
    };
}

mod combine;
mod error;
mod fit;
mod query;
mod row;
mod tree;

use std::fmt;

use resource_types::{Interval, Resource, Span, Time};

pub use self::combine::Combine;
pub use self::error::{ShiftError, UpdateError};
use self::query::Cursor;
pub(crate) use self::query::Toward;
use self::row::Row;
use self::tree::Node;

/// Something compiled for up to two types, up to four, or any number.
#[derive(Clone)]
enum Width<Two, Four, Many> {
    Two(Two),
    Four(Four),
    Many(Many),
}

type Tree = Width<Node<[i64; 2]>, Node<[i64; 4]>, Node<Vec<i64>>>;

/// How much is in use at every instant: a step function from [`Time`] to [`Resource`].
///
/// It starts at zero everywhere. Equal neighbouring steps are always joined, so two timelines
/// with the same values are equal however they came about. An interval that ends at [`Time::MAX`]
/// lasts for ever.
///
/// With n steps, updates and range queries take O(log n) time however many steps they span.
/// Queries on up to four resource types do not allocate.
///
/// # Examples
///
/// ```
/// use rle_plan::{Interval, Resource, Span, Time, Timeline};
///
/// let mut used = Timeline::new();
/// used.add(Interval::from_millis(0, 10)?, &Resource::new(0, 3))?;
/// used.add(Interval::from_millis(5, 20)?, &Resource::new(0, 1))?;
/// assert_eq!(used.max_in(Interval::ALL), Resource::new(0, 4));
///
/// // When are two of four cores free for 8 ms?
/// let (capacity, size) = (Resource::new(0, 4), Resource::new(0, 2));
/// let from_now = Interval::new(Time::ZERO, Time::MAX)?;
/// let start = used.earliest_fit(&capacity, &size, Span::from_millis(8), from_now);
/// assert_eq!(start, Some(Time::from_millis(10)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Timeline {
    tree: Tree,
    /// No amount is above this, so most additions need no search for an overflow.
    ceiling: u64,
}

impl Timeline {
    /// The most of one type that a timeline can hold at an instant.
    pub const MAX_AMOUNT: u64 = i64::MAX.cast_unsigned();

    /// Returns a timeline that is zero everywhere.
    pub fn new() -> Self {
        Self { tree: Width::Two(Node::build([])), ceiling: 0 }
    }

    /// Whether it is zero everywhere.
    pub fn is_empty(&self) -> bool {
        self.max_in(Interval::ALL).is_zero()
    }

    /// Adds `size` throughout `interval`.
    ///
    /// # Errors
    ///
    /// [`UpdateError::Overflow`] if an amount would exceed [`Self::MAX_AMOUNT`].
    pub fn add(&mut self, interval: Interval, size: &Resource) -> Result<(), UpdateError> {
        let largest = largest_amount(size);
        if largest == 0 {
            return Ok(());
        }
        if largest > Self::MAX_AMOUNT - self.ceiling {
            self.check_overflow(interval, size)?;
            self.ceiling = largest_amount(&self.max_in(Interval::ALL));
        }
        self.ceiling = (self.ceiling + largest).min(Self::MAX_AMOUNT);
        if size.width() > self.width() {
            self.widen(size.width());
        }
        let (from, to) = ends(interval);
        any_width!(&mut self.tree, root => root.add(from, to, &Row::pack(size)));
        Ok(())
    }

    /// Takes `size` away throughout `interval`.
    ///
    /// # Errors
    ///
    /// [`UpdateError::Negative`], with the first instant at which less than `size` is there.
    pub fn remove(&mut self, interval: Interval, size: &Resource) -> Result<(), UpdateError> {
        // Refusals are rare, so undoing one is cheaper than checking every removal first.
        fn try_remove<R: Row>(root: &mut Node<R>, (from, to): (i64, i64), size: &Resource) -> bool {
            let size = R::pack(size);
            let negative = root.add(from, to, &R::ZERO.minus(&size));
            if negative {
                root.add(from, to, &size);
            }
            !negative
        }

        let possible = self.could_hold(size) && !size.is_zero();
        if possible && any_width!(&mut self.tree, root => try_remove(root, ends(interval), size)) {
            return Ok(());
        }
        let Some(at) = self.find_short(size, interval, Toward::Future) else { return Ok(()) };
        size.check_fit(&self.at(at)).map_err(|shortfall| UpdateError::Negative { at, shortfall })
    }

    /// Returns the value at `time`.
    #[inline]
    pub fn at(&self, time: Time) -> Resource {
        any_width!(&self.tree, root => root.at(time.as_millis()).unpack())
    }

    /// Returns the lowest amount of each type in `interval`.
    #[inline]
    pub fn min_in(&self, interval: Interval) -> Resource {
        let (from, to) = ends(interval);
        any_width!(&self.tree, root => root.lowest(from, to).unpack())
    }

    /// Returns the highest amount of each type in `interval`.
    #[inline]
    pub fn max_in(&self, interval: Interval) -> Resource {
        let (from, to) = ends(interval);
        any_width!(&self.tree, root => root.highest(from, to).unpack())
    }

    /// Returns the highest amount of each type at `time`, `time + every` and so on for ever.
    ///
    /// Takes O(n) time at worst, however small `every` is.
    pub fn max_periodic(&self, time: Time, every: Span) -> Resource {
        let (time, every) = (time.as_millis(), every.as_millis());
        any_width!(&self.tree, root => root.highest_periodic(time, every).unpack())
    }

    /// Lists the steps that cover `interval`, cut to it. Stretches of zero are steps too.
    #[inline]
    pub fn steps(&self, interval: Interval) -> impl Iterator<Item = (Interval, Resource)> + Clone {
        self.cursor(interval)
    }

    /// Returns the first instant at which anything is in use.
    pub fn first_used(&self) -> Option<Time> {
        self.find_used(Toward::Future)
    }

    /// Returns the end of the last use, which is [`Time::MAX`] if it lasts for ever.
    pub fn used_until(&self) -> Option<Time> {
        self.find_used(Toward::Past).map(|last| last + Span::from_millis(1))
    }

    /// Makes the timeline zero before `time`, and frees the memory of those steps.
    ///
    /// To remove something that began earlier, cut its interval to start at `time`.
    pub fn forget_before(&mut self, time: Time) {
        any_width!(&mut self.tree, root => root.clear_before(time.as_millis()));
    }

    /// Moves every change later by `span`, in O(n) time. What lasts for ever still does.
    ///
    /// # Errors
    ///
    /// If a change would reach [`Time::MAX`].
    pub fn shift_later(&mut self, span: Span) -> Result<(), ShiftError> {
        self.shift(span, Toward::Future)
    }

    /// Moves every change earlier by `span`, in O(n) time. What lasts for ever still does.
    ///
    /// # Errors
    ///
    /// If a change would reach [`Time::MIN`].
    pub fn shift_earlier(&mut self, span: Span) -> Result<(), ShiftError> {
        self.shift(span, Toward::Past)
    }

    /// No amount of `value` may be above [`Self::MAX_AMOUNT`].
    pub(crate) fn constant(value: &Resource) -> Self {
        let mut timeline = Self::new();
        timeline.add(Interval::ALL, value).expect("it is within the limit");
        timeline
    }

    /// Returns a copy that is zero outside `interval`.
    pub(crate) fn excerpt(&self, interval: Interval) -> Self {
        let (from, to) = ends(interval);
        let tree = same_width!(&self.tree, root => {
            let steps = Cursor::new(root, from, to).map(|(start, _, amounts)| (start, amounts));
            Node::build(steps.chain([(to, Row::ZERO)]))
        });
        Self { tree, ceiling: self.ceiling }
    }

    /// An [excerpt](Self::excerpt) less the parts that `list_parts` gives, which lie inside `interval` and leave
    /// nothing negative. One sort is far quicker than removing each.
    pub(crate) fn excerpt_less(
        &self,
        interval: Interval,
        list_parts: impl FnOnce(&mut dyn FnMut(Interval, &Resource)),
    ) -> Self {
        fn less<R: Row>(
            root: &Node<R>,
            (from, to): (i64, i64),
            list_parts: impl FnOnce(&mut dyn FnMut(Interval, &Resource)),
        ) -> Node<R> {
            let mut changes: Vec<(i64, R)> = Vec::with_capacity(16);
            let mut add = |start, end, amounts: R| {
                let undone = R::ZERO.minus(&amounts);
                match changes.last_mut() {
                    Some((time, change)) if *time == start => *change = change.plus(&amounts),
                    _ => changes.push((start, amounts)),
                }
                changes.push((end, undone));
            };
            Cursor::new(root, from, to).for_each(|(start, end, amounts)| add(start, end, amounts));
            list_parts(&mut |part, size| {
                let (start, end) = ends(part);
                add(start, end, R::ZERO.minus(&R::pack(size)));
            });
            changes.sort_unstable_by_key(|&(time, _)| time);
            Node::build(changes.into_iter().scan(R::ZERO, |sum, (time, change)| {
                *sum = sum.plus(&change);
                Some((time, sum.clone()))
            }))
        }
        let tree = same_width!(&self.tree, root => less(root, ends(interval), list_parts));
        Self { tree, ceiling: self.ceiling }
    }

    #[inline]
    pub(crate) fn cursor(&self, interval: Interval) -> Steps<'_> {
        let (from, to) = ends(interval);
        Steps(same_width!(&self.tree, root => Cursor::new(root, from, to)))
    }

    fn shift(&mut self, span: Span, toward: Toward) -> Result<(), ShiftError> {
        let delta = match toward {
            Toward::Future => span.as_millis(),
            Toward::Past => span.as_millis().wrapping_neg(),
        };
        let leaving = |timeline: &Self| {
            let (first, last) = any_width!(&timeline.tree, root => root.extent())?;
            let (at, room) = match toward {
                Toward::Future => (last, i64::MAX.abs_diff(last)),
                Toward::Past => (first, i64::MIN.abs_diff(first)),
            };
            (room <= span.as_millis()).then_some(Time::from_millis(at))
        };
        if leaving(self).is_some() {
            // The time out of range may be only a leaf's edge, which a rebuilt tree does not have.
            *self = self.excerpt(Interval::ALL);
            if let Some(at) = leaving(self) {
                return Err(ShiftError::OutOfRange { at, span });
            }
        }
        any_width!(&mut self.tree, root => root.move_times(|time| time.wrapping_add_unsigned(delta)));
        Ok(())
    }

    /// How many types the rows have room for.
    #[inline]
    fn width(&self) -> usize {
        match self.tree {
            Width::Two(_) => 2,
            Width::Four(_) => 4,
            Width::Many(_) => usize::MAX,
        }
    }

    /// Whether a row could contain `size`, so that packing it loses nothing.
    #[inline]
    fn could_hold(&self, size: &Resource) -> bool {
        size.width() <= self.width() && largest_amount(size) <= Self::MAX_AMOUNT
    }

    #[cold]
    fn widen(&mut self, width: usize) {
        fn repack<R: Row>(steps: Steps<'_>) -> Node<R> {
            Node::build(steps.map(|(step, value)| (step.start().as_millis(), R::pack(&value))))
        }
        let steps = self.cursor(Interval::ALL);
        self.tree =
            if width <= 4 { Width::Four(repack(steps)) } else { Width::Many(repack(steps)) };
    }

    #[cold]
    fn check_overflow(&self, interval: Interval, size: &Resource) -> Result<(), UpdateError> {
        let overflows = |value: &Resource| UpdateError::check_sum(interval.start(), value, size);
        if overflows(&self.max_in(interval)).is_ok() {
            return Ok(());
        }
        self.steps(interval)
            .try_for_each(|(step, value)| UpdateError::check_sum(step.start(), &value, size))
    }
}

impl Default for Timeline {
    fn default() -> Self {
        Self::new()
    }
}

impl PartialEq for Timeline {
    fn eq(&self, other: &Self) -> bool {
        self.steps(Interval::ALL).eq(other.steps(Interval::ALL))
    }
}

impl Eq for Timeline {}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self.steps(Interval::ALL).filter(|(_, value)| !value.is_zero());
        f.debug_map().entries(used).finish()
    }
}

type Cursors<'a> = Width<Cursor<'a, [i64; 2]>, Cursor<'a, [i64; 4]>, Cursor<'a, Vec<i64>>>;

#[derive(Clone)]
pub(crate) struct Steps<'a>(Cursors<'a>);

impl Iterator for Steps<'_> {
    type Item = (Interval, Resource);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        any_width!(&mut self.0, cursor => cursor.next().map(|step| unpack_step(&step)))
    }

    #[inline]
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, first: B, mut visit: F) -> B {
        any_width!(self.0, cursor => cursor.fold(first, |folded, step| visit(folded, unpack_step(&step))))
    }
}

#[inline]
fn unpack_step((start, end, amounts): &(i64, i64, impl Row)) -> (Interval, Resource) {
    (Interval::from_millis(*start, *end).expect("no step is empty"), amounts.unpack())
}

#[inline]
fn ends(interval: Interval) -> (i64, i64) {
    (interval.start().as_millis(), interval.end().as_millis())
}

#[inline]
pub(crate) fn largest_amount(resource: &Resource) -> u64 {
    resource.used().fold(0, |largest, (_, amount)| largest.max(amount))
}
