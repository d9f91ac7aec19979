//! The files that `check` writes, further counterexamples, and the commands for editors and shells.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::{gridproof, json};
use serde_json::json;

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn json_holds_the_fix_the_condition_and_the_failing_steps() {
    let kernel =
        &json("check specs/examples/empty_sequence.toml --only block-bounds --counterexamples 2")["kernels"][0];
    assert_eq!(kernel["checks"][0]["counterexamples"], json!({"steps": [[0, 0], [0, 1]], "more": true}));
    assert_eq!((&kernel["safe_when"], &kernel["fix"]["changes_result"]), (&json!(["lengths >= 1"]), &json!(true)));
    assert!(kernel["fix"]["diff"].as_str().unwrap().contains("\n+index_map = "));
    assert_eq!(gridproof("check specs/kernels --counterexamples 0").code, 2);
}

#[test]
fn kernels_of_one_name_get_files_of_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let spec = "specs/broken/tpu_matmul.toml";
    let run = gridproof(&format!("check {spec} {spec} --replay {}", folder.path().display()));
    assert_eq!((run.code, run.stderr), (1, format!("wrote 2 replays to {}\n", folder.path().display())));
    assert_eq!(names(folder.path()), ["tpu_matmul-2.out.revisit.py", "tpu_matmul.out.revisit.py"]);
}

#[test]
fn only_its_own_files_are_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let check =
        |flag: &str, path: &Path| gridproof(&format!("check specs/broken/tpu_matmul.toml {flag} {}", path.display()));
    assert_eq!([check("--replay", folder.path()).code, check("--replay", folder.path()).code], [1, 1]);
    let taken = folder.path().join("tpu_matmul.out.revisit.py");
    fs::write(&taken, "mine").unwrap();
    for (flag, path, complaint) in [
        ("--replay", folder.path(), "will not replace"),
        ("--html", &taken, "will not replace"),
        ("--html", folder.path(), "cannot write"),
        ("--smtlib", &taken, "cannot create the folder"),
    ] {
        let run = check(flag, path);
        assert!(run.code == 2 && run.stderr.contains(complaint), "{flag}: {}", run.stderr);
    }
    assert_eq!(fs::read_to_string(taken).unwrap(), "mine");
}

#[test]
fn a_large_batch_gives_one_page_whatever_the_threads_with_pictures_for_its_findings() {
    let folder = tempfile::tempdir().unwrap();
    let specs = "specs/examples/flattened.toml ".repeat(120) + "specs/examples/two_outputs.toml";
    let [one, four] = [1, 4].map(|jobs| {
        let path = folder.path().join(format!("{jobs}.html"));
        gridproof(&format!("check {specs} -j {jobs} --html {}", path.display()));
        fs::read_to_string(path).unwrap()
    });
    assert!(one == four);
    assert_eq!((one.matches("<section>").count(), one.matches("<svg").count()), (121, 100));
    assert!(one.split("<section>").nth(1).is_some_and(|first| first.contains("two_outputs") && first.contains("<svg")));
}

#[test]
fn bash_completes_flags_and_rules() {
    let script = gridproof("completions bash").stdout;
    for (before, typed, completed) in [("check", "--smt", "--smtlib"), ("--only", "revi", "revisit")] {
        let ask = format!(
            "COMP_WORDS=(gridproof check {before} {typed}); COMP_CWORD=3; _gridproof gridproof {typed} {before}"
        );
        let output = Command::new("bash").args(["-c", &format!("{script}\n{ask}; echo $COMPREPLY")]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), completed);
    }
    assert!(["zsh", "fish"].iter().all(|shell| gridproof(&format!("completions {shell}")).stdout.contains("smtlib")));
}
