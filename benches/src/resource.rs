//! `Resource` against the limit, which is an array with overflow checks and no room for a fifth type, and against
//! `ResourceWork.java`. Our side is the same loop for both.

use std::array;
use std::hint::black_box;
use std::ops::BitAnd;

use anyhow::Result;
use resource_types::Resource;

use crate::mix::Draws;
use crate::{Side, Suite, jvm};

/// Few enough to stay in the first-level cache.
const COUNT: usize = 256;

#[derive(Clone, Copy)]
enum Operation {
    Add,
    Subtract,
    Fits,
    Compare,
}

trait Vector: Clone + 'static {
    fn new(amounts: [u64; 4]) -> Self;
    fn add(&mut self, other: &Self);
    fn subtract(&mut self, other: &Self);
    fn fits_in(&self, other: &Self) -> bool;
    fn is_before(&self, other: &Self) -> bool;
    fn sum(&self) -> u64;
}

pub(crate) fn rows(suite: &mut Suite) {
    for types in [2, 4] {
        for (label, operation) in [
            ("add", Operation::Add),
            ("subtract", Operation::Subtract),
            ("fits", Operation::Fits),
            ("compare", Operation::Compare),
        ] {
            let name = format!("resource {label}, {types} types");
            let ours = move || side::<Resource>(operation, types);
            let array = move || Ok([ours()?, side::<[u64; 4]>(operation, types)?]);
            suite.row(&name, "array, checked [u64; 4]", 1.0 / 1.5, array).headline_if(types == 4);
            suite.row(&name, "hadoop Resource", 2.0, move || {
                Ok([ours()?, jvm::side(COUNT, &format!("resource:{label}:{types}"))?])
            });
        }
    }
}

fn side<V: Vector>(operation: Operation, types: usize) -> Result<Side> {
    let mut draws = Draws::new();
    let mut vector = |amount: fn(&mut Draws) -> u64| {
        V::new(array::from_fn(|index| if index < types { amount(&mut draws) } else { 0 }))
    };
    let values: Vec<_> = (0..=COUNT).map(|_| vector(|draws| 1 + draws.below(8))).collect();
    let start = vector(|_| 1 << 20);
    match operation {
        Operation::Add => in_place(start, values, V::add),
        Operation::Subtract => in_place(start, values, V::subtract),
        Operation::Fits => in_pairs(values, V::fits_in),
        Operation::Compare => in_pairs(values, V::is_before),
    }
}

fn in_place<V: Vector>(
    start: V,
    values: Vec<V>,
    change: impl Fn(&mut V, &V) + 'static,
) -> Result<Side> {
    Side::batch(COUNT, move |_| {
        let mut total = start.clone();
        for value in black_box(&values[..COUNT]) {
            change(&mut total, value);
        }
        Ok(total.sum())
    })
}

fn in_pairs<V: Vector>(values: Vec<V>, test: impl Fn(&V, &V) -> bool + 'static) -> Result<Side> {
    Side::batch(COUNT, move |_| {
        Ok(black_box(&values).windows(2).map(|pair| u64::from(test(&pair[0], &pair[1]))).sum())
    })
}

impl Vector for Resource {
    fn new(amounts: [u64; 4]) -> Self {
        Self::from_amounts(amounts)
    }

    #[inline]
    fn add(&mut self, other: &Self) {
        *self += other;
    }

    #[inline]
    fn subtract(&mut self, other: &Self) {
        *self -= other;
    }

    #[inline]
    fn fits_in(&self, other: &Self) -> bool {
        self.fits_in(other)
    }

    #[inline]
    fn is_before(&self, other: &Self) -> bool {
        self.lexical_cmp(other).is_lt()
    }

    fn sum(&self) -> u64 {
        self.amounts().sum()
    }
}

impl Vector for [u64; 4] {
    fn new(amounts: [u64; 4]) -> Self {
        amounts
    }

    #[inline]
    fn add(&mut self, other: &Self) {
        *self = array::from_fn(|index| self[index].strict_add(other[index]));
    }

    #[inline]
    fn subtract(&mut self, other: &Self) {
        *self = array::from_fn(|index| self[index].strict_sub(other[index]));
    }

    #[inline]
    fn fits_in(&self, other: &Self) -> bool {
        self.iter().zip(other).map(|(ours, theirs)| ours <= theirs).fold(true, BitAnd::bitand)
    }

    #[inline]
    fn is_before(&self, other: &Self) -> bool {
        self < other
    }

    fn sum(&self) -> u64 {
        self.iter().sum()
    }
}
