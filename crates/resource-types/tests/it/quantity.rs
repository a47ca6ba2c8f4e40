//! Quantities, units and ratios.

use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use proptest::prelude::*;
use resource_types::{Dialect, Quantity, Ratio, Rounding, Unit};

/// Each unit in trillionths.
fn units() -> Vec<(&'static str, u128)> {
    let decimal = ["p", "n", "u", "m", "", "k", "M", "G", "T", "P"].into_iter().zip(0..);
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi"].into_iter().zip(1..);
    decimal
        .map(|(symbol, power)| (symbol, 1000_u128.pow(power)))
        .chain(binary.map(|(symbol, power)| (symbol, 1024_u128.pow(power) * 10_u128.pow(12))))
        .collect()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn decimals_agree_with_wide_fractions(
        thousandths in 0..100_000_000_u64,
        (from, above) in prop::sample::select(units()),
        (to, below) in prop::sample::select(units()),
    ) {
        let text = format!("{}.{:03}{from}", thousandths / 1000, thousandths % 1000);
        let (quantity, unit) = (Quantity::parse(&text, Dialect::Yarn).unwrap(), to.parse::<Unit>().unwrap());
        prop_assert_eq!((quantity.to_string(), unit.to_string()), (text, to.to_owned()));
        let (above, below) = (u128::from(thousandths) * above, 1000 * below);
        let (down, up) = (u64::try_from(above / below).ok(), u64::try_from(above.div_ceil(below)).ok());
        prop_assert_eq!(quantity.rounded_amount(unit, Rounding::Down).ok(), down);
        prop_assert_eq!(quantity.rounded_amount(unit, Rounding::Up).ok(), up);
        prop_assert_eq!(quantity.amount(unit).ok(), down.filter(|_| down == up));
    }

    #[test]
    fn converting_agrees_with_reading(
        amount in (any::<u64>(), 0..64_u32).prop_map(|(amount, shift)| amount >> shift),
        (from, _) in prop::sample::select(units()),
        (to, _) in prop::sample::select(units()),
    ) {
        let [from, to] = [from, to].map(|symbol| symbol.parse::<Unit>().unwrap());
        for rounding in [Rounding::Down, Rounding::Up] {
            let read = Quantity::new(amount, from).rounded_amount(to, rounding);
            prop_assert_eq!(from.convert(amount, to, rounding), read);
        }
    }
}

#[test]
fn each_dialect_reads_its_own_suffixes() {
    let kubernetes = "1000k 1E 1E3 1Ei 2e-0 +1500e-2 .5Ki 5. -0 0e99999999999999999999 18446744073709551615 \
        18446744073709551616 100E 1e9223372036854775807 1e-99999999999999999999 -9.5Gi 1Qi 1K 1p 1e 1e3x 512m Gi .";
    let mut table = String::new();
    for (dialect, texts) in [
        (Dialect::Kubernetes, kubernetes),
        (Dialect::Jvm, "1000K 512m 2gb 1TiB 1p 7b 7 1e3 1kk 1kibs"),
        (Dialect::Slurm, "1000K 0.5M 4G 1x"),
        (Dialect::Yarn, "1k 1Ki 1E 1g"),
    ] {
        for text in texts.split_whitespace() {
            let amount =
                Quantity::parse(text, dialect).and_then(|quantity| quantity.amount(Unit::One));
            let shown = amount.map_or_else(|error| error.to_string(), |amount| amount.to_string());
            writeln!(table, "{dialect:?} {text}: {shown}").unwrap();
        }
    }
    insta::assert_snapshot!(table);
}

#[test]
fn a_default_unit_applies_only_to_bare_numbers() {
    let read = |text| {
        Quantity::parse(text, Dialect::Kubernetes)
            .unwrap()
            .with_default_unit(Unit::Kilo)
            .amount(Unit::One)
    };
    assert_eq!(["1.5", "1e2", "2 Ki"].map(read), [Ok(1500), Ok(100_000), Ok(2048)]);
}

#[test]
fn ratios_parse_exactly() {
    let read = |text: &str| text.parse::<Ratio>().map(|ratio| ratio.to_string()).ok();
    assert_eq!(
        ["1.250", "3", "1e-3", " 5 / 4"].map(|text| read(text).unwrap()),
        ["125/100", "3/1", "1/1000", "5/4"]
    );
    assert_eq!(["1/0", "-1", "1k", "1e-20", "1e20", ""].map(read), [const { None }; 6]);
    assert!(
        Ratio::percent(99) < Ratio::ONE
            && Ratio::percent(100) == Ratio::ONE
            && Ratio::ZERO != Ratio::ONE
    );
    insta::assert_snapshot!("x".parse::<Ratio>().unwrap_err(), @r#""x" is not a ratio: write a decimal such as 1.25 or a fraction such as 5/4, in up to 19 digits"#);
    insta::assert_snapshot!("g".parse::<Unit>().unwrap_err(), @r#""g" is not a unit; the units are p n u m k M G T P Ki Mi Gi Ti Pi"#);
}

#[test]
fn ratios_hash_by_value() {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let terms =
        [(0, 1), (0, 9), (1, 2), (3, 6), (1, 3), (7, 21), (2, 1), (u64::MAX, u64::MAX), (1, 1)];
    let ratios = terms.map(|(above, below)| Ratio::new(above, below).unwrap());
    for a in ratios {
        for b in ratios {
            assert_eq!(hasher.hash_one(a) == hasher.hash_one(b), a == b, "{a} and {b}");
        }
    }
}

#[test]
fn the_default_ratio_is_zero() {
    assert_eq!(Ratio::default().to_string(), "0/1");
}
