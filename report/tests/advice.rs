//! Fixes, conditions and further counterexamples. What they claim is checked again, from their own text.

#[path = "../../prover/tests/common/mod.rs"]
mod common;

use common::{outcome, shipped_specs, try_check};
use gridproof::advice::advise;
use gridproof::check::{Engine, Kernel, Options, Status};
use gridproof::spec::RuleId;
use gridproof_report::{Style, text};
use itertools::Itertools;

fn advised(text: &str, counterexamples: Option<usize>) -> Kernel {
    let mut kernel = common::check_with(text, Engine::Auto);
    advise(&mut kernel, &[], &Options::default(), counterexamples);
    kernel
}

fn output(head: &str, shape: &str, block: &str, map: &str) -> String {
    format!("{head}\n[[outputs]]\nname = 'out'\nshape = {shape}\nblock_shape = {block}\nindex_map = 'lambda {map}'\n")
}

#[test]
fn most_refuted_specs_get_a_fix_that_the_solver_alone_proves() {
    let kernels = shipped_specs().into_iter().map(|source| advised(&source.text, None));
    let refuted = kernels.filter(|kernel| kernel.status() == Status::Refuted).collect_vec();
    let fixes = refuted.iter().filter_map(|kernel| kernel.advice.fix.as_ref()).collect_vec();
    assert!(fixes.len() * 5 >= refuted.len() * 4, "{} of {}", fixes.len(), refuted.len());
    fixes.iter().for_each(|fix| common::expect(&fix.patches[0].after, &[Engine::Smt(None)], "proved"));
}

#[test]
fn each_usual_repair_is_found() {
    let rows = |head, count: i32, map| output(head, &format!("[{count}, 128]"), "[8, 128]", map);
    let gpu = "target = 'mosaic_gpu'\ncluster = [2]\ncluster_names = ['x']\n";
    let copy = "[[copies]]\nshape = [64, 64]\nindex = '[ds(0, 7), :]'\ncollective_axes = ['x']\npartitioned_axis = 0";
    for (spec, repaired, changes_result) in [
        (rows("grid = [3, 4]", 32, "k, i: (i, 0)"), "lambda i, k: (i, 0)", false),
        (rows("grid = [3, 4]", 96, "i, j: (j, 0)"), "(i * 4 + j, 0)", true),
        (rows("grid = [3, 4]", 96, "i, j: (i * 3 + j, 0)"), "(i * 4 + j, 0)", true),
        (rows("grid = [4]", 32, "i: (i * 8, 0)"), "lambda i: (i, 0)", true),
        (output("grid = [2, 3]", "[16, 384]", "[8, 128]", "i, j: (j, i)"), "lambda i, j: (i, j)", true),
        (rows("grid = ['36 // 8']", 36, "i: (i, 0)"), "cdiv(36, 8)", true),
        (rows("grid = [4]\ndimension_semantics = ['parallel']", 8, "i: (0, 0)"), "[\"arbitrary\"]", false),
        (format!("{gpu}{copy}"), "ds(0, 8)", true),
        (format!("{gpu}[[barriers]]\nshape = [8]\nindex = '[1::2]'"), "n in range(1, 8, 2)", true),
    ] {
        let fix = advised(&spec, None).advice.fix.unwrap_or_else(|| panic!("no fix for\n{spec}"));
        assert!(fix.patches[0].after.contains(repaired), "{}", fix.patches[0].after);
        assert_eq!(
            fix.repairs.iter().any(|repair| repair.change.is_some()),
            changes_result,
            "{}",
            fix.patches[0].after
        );
        common::expect(&fix.patches[0].after, &[Engine::Reference], "proved");
    }
}

#[test]
fn a_json_spec_is_fixed_as_json() {
    let spec = r#"{"target": "mosaic_gpu", "barriers": [{"shape": [8], "index": "[0:8:2]"}]}"#;
    let fixed: serde_json::Value =
        serde_json::from_str(&advised(spec, None).advice.fix.unwrap().patches[0].after).unwrap();
    assert_eq!(fixed["barriers"][0]["loops"][0], "n in range(0, 8, 2)");
}

#[test]
fn no_fix_is_shown_while_anything_stays_unproved() {
    let fixable = output("grid = [3, 4]", "[32, 128]", "[8, 128]", "k, i: (i, 0)");
    for rest in [
        "[[inputs]]\nshape = [32, 128]\nblock_shape = [4, 128]",
        "[[unchecked]]\nname = 'body'\nrule = 'ref-bounds'\nreason = 'opaque'",
    ] {
        assert!(advised(&format!("{fixable}{rest}"), None).advice.fix.is_none(), "{rest}");
    }
}

