//! The lines between modules that the compiler cannot hold, since they lie inside one crate.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use common::repository;
use gridproof::rules;
use gridproof::spec::RuleId;
use itertools::Itertools;

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().filter(|&ending| ending == "rs").map(|_| path.to_owned()).into_iter().collect(),
    }
}

/// A file's text without its comments, which may mention anything.
fn code(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap().lines().filter(|line| !line.trim_start().starts_with("//")).join("\n")
}

/// The first name of each path that follows `prefix`, which may be a group such as `{a, b::{c, d}}`.
fn names_after(code: &str, prefix: &str) -> Vec<String> {
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        let (mut starts, mut depth) = (vec![rest], 0);
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => starts.push(rest[at + 1..].trim_start()),
                _ => {}
            }
        }
        let name = |start: &str| start.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
        names.extend(starts.into_iter().map(name));
    }
    names
}

/// For each top-level module of a crate, the other items of the crate's root that it names.
fn imports(folder: &str) -> BTreeMap<String, BTreeSet<String>> {
    let root = repository().join(folder).join("src");
    let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for file in rust_files(&root) {
        let (path, code) = (file.strip_prefix(&root).unwrap().with_extension(""), code(&file));
        let parts = path.iter().map(|part| part.to_str().unwrap()).filter(|&part| part != "mod").collect_vec();
        let named = [names_after(&code, "crate::"), names_after(&code, &"super::".repeat(parts.len()))].concat();
        imports.entry(parts[0].to_owned()).or_default().extend(named.into_iter().filter(|name| name != parts[0]));
    }
    imports
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    for folder in ["model", "prover", "report"] {
        let mut left = imports(folder);
        // Modules that import none of the others are in no circle, and can be taken away.
        while let Some((leaf, _)) = left.iter().find(|(_, used)| !used.iter().any(|name| left.contains_key(name))) {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "some of these modules of `{folder}` import each other: {left:#?}");
    }
}

#[test]
fn only_the_driver_uses_the_reference_engine() {
    let users = imports("prover").into_iter().filter(|(_, used)| used.contains("reference")).map(|(module, _)| module);
    assert_eq!(users.collect_vec(), ["advice", "check"]);
    let by_crate_name = rust_files(&repository().join("prover/src"));
    let by_crate_name = by_crate_name.into_iter().filter(|file| code(file).contains("gridproof_reference"));
    assert_eq!(by_crate_name.collect_vec(), [repository().join("prover/src/lib.rs")]);
}

#[test]
fn only_one_module_names_z3() {
    // The wrapper is called `z3` too, and is always reached through a path.
    let names_z3 = |file: &PathBuf| code(file).replace("::z3::", "").contains("z3::");
    let users = rust_files(&repository().join("prover/src")).into_iter().filter(names_z3);
    assert_eq!(users.collect_vec(), [repository().join("prover/src/prove/smt/z3.rs")]);
}

#[test]
fn every_rule_id_has_its_rule() {
    assert_eq!(rules::ALL.iter().map(|rule| rule.id).collect_vec(), RuleId::ALL);
}
