//! The reservations file, read and admitted. Its reader is part of the command, so it is included by path.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the command uses more of these modules")]

#[path = "../../crates/facade/src/bin/allotter/reservations/mod.rs"]
mod reservations;
#[path = "../../crates/facade/src/bin/allotter/text.rs"]
mod text;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(file) = reservations::Reservations::parse(text) {
        file.plan().ok();
    }
});
