//! Bringing the snapshots of the tests and of the API up to date.

use anyhow::{Result, ensure};

use crate::{api, cargo};

pub(crate) fn run(review: bool) -> Result<()> {
    ensure!(
        !review || cargo::command("insta --version").output()?.status.success(),
        "--review needs cargo-insta; install it with `cargo install --locked cargo-insta`"
    );
    let can_list_api = api::is_listing_toolchain()?;
    if can_list_api {
        api::run(true)?;
    }
    let outcome = update_tests(review);
    // Said last, or the tests' output would bury it.
    if !can_list_api {
        eprintln!(
            "note: the API lists in api/ were left alone, because they need Rust {0}; \
             if the public API has changed, run `cargo +{0} xtask api --write`",
            api::RUST
        );
    }
    outcome
}

fn update_tests(review: bool) -> Result<()> {
    let mut tests = cargo::command(cargo::TEST);
    tests.arg("--no-fail-fast");
    if !review {
        return cargo::run(tests.env("INSTA_UPDATE", "always"));
    }
    // A test goes on past a mismatch, so that all of its snapshots come up in one review.
    let tested = cargo::run(tests.env("INSTA_UPDATE", "new").env("INSTA_FORCE_PASS", "1"));
    cargo::run(&mut cargo::command("insta review --workspace"))?;
    tested
}
