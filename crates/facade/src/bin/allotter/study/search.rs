//! Finding the smallest size that meets a target, in few tries.

pub(crate) const MOST_TRIES: u32 = 12;

/// In tenths, the multiples of the first size that are tried until the answer lies between two. Halving the gap from
/// each to the next takes just the tries that are left.
const MULTIPLES: [u64; 4] = [18, 60, 640, 2560];

/// The same from a first size of zero.
const COUNTS: [u64; 4] = [4, 32, 256, 1024];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Met,
    Missed,
    /// Nor can any larger size meet it.
    Hopeless,
}

/// Returns a size that meets the target, while the next below it or one within 2% does not. From a `first` of zero, it
/// comes as near as its tries allow.
pub(crate) fn smallest(
    first: u64,
    most: u64,
    mut try_size: impl FnMut(u64) -> Outcome,
) -> Option<u64> {
    let (mut missed, mut met, mut tries) = (None, None, 0);
    let mut next = Some(first);
    while let Some(size) = next.filter(|_| tries < MOST_TRIES) {
        tries += 1;
        match try_size(size) {
            Outcome::Met => met = Some(size),
            Outcome::Hopeless if met.is_none() => return None,
            _ => missed = Some(size),
        }
        next = match (missed, met) {
            (Some(missed), None) => {
                let steps = if first == 0 {
                    COUNTS
                } else {
                    MULTIPLES.map(|tenths| first.saturating_mul(tenths) / 10)
                };
                steps.into_iter().map(|size| size.min(most)).find(|&size| size > missed)
            }
            (None, Some(met)) => {
                let steps = MULTIPLES.map(|tenths| (first * 10).div_ceil(tenths));
                steps.into_iter().chain([1]).find(|&size| (1..met).contains(&size))
            }
            (Some(missed), Some(met))
                if met - missed > 1 && (first == 0 || met * 50 > missed * 51) =>
            {
                let middle =
                    u64::try_from((u128::from(missed) * u128::from(met)).isqrt()).unwrap_or(met);
                Some(if missed == 0 { met / 2 } else { middle.max(missed + 1) })
            }
            _ => None,
        };
    }
    met
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_answer_is_found_to_within_2_percent() {
        for first in (0..70).chain([100, 144, 1152, 8192]) {
            let most = if first == 0 { 1024 } else { first * 256 };
            let needs = std::iter::successors(Some(first / 256 + first.min(1)), |size| {
                Some(size + 1 + size / 300)
            });
            for needed in needs.take_while(|&needed| needed <= most) {
                let mut tried = Vec::new();
                let found = smallest(first, u64::MAX, |size| {
                    tried.push(size);
                    if size >= needed { Outcome::Met } else { Outcome::Missed }
                });
                let is_near =
                    |found| found >= needed && (found == needed || found * 50 <= needed * 51);
                assert!(
                    found.is_some_and(is_near) && tried.len() <= 12,
                    "{needed} from {first}: {tried:?}"
                );
                assert!(
                    first > 0 || needed > 50 || found == Some(needed),
                    "{needed} copies: {tried:?}"
                );
            }
        }
    }

    #[test]
    fn it_stops_where_there_is_no_hope_or_no_larger_size() {
        for (outcome, expected) in
            [(Outcome::Hopeless, vec![10]), (Outcome::Missed, vec![10, 18, 60, 99])]
        {
            let mut tried = Vec::new();
            let found = smallest(10, 99, |size| {
                tried.push(size);
                outcome
            });
            assert_eq!((found, tried), (None, expected));
        }
    }
}
