//! Bringing the snapshots of the tests and of the API up to date.

use std::io::{BufRead, BufReader, Write, stdout};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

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
        let advice = "A snapshot that stands inline in a test is not rewritten; try `cargo xtask snapshots --review`.";
        return run_tests(tests.env("INSTA_UPDATE", "always"), stdout(), advice);
    }
    // A test goes on past a mismatch, so that all of its snapshots come up in one review.
    tests.env("INSTA_UPDATE", "new").env("INSTA_FORCE_PASS", "1");
    let tested = run_tests(&mut tests, stdout(), "No snapshot is the cause.");
    cargo::run(&mut cargo::command("insta review --workspace"))?;
    tested
}

/// Passes the tests' output on, and fails with the names of those that failed.
fn run_tests(tests: &mut Command, mut output: impl Write, advice: &str) -> Result<()> {
    let mut child = tests.stdout(Stdio::piped()).spawn().context("cannot start cargo")?;
    let mut failed = Vec::new();
    for line in BufReader::new(child.stdout.take().context("cargo has no output")?).lines() {
        let line = line?;
        writeln!(output, "{line}")?;
        failed.extend(failed_test(&line).map(str::to_owned));
    }
    let status = child.wait()?;
    ensure!(failed.is_empty(), "these tests failed:\n  {}\n{advice}", failed.join("\n  "));
    ensure!(status.success(), "the tests did not build, or did not run to their end; see above");
    Ok(())
}

/// The name of the test, if this line of the harness says that it failed.
fn failed_test(line: &str) -> Option<&str> {
    line.strip_prefix("test ")?.strip_suffix(" ... FAILED")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    #[test]
    fn a_failure_names_the_tests_and_what_to_try() {
        let outcome = |script: &str| {
            run_tests(Command::new("sh").args(["-c", script]), std::io::sink(), "Try this.")
                .map_err(|error| error.to_string())
        };
        let two_fail = "printf 'test a::b ... %s\\n' ok FAILED; echo 'test c ... FAILED'; exit 101";
        assert_eq!(outcome(two_fail), Err("these tests failed:\n  a::b\n  c\nTry this.".into()));
        assert!(outcome("exit 101").unwrap_err().contains("did not build"));
    }
}
