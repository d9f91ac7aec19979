//! Every spec under `specs/` gets the verdicts on its `# expect:` line.

mod common;

use common::{SOLVERS, check_with, outcome, shipped_specs};
use itertools::Itertools;

#[test]
fn verdicts_and_steps_are_as_stated() {
    let specs = shipped_specs();
    assert!(specs.len() >= 23);
    for (source, engine) in specs.iter().cartesian_product(SOLVERS) {
        let stated = source.text.lines().find_map(|line| line.strip_prefix("# expect: ")).expect("an expect line");
        let found = outcome(&check_with(&source.text, engine));
        assert_eq!(found.split("; ").count(), stated.split("; ").count(), "{}: {found}", source.path);
        for (found, stated) in found.split("; ").zip(stated.split("; ")) {
            assert!(
                found == stated || found.starts_with(&format!("{stated} at ")),
                "{} on {engine:?}: {found}",
                source.path
            );
        }
    }
}
