//! A refutation never rests on an inexact table or an unknown value, and those hide no fault that always happens.

mod common;

use common::{SOLVERS, check_with, expect, try_check};
use gridproof::advice::advise;
use gridproof::check::{Engine, Options};

const COUNT: &str = "{ name = 'count', shape = [1], min = 1, max = 12, inexact = 'computed' }";
const ROW: &str = "params.row = { min = 0, max = 9 }";

fn read(top: &str, index: &str, more: &str) -> String {
    format!("{top}\n[[accesses]]\nshape = [8]\nindex = '[{index}]'\n{more}")
}

#[test]
fn an_exact_value_that_an_inexact_table_limits_is_inexact_too() {
    let ids = |keys| format!("tables = [{COUNT}, {{ name = 'ids', {keys} }}]");
    for (top, index) in [
        (format!("{ROW}\nassume = ['row < count[0]']\ntables = [{COUNT}]"), "row"),
        (format!("{ROW}\nassume = ['all(k < count[0] for k in range(row))']\ntables = [{COUNT}]"), "row"),
        (format!("{ROW}\nparams.next = 'row + 1'\nassume = ['next <= count[0]']\ntables = [{COUNT}]"), "row"),
        (format!("{ROW}\ntables = [{{ name = 't', shape = [1], min = 'row', inexact = 'computed' }}]"), "row"),
        (format!("assume = ['ids < count[0]']\n{}", ids("shape = [1], min = 0")), "ids[0]"),
        (format!("{ROW}\nassume = ['row < count[0]']\n{}", ids("shape = [1], min = 0, max = 'row'")), "ids[0]"),
        (
            format!(
                "{ROW}\nassume = ['is_distinct(ids)', 'ids < count[0]']\n{}",
                ids("shape = ['row'], min = 0, max = 11")
            ),
            "row",
        ),
    ] {
        expect(&read(&top, index, ""), &SOLVERS, "unknown ref-bounds");
        expect(&read(&top.replace(", inexact = 'computed'", ""), index, ""), &SOLVERS, "ref-bounds");
        expect(&read(&top, &format!("{index} % 4 + 8"), ""), &SOLVERS, "ref-bounds");
    }
}

#[test]
fn a_fact_about_an_inexact_table_alone_leaves_its_size_exact() {
    let top = "grid = ['N']\ngrid_names = ['i']\nparams.N = { min = 1, max = 12 }\n\
        assume = ['0 <= t < 8', 'all(t[k] != 3 for k in range(N - 1))']\n\
        tables = [{ name = 't', shape = ['N'], inexact = 'computed' }]";
    expect(&read(top, "t[i]", ""), &SOLVERS, "proved");
    expect(&read(top, "t[i] + 8", ""), &SOLVERS, "ref-bounds at [0]");
    expect(&read(top, "t[i] // 8 + i", ""), &SOLVERS, "ref-bounds at [8]");
    expect(&read(top, "t[i] + 1", ""), &SOLVERS, "unknown ref-bounds");
}

#[test]
fn what_is_decided_before_any_step_obeys_the_same_rule() {
    let spec = |rows| {
        format!(
            "grid = [1]\nparams.N = {{ min = 8, max = 9 }}\nassume = ['N < count[0]']\ntables = [{COUNT}]\n\
             inputs = [{{ shape = [64, 128], block_shape = [{rows}, 128], index_map = 'lambda i: (0, 0)' }}]"
        )
    };
    expect(&spec("'N'"), &SOLVERS, "unknown tpu-tiling");
    expect(&spec("9"), &SOLVERS, "tpu-tiling");
    let negative = try_check(&spec("'N - 9'"), &Options::default()).err().unwrap();
    assert!(negative.message.contains("at least 1"), "{}", negative.message);
}

#[test]
fn a_hole_must_lie_in_the_output_for_every_inexact_size() {
    let spec = |grid| {
        format!(
            "grid = [{grid}]\nparams.N = {{ min = 1, max = 4 }}\nassume = ['N <= count[0]']\ntables = [{COUNT}]\n\
             outputs = [{{ shape = ['N * 8', 128], block_shape = [8, 128], index_map = 'lambda i: (i, 0)' }}]"
        )
    };
    expect(&spec(1), &SOLVERS, "unknown coverage");
    expect(&spec(0), &SOLVERS, "coverage");
}

#[test]
fn an_unknown_that_only_decides_whether_a_site_runs_is_not_trusted() {
    for (more, wanted) in [
        ("loops = ['v in unknown(0, 2)']\nwhen = 'v == 1'", "unknown ref-bounds"),
        ("loops = ['v in unknown(0, 2)']\nwhen = 'v < 2'", "ref-bounds"),
        ("loops = ['v in unknown(0, 2)', 'k in range(v)']", "unknown ref-bounds"),
        ("loops = ['v in unknown(1, 3)', 'k in range(v)']", "ref-bounds"),
        ("loops = ['v in unknown(0, 2)', 'w in unknown(0, v)']", "unknown ref-bounds"),
        ("loops = ['v in unknown(1, 3)', 'w in unknown(0, v)']", "ref-bounds"),
    ] {
        expect(&read("", "k0 + 8", &more.replacen('[', "['k0 in range(1)', ", 1)), &SOLVERS, wanted);
    }
}

#[test]
fn a_reported_unknown_lies_in_its_range() {
    let spec = read("grid = [2]\ngrid_names = ['i']", "8 - v + i * 8", "loops = ['v in unknown(2 * i, 2 * i + 2)']");
    let kernel = check_with(&spec, Engine::Auto);
    let found = kernel.checks.iter().find_map(|check| check.verdict.counterexample()).unwrap();
    assert_eq!((&found.fault.points[0].step[..], &found.fault.points[0].loops[..]), (&[1][..], &[2][..]));
}

#[test]
fn a_race_is_in_doubt_only_if_its_own_stores_are() {
    let top = format!(
        "target = 'triton'\ngrid = [2]\ngrid_names = ['p']\n{ROW}\nassume = ['row < count[0]']\ntables = [{COUNT}]"
    );
    let spec = |second| read(&top, "p", "writes = 'out'\n") + &read("", "0", &format!("writes = 'out'\n{second}"));
    expect(&spec(""), &SOLVERS, "parallel-race at [1]");
    expect(&spec("when = 'row == 9'"), &SOLVERS, "unknown parallel-race");
    expect(&spec("loops = ['v in unknown()']\nwhen = 'v == 9'"), &SOLVERS, "unknown parallel-race");
}

#[test]
fn only_the_unavoidable_step_is_listed() {
    let top = format!(
        "grid = [4]\ngrid_names = ['i']\nparams.row = {{ min = 8, max = 9 }}\nassume = ['row < count[0]']\ntables = [{COUNT}]"
    );
    let mut kernel = check_with(&read(&top, "where(i == 0, 8, 16 - row)", ""), Engine::Auto);
    advise(&mut kernel, &[], &Options::default(), Some(4));
    let listed: Vec<_> = kernel.advice.failing.values().map(|failing| (failing.places.clone(), failing.more)).collect();
    assert_eq!(listed, [(vec![vec![0]], None)]);
}
