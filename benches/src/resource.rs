//! `Resource` against the limit: bare arrays, with no overflow checks and no room for a fifth type.

use std::array;
use std::hint::black_box;
use std::ops::BitAnd;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use resource_types::Resource;

use crate::Suite;

type Bare = [u64; 4];

/// Few enough to stay in the first-level cache.
const PAIRS: usize = 256;

/// Within two times of bare arrays.
const TARGET: f64 = 0.5;

pub(crate) fn rows(suite: &mut Suite) {
    for types in [2, 4] {
        let mut rows = Rows { suite, types };
        let zip = |a: &Bare, b: &Bare, operation: fn(u64, u64) -> u64| -> Bare {
            array::from_fn(|i| operation(a[i], b[i]))
        };
        rows.build();
        rows.add("add", ordered, |a, b| a + b, |a, b| zip(a, b, u64::wrapping_add));
        rows.add("subtract", ordered, |a, b| a - b, |a, b| zip(a, b, u64::wrapping_sub));
        rows.add(
            "fits",
            |pair| pair,
            Resource::fits_in,
            |a, b| a.iter().zip(b).map(|(a, b)| a <= b).fold(true, BitAnd::bitand),
        );
        rows.add("compare", |pair| pair, Resource::lexical_cmp, Bare::cmp);
    }
}

/// Makes the first at least the second, so that it can be subtracted from.
fn ordered((a, b): (Bare, Bare)) -> (Bare, Bare) {
    (array::from_fn(|i| a[i].max(b[i])), b)
}

struct Rows<'a> {
    suite: &'a mut Suite,
    types: usize,
}

impl Rows<'_> {
    fn pairs(&self) -> Vec<(Bare, Bare)> {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut vector =
            || array::from_fn(|i| if i < self.types { random.random_range(1..=8) } else { 0 });
        (0..PAIRS).map(|_| (vector(), vector())).collect()
    }

    fn build(&mut self) {
        let (pairs, types) = (self.pairs(), self.types);
        self.suite.row(&self.name("build"), "array [u64; 4]", TARGET, |timer| {
            let (ours, bare) = if types == 2 {
                let ours = timer.short(|| each(&pairs, |a, _| Resource::new(a[0], a[1])))?;
                (ours, timer.short(|| each(&pairs, |a, _| [a[0], a[1], 0, 0]))?)
            } else {
                let ours = timer.short(|| each(&pairs, |a, _| Resource::from_amounts(*a)))?;
                (ours, timer.short(|| each(&pairs, |a, _| *a))?)
            };
            Ok((ours.per(PAIRS), bare.per(PAIRS)))
        });
    }

    fn add<A, B>(
        &mut self,
        operation: &str,
        prepare: fn((Bare, Bare)) -> (Bare, Bare),
        ours: impl Fn(&Resource, &Resource) -> A,
        bare: impl Fn(&Bare, &Bare) -> B,
    ) {
        let pairs: Vec<_> = self.pairs().into_iter().map(prepare).collect();
        self.suite.row(&self.name(operation), "array [u64; 4]", TARGET, |timer| {
            let resource = Resource::from_amounts;
            let resources: Vec<_> =
                pairs.iter().map(|&(a, b)| (resource(a), resource(b))).collect();
            let ours = timer.short(|| each(&resources, &ours))?;
            Ok((ours.per(PAIRS), timer.short(|| each(&pairs, &bare))?.per(PAIRS)))
        });
    }

    fn name(&self, operation: &str) -> String {
        format!("resource {operation}, {} types", self.types)
    }
}

fn each<T, R>(pairs: &[(T, T)], operation: impl Fn(&T, &T) -> R) {
    for (a, b) in black_box(pairs) {
        black_box(&operation(a, b));
    }
}
