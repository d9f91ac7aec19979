mod common;

use std::fs;
use std::path::Path;

use common::{gridproof, interrupt, json, kill};
use serde_json::{Value, json};

fn campaign(folder: &Path, arguments: &str) -> String {
    format!("fuzz --only barrier-count,tpu-tiling --out {} {arguments}", folder.display())
}

fn counts(report: &Value) -> [&Value; 3] {
    [&report["runs"], &report["rules"], &report["disagreements"]]
}

fn has_file(folder: &Path, extension: &str) -> bool {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| entry.path().extension() == Some(extension.as_ref()))
}

#[test]
fn a_campaign_repeats_whatever_the_number_of_workers() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str| json(&format!("fuzz --runs 300 --out {} {arguments}", folder.path().display()));
    let report = run("--seed 5 -j 1");
    assert_eq!([&report["runs"], &report["disagreements"]], [300, 0]);
    assert!(report["seconds"].is_number() && report["unknown"].is_number());
    assert_eq!(counts(&report), counts(&run("--seed 5 -j 3")));
    assert_ne!(counts(&report), counts(&run("--seed 6")));
}

#[test]
fn shards_merge_into_the_whole_campaign() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let shards = ["1", "2", "3"].map(|shard| {
        let path = folder.path().join(shard);
        fs::write(&path, json(&campaign(&out, &format!("--runs 500 --shard {shard}/3"))).to_string()).unwrap();
        path.display().to_string()
    });
    let merged = json(&format!("fuzz --merge {}", shards.join(" ")));
    assert_eq!(counts(&merged), counts(&json(&campaign(&out, "--runs 500"))));
    assert!(gridproof(&format!("fuzz --merge {}", shards[1])).stdout.contains("shard 2 of 3"));

    let twice = gridproof(&format!("fuzz --merge {0} {0}", shards[0]));
    assert_eq!(twice.code, 2);
    assert!(twice.stderr.contains("shard 1/3 is already in the report"), "{}", twice.stderr);
    assert_eq!(gridproof("fuzz --shard 4/3").code, 2);
}

#[test]
fn a_killed_campaign_resumes_and_counts_nothing_twice() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = campaign(folder.path(), "--runs 1000000000 -j 1");
    interrupt(&arguments, "KILL", |_| has_file(folder.path(), "progress"));
    // The time that was already spent counts, so this only reports what was saved.
    let saved = json(&format!("{arguments} --time 0.001"));
    let runs = saved["runs"].as_u64().unwrap();
    assert!(runs > 0);
    assert_eq!(counts(&saved), counts(&json(&campaign(folder.path(), &format!("--runs {runs}")))));
}

/// Progress in format 1, which every later release must open.
#[test]
fn stored_progress_is_resumed_from_where_it_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let finding = json!({"case": 9, "message": "kept", "path": "a.toml", "replay": "gridproof fuzz --replay a.toml"});
    let tally =
        json!({"runs": 256, "disagreements": 1, "unknown": 0, "refused": 255, "rules": {}, "findings": [finding]});
    let path = folder.path().join("seed-0-runs-400-shard-1-of-1.progress");
    fs::write(&path, json!({"format": 1, "finished": 1, "ahead": [2], "seconds": 100.0, "tally": tally}).to_string())
        .unwrap();
    let arguments = format!("fuzz --runs 400 --out {}", folder.path().display());
    let run = gridproof(&format!("{arguments} --format json"));
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!((run.code, &report["runs"], &report["findings"]), (1, &json!(400), &json!([finding])));

    fs::create_dir_all(folder.path()).unwrap();
    fs::write(&path, "{").unwrap();
    let damaged = gridproof(&arguments);
    assert_eq!(damaged.code, 2);
    assert!(damaged.stderr.contains("cannot resume from this file"), "{}", damaged.stderr);
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_that_crashes_or_hangs_is_a_finding() {
    for (signal, words) in [("ABRT", "crashed"), ("STOP", "hung")] {
        let (folder, mut struck) = (tempfile::tempdir().unwrap(), false);
        let run = interrupt(&campaign(folder.path(), "--runs 1000000000 -j 1 --patience 2"), "INT", |pid| {
            let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
            let children: String =
                threads.filter_map(|each| fs::read_to_string(each.path().join("children")).ok()).collect();
            if let (false, Ok(worker)) = (struck, children.trim().parse()) {
                struck = has_file(folder.path(), "progress");
                struck.then(|| kill(worker, signal));
            }
            has_file(folder.path(), "toml")
        });
        assert_eq!(run.code, 130);
        assert!(run.stdout.contains(words), "{}", run.stdout);
        let replay = run.stdout.lines().find_map(|line| line.strip_prefix("  replay: gridproof ")).unwrap();
        assert_eq!(json(replay)["runs"], 1);
    }
}

