//! Faults that depend on a carry or a stored scalar: each is refuted by a run, and every report can show it.

use gridproof::advice::advise;
use gridproof::check::{self, Kernel, Options, Status};
use gridproof::rules;
use gridproof::spec::{Input, Source, read_any};
use gridproof_report::{Style, export, html, json, sarif, text};
use serde_json::{Value, json};

fn checked(keys: &str, body: &str) -> Vec<Kernel> {
    let text = format!("format = 2\nbody = '''\n{body}\n'''\n{keys}");
    let Input::Program(program) = read_any(Source::new("test.toml", &text).into(), &[]).unwrap() else {
        panic!("not a program");
    };
    // These bodies are only sketches: their copies have no semaphores, and their buffers are never filled.
    let allow = rules::ALL.iter().copied().filter(|rule| rule.id.needs_a_program()).collect();
    check::check_program(*program, &[], &Options { allow, ..Options::default() }).unwrap()
}

/// The JSON of the first check of `rule` that is refuted, once each report has been seen to hold it.
fn refuted(rule: &str, keys: &str, body: &str) -> Value {
    let is_it = |check: &check::Check| check.rule.id.name() == rule && check.verdict.status() == Status::Refuted;
    let kernels = checked(keys, body);
    assert!(!kernels.iter().any(Kernel::has_internal_error), "{body}");
    let mut kernel = kernels.into_iter().find(|kernel| kernel.checks.iter().any(is_it)).expect(body);
    advise(&mut kernel, &[], &Options::default(), Some(3));
    let at = kernel.checks.iter().position(is_it).unwrap();
    let found = serde_json::from_str::<Value>(json::kernel(&kernel).get()).unwrap()["checks"][at].take();
    let (message, page) = (found["message"].as_str().unwrap(), html::Page::default());
    page.add([0, 0], &kernel, &Options::default());
    let (page, results) = (page.finish(&[]), sarif::report(&sarif::results(&kernel), &[]));
    assert!([&text::kernel(&kernel, Style::Plain), &page, &results].iter().all(|report| report.contains(message)));
    assert!(page.contains("<svg") || !message.contains("goes outside"), "{body}");
    assert!(export::replays(&kernel, "test").any(|file| file.name.ends_with(&format!("{rule}.py"))), "{body}");
    found
}

/// `keys` and `body` hold `#`, which is `bad` in the faulty kernel and `good` in its twin.
fn twins(rule: &str, keys: &str, body: &str, [good, bad]: [&str; 2]) -> Value {
    let safe = checked(&keys.replace('#', good), &body.replace('#', good));
    assert!(safe.iter().all(|kernel| kernel.status() < Status::Refuted && !kernel.has_internal_error()), "{body}");
    refuted(rule, &keys.replace('#', bad), &body.replace('#', bad))
}

#[test]
fn a_division_by_zero_travels_through_state() {
    let keys = "tables = [{ name = 't', shape = [2], min = #, max = 3 }]
        refs = [
            { name = 'o', shape = [4, 8, 128] },
            { name = 'cells', shape = [2], dtype = 'int32', space = 'smem', contents = 't' },
            { name = 's', shape = [1], dtype = 'int32', space = 'smem' },
        ]";
    for body in [
        "slot = 0\nfor k in range(4):\n  o[slot] = 0\n  n = cells[0]\n  slot = rem(slot + 1, n)",
        "n = cells[0]\ncells[1] = clip(div(3, n), 0, 3)\nrow = cells[1]\no[row] = 0",
        "scope s:\n  n = cells[0]\n  s[0] = 3 // n\n  row = s[0]\n  o[clip(row, 0, 3)] = 0",
    ] {
        assert_eq!(twins("arithmetic", keys, body, ["1", "0"])["counterexample"]["tables"], json!({ "t": [0, 0] }));
    }
}

#[test]
fn a_carry_that_doubles() {
    let keys = "tables = [{ name = 't', shape = [4], min = 0, max = 1000 }]\nrefs = [{ name = 'x', shape = [4, 128] }]";
    let found = refuted("ref-bounds", keys, "row = 0\nfor k in range(4):\n  x[row] = 0\n  row = 2 * row + 1 + t[k]");
    let expected = json!({ "steps": [[]], "params": {}, "tables": { "t": [0, 0, 0, 0] }, "loops": { "k": 3 } });
    assert_eq!((&found["method"], &found["counterexample"]), (&json!("execution"), &expected));
    assert_eq!(found["location"]["line"], 5);
}

