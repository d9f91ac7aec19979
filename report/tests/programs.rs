//! Programs get exact verdicts where their state has a closed form, sound ones elsewhere, and clear errors.

#[path = "../../prover/tests/common/mod.rs"]
mod common;

use std::sync::Arc;

use common::outcome;
use gridproof::check::{self, Kernel, Options, Status};
use gridproof::rules;
use gridproof::spec::{self, Source};
use gridproof_report::{Style, export, text};
use itertools::Itertools;

const HEADER: &str = "
[params]
N = { min = 0, max = 1000000 }
[[tables]]
name = 't'
shape = [8]
min = 0
max = 3
[[refs]]
name = 'x'
shape = [4]
[[refs]]
name = 'long'
shape = ['N']
[[refs]]
name = 'cell'
shape = [2]
dtype = 'int32'
space = 'smem'
";

fn program(body: &str) -> String {
    format!("format = 2\ngrid = [3]\ngrid_names = ['step']\nbody = '''\n{body}\n'''{HEADER}")
}

fn try_check(text: &str) -> spec::Result<Vec<Kernel>> {
    check::check_input(spec::read_any(Arc::new(Source::new("kernel.toml", text)), &[])?, &[], &Options::default())
}

fn checked(body: &str) -> Kernel {
    try_check(&program(body)).unwrap_or_else(|error| panic!("{error:?} in\n{body}")).remove(0)
}

/// Each body is safe with the first number in place of `#`, and leaves its ref with the second.
const EDGES: &[(&str, i32, i32)] = &[
    ("k = #\nfor i in range(N):\n    read(long[k])\n    k = k + 1", 0, 1),
    ("k = 0\nfor i in range(N):\n    read(x[k])\n    k = 0 if k + 1 == # else k + 1", 4, 5),
    ("k = 0\nfor i in range(N):\n    read(x[k + #])\n    k = 1 - k", 2, 3),
    ("k = 0\nfor i in range(8):\n    read(x[k + #])\n    k = t[i]", 0, 1),
    ("k = 0\nfor i in range(8):\n    k = max(k, t[i])\nread(x[k + #])", 0, 1),
    ("k = 0\nfor i in range(#):\n    if t[i] > 1:\n        read(x[k])\n        k = k + 1", 4, 5),
    ("k = 0\nwhile k < #:\n    read(x[k])\n    k = k + 3", 6, 7),
    ("unused = t[step + #]\nread(x[0])", 5, 6),
    ("cell[0] = #\nk = cell[0]\nread(x[k])", 3, 4),
    ("cell[0] = 0\nfor i in range(#):\n    k = cell[0]\n    read(x[k])\n    cell[0] = k + 1", 4, 5),
    ("if step == 0:\n    cell[1] = 0\nk = cell[1]\nread(x[k + #])\ncell[1] = 1 - k", 2, 3),
    ("cell[0] = 1\ncell[1] = #\nk = cell[t[0] & 1]\nread(x[k])", 3, 4),
];

#[test]
fn state_is_followed_to_the_very_edge() {
    for &(body, safe, broken) in EDGES {
        let [safe, broken] = [safe, broken].map(|number| outcome(&checked(&body.replace('#', &number.to_string()))));
        assert_eq!(safe, "proved", "{body}");
        assert!(broken.starts_with("ref-bounds"), "{broken} for\n{body}");
    }
}

#[test]
fn a_division_by_zero_is_seen_through_state() {
    for body in [
        "k = 0\nfor i in range(4):\n    read(x[k & 3])\n    k = k * 3 + 8 // t[i]",
        "cell[0] = 8 // t[0]\nk = cell[0]\nread(x[k & 3])",
    ] {
        assert!(outcome(&checked(body)).contains("arithmetic"), "{body}");
        assert_eq!(outcome(&checked(&body.replace("8 // t", "8 // 2 + t"))), "proved", "{body}");
    }
}

#[test]
fn what_is_not_followed_neither_proves_nor_refutes() {
    assert_eq!(outcome(&checked("k = unknown('a float', low=0, high=4)\nread(x[k])")), "unknown ref-bounds");
    assert_eq!(outcome(&checked("k = cell[0]\nread(x[k])")), "unknown ref-bounds; uninitialized at [0]");
    let wide = |limit| outcome(&checked(&format!("k = (N & 3) if N < {limit} else wide\nread(x[k])")));
    assert_eq!(wide(1000001), "proved");
    assert!(wide(1000000).contains("unknown ref-bounds"));
}

#[test]
fn no_faulty_program_is_proved_and_no_correct_one_refuted() {
    for (folder, wrong) in [("faulty", Status::Proved), ("correct", Status::Refuted)] {
        let files = common::repository().join("report/tests/programs").join(folder).read_dir().unwrap();
        for path in files.map(|entry| entry.unwrap().path()) {
            // They are about indices, and most leave a part of their output unstored.
            let allow = rules::ALL.iter().copied().filter(|rule| rule.id.needs_a_program()).collect();
            let input = spec::read_any(Source::open(&path).unwrap().into(), &[]).unwrap();
            let kernels = check::check_input(input, &[], &Options { allow, ..Options::default() }).unwrap();
            assert_ne!(kernels.iter().map(Kernel::status).max(), Some(wrong), "{}", path.display());
            assert!(!kernels.iter().any(Kernel::has_internal_error), "{}", path.display());
        }
    }
}

#[test]
fn the_induction_steps_are_exported() {
    let kernel = checked("k = 0\nfor i in range(8):\n    k = max(k, t[i])\nread(x[k])");
    let names = export::obligations(&kernel, "k", &Options::default()).map(|file| file.name).collect_vec();
    assert!(names.contains(&"k.induction.1.smt2".to_owned()), "{names:?}");
}

#[test]
fn a_long_program_is_checked_to_its_end() {
    let lines = (0..5000).map(|line| format!("k = (k + t[{}]) & 3\nread(x[{}])", line % 8, line % 4)).join("\n");
    assert!(outcome(&checked(&format!("k = 0\n{lines}\nread(x[4])"))).starts_with("ref-bounds"));
}

#[test]
fn errors_name_the_place_and_the_cause() {
    let nested = (0..101).map(|depth| format!("{}if N > {depth}:\n", " ".repeat(depth))).join("") + &" ".repeat(101);
    let bodies = [
        "read(y[0])",
        "k = x[0] + 1",
        "read(x[0, 0])",
        "raed(x[0])",
        "if N > 0:\nread(x[0])",
        "read(x[0])\n    read(x[1])",
        "if N > 0:\n    k = 1\nread(x[k])",
        "for i in range(4):\n    i = 2",
        "for i in range(0, 4, 0):\n    pass",
        "k = 0\nfor i in threads(2):\n    k = 1",
        "for i in pipeline(missing):\n    pass",
        "read(x[0]) @7",
        "wait(x[0], 1)",
        &(nested + "pass"),
    ];
    let files = ["format = 2\n[[accesses]]\nshape = [4]", "format = 2", "format = 3", "body = 'pass'"];
    let errors = bodies.map(program).into_iter().chain(files.map(str::to_owned)).map(|text| {
        let error = try_check(&text).err().unwrap_or_else(|| panic!("accepted:\n{text}"));
        text::input_error("kernel.toml", Some(&Source::new("kernel.toml", &text)), &error, Style::Plain)
    });
    insta::assert_snapshot!(errors.format("\n").to_string());
}
