//! Holding the public API to what was released.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};

use crate::{cargo, checkout};

/// The latest release. Its lists are read from git, where no later change can rewrite them.
const COMMIT: &str = "3db821c4d4acb6a118d757fb152d099453975ed3";

/// The name and text of each file that the release has in `api/`.
pub(crate) fn api_lists() -> Result<Vec<(String, String)>> {
    let git = |arguments: String| {
        cargo::read(&mut checkout::git(cargo::root(), &arguments)).with_context(|| {
            format!(
                "cannot read the released API, which needs git and a clone that has commit \
                 {COMMIT} (in a shallow one, run `git fetch --unshallow`)"
            )
        })
    };
    let names = git(format!("ls-tree --name-only {COMMIT}:api"))?;
    let read = |name| Ok((format!("api/{name}"), git(format!("show {COMMIT}:api/{name}"))?));
    names.lines().map(read).collect()
}

/// Fails if a line of a `released` list is not in the `current` list of the same name. Such a line may have moved
/// with an item that is now re-exported from another crate, or have an upgrade step in `changelog`.
pub(crate) fn check_api(
    released: &[(String, String)],
    current: &HashMap<String, String>,
    changelog: &str,
) -> Result<()> {
    let all_lines = current.values().flat_map(|list| list.lines());
    let anywhere: HashSet<_> =
        all_lines.map(|line| without_modules(&without_parameter_names(line))).collect();
    let steps = items_with_steps(changelog);
    let mut gone = Vec::new();
    for (name, list) in released {
        let now = current.get(name).map_or("", String::as_str);
        let kept: HashSet<_> = now.lines().map(without_parameter_names).collect();
        let re_exported: Vec<_> =
            now.lines().filter_map(|line| line.strip_prefix("pub use ")).collect();
        let subjects: HashSet<_> =
            now.lines().filter_map(subject).map(|path| without_modules(&path)).collect();
        let is_lost = |line: &&str| {
            let line = without_parameter_names(line);
            let has_moved = || {
                paths(&line).any(|path| re_exported.iter().any(|item| is_within(path, item)))
                    && anywhere.contains(&without_modules(&line))
            };
            let has_step = || {
                let Some(path) = subject(&line).map(|path| without_modules(&path)) else {
                    return false;
                };
                // A type's name covers its members only once the type itself has gone.
                steps.iter().any(|&item| {
                    path == item || (is_within(&path, item) && !subjects.contains(item))
                })
            };
            !(kept.contains(&line) || has_moved() || has_step())
        };
        gone.extend(list.lines().filter(is_lost).map(|line| format!("  {name}: {line}")));
    }
    ensure!(
        gone.is_empty(),
        "these released items are gone or changed; restore them, or give each an upgrade step in CHANGELOG.md:\n{}",
        gone.join("\n")
    );
    Ok(())
}

/// The items that the unreleased upgrade steps begin with, as in ``- `Queue::push_at`, `Gate`: use an order.``
fn items_with_steps(changelog: &str) -> Vec<&str> {
    let unreleased = changelog.split("\n## ").find(|part| part.starts_with("Unreleased"));
    let steps = unreleased
        .into_iter()
        .flat_map(|part| part.split("\n### "))
        .find(|part| part.starts_with("Upgrade steps"));
    let heads = steps
        .into_iter()
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("- `")?.split_once("`: "));
    heads.flat_map(|(items, _)| items.split("`, `")).collect()
}

pub(crate) fn ends_path(letter: char) -> bool {
    !letter.is_alphanumeric() && !"_:".contains(letter)
}

/// The paths in a line. A type's parameters end its path, so `a::T<U>::f` gives `a::T` and `::f`.
fn paths(line: &str) -> impl Iterator<Item = &str> {
    line.split(ends_path).map(|path| path.trim_end_matches(':')).filter(|path| path.contains("::"))
}

