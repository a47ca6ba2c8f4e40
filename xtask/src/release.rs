//! Holding the public API to what was released.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};

use crate::{cargo, checkout};

/// The latest release. Its lists are read from git, where no later change can rewrite them.
const COMMIT: &str = "5df7c6cccbd36a8c10653f2be575fbef1de1f52a";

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

/// Fails if a line of a `released` list is not in the `current` list of the same name.
pub(crate) fn check_api(
    released: &[(String, String)],
    current: &HashMap<String, String>,
) -> Result<()> {
    let mut gone = Vec::new();
    for (name, list) in released {
        let now = current.get(name).map_or("", String::as_str);
        let kept: HashSet<_> = now.lines().map(without_parameter_names).collect();
        let lost = list.lines().filter(|line| !kept.contains(&without_parameter_names(line)));
        gone.extend(lost.map(|line| format!("  {name}: {line}")));
    }
    ensure!(
        gone.is_empty(),
        "these released items are gone or changed; restore them:\n{}",
        gone.join("\n")
    );
    Ok(())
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
        check_api(&list(released), &list(current).into())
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
    fn the_error_lists_what_is_gone_even_with_its_crate() {
        let list = |name: &str, text: &str| (name.to_owned(), text.to_owned());
        let released = [list("a.txt", "pub mod a\npub fn a::f(x: u8)"), list("b.txt", "pub mod b")];
        let error = check_api(&released, &[list("a.txt", "pub mod a")].into()).unwrap_err();
        let error = error.to_string();
        let gone: Vec<_> = error.lines().skip(1).collect();
        assert_eq!(gone, ["  a.txt: pub fn a::f(x: u8)", "  b.txt: pub mod b"]);
    }
}
