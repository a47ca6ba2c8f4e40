//! Ways to reduce a vector to one measure.

use std::cmp::Ordering;

use crate::{Kind, Ratio, Resource};

/// How to weigh resources against each other. All answers are exact.
///
/// ```
/// use resource_types::{Calculator, Resource};
///
/// let cluster = Resource::new(65536, 64);
/// let (big_heap, many_cores) = (Resource::new(8192, 1), Resource::new(1024, 16));
/// assert!(Calculator::Memory.compare(&big_heap, &many_cores, &cluster).is_gt());
/// assert!(Calculator::Dominant.compare(&big_heap, &many_cores, &cluster).is_lt());
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum Calculator {
    /// Only memory counts.
    Memory,
    /// The type with the largest share counts first, as in dominant resource fairness.
    Dominant,
}

impl Calculator {
    /// Orders `a` and `b` by their shares of `cluster`, largest share first.
    ///
    /// The dominant calculator ignores the types that the cluster lacks.
    pub fn compare(self, a: &Resource, b: &Resource, cluster: &Resource) -> Ordering {
        match (self, cluster.width()) {
            (Self::Memory, _) => a.memory().cmp(&b.memory()),
            (Self::Dominant, ..=2) => compare_shares(a, b, cluster, [[Ratio::ZERO; 2]; 2]),
            (Self::Dominant, ..=4) => compare_shares(a, b, cluster, [[Ratio::ZERO; 4]; 2]),
            (Self::Dominant, width) => {
                compare_shares(a, b, cluster, [vec![Ratio::ZERO; width], vec![Ratio::ZERO; width]])
            }
        }
    }

    /// The largest `part / whole` over the types that count; `None` if `part` uses one that `whole` lacks.
    pub fn ratio(self, part: &Resource, whole: &Resource) -> Option<Ratio> {
        self.measured_amounts(part).try_fold(Ratio::ZERO, |most, (kind, amount)| {
            Some(most.max(Ratio::new(amount, whole.get(kind))?))
        })
    }

    /// How many of `size` fit in `capacity` by the types that count; `None` if any number does.
    pub fn count(self, size: &Resource, capacity: &Resource) -> Option<u64> {
        match self {
            Self::Memory => capacity.memory().checked_div(size.memory()),
            Self::Dominant => size.count_in(capacity),
        }
    }

    fn measured_amounts(self, resource: &Resource) -> impl Iterator<Item = (Kind, u64)> {
        resource.used().filter(move |&(kind, _)| self == Self::Dominant || kind == Kind::MEMORY)
    }
}

/// The caller supplies the room for the shares, so that narrow vectors need no allocation.
fn compare_shares<S: AsMut<[Ratio]>>(
    a: &Resource,
    b: &Resource,
    cluster: &Resource,
    mut room: [S; 2],
) -> Ordering {
    for (shares, resource) in room.iter_mut().zip([a, b]) {
        let shares = shares.as_mut();
        for (index, share) in shares.iter_mut().enumerate() {
            *share = Ratio::new(resource.amount_at(index), cluster.amount_at(index))
                .unwrap_or(Ratio::ZERO);
        }
        shares.sort_unstable_by(|x, y| y.cmp(x));
    }
    let [mut a, mut b] = room;
    a.as_mut().iter().cmp(b.as_mut().iter())
}
