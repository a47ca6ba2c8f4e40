//! Quantities, ratios, units and resources in every dialect, and the byte form of tokens.

#![no_main]

use allotter::resource_types::{Dialect, Quantity, Rounding, Unit};
use allotter::{Ratio, Schema, Time};
use hmac::{Hmac, KeyInit, Mac};
use opportunistic::tokens::Keyring;

const SECRET: [u8; 16] = [7; 16];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    token(bytes);
    if let Ok(text) = str::from_utf8(bytes) {
        quantity(text);
    }
});

fn quantity(text: &str) {
    if let Ok(ratio) = text.parse::<Ratio>() {
        assert_eq!(ratio.to_string().parse(), Ok(ratio));
    }
    if let Ok(unit) = text.parse::<Unit>() {
        assert_eq!(unit.to_string().parse(), Ok(unit));
    }
    for dialect in [Dialect::Kubernetes, Dialect::Jvm, Dialect::Yarn, Dialect::Slurm] {
        if let Ok(quantity) = Quantity::parse(text, dialect) {
            for unit in [Unit::Pico, Unit::Milli, Unit::One, Unit::Mebi, Unit::Peta] {
                let rounded = |rounding| quantity.rounded_amount(unit, rounding);
                if let (Ok(down), Ok(up)) = (rounded(Rounding::Down), rounded(Rounding::Up)) {
                    assert_eq!(up - down, u64::from(quantity.amount(unit).is_err()));
                }
            }
        }
        for schema in [Schema::default(), allotter::schema()] {
            if let Ok(size) = schema.parse(text, dialect) {
                let printed = schema.display(&size).to_string();
                assert_eq!(schema.parse(&printed, Dialect::Kubernetes), Ok(size));
            }
        }
    }
}

/// The claims are read only after the signature is checked, so the input is also tried signed.
fn token(bytes: &[u8]) {
    let keys = Keyring::new(1, &SECRET).unwrap();
    assert!(keys.verify(bytes, "n0", Time::ZERO).is_err());
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&SECRET).unwrap().chain_update(bytes);
    let signed = [bytes, &mac.finalize().into_bytes()].concat();
    if let Ok(claims) = keys.verify(&signed, "n0", Time::ZERO) {
        let again =
            keys.issue(claims.id(), claims.host(), claims.size(), claims.user(), claims.expiry());
        assert_eq!(keys.verify(again.as_bytes(), "n0", Time::ZERO), Ok(claims));
    }
}
