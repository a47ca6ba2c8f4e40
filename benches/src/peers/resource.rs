//! The twin of `ResourceWork.java`.

use std::hint::black_box;

use resource_types::Resource;

use super::{Draws, Peers, Row};

const COUNT: usize = 256;

pub(super) fn rows(peers: &mut Peers<'_>) {
    with_types::<2>(peers);
    with_types::<4>(peers);
}

fn with_types<const TYPES: usize>(peers: &mut Peers<'_>) {
    let mut draws = Draws::new();
    let amounts: Vec<[u64; TYPES]> =
        (0..=COUNT).map(|_| std::array::from_fn(|_| 1 + draws.below(8))).collect();
    let values: Vec<_> = amounts.iter().copied().map(Resource::from_amounts).collect();
    let start = Resource::from_amounts([1 << 20; TYPES]);
    let row = |operation| Row {
        name: format!("resource {operation}, {TYPES} types"),
        peer: "hadoop LightWeightResource",
        target: 5.0,
        workload: format!("resource:{operation}:{TYPES}"),
        operations: COUNT,
    };

    let mut built = vec![Resource::ZERO; COUNT];
    peers.row(&row("build"), |_| {
        for (slot, amounts) in built.iter_mut().zip(black_box(&amounts)) {
            *slot = Resource::from_amounts(*amounts);
        }
        Ok(black_box(&built)[COUNT - 1].amounts().sum())
    });
    peers.row(&row("add"), |_| {
        let mut total = start.clone();
        for value in black_box(&values[..COUNT]) {
            total += value;
        }
        Ok(total.amounts().sum())
    });
    peers.row(&row("subtract"), |_| {
        let mut left = start.clone();
        for value in black_box(&values[..COUNT]) {
            left -= value;
        }
        Ok(left.amounts().sum())
    });
    let pairs = || black_box(&values).windows(2);
    peers.row(&row("fits"), |_| Ok(pairs().map(|pair| u64::from(pair[0].fits_in(&pair[1]))).sum()));
    peers.row(&row("compare"), |_| {
        Ok(pairs().map(|pair| u64::from(pair[0].lexical_cmp(&pair[1]).is_lt())).sum())
    });
}
