//! Vectors, calculators and limits against plain arrays.

use std::array::from_fn;
use std::hash::{BuildHasher, RandomState};

use proptest::prelude::*;
use resource_types::{Calculator, Kind, Lexical, Limits, Ratio, Resource, Rounding, Shortfall};

const WIDTH: usize = 7;
type Model = [u64; WIDTH];

/// Mostly small amounts, so that ties and fits are common, cut off at any width.
fn model() -> impl Strategy<Value = Model> {
    let amount = prop_oneof![12 => 0..4_u64, 3 => 0..1000_u64, 1 => u64::MAX - 2..];
    (prop::array::uniform7(amount), 0..=WIDTH)
        .prop_map(|(all, width)| from_fn(|i| if i < width { all[i] } else { 0 }))
}

fn each(amount: impl Fn(usize) -> Option<u64>) -> Option<Resource> {
    (0..WIDTH).map(amount).collect::<Option<Vec<_>>>().map(Resource::from_amounts)
}

fn kind(index: usize) -> Kind {
    Kind::from(u16::try_from(index).unwrap())
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn arithmetic_is_componentwise(a in model(), b in model(), count in 0..5_u64) {
        let (x, y) = (Resource::from_amounts(a), Resource::from_amounts(b));
        prop_assert_eq!(x.checked_add(&y), each(|i| a[i].checked_add(b[i])));
        prop_assert_eq!(x.checked_sub(&y).ok(), each(|i| a[i].checked_sub(b[i])));
        prop_assert_eq!(x.checked_mul(count), each(|i| a[i].checked_mul(count)));
        prop_assert_eq!(Some(x.saturating_add(&y)), each(|i| Some(a[i].saturating_add(b[i]))));
        prop_assert_eq!(Some(x.saturating_sub(&y)), each(|i| Some(a[i].saturating_sub(b[i]))));
        prop_assert_eq!(Some(x.each_min(&y)), each(|i| Some(a[i].min(b[i]))));
        prop_assert_eq!(Some(x.each_max(&y)), each(|i| Some(a[i].max(b[i]))));
        prop_assert_eq!(Lexical(x.clone()).partial_cmp(&Lexical(y.clone())), Some(a.cmp(&b)));

        let short = (0..WIDTH).find(|&i| a[i] > b[i]).map(|i| Shortfall::new(kind(i), a[i], b[i]));
        prop_assert_eq!(x.fits_in(&y), short.is_none());
        prop_assert_eq!(x.check_fit(&y).err(), short);
        prop_assert_eq!(x.count_in(&y), (0..WIDTH).filter_map(|i| b[i].checked_div(a[i])).min());
    }

    #[test]
    fn a_saturated_product_stops_only_the_amounts_that_overflow(a in model(), count in 0..5_u64) {
        let product = Resource::from_amounts(a).saturating_mul(count);
        prop_assert_eq!(product, Resource::from_amounts(a.map(|amount| amount.saturating_mul(count))));
    }

    #[test]
    fn a_pattern_keeps_the_types_that_it_uses(a in model(), pattern in model()) {
        let kept = Resource::from_amounts(a).in_types_of(&Resource::from_amounts(pattern));
        prop_assert_eq!(Some(kept), each(|i| Some(a[i] * pattern[i].min(1))));
    }

    #[test]
    fn operators_agree_with_their_checked_twins(a in model(), b in model(), count in 0..5_u64) {
        let [x, y] = [a, b].map(Resource::from_amounts);
        if let Some(product) = x.checked_mul(count) {
            prop_assert_eq!([&x * count, x.clone() * count], [product.clone(), product]);
        }
        let Some(sum) = x.checked_add(&y) else { return Ok(()) };
        prop_assert_eq!([&x + y.clone(), &sum - y.clone()], [sum.clone(), x.clone()]);
        let mut total = x.clone();
        total += y.clone();
        prop_assert_eq!(&total, &sum);
        total -= y;
        prop_assert_eq!(total, x);
    }

    #[test]
    fn setting_amounts_in_any_order_gives_one_value(a in model(), before in model()) {
        let mut built = Resource::from_amounts(before);
        for i in (0..WIDTH).rev() {
            built.set(kind(i), a[i]);
        }
        let (direct, hasher) = (Resource::from_amounts(a), RandomState::new());
        prop_assert_eq!(&built, &direct);
        prop_assert_eq!(hasher.hash_one(&built), hasher.hash_one(&direct));
        let width = a.iter().rposition(|&amount| amount > 0).map_or(0, |last| last + 1);
        prop_assert_eq!(built.amounts().collect::<Vec<_>>(), &a[..width]);
        prop_assert_eq!(built.is_zero(), width == 0);
        prop_assert_eq!([built.memory(), built.cpu()], [a[0], a[1]]);
    }

    #[test]
    fn scaling_and_rounding_are_exact(a in model(), step in model(), above in 0..9_u64, below in 1..9_u64) {
        let (x, by) = (Resource::from_amounts(a), Ratio::new(above, below).unwrap());
        let product = |i: usize| u128::from(a[i]) * u128::from(above);
        prop_assert_eq!(x.checked_scale(by, Rounding::Down), each(|i| (product(i) / u128::from(below)).try_into().ok()));
        prop_assert_eq!(x.checked_scale(by, Rounding::Up), each(|i| product(i).div_ceil(below.into()).try_into().ok()));
        let (steps, unit) = (Resource::from_amounts(step), |i: usize| step[i].max(1));
        prop_assert_eq!(x.checked_round(&steps, Rounding::Down), each(|i| Some(a[i] / unit(i) * unit(i))));
        prop_assert_eq!(x.checked_round(&steps, Rounding::Up), each(|i| a[i].div_ceil(unit(i)).checked_mul(unit(i))));
    }

    #[test]
    fn dominant_shares_agree_with_a_common_denominator(a in model(), b in model(), cluster in model()) {
        let cluster = cluster.map(|amount| amount % 7);
        let shares = |of: Model| {
            let mut shares: Vec<_> = (0..WIDTH).filter_map(|i| (u128::from(of[i]) * 60).checked_div(cluster[i].into())).collect();
            shares.sort_unstable_by(|x, y| y.cmp(x));
            shares
        };
        let [x, y, whole] = [a, b, cluster].map(Resource::from_amounts);
        prop_assert_eq!(Calculator::Dominant.compare(&x, &y, &whole), shares(a).cmp(&shares(b)));
        prop_assert_eq!(Calculator::Memory.compare(&x, &y, &whole), a[0].cmp(&b[0]));

        let finite = (0..WIDTH).all(|i| a[i] == 0 || cluster[i] > 0);
        let sixtieths = |ratio: Ratio| u128::from(ratio.numerator()) * 60 / u128::from(ratio.denominator());
        let largest = shares(a).first().copied().unwrap_or(0);
        prop_assert_eq!(Calculator::Dominant.ratio(&x, &whole).map(sixtieths), finite.then_some(largest));
    }

    #[test]
    fn limits_raise_round_and_cut(a in model(), min in model(), max in model(), step in model()) {
        let [size, minimum, maximum, increment] = [a, min, max, step].map(Resource::from_amounts);
        let limits = Limits::new().with_minimum(minimum.clone()).with_maximum(maximum.clone()).with_increment(increment.clone());
        prop_assert_eq!((limits.minimum(), limits.maximum(), limits.increment()), (&minimum, Some(&maximum), &increment));
        let given = each(|i| u128::from(a[i].max(min[i])).next_multiple_of(step[i].max(1).into()).min(max[i].into()).try_into().ok());
        prop_assert_eq!(Some(limits.clamp(&size)), given.clone());
        prop_assert_eq!(limits.normalize(&size).ok(), given.filter(|_| size.fits_in(&maximum)));
    }
}

