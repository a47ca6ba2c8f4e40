//! Combining two timelines, instant by instant.

use resource_types::{Interval, Time};

use super::query::Cursor;
use super::row::Row;
use super::tree::Node;
use super::{Timeline, UpdateError, Width, ends, largest_amount};

/// How [`Timeline::combine`] joins two amounts of one type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Combine {
    /// Their sum.
    Add,
    /// The first less the second.
    Subtract,
    /// The lower.
    Min,
    /// The higher.
    Max,
}

impl Timeline {
    /// Returns this timeline combined with `other` inside `interval`, and zero outside it.
    ///
    /// Takes time in proportion to the steps of both in `interval`.
    ///
    /// # Errors
    ///
    /// Names the first instant at which a sum overflows or a difference is negative.
    pub fn combine(
        &self,
        other: &Self,
        how: Combine,
        interval: Interval,
    ) -> Result<Self, UpdateError> {
        let widened = |narrow: &Self, wide: &Self| {
            let mut excerpt = narrow.excerpt(interval);
            excerpt.widen(wide.width());
            excerpt
        };
        let tree = match (&self.tree, &other.tree) {
            (Width::Two(a), Width::Two(b)) => Width::Two(combine(a, b, how, interval)?),
            (Width::Four(a), Width::Four(b)) => Width::Four(combine(a, b, how, interval)?),
            (Width::Many(a), Width::Many(b)) => Width::Many(combine(a, b, how, interval)?),
            _ if self.width() < other.width() => {
                return widened(self, other).combine(other, how, interval);
            }
            _ => return self.combine(&widened(other, self), how, interval),
        };
        let ceiling = any_width!(&tree, root => largest_amount(&root.bounds().1.unpack()));
        Ok(Self { tree, ceiling })
    }
}

fn combine<R: Row>(
    a: &Node<R>,
    b: &Node<R>,
    how: Combine,
    interval: Interval,
) -> Result<Node<R>, UpdateError> {
    let (from, to) = ends(interval);
    let (mut a_steps, mut b_steps) = (Cursor::new(a, from, to), Cursor::new(b, from, to));
    let (mut a_step, mut b_step) = (a_steps.next(), b_steps.next());
    let mut changes = Vec::new();
    while let (Some((a_start, a_end, a)), Some((b_start, b_end, b))) = (&a_step, &b_step) {
        let start = *a_start.max(b_start);
        let amounts = match how {
            Combine::Add => a.plus(b),
            Combine::Subtract => a.minus(b),
            Combine::Min => a.lower(b),
            Combine::Max => a.higher(b),
        };
        // A sum that overflows wraps round to a negative amount too.
        if amounts.is_negative() {
            let (at, a, b) = (Time::from_millis(start), a.unpack(), b.unpack());
            if how == Combine::Add {
                UpdateError::check_sum(at, &a, &b)?;
            }
            b.check_fit(&a).map_err(|shortfall| UpdateError::Negative { at, shortfall })?;
        }
        changes.push((start, amounts));
        let (a_end, b_end) = (*a_end, *b_end);
        if a_end <= b_end {
            a_step = a_steps.next();
        }
        if b_end <= a_end {
            b_step = b_steps.next();
        }
    }
    changes.push((to, R::ZERO));
    Ok(Node::build(changes))
}