#[test]
fn a_users_spec_is_searched_and_never_called_proved() {
    let found = json("fuzz specs/examples/empty_sequence.toml");
    assert_eq!(found["kernels"][0]["verdict"], "refuted");
    assert_eq!(gridproof("fuzz specs/examples/last_step_of_a_trillion.toml --runs 300").code, 1);

    let safe = gridproof("fuzz specs/kernels/tpu_matmul.toml --runs 5");
    assert_eq!(safe.code, 3);
    assert!(safe.stdout.contains("not a proof") && !safe.stdout.contains("proved"), "{}", safe.stdout);
    assert_eq!(gridproof("fuzz missing.toml").code, 2);
}

#[test]
fn a_search_reports_no_fault_that_rests_on_an_inexact_value() {
    for name in ["loose_empty_range", "loose_limits_parameter", "loose_limits_table", "loose_table_bound"] {
        assert_eq!(gridproof(&format!("fuzz corpus/specs/{name}.toml --runs 30")).code, 3, "{name}");
    }
}

#[test]
fn a_campaign_of_programs_is_kept_apart_from_one_of_specs() {
    let folder = tempfile::tempdir().unwrap();
    // Were this the progress of programs too, it would be refused as damaged.
    fs::write(folder.path().join("seed-0-runs-40-shard-1-of-2.progress"), "{").unwrap();
    let [programs, specs] = [("--programs", 1), ("", 2)].map(|(flag, shard)| {
        let report = json(&format!("fuzz --runs 40 --shard {shard}/2 --out {} {flag}", folder.path().display()));
        assert_eq!([&report["runs"], &report["disagreements"]], [20, 0]);
        assert_eq!(report.get("programs"), (shard == 1).then_some(&json!(true)));
        let path = folder.path().join(format!("{shard}.json"));
        fs::write(&path, report.to_string()).unwrap();
        path.display().to_string()
    });
    let merged = gridproof(&format!("fuzz --merge {programs} {specs}"));
    assert_eq!(merged.code, 2);
    assert!(merged.stderr.contains("only one of them ran with --programs"), "{}", merged.stderr);
    assert_eq!(gridproof("fuzz --programs --only revisit").code, 2);
}

#[test]
fn a_program_is_searched_and_replayed() {
    let path = "corpus/specs/program_ring_one_short.toml";
    let searched = gridproof(&format!("fuzz {path} --runs 50"));
    assert_eq!(searched.code, 1, "{}{}", searched.stdout, searched.stderr);
    assert!(searched.stdout.contains("goes outside axis 0"), "{}", searched.stdout);
    assert_eq!(gridproof(&format!("fuzz {path} --runs 50 --set N=2")).code, 3);
    let replayed = json(&format!("fuzz --replay {path}"));
    assert_eq!([&replayed["disagreements"], &replayed["rules"]["all"]["refuted"]], [0, 1]);
}

#[test]
fn a_family_stands_for_its_rules() {
    let folder = tempfile::tempdir().unwrap();
    let run = |only: &str| json(&format!("fuzz --only {only} --runs 12 --out {}", folder.path().display()));
    let (by_family, by_rule) = (run("triton"), run("triton-pow2,triton-features,triton-grid"));
    let rules = |report: &Value| report["rules"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(rules(&by_family), rules(&by_rule));
    assert_eq!(rules(&by_family).len(), 3);
}