#[test]
fn conditions_are_simple_and_sufficient() {
    let ranged = |grid| format!("grid = ['{grid}']\nparams.N = {{ min = 1, max = 1000000 }}");
    let table = |keys| format!("grid = [4]\nallow = ['coverage']\ntables = [{{ name = 't', shape = [4], {keys} }}]");
    let by_table = |keys, map| output(&table(keys), "[64, 128]", "[8, 128]", map);
    let inexact = by_table("inexact = 'computed'", "i: (t[i], 0)").replace("outputs", "inputs");
    assert_eq!(common::check_with(&inexact, Engine::Auto).status(), Status::Unknown);
    for (spec, wanted) in [
        (output(&ranged("N // 128"), "['N', 128]", "[128, 128]", "i: (i, 0)"), &["N % 128 == 0"][..]),
        (output(&ranged("N"), "[8000, 128]", "[8, 128]", "i: (i, 0)").replace("outputs", "inputs"), &["N < 1001"]),
        (by_table("min = 0, max = 8", "i: (t[i] - 1, 0)").replace("outputs", "inputs"), &["t >= 1"]),
        (by_table("min = 0, max = 7", "i: (t[i], 0)"), &["is_sorted(t)"]),
        (
            output(
                &(ranged("N") + "\nparams.G = { min = 1, max = 64 }"),
                "['G * 8', 128]",
                "[8, 128]",
                "i: (i // 4, 0)",
            )
            .replace("outputs", "inputs"),
            &["N <= cdiv(G * 8, 8) * 4"],
        ),
        (inexact, &["0 <= t < 8"]),
        (by_table("min = 0, max = 99", "i: (t[i] - 16, 0)").replace("outputs", "inputs"), &["16 <= t < 24"]),
    ] {
        assert_eq!(advised(&spec, None).advice.condition.map(|it| it.statements).unwrap_or_default(), wanted, "{spec}");
        assert_eq!(
            outcome(&try_check(&format!("assume = {wanted:?}\n{spec}"), &Options::default()).unwrap()),
            "proved"
        );
    }
}

#[test]
fn a_range_is_offered_even_if_other_checks_stay_open() {
    let head = "grid = [4]\ntables = [{ name = 't', shape = [4], inexact = 'computed' }]";
    let kernel = advised(&output(head, "[64, 128]", "[8, 128]", "i: (t[i], 0)"), None);
    let report = text::kernel(&kernel, Style::Plain);
    assert!(
        report.contains("2 more checks (block-bounds, revisit) are")
            && report.contains(r#"["0 <= t < 8", "is_sorted(t)"]"#),
        "{report}"
    );
    let json = gridproof_report::json::kernel(&kernel);
    let json: serde_json::Value = serde_json::from_str(json.get()).unwrap();
    assert_eq!((json.get("safe_when"), &json["checks"][0]["safe_when"][0]), (None, &"0 <= t < 8".into()));
}

#[test]
fn a_condition_never_just_stops_the_kernel_from_running() {
    let head = "grid = ['N']\nparams.N = { min = 0, max = 64 }";
    let always_wrong = output(head, "[64, 128]", "[8, 128]", "i: (-1, 0)").replace("outputs", "inputs");
    assert!(advised(&always_wrong, None).advice.condition.is_none());
}

#[test]
fn further_counterexamples_come_in_order() {
    let listed = |spec: &str, rule: RuleId, count| {
        let mut kernel = advised(spec, Some(count));
        let at = kernel.checks.iter().position(|check| check.rule.id == rule).unwrap();
        kernel.advice.failing.remove(&at).map(|failing| format!("{:?} {:?}", failing.places, failing.more)).unwrap()
    };
    let small = output("grid = [2, 3]", "[40, 128]", "[8, 128]", "i, j: (j, 0)");
    assert_eq!(listed(&small, RuleId::Revisit, 2), "[[1, 0], [1, 1]] Some(true)");
    assert_eq!(listed(&small, RuleId::Revisit, 3), "[[1, 0], [1, 1], [1, 2]] Some(false)");
    assert_eq!(listed(&small, RuleId::Coverage, 9), "[[3, 0], [4, 0]] Some(false)");
    // No walk gets from one of these to the next.
    let far = output("grid = [3, 1000000000]", "[7999999992, 128]", "[8, 128]", "i, j: (j, 0)");
    assert_eq!(listed(&far, RuleId::BlockBounds, 9), "[[0, 999999999], [1, 999999999], [2, 999999999]] Some(false)");
}

#[test]
fn the_report_shows_the_map_the_steps_the_fix_and_the_condition() {
    let head = "grid = ['K', 4]\nparams.K = { min = 1, max = 64 }";
    let kernel = advised(&output(head, "[32, 128]", "[8, 128]", "k, i: (i, 0)"), Some(3));
    insta::assert_snapshot!(text::kernel(&kernel, Style::Plain));
}

#[test]
fn a_part_that_was_not_checked_gets_no_condition() {
    let head = "grid = [4]\ntables = [{ name = 't', shape = [4], inexact = 'why' }]";
    let sized = head.replace("[4]\n", "['t[0]']\n");
    let note = "\n[[unchecked]]\nname = 'other'\nrule = 'block-bounds'\nreason = 'why'";
    let kernel = advised(&(output(&sized, "[32, 128]", "[8, 128]", "i: (i, 0)") + note), None);
    let condition = kernel.advice.condition.expect("the output can be proved");
    assert!(!condition.complete && condition.checks.len() < kernel.checks.len());
}

#[test]
fn a_clamp_that_only_silences_a_finding_is_no_fix() {
    let spec = output("grid = [4]", "[32, 128]", "[8, 128]", "i: (i - 1, 0)").replace("outputs", "inputs");
    let kernel = advised(&spec, None);
    assert!(kernel.checks.iter().any(|check| check.verdict.counterexample().is_some()) && kernel.advice.fix.is_none());
}
