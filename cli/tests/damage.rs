//! A damaged file of the fuzzer's own is bad input, named in the error.

mod common;

use std::fs;
use std::path::Path;

use common::gridproof;
use serde_json::{Value, json};

fn finding(case: u64) -> Value {
    json!({"case": case, "message": "wrong", "path": "a.toml", "replay": "gridproof fuzz --replay a.toml"})
}

fn tally() -> Value {
    let rules = json!({"smem": {"proved": 100, "refuted": 150, "unknown": 2}});
    json!({"runs": 256, "disagreements": 2, "unknown": 2, "refused": 2, "rules": rules, "findings": [finding(9), finding(300)]})
}

/// `whole` with each of its numbers in turn made absurd, and with each of `edits`.
fn damaged(whole: &Value, fields: &[String], edits: &[(&str, Value)]) -> Vec<String> {
    let with = |field: &str, value: Value| {
        let mut copy = whole.clone();
        *copy.pointer_mut(field).unwrap() = value;
        copy.to_string()
    };
    let absurd = ["99999999999999", "18446744073709551615", "-1", "1e999", "NaN", "null"];
    let numbers = itertools::iproduct!(fields, absurd).map(|(field, it)| with(field, json!("?")).replace("\"?\"", it));
    let cut = [String::new(), whole.to_string()[..40].to_owned(), "[".repeat(100_000)];
    numbers.chain(edits.iter().map(|(field, value)| with(field, value.clone()))).chain(cut).collect()
}

fn counts(under: &str) -> Vec<String> {
    let all = ["runs", "disagreements", "unknown", "refused", "rules/smem/proved", "rules/smem/unknown"];
    all.map(|field| format!("{under}/{field}")).into()
}

/// Puts each text at `path`, and then a file too large to read, and a folder.
fn assert_all_refused(arguments: &str, path: &Path, texts: Vec<String>) {
    let assert_refused = |what: &str| {
        let run = gridproof(arguments);
        assert_eq!(run.code, 2, "{what}\n{}", run.stderr);
        assert!(run.stderr.contains(path.to_str().unwrap()), "{what}\n{}", run.stderr);
    };
    for text in texts {
        fs::write(path, &text).unwrap();
        assert_refused(&text);
    }
    fs::File::create(path).unwrap().set_len(1 << 32).unwrap();
    assert_refused("a huge file");
    fs::remove_file(path).unwrap();
    fs::create_dir(path).unwrap();
    assert_refused("a folder");
}

#[test]
fn damaged_progress_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let whole = json!({"format": 1, "finished": 1, "ahead": [2], "seconds": 5.0, "tally": tally()});
    let own = ["/format", "/finished", "/ahead/0", "/seconds", "/tally/findings/0/case"].map(String::from);
    let edits = [
        ("/finished", json!(0)),
        ("/ahead", json!([])),
        ("/ahead", json!([0])),
        ("/ahead", json!([1])),
        ("/tally/unknown", json!(0)),
        ("/tally/findings", json!([])),
        ("/tally/findings/1", finding(9)),
        ("/tally/findings/1", finding(200)),
        ("/tally/rules", json!({"no-such-rule": tally()["rules"]["smem"]})),
    ];
    for (name, flags) in [("runs-400", "--runs 400 --time 1"), ("timed", "--time 1")] {
        let path = folder.path().join(format!("seed-0-{name}-shard-1-of-1.progress"));
        let arguments = format!("fuzz {flags} -j 1 --out {}", folder.path().display());
        fs::create_dir_all(folder.path()).unwrap();
        fs::write(&path, whole.to_string()).unwrap();
        assert_eq!(gridproof(&arguments).code, 1);
        fs::create_dir_all(folder.path()).unwrap();
        let mut fields = [&own[..], &counts("/tally")].concat();
        // With no last case, any chunk may be ahead.
        fields.retain(|field| name != "timed" || field != "/ahead/0");
        assert_all_refused(&arguments, &path, damaged(&whole, &fields, &edits));
    }
}

#[test]
fn progress_that_is_far_along_resumes_at_once() {
    let (folder, finished) = (tempfile::tempdir().unwrap(), 1u64 << 50);
    let tally = json!({"runs": finished * 128, "disagreements": 0, "unknown": 0, "refused": finished * 128, "rules": {}, "findings": []});
    let state = json!({"format": 1, "finished": finished, "ahead": [], "seconds": 5.0, "tally": tally});
    let runs = finished * 128 + 3;
    fs::write(folder.path().join(format!("seed-0-runs-{runs}-shard-1-of-1.progress")), state.to_string()).unwrap();
    assert_eq!(common::json(&format!("fuzz --runs {runs} --out {}", folder.path().display()))["runs"], runs);
}

#[test]
fn a_damaged_report_is_not_merged() {
    let folder = tempfile::tempdir().unwrap();
    let (path, shard, mut whole) = (folder.path().join("report.json"), json!({"index": 1, "count": 2}), tally());
    (whole["schema"], whole["seed"], whole["seconds"], whole["shards"]) =
        (json!(1), json!(0), json!(5.0), json!([shard]));
    let arguments = format!("fuzz --merge {}", path.display());
    fs::write(&path, whole.to_string()).unwrap();
    assert_eq!(gridproof(&arguments).code, 1);
    let fields = [&["/schema", "/seconds", "/shards/0/index"].map(String::from)[..], &counts("")].concat();
    let edits = [
        ("/shards", json!([])),
        ("/shards", json!([shard, shard])),
        ("/shards", json!([shard, {"index": 2, "count": 3}])),
        ("/shards/0/count", json!(0)),
        ("/findings", json!([])),
        ("/rules", json!({"no-such-rule": tally()["rules"]["smem"]})),
    ];
    assert_all_refused(&arguments, &path, damaged(&whole, &fields, &edits));
}

#[test]
fn a_damaged_finding_is_not_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("finding.toml");
    let heading = "# wrong\n# gridproof fuzz --replay finding.toml\n";
    let body = "# rule: coverage\n# planted: safe\ngrid = [2]\n[[outputs]]\nshape = [8, 128]\n";
    let arguments = format!("fuzz --replay {}", path.display());
    for text in [format!("{heading}{body}"), body.replace("coverage", "keep it short")] {
        fs::write(&path, text).unwrap();
        assert_eq!(gridproof(&arguments).code, 0);
    }
    let edits = [("coverage", "cover"), ("safe", "[1, 2]"), ("safe", "sa"), ("128]", "12"), (body, "")];
    assert_all_refused(&arguments, &path, edits.map(|(old, new)| heading.to_owned() + &body.replace(old, new)).into());
}
