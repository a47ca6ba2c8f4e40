//! The modules are layers, and no files import each other.

use std::fs;
use std::path::Path;

use super::*;

/// The names that follow `prefix` in a text.
fn named<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    let lists = text.split(prefix).skip(1).map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap(),
        None => rest.split([':', ';']).next().unwrap(),
    });
    lists.flat_map(|list| list.split(',')).map(str::trim).collect()
}

#[test]
fn each_module_imports_only_those_before_it_and_no_files_form_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bin/allotter/kube");
    let outline = fs::read_to_string(root.join("mod.rs")).unwrap();
    let layers: Vec<_> =
        outline.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    for (position, layer) in layers.iter().enumerate().filter(|(_, layer)| **layer != "tests") {
        let read = |path: std::path::PathBuf| {
            (
                path.file_stem().unwrap().to_str().unwrap().to_owned(),
                fs::read_to_string(path).unwrap(),
            )
        };
        let (mut files, prefix): (BTreeMap<_, _>, _) = match fs::read_dir(root.join(layer)) {
            Ok(entries) => (
                entries
                    .map(|entry| entry.unwrap().path())
                    .filter(|path| path.is_file() && !path.ends_with("tests.rs"))
                    .map(read)
                    .collect(),
                "crate::kube::",
            ),
            Err(_) => ([read(root.join(format!("{layer}.rs")))].into(), "use super::"),
        };
        for (name, text) in &files {
            for other in named(text, prefix) {
                assert!(layers[..=position].contains(&other), "{layer}/{name} imports {other}");
            }
        }
        while !files.is_empty() {
            let is_leaf =
                |text| named(text, "\nuse super::").iter().all(|other| !files.contains_key(*other));
            let leaf = files.iter().find(|(_, text)| is_leaf(text)).map(|(name, _)| name.clone());
            files.remove(&leaf.unwrap_or_else(|| {
                panic!("in {layer}, there is a circle among {:?}", files.keys())
            }));
        }
    }
}