fn is_within(path: &str, item: &str) -> bool {
    path.strip_prefix(item).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// The path of the item that a line declares, or that it implements something for.
fn subject(line: &str) -> Option<String> {
    let line = line
        .split_once(" for ")
        .filter(|_| line.starts_with("impl"))
        .map_or(line, |(_, item)| item);
    let mut paths = paths(line);
    let (first, member) = (paths.next()?, paths.next().filter(|path| path.starts_with("::")));
    Some([first, member.unwrap_or_default()].concat())
}

/// Turns `a::m::T::f` into `T::f`, and `a::m::f` into `f`.
fn without_modules(line: &str) -> String {
    let shorten = |mut path: &str| {
        while let Some((_, rest)) =
            path.split_once("::").filter(|_| path.starts_with(char::is_lowercase))
        {
            path = rest;
        }
        path.to_owned()
    };
    line.split_inclusive(ends_path).map(shorten).collect()
}

/// Turns `f<T: Copy>(&self, item: T)` into `f<T: Copy>(&self, T)`.
fn without_parameter_names(line: &str) -> String {
    let mut kept = String::new();
    let mut depth = 0;
    // Where the present parameter starts in `kept`, while the outermost bracket is a round one.
    let mut parameter = None;
    for letter in line.chars() {
        kept.push(letter);
        match letter {
            '(' | '<' | '[' | '{' => {
                depth += 1;
                if depth == 1 {
                    parameter = (letter == '(').then_some(kept.len());
                }
            }
            '>' if kept.ends_with("->") => {}
            ')' | '>' | ']' | '}' => depth -= 1,
            ' ' if depth == 1 => match parameter {
                Some(_) if kept.ends_with(", ") => parameter = Some(kept.len()),
                // Callers do rely on the name `self`.
                Some(start) if kept.ends_with(": ") && &kept[start..] != "self: " => {
                    kept.truncate(start);
                }
                _ => {}
            },
            _ => {}
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(released: &str, current: &str) -> Result<()> {
        let list = |text: &str| [("api/a.txt".to_owned(), text.to_owned())];
        check_api(&list(released), &list(current).into(), "")
    }

    #[test]
    fn additions_order_and_parameter_names_are_no_break() {
        for (released, current) in [
            ("pub struct a::A\npub mod a", "pub mod a\npub struct a::B\npub struct a::A"),
            ("pub fn a::f(&self, x: u8, y: a::Y)", "pub fn a::f(&self, y: u8, x: a::Y)"),
            ("pub fn a::f<F: Fn(u8) -> u8>(f: F)", "pub fn a::f<F: Fn(u8) -> u8>(map: F)"),
            (
                "pub fn a::f(f: impl Fn() -> u8, n: u8)",
                "pub fn a::f(g: impl Fn() -> u8, count: u8)",
            ),
            ("pub fn a::f((x, y): (u8, u8))", "pub fn a::f(point: (u8, u8))"),
        ] {
            assert!(check(released, current).is_ok(), "{released} to {current}");
        }
    }

    #[test]
    fn any_other_change_is_a_break() {
        for (released, current) in [
            ("pub fn a::f(x: u8)", "pub fn a::g(x: u8)"),
            ("pub fn a::f(x: u8)", "pub fn a::f(x: u16)"),
            ("pub fn a::f(x: b::T)", "pub fn a::f(x: c::T)"),
            ("pub fn a::f(x: u8, y: i8)", "pub fn a::f(y: i8, x: u8)"),
            ("pub fn a::f(x: u8) -> u8", "pub fn a::f(x: u8) -> u16"),
            ("pub fn a::A::f(self: Box<Self>)", "pub fn a::A::f(this: Box<Self>)"),
            ("pub fn a::f<T, U>() where T: Eq, U: Ord", "pub fn a::f<T, U>() where U: Eq, T: Ord"),
            ("pub a::A::x: u8", "pub a::A::y: u8"),
        ] {
            assert!(check(released, current).is_err(), "{released} to {current}");
        }
    }

    #[test]
    fn an_item_may_move_to_another_crate_if_it_is_re_exported_whole() {
        let released = [(
            "a".to_owned(),
            "pub fn a::m::T<U>::f(x: a::m::V)\npub fn a::g(t: a::m::T)".to_owned(),
        )];
        let check = |in_a: &str, in_b: &str| {
            let current =
                [("a", in_a), ("b", in_b)].map(|(name, list)| (name.to_owned(), list.to_owned()));
            check_api(&released, &current.into(), "").is_ok()
        };
        let (in_a, in_b) =
            ("pub use a::m::T\npub fn a::g(t: b::T)", "pub fn b::n::T<U>::f(x: b::n::V)");
        assert!(check(in_a, in_b));
        assert!(!check("pub fn a::g(t: b::T)", in_b) && !check(in_a, "pub struct b::n::T<U>"));
    }

    #[test]
    fn a_line_may_go_only_with_an_unreleased_upgrade_step_of_its_own() {
        let may_go = |line: &str, changelog: &str| {
            check_api(&[("a".to_owned(), line.to_owned())], &HashMap::new(), changelog).is_ok()
        };
        let changelog = "# Changelog\n## Unreleased\n### New\n- `N`: it is new.\n### Upgrade steps\n\
            - `T::f`, `Gate`: use `U` instead.\n## 0.1.0\n### Upgrade steps\n- `Old`: it is gone.";
        for line in [
            "pub fn a::m::T<U>::f(x: u8)",
            "pub a::Gate::Open",
            "impl serde::Serialize for a::Gate",
        ] {
            assert!(may_go(line, changelog), "{line}");
        }
        for line in [
            "pub fn a::T::first()",
            "pub fn a::g(gate: a::Gate)",
            "pub struct a::U",
            "pub struct a::N",
            "pub struct a::Old",
        ] {
            assert!(!may_go(line, changelog), "{line}");
        }
        let list = |text: &str| [("a".to_owned(), text.to_owned())];
        assert!(
            check_api(&list("pub a::Gate::Open"), &list("pub enum a::Gate").into(), changelog)
                .is_err()
        );
    }

    #[test]
    fn the_error_lists_what_is_gone_even_with_its_crate() {
        let list = |name: &str, text: &str| (name.to_owned(), text.to_owned());
        let released = [list("a.txt", "pub mod a\npub fn a::f(x: u8)"), list("b.txt", "pub mod b")];
        let error = check_api(&released, &[list("a.txt", "pub mod a")].into(), "").unwrap_err();
        let error = error.to_string();
        let gone: Vec<_> = error.lines().skip(1).collect();
        assert_eq!(gone, ["  a.txt: pub fn a::f(x: u8)", "  b.txt: pub mod b"]);
    }
}
