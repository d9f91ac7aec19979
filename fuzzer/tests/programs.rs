//! A short seeded campaign of programs, run in this process.

use gridproof::check::Status;
use gridproof::prove::smt::with_shared_solver;
use gridproof_fuzzer::{Case, oracle, programs, shrink};
use itertools::Itertools;
use rayon::prelude::*;

#[test]
fn the_prover_agrees_with_the_executor_and_often_proves_and_often_refutes() {
    const RUNS: usize = 400;
    let verdict = |&number: &u64| {
        let case = programs::nth(0, number);
        oracle::examine(&case).unwrap_or_else(|found| panic!("{}", case.to_file(&[&found.message])))
    };
    let numbers = (0..RUNS as u64).collect_vec();
    let chunks =
        numbers.par_chunks(50).flat_map(|chunk| with_shared_solver(|| chunk.iter().map(verdict).collect_vec()));
    let verdicts: Vec<_> = chunks.collect();
    for status in [Status::Proved, Status::Refuted] {
        let count = verdicts.iter().filter(|&&verdict| verdict == Some(status)).count();
        assert!(count >= RUNS / 4, "{count} of {RUNS} are {}", status.name());
    }
}

#[test]
fn each_construct_is_drawn() {
    let text: String = (0..600).map(|number| programs::nth(1, number).text).collect();
    let marks = [
        "elif ",
        "while True:",
        "scope ",
        " in threads(",
        " in pipeline(",
        "launched_if",
        "\"parallel\"",
        "multiple_of(",
        "unknown(",
        "opaque(",
        "else wide",
        "copy(s",
        "arrive(",
        "mask=",
        "mode='add'",
        "= 21474836",
    ];
    assert_eq!(marks.iter().filter(|&mark| !text.contains(mark)).collect_vec(), [&""; 0]);
}

#[test]
fn shrinking_keeps_only_the_statements_that_the_fault_needs() {
    let case = Case::from_file(
        "format = 2\ngrid = [3]\nbody = '''\nslot = 0\nspare = 7\nif spare > 2:\n    for i in range(3):\n        \
         read(x[slot])\n        spare = spare * 2\n        slot = slot + 1\n'''\n[[refs]]\nname = 'x'\nshape = [2]\n",
    );
    let still_carries = |smaller: &Case| smaller.text.contains("x[slot]") && smaller.text.contains("shape = [2]");
    let smallest = shrink::shrink(&case, |smaller| {
        still_carries(smaller) && oracle::examine(smaller) == Ok(Some(Status::Refuted))
    });
    assert!(["spare", "if ", "grid"].iter().all(|gone| !smallest.text.contains(gone)), "{}", smallest.text);
}