#[test]
fn memory_calculator_sees_only_memory() {
    let (part, whole) = (Resource::new(3, 9), Resource::new(12, 1));
    assert_eq!(Calculator::Memory.ratio(&part, &whole).map(Ratio::to_f64), Some(0.25));
    assert_eq!(Calculator::Memory.count(&part, &whole), Some(4));
}

#[test]
fn operators_and_sums_agree() {
    let mut total = Resource::new(1, 2) + Resource::new(10, 20) - Resource::new(1, 1);
    total += &Resource::new(5, 5);
    total -= &Resource::new(0, 6);
    assert_eq!(total, Resource::new(15, 20));
    let parts = [total.clone(), total];
    assert_eq!(parts.iter().sum::<Resource>(), Resource::new(30, 40));
    assert_eq!(parts.into_iter().sum::<Resource>(), Resource::new(30, 40));
}

#[test]
#[should_panic(expected = "overflow when adding")]
fn adding_past_the_end_panics() {
    let _ = Resource::new(u64::MAX, 0) + Resource::new(1, 0);
}

#[test]
#[should_panic(expected = "overflow when subtracting")]
fn subtracting_past_zero_panics() {
    let _ = Resource::ZERO - Resource::new(0, 1);
}

#[test]
#[should_panic(expected = "overflow when multiplying")]
fn multiplying_past_the_end_panics() {
    let _ = Resource::new(1, 1 << 63) * 2;
}

#[test]
fn narrow_views_stop_at_the_largest_int() {
    let size = Resource::new(1 << 40, 7);
    assert_eq!([size.get_i32(Kind::MEMORY), size.get_i32(Kind::CPU)], [i32::MAX, 7]);
}

#[test]
fn messages_name_the_type_and_amounts() {
    let size = Resource::ZERO.with(Kind::new(2), 3);
    assert_eq!(
        size.used().map(|(kind, amount)| (kind.index(), amount)).collect::<Vec<_>>(),
        [(2, 3)]
    );
    insta::assert_snapshot!(format!("{size:?} {}", Resource::ZERO), @"Resource[0, 0, 3] [0, 0]");
    insta::assert_snapshot!(size.check_fit(&Resource::ZERO).unwrap_err(), @"resource 2: 3 asked, 0 available");
    let limits = Limits::new().with_maximum(Resource::new(8, 4));
    insta::assert_snapshot!(limits.normalize(&Resource::new(9, 1)).unwrap_err(), @"memory: 9 asked, but the maximum is 8");
    insta::assert_snapshot!(limits.normalize(&Resource::new(1, 5)).unwrap_err(), @"cpu: 5 asked, but the maximum is 4");
}

#[test]
fn arithmetic_on_four_types_does_not_allocate() {
    let counted = allocation_counter::measure(|| {
        let (a, b) = (Resource::from_amounts([9, 8, 7, 6]), Resource::from_amounts([1, 2, 3, 4]));
        let mut sum = (&a + &b - &b).each_max(&b).each_min(&a).with(Kind::new(3), 5);
        sum += &b;
        let scaled = sum.checked_scale(Ratio::percent(150), Rounding::Up).unwrap();
        assert_eq!(Limits::new().with_increment(b.clone()).clamp(&scaled).memory(), 15);
        assert!(b.checked_sub(&a).is_err() && b.fits_in(&a) && b.count_in(&a) == Some(1));
        assert!(Calculator::Dominant.compare(&a, &b, &scaled).is_gt());
    });
    assert_eq!(counted.count_total, 0);
}
