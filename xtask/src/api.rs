//! Snapshots of each crate's public API, so that every change to it shows in review.

use std::collections::{HashMap, HashSet};
use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use public_api::{Builder, PublicItem};
use serde::Deserialize;

use crate::{cargo, diff, release};

/// The Rust that writes the lists. Another may word the same API differently.
pub(crate) const RUST: &str = "1.95";

/// The version of rustdoc's JSON that our `public-api` reads.
const FORMAT: u32 = 57;

/// Set when cargo starts this program as rustdoc. It names the real one.
const REAL_RUSTDOC: &str = "XTASK_REAL_RUSTDOC";

/// Traits that the compiler implements and that we do not promise.
const UNPROMISED: [&str; 6] =
    ["Freeze", "RefUnwindSafe", "StructuralPartialEq", "Unpin", "UnsafeUnpin", "UnwindSafe"];

pub(crate) fn run(write: bool) -> Result<()> {
    let released = release::api_lists()?;
    cargo::run(
        cargo::command("doc --quiet --workspace --all-features --no-deps --lib")
            .env(REAL_RUSTDOC, rustdoc())
            .env("RUSTDOC", env::current_exe()?)
            .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json"),
    )?;
    let mut lists = HashMap::new();
    let mut changed = Vec::new();
    for package in cargo::crates()? {
        let library = package.name.replace('-', "_");
        let found = list(&cargo::target()?.join(format!("doc/{library}.json")), &library)?;
        let name = format!("api/{}.txt", package.name);
        let path = cargo::root().join(&name);
        let held = fs::read_to_string(&path).unwrap_or_default();
        if write {
            fs::write(&path, &found).with_context(|| format!("cannot write {name}"))?;
        } else if held != found {
            eprint!("{}", diff::unified(&name, &held, &found));
            changed.push(name.clone());
        }
        lists.insert(name, found);
    }
    let changelog = fs::read_to_string(cargo::root().join("CHANGELOG.md"))
        .context("cannot read CHANGELOG.md")?;
    release::check_api(&released, &lists, &changelog)?;
    ensure!(
        changed.is_empty(),
        "the public API differs from {}; if that is meant, run `cargo xtask api --write`",
        changed.join(", ")
    );
    Ok(())
}

/// Whether this toolchain is [`RUST`].
pub(crate) fn is_listing_toolchain() -> Result<bool> {
    let version = cargo::read(Command::new(rustdoc()).arg("--version"))?;
    Ok(version.starts_with(&format!("rustdoc {RUST}.")))
}

fn rustdoc() -> OsString {
    env::var_os("RUSTDOC").unwrap_or_else(|| "rustdoc".into())
}

/// Runs rustdoc with its unstable JSON allowed, if cargo started this program in its place.
///
/// Were `RUSTC_BOOTSTRAP` set for cargo itself, the build scripts that watch it would run again,
/// and everything that depends on them would be rebuilt.
pub(crate) fn stand_in_for_rustdoc() -> Option<ExitCode> {
    let mut rustdoc = Command::new(env::var_os(REAL_RUSTDOC)?);
    let outcome = cargo::run(rustdoc.args(env::args_os().skip(1)).env("RUSTC_BOOTSTRAP", "1"));
    Some(outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

/// One line for each item of `library`.
fn list(json: &Path, library: &str) -> Result<String> {
    check_format(&fs::read(json).with_context(|| format!("cannot read {}", json.display()))?)?;
    let api = Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .include_function_parameter_names(true)
        .build()?;
    let lines: Vec<_> =
        api.items().map(|item| (item, shorten(&item.to_string(), library))).collect();
    let trait_impls: HashSet<_> = lines
        .iter()
        .filter(|(_, line)| implemented(line).is_some())
        .map(|(item, _)| item.id())
        .collect();
    let is_noise = |item: &PublicItem, line: &str| match implemented(line) {
        Some(name) => UNPROMISED.contains(&name),
        // The trait already says which methods it has.
        None => {
            line.starts_with("pub fn ")
                && item.parent_id().is_some_and(|id| trait_impls.contains(&id))
        }
    };
    // A type that is exported twice would have all its methods listed twice.
    let mut seen = HashSet::new();
    Ok(lines
        .into_iter()
        .filter(|(item, line)| !is_noise(item, line) && seen.insert(line.clone()))
        .map(|(_, line)| line + "\n")
        .collect())
}

fn check_format(json: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Header {
        format_version: u32,
    }
    let Header { format_version } = serde_json::from_slice(json)?;
    ensure!(
        format_version == FORMAT,
        "this toolchain's rustdoc writes JSON format {format_version}, and xtask reads {FORMAT}.\n\
         Run `cargo +{RUST} xtask api`. To move to this toolchain instead, pin in Cargo.toml the \
         `public-api` that uses `rustdoc-types` 0.{format_version}, and set RUST and FORMAT in {}",
        file!()
    );
    Ok(())
}

/// The last word of the trait's name, if `line` implements one.
fn implemented(line: &str) -> Option<&str> {
    let (head, _) = line.strip_prefix("impl")?.split_once(" for ")?;
    head.rsplit([' ', '!']).next()
}

/// Drops the modules from paths into other crates: they may be private, and move at any time.
fn shorten(line: &str, library: &str) -> String {
    let shorten = |path: &str| match path.split("::").collect::<Vec<_>>()[..] {
        ["alloc" | "core" | "std", .., last] => last.to_owned(),
        [first, _, .., last] if first != library => format!("{first}::{last}"),
        _ => path.to_owned(),
    };
    line.split_inclusive(release::ends_path).map(shorten).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_foreign_paths_are_shortened() {
        assert_eq!(
            shorten("pub fn a::m::T::f(x: b::inner::U) -> core::option::Option<a::m::T>", "a"),
            "pub fn a::m::T::f(x: b::U) -> Option<a::m::T>"
        );
    }

    #[test]
    fn another_format_is_refused_with_advice() {
        let error = check_format(br#"{"format_version": 99}"#).unwrap_err().to_string();
        assert!(error.contains("cargo +1.95 xtask api") && error.contains("0.99"), "{error}");
    }
}
