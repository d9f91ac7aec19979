//! What a release wrote still opens, and what it answered is still the answer.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use common::{Run, command, gridproof};
use serde_json::{Value, json};

/// Fields that must stay, but whose words or timing may change.
const FREE: &[&str] = &["method", "message", "reason", "action", "change", "seconds"];

fn released() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../corpus/released/49b1893")
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn run_in(folder: &Path, arguments: &str) -> Run {
    command(arguments).current_dir(folder).output().unwrap().into()
}

#[track_caller]
fn assert_kept(old: &Value, new: &Value, at: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                let new = new.get(key).unwrap_or_else(|| panic!("{at}.{key} is gone"));
                if FREE.contains(&key.as_str()) {
                    assert_eq!(std::mem::discriminant(old), std::mem::discriminant(new), "{at}.{key}");
                } else {
                    assert_kept(old, new, &format!("{at}.{key}"));
                }
            }
        }
        // New rules add checks.
        (Value::Array(old), Value::Array(new)) if at.ends_with(".checks") => {
            let mut new = new.iter();
            for old in old {
                let at = format!("{at}[{}, {}]", old["rule"], old["subject"]);
                let same = new.find(|new| ["rule", "subject"].iter().all(|key| old[key] == new[key]));
                assert_kept(old, same.unwrap_or_else(|| panic!("{at} is gone")), &at);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, &format!("{at}[]")));
        }
        _ => assert_eq!(old, new, "{at}"),
    }
}

#[test]
fn each_command_gives_its_old_status_and_every_old_field() {
    for old in fs::read_to_string(released().join("runs.jsonl")).unwrap().lines().map(parse) {
        let arguments = old["command"].as_str().unwrap();
        let run = run_in(&released(), arguments);
        assert_eq!(old["status"], run.code, "{arguments}\n{}", run.stderr);
        assert_kept(&old["report"], &parse(&run.stdout), arguments);
    }
}

#[test]
fn a_half_finished_campaign_resumes_with_nothing_lost_or_counted_twice() {
    let (folder, mut saved) = (tempfile::tempdir().unwrap(), Value::Null);
    fs::create_dir(folder.path().join("campaign")).unwrap();
    for file in fs::read_dir(released().join("campaign")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join("campaign").join(file.file_name())).unwrap();
        if file.path().extension() == Some("progress".as_ref()) {
            saved = parse(&fs::read_to_string(file.path()).unwrap())["tally"].take();
        }
    }
    let campaign = |runs: &Value, out| {
        let arguments =
            format!("fuzz --seed 3 --runs {runs} --only barrier-count,tpu-tiling --out {out} --format json");
        let run = run_in(folder.path(), &arguments);
        (run.code, parse(&run.stdout))
    };
    let (code, resumed) = campaign(&json!(3000), "campaign");
    assert_eq!((code, &resumed["runs"], &resumed["findings"]), (1, &json!(3000), &saved["findings"]));
    assert!(folder.path().join(saved["findings"][0]["path"].as_str().unwrap()).is_file());

    // A case's number may give another spec by now, so the rest is held against today's run of the same cases.
    let (whole, start) = (campaign(&json!(3000), "fresh").1, campaign(&saved["runs"], "fresh").1);
    let by_rule = itertools::iproduct!(["barrier-count", "tpu-tiling"], ["proved", "refuted", "unknown"]);
    for field in by_rule.map(|(rule, verdict)| format!("/rules/{rule}/{verdict}")).chain(["/refused".into()]) {
        let [resumed, saved, whole, start] =
            [&resumed, &saved, &whole, &start].map(|tally| tally.pointer(&field).unwrap().as_u64().unwrap());
        assert_eq!(resumed - saved, whole - start, "{field}");
    }
}

#[test]
fn every_flag_and_rule_id_still_exists() {
    let names = parse(&fs::read_to_string(released().join("names.json")).unwrap());
    for (subcommand, flags) in names["flags"].as_object().unwrap() {
        let help = gridproof(&format!("{subcommand} --help"));
        assert_eq!(help.code, 0, "{subcommand}");
        for flag in flags.as_array().unwrap() {
            assert!(help.stdout.split([' ', ',', '\n']).any(|word| flag == word), "{subcommand} {flag}");
        }
    }
    for id in names["rules"].as_array().unwrap() {
        assert_eq!(gridproof(&format!("explain {}", id.as_str().unwrap())).code, 0, "{id}");
    }
}