#[test]
fn a_slot_in_scratch() {
    let keys = "grid = [16]\ngrid_names = ['i']
        refs = [{ name = 'slot', shape = [1], dtype = 'int32', space = 'smem' }, { name = 'x', shape = [2, 8, 128] }]";
    let body = "old = slot[0]\nslot[0] = where(i == 0, 0, #)\nnew = slot[0]\nx[new] = 0";
    assert_eq!(twins("ref-bounds", keys, body, ["1 - old", "old + 1"])["counterexample"]["steps"], json!([[2]]));
}

const ROWS: &str = "{ name = 'x', shape = [64, 8, 128] }, { name = 'o', shape = [#, 8, 128], space = 'global' }";

#[test]
fn faults_on_the_edge_of_an_assumption() {
    let cases = [
        (
            9,
            "is_sorted(t)",
            "for k in range(8):\n  start = note[0]\n  size = note[1]\n  copy(x[ds(0, size)], o[ds(start, size)])
  note[0] = t[k]\n  note[1] = t[k + 1] - t[k]",
        ),
        (
            2,
            "t[0] + t[1] <= 64",
            "at, left = t[0], t[1]\nfor k in range(cdiv(t[0] + t[1], 16) - t[0] // 16):\n  size = min(16 - at % 16, left)
  copy(x[ds(at, size)], o[ds(at, size)])\n  at, left = at + size, left - size",
        ),
        (
            8,
            "t[0] + t[1] + t[2] + t[3] + t[4] + t[5] + t[6] + t[7] <= 64",
            "start = 0\nfor g in range(8):\n  for row in range(start, start + t[g]):\n    o[row] = g\n  start = start + t[g]",
        ),
    ];
    for (length, fact, body) in cases {
        let keys = format!(
            "tables = [{{ name = 't', shape = [{length}], min = 0, max = 64 }}]\nassume = ['{fact}']
            refs = [{ROWS}, {{ name = 'note', shape = [2], dtype = 'int32', space = 'smem', contents = 'zeros' }}]"
        );
        let found = twins("ref-bounds", &keys, body, ["64", "63"]);
        assert_eq!(found["counterexample"]["tables"]["t"].as_array().unwrap().len(), length);
    }
}

#[test]
fn a_table_that_the_body_fills_for_a_pipeline() {
    let keys = "tables = [{ name = 'count', shape = [1], min = 32, max = 32 }]
        refs = [
            { name = 'w', shape = [64, 128], space = 'global' },
            { name = 'group', shape = [32], dtype = 'int32', space = 'smem' },
        ]
        [[pipelines]]
        name = 'p'
        grid = ['count[0]']
        inputs = [{ name = 'b', of = 'w', block_shape = [8, 128], index_map = 'lambda t: (group[t], 0)' }]";
    let body = "for k in range(count[0]):\n  group[k] = #\nfor t in pipeline(p):\n  v = b[...]";
    let found = twins("block-bounds", keys, body, ["k // 4", "k // 4 + 1"])["counterexample"].take();
    assert_eq!((&found["steps"], &found["block"]), (&json!([[28]]), &json!([8, 0])));
    let found = refuted("revisit", &keys.replace("inputs", "outputs"), &body.replace('#', "k % 8"));
    assert_eq!(found["counterexample"]["steps"], json!([[0], [1], [8]]));
}

#[test]
fn the_other_rules() {
    let keys = "target = 'mosaic_gpu'\ngrid = [2]\ngrid_names = ['p']\nparams = { N = { min = 1, max = 4096 } }
        refs = [{ name = 'g', shape = [4096], space = 'global' }, { name = 'b', shape = [64], kind = 'barrier' }]";
    for (rule, line) in [
        ("barrier-bounds", "wait_phase(b[n])"),
        ("multiple-of", "multiple_of(n, 2)"),
        ("parallel-race", "g[(n + p) % 4096] = 0"),
        ("ref-bounds", "read(g[ds(0, 9 - n)])"),
        ("arithmetic", "read(g[(1 << n) & 1])"),
    ] {
        let found = refuted(rule, keys, &format!("n = 0\nfor k in range(N):\n  {line}\n  n = n * n + 1"));
        assert!(found["counterexample"]["params"]["N"].as_i64().unwrap() < 16, "{found}");
    }
}
