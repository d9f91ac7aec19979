//! A short seeded campaign, run in this process.

use gridproof::check::Status;
use gridproof::prove::smt::with_shared_solver;
use gridproof::rules;
use gridproof_fuzzer::{Case, generate, oracle, shrink};
use rayon::prelude::*;

const RUNS: u64 = 80;

#[test]
fn the_engines_agree_and_every_rule_is_often_proved_and_often_refuted() {
    let lopsided = rules::ALL.par_iter().filter_map(|&rule| {
        let verdict = |number| {
            let case = generate::nth(0, number, &[rule]);
            oracle::examine(&case).unwrap_or_else(|found| panic!("{}", case.to_file(&[&found.message])))
        };
        let verdicts: Vec<_> = with_shared_solver(|| (0..RUNS).map(verdict).collect());
        let count = |status| verdicts.iter().filter(|&&verdict| verdict == Some(status)).count() as u64;
        let counts = [Status::Proved, Status::Refuted].map(count);
        counts.iter().any(|&count| count < RUNS / 4).then(|| format!("{}: {counts:?} of {RUNS}", rule.id))
    });
    assert_eq!(lopsided.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn specs_with_inexact_values_get_each_verdict() {
    for mark in ["inexact =", " in unknown("] {
        let only = [rules::find("ref-bounds").unwrap()];
        let cases = (0..).map(|number| generate::nth(1, number, &only)).filter(|case| case.text.contains(mark));
        let verdict =
            |case: Case| oracle::examine(&case).unwrap_or_else(|it| panic!("{}", case.to_file(&[&it.message])));
        let verdicts: Vec<_> = with_shared_solver(|| cases.take(RUNS as usize).map(verdict).collect());
        for status in [Status::Proved, Status::Refuted, Status::Unknown] {
            assert!(verdicts.contains(&Some(status)), "no spec with `{mark}` is {}", status.name());
        }
    }
}

#[test]
fn each_way_to_compute_a_table_is_both_proved_and_refuted() {
    let only = [rules::find("block-bounds").unwrap()];
    let cases: Vec<Case> = (0..1200).map(|number| generate::nth(2, number, &only)).collect();
    ["cumsum(", "argsort(", "writer(", "bisect(", "tally(", "\"sum("].par_iter().for_each(|mark| {
        let verdict =
            |case: &Case| oracle::examine(case).unwrap_or_else(|it| panic!("{}", case.to_file(&[&it.message])));
        let own = cases.iter().filter(|case| case.text.contains(mark)).take(12);
        let verdicts: Vec<_> = with_shared_solver(|| own.map(verdict).collect());
        for status in [Status::Proved, Status::Refuted] {
            assert!(verdicts.contains(&Some(status)), "no spec with `{mark}` is {}", status.name());
        }
    });
}

#[test]
fn a_case_depends_only_on_its_seed_and_number() {
    let text = |seed, number| generate::nth(seed, number, &[]).text;
    assert_eq!(text(3, 7), text(3, 7));
    assert_ne!(text(3, 7), text(3, 8));
    assert_ne!(text(3, 7), text(4, 7));
}

#[test]
fn a_wrong_answer_on_a_grid_too_large_to_walk_is_a_disagreement() {
    let spec = "grid = [1000000, 1000000]\n[[outputs]]\nshape = [1000000, 1000000]\nblock_shape = [1, 1]\n\
        index_map = 'lambda i, j: (i, where((i == 900000) & (j == 5), 0, j))'";
    let examine =
        |planted| oracle::examine(&Case::from_file(&format!("# rule: revisit\n# planted: {planted}\n{spec}")));
    assert_eq!(examine("[900000, 5]"), Ok(Some(Status::Refuted)));
    assert_eq!(examine("[900000, 6]").unwrap_err().kind, "planted");
    assert_eq!(examine("safe").unwrap_err().kind, "planted");
}

#[test]
fn shrinking_keeps_only_what_the_fault_needs() {
    let case = Case::from_file(
        "# rule: arithmetic\ngrid = [7, 9]\ndimension_semantics = ['parallel', 'arbitrary']\n\
         [[inputs]]\nshape = [64]\n[[outputs]]\nname = 'out'\nshape = [64]\nblock_shape = [8]\n\
         index_map = 'lambda i, j: min(3 * i + 40 // (j - 5), 7)'",
    );
    let smallest = shrink::shrink(&case, |smaller| oracle::examine(smaller) == Ok(Some(Status::Refuted)));
    assert!(
        smallest.text.contains("lambda i, j: 0 // 0") || smallest.text.contains("lambda i, j: 0 // j"),
        "{}",
        smallest.text
    );
    assert!(!smallest.text.contains("inputs") && !smallest.text.contains("parallel"), "{}", smallest.text);
}
