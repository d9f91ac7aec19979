//! What reaches the terminal, and what happens when its reader has left.

mod common;

use std::fs;

use common::{Run, command};
use serde_json::json;

/// C0, DEL, C1 and bidi codes. JSON and TOML allow only the `UNQUOTED` ones raw.
const CODES: &str = "\x1b[8m\x07\x08\x7f\u{9b}\u{85}\u{202e}\u{2066}\u{200f}";
const UNQUOTED: &str = "\u{9b}\u{85}\u{202e}\u{2066}\u{200f}";

#[test]
fn a_closed_pipe_leaves_the_exit_status_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().display();
    for (arguments, wanted) in [
        ("--help", 0),
        ("--no-such-flag", 2),
        ("completions bash", 0),
        ("explain", 0),
        ("schema", 0),
        ("trace specs/examples/flattened.toml", 0),
        ("trace specs/examples/ignored_axis.toml", 1),
        ("trace missing.toml", 2),
        (&format!("check specs/examples/flattened.toml --smtlib {out}"), 0),
        ("check specs/examples/ignored_axis.toml --format json", 1),
        ("check corpus/specs/loose_empty_range.toml --format sarif", 3),
        ("check missing.toml", 2),
        (&format!("fuzz --runs 3 -j 1 --out {out}"), 0),
        ("fuzz specs/examples/flattened.toml --runs 2", 3),
        ("fuzz --replay specs/examples/flattened.toml", 0),
        ("fuzz --merge missing.json", 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let status = command(arguments).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(wanted), "{arguments}");
    }
}

#[cfg(unix)]
#[test]
fn no_control_code_reaches_the_terminal() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String| fs::write(folder.path().join(name.replace('?', CODES)), text).unwrap();
    let source = json!({"file": CODES, "line": 1, "text": format!("x = 1 # {CODES}")});
    let extracted = json!({
        "name": CODES, "grid": [2, 2], "source": source, "tables": [{"name": "t", "shape": [1], "inexact": CODES}],
        "outputs": [{"name": CODES, "shape": [16, 128], "block_shape": [8, 128], "index_map": "lambda k, i: (i, 0)"}],
        "accesses": [{"name": CODES, "shape": [1], "index": "[t[0]]"}],
        "unchecked": [{"name": CODES, "rule": "ref-bounds", "reason": CODES}],
        "rejected": [{"name": CODES, "rule": "partition", "message": CODES}],
    });
    write("?.json", extracted.to_string());
    let fixable = "outputs = [{ shape = [16, 128], block_shape = [8, 128], index_map = 'lambda i: (i * 8, 0)' }]";
    write("?.toml", format!("grid = [2]\n{fixable} # {UNQUOTED}\n"));
    write("?-bad.toml", format!("grid = [2] # {CODES}\n"));
    write("?-key.json", json!({CODES: 1}).to_string());
    let findings = [json!({"case": 0, "message": CODES, "path": CODES, "replay": CODES})];
    let report = json!({
        "schema": 1, "seed": 0, "shards": [{"index": 1, "count": 1}], "seconds": 1,
        "runs": 1, "disagreements": 1, "unknown": 0, "refused": 0, "rules": {}, "findings": findings,
    });
    write("?.report", report.to_string());

    let files = ["?.json", "?.toml", "?-bad.toml", "?-key.json", "?-missing.toml"];
    let readers = ["check", "check --format json", "check --format sarif", "trace", "fuzz --runs 2", "fuzz --merge"];
    let others = [
        "check ?.toml --html ?.html --replay ?.replays --smtlib ?.smt",
        "check ?.toml --html ?.toml/page.html",
        "check ?.toml --set ?=1",
        "check ?.toml --only ?",
        "check --?",
        "fuzz --merge ?.report",
        "fuzz --merge ?.report --format json",
        "fuzz --replay ?-bad.toml",
        "fuzz --runs 1 --out ?.toml",
        "explain ?",
    ];
    let commands = itertools::iproduct!(readers, files).map(|(reader, file)| format!("{reader} {file}"));
    for arguments in commands.chain(others.map(String::from)) {
        let words = arguments.split(' ').map(|word| word.replace('?', CODES));
        let run: Run = command("").args(words).current_dir(folder.path()).output().unwrap().into();
        let shown = run.stdout.clone() + &run.stderr;
        let is_code = |c: char| CODES.contains(c) && !c.is_ascii_graphic();
        assert!(!shown.is_empty() && !shown.contains(is_code), "{arguments}\n{shown:?}");
        if arguments == "check --format json ?.json" {
            assert_eq!(serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap()["kernels"][0]["name"], CODES);
        }
    }
}
