//! The reservations file, read and admitted.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(file) = allotter::config::Reservations::parse(text) {
        file.plan().ok();
    }
});
