//! The command as a user runs it: exit codes, streams, flags and JSON.

mod common;

use common::{gridproof, json};
use serde_json::json;

#[test]
fn exit_codes_rank_bad_input_first() {
    assert_eq!(gridproof("check specs/kernels").code, 0);
    assert_eq!(gridproof("check specs/kernels specs/broken").code, 1);
    assert_eq!(gridproof("check --engine reference --only block-bounds specs/examples/reduction_inner.toml").code, 3);
    let mixed = gridproof("check missing.toml specs/examples/two_outputs.toml");
    assert_eq!(mixed.code, 2);
    assert!(mixed.stderr.contains("missing.toml") && mixed.stdout.contains("error[revisit]"));
}

#[test]
fn bad_usage_says_what_is_wrong() {
    for (flags, complaint) in [
        ("--only revist", "did you mean `revisit`"),
        ("--set num_k=4", "no spec has a parameter `num_k`"),
        ("--set num_i", "NAME=VALUE"),
        ("--only multicast", "nothing to check"),
        ("-j 0", "invalid value"),
        ("--budget 0", "must be above 0"),
        ("--budget nan", "must be above 0"),
        ("--budget much", "expected a number"),
    ] {
        let run = gridproof(&format!("check specs/examples/flattened.toml {flags}"));
        assert!(run.code == 2 && run.stderr.contains(complaint), "{flags}: {}", run.stderr);
    }
}

#[test]
fn flags_change_what_is_checked() {
    assert_eq!(gridproof("check specs/examples/ignored_axis.toml --allow revisit --allow coverage").code, 0);
    assert_eq!(gridproof("check specs/examples/reduction_inner.toml --strict").code, 1);
    assert_eq!(
        gridproof("check specs/examples/reduction_inner.toml --strict --set M=128 --set N=256 --set K=128").code,
        0
    );
}

#[test]
fn json_holds_the_counterexample() {
    let report = json(
        "check specs/examples/two_outputs.toml specs/examples/barrier_ring.toml specs/examples/empty_sequence.toml",
    );
    let refuted = |kernel: usize| {
        report["kernels"][kernel]["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["verdict"] == "refuted")
            .unwrap()
    };
    assert_eq!((&report["schema"], &refuted(0)["subject"]), (&json!(1), &json!("second")));
    assert_eq!(
        refuted(0)["counterexample"],
        json!({"steps": [[0, 0], [0, 2], [2, 0]], "block": [0, 0], "params": {}, "tables": {}})
    );
    assert_eq!(
        refuted(1)["counterexample"],
        json!({"steps": [[]], "base_index": 4, "params": {}, "tables": {}, "loops": {"step": 3}})
    );
    assert_eq!(refuted(2)["counterexample"]["tables"]["lengths"], json!(vec![0; 64]));
}

#[test]
fn one_input_gives_one_report_whatever_else_runs() {
    let batch = json("check specs -j 4");
    assert_eq!(batch, json("check specs -j 1"));
    let alone = &json("check specs/broken/tpu_grouped_matmul.toml")["kernels"][0];
    assert!(batch["kernels"].as_array().unwrap().contains(alone));
}

#[test]
fn what_a_budget_leaves_is_unknown_whatever_the_threads() {
    let check = |flags: &str| gridproof(&format!("check --engine smt specs/examples/ignored_axis.toml {flags}"));
    let starved = check("--budget 0.00001");
    assert!(starved.code == 3 && starved.stdout.contains("raise it with `--budget 1`"), "{}", starved.stdout);
    assert_eq!(check("--budget 1").code, 1);
    for budget in ["0.0002", "0.001", "0.02"] {
        assert_eq!(check(&format!("--budget {budget} -j 1")).stdout, check(&format!("--budget {budget} -j 4")).stdout);
    }
}

#[test]
fn trace_marks_collisions() {
    insta::assert_snapshot!(gridproof("trace specs/examples/two_outputs.toml --limit 10").stdout);
}

#[test]
fn explain_lists_and_describes() {
    assert!(gridproof("explain").stdout.contains("barrier-stride"));
    assert!(gridproof("explain revisit").stdout.contains("lambda k, i: (i, 0)"));
    assert_eq!(gridproof("explain nonsense").code, 2);
}

#[test]
fn ctrl_c_stops_a_long_check_cleanly() {
    let arguments =
        format!("check --engine reference -j 1{}", " specs/examples/last_step_of_a_trillion.toml".repeat(100));
    let run = common::interrupt(&arguments, "INT", common::catches_interrupts);
    assert_eq!((run.code, run.stdout.as_str(), run.stderr.as_str()), (130, "", "interrupted\n"));
}

#[test]
fn a_slice_that_is_whole_only_at_first_is_not_proved_aligned() {
    for engine in ["smt", "reference"] {
        let report = json(&format!("check corpus/specs/margin_of_changing_size.toml --engine {engine}"));
        let undecided = report["kernels"][0]["undecided"].as_array().unwrap();
        let is_doubted =
            |it: &&serde_json::Value| it["reason"].as_str().unwrap().starts_with("the compiler may refuse");
        assert_eq!(undecided.iter().filter(is_doubted).count(), 2, "{report}");
    }
}
