//! The executor on small programs: what it must find, and what it must not claim.

use gridproof_model::Cancel;
use gridproof_model::spec::{Input, Instance, Program, Source, read_any};
use gridproof_reference::Budget;
use gridproof_reference::execute::{self, Access, End, Observer, Run};

const REFS: &str = r#"
refs = [
    { name = "x", shape = [4, 8] },
    { name = "s", shape = [4], dtype = "int32", space = "smem" },
    { name = "z", shape = [4], dtype = "int32", space = "smem", contents = "zeros" },
    { name = "held", shape = [4], dtype = "int32", space = "smem", contents = "t" },
    { name = "g", shape = [4, 8], dtype = "int32", space = "global" },
    { name = "sem", shape = [2], kind = "dma_semaphore" },
]
tables = [{ name = "t", values = [0, 1, 2, 9] }, { name = "loose", shape = [1], min = 9, max = 9, inexact = "why" }]
"#;

fn program(keys: &str, body: &str) -> Program {
    let refs = if keys.contains("refs =") { "" } else { REFS };
    let text = format!("format = 2\nbody = '''\n{body}\n'''\n{refs}\n{keys}");
    match read_any(Source::new("test.toml", &text).into(), &[]) {
        Ok(Input::Program(program)) => *program,
        Ok(Input::Spec(_)) => panic!("not a program"),
        Err(error) => panic!("{error:?}\n{text}"),
    }
}

fn run(program: &Program, observer: Option<Observer>) -> Run {
    let tables = program.launch.tables.iter().map(|table| table.values.clone().unwrap_or([9].into()));
    let instance =
        Instance { params: program.launch.params.iter().map(|it| it.max).collect(), tables: tables.collect() };
    execute::run(program, &instance, &mut Budget { left: 1 << 22, cancel: &Cancel::default() }, observer)
}

/// Each case is a body, and the rules that it breaks.
fn expect(keys: &str, cases: &[(&str, &str)]) {
    for (body, expected) in cases {
        let run = run(&program(keys, body), None);
        let rules: Vec<_> = run.violations.iter().map(|violation| violation.rule.name()).collect();
        assert_eq!(rules.join(" "), *expected, "{keys}\n{body}\n{run:?}");
    }
}

const STRAY: &str = "ref-bounds";

#[test]
fn views_are_judged_by_the_elements_that_they_touch() {
    expect(
        "",
        &[
            ("x[3, ds(0, 4, 2)] = 0", ""),
            ("x[3, ds(2, 4, 2)] = 0", STRAY),
            ("x[-1] = 0", STRAY),
            ("x[ds(t[2], 4)][1] = 0", ""),
            ("x[ds(t[0], 2)][2] = 0", STRAY),
            ("x[9, ds(0, t[0])] = 0", ""),
            ("x[0, ds(0, t[0] - 1)] = 0", STRAY),
            ("transpose(x, [1, 0])[7, 3] = 0", ""),
            ("transpose(x[ds(t[1], 4)], [1, 0])[0, 3] = 0", STRAY),
            ("reshape(x[ds(t[1], 4)], [32])[ds(0, 24)] = 0", ""),
            ("reshape(x[ds(t[1], 4)], [32])[ds(0, 25)] = 0", STRAY),
            ("recast(x[4], [32], 'int8')[0] = 0", STRAY),
            ("recast(x[ds(t[1], 4)], [128], 'int8')[0] = 0", ""),
            ("i = integers([4], lambda k: t[k])\nv = x[i]", STRAY),
            ("i = integers([4], lambda k: t[k])\nm = integers([4], lambda k: k < 3)\nread(x[i, 0], mask=m)", ""),
            ("m = integers([8], lambda k: k < 7)\nread(x[0, ds(t[1], 8)], mask=m)", ""),
            ("m = integers([8], lambda k: k < 7)\nread(x[0, ds(t[2], 8)], mask=m)", STRAY),
            ("i = integers([5, 100000], lambda k, l: t[k])", STRAY),
            ("n = t[4]\nx[n + 9] = 0", STRAY),
            ("n = where(0, t[4], 0)", STRAY),
            ("n = t[4] if 0 else 0", ""),
            ("wait(sem[0], like=x[9])", ""),
            ("copy(g[0], x[0], signal=sem[2])", STRAY),
            ("u = unknown('why')\nx[u, 8] = 0", STRAY),
            ("u = unknown('why')\nx[9, ds(0, u)] = 0", ""),
        ],
    );
}

#[test]
fn state_is_followed() {
    expect(
        "grid = [3]",
        &[
            ("row = 0\nfor k in range(3):\n  x[row] = 0\n  row = 2 * row + 1", ""),
            ("row = 0\nfor k in range(4):\n  x[row] = 0\n  row = 2 * row + 1", STRAY),
            ("a, b = 0, 9\na, b = b, a\nx[b] = 0", ""),
            ("n = 0\nwhile n < 4:\n  n = n + 1\nx[n] = 0", STRAY),
            ("n = z[0]\nx[n] = 0\nz[0] = n + 2", STRAY),
            ("write(z[0], 2, mode='add')\nn = z[0]\nx[n] = 0", STRAY),
            ("n = held[3]\nx[n] = 0", STRAY),
            ("v = held[...]\nheld[3] = 0\nx[v[3]] = 0", STRAY),
            ("n = 9\nv = integers([2], lambda k: n)\nn = 0\nx[v[0]] = 0", STRAY),
            ("v = held[...]\nw = move([4], v, lambda k: 3 - k)\ns[...] = w\nn = s[0]\nx[n] = 0", STRAY),
            (
                "v = integers([2], lambda k: 0)\nfor i in range(99):\n  v = integers([2], lambda k: v[k] + 1)\nx[v[0]] = 0",
                STRAY,
            ),
            ("u = unknown('why')\nif u:\n  x[9] = 0\nx[8] = 0", STRAY),
        ],
    );
}

#[test]
fn what_is_unfollowed_supports_no_violation() {
    let bodies = [
        "n = unknown('why', low=9, high=9)",
        "n = 9 if 0 else wide",
        "n = s[0]",
        "n = loose[0]",
        "v = held[...]\nw = mix([4], v)\nn = w[3]",
        "copy(z, held, signal=sem[0])\nn = held[3]",
        "opaque('why', held)\nn = held[3]",
        "write(held[0], 0, mode='atomic')\nn = held[3]",
        "recast(held, [16], 'int8')[12] = 0\nn = held[3]",
        "for k in threads(2):\n  s[0] = 9 * k\nn = s[0]",
        "for k in independent(2):\n  s[0] = 9 * k\nn = s[0]",
        "u = unknown('why')\nheld[u] = 0\nn = held[3]",
        "u = unknown('why')\nwrite(held[3], 0, mask=u)\nn = held[3]",
        "u = unknown('why')\nn = 9\nfor k in range(u):\n  n = 0",
        "u = unknown('why')\nif u:\n  held[3] = 0\nn = held[3]",
        "i = integers([2], lambda k: 0)\nv = integers([2], lambda k: 9 * k)\ns[i] = v\nn = s[0]",
        "n = 9\nu = unknown('why')\nwhile u:\n  pass",
        "n = 9\nwhile True:\n  pass",
        "n = 9\ncheck(n < 4)",
        "n = 9\nu = unknown('why')\nif u:\n  check(0)",
    ];
    for body in bodies {
        let run = run(&program("", &format!("{body}\nx[n] = 0")), None);
        assert!(run.violations.is_empty() && !(run.exact && run.is_complete()), "{body}\n{run:?}");
    }
    expect("grid = [3]\ndimension_semantics = ['parallel']", &[("n = z[0]\nx[n] = 0\nz[0] = n + 2", "")]);
    expect("grid = [3]\ntarget = 'mosaic_gpu'", &[("n = z[0]\nx[n] = 0\nz[0] = n + 2", "")]);
    expect("params = { N = { min = 0, max = 9 } }\nassume = ['N <= loose[0]']", &[("x[N] = 0", "")]);
    for (test, expected) in [("test = 't[1]', ", STRAY), ("test = 't[0]', ", ""), ("test = 'loose[0]', ", ""), ("", "")]
    {
        expect(&format!("launched_if = [{{ {test}reason = 'why' }}]"), &[("x[9] = 0", expected)]);
    }
}

#[test]
fn undefined_results_are_faults_only_where_they_are_used() {
    expect(
        "",
        &[
            ("n = 3 // t[0]", ""),
            ("n = 3 // t[0]\nx[where(t[0] > 0, n, 0)] = 0", ""),
            ("n = 3 // t[0]\ns[0] = n\nm = s[0]\nx[clip(m, 0, 3)] = 0", "arithmetic"),
            ("n = 1 << (t[3] * 4)\nif n:\n  pass", "arithmetic"),
            ("v = integers([2], lambda k: rem(1, k))\nread(x[v])", "arithmetic"),
            ("n = 3 // t[0]\nx[n] = 0", "arithmetic ref-bounds"),
            ("multiple_of(t[3], 3)", ""),
            ("multiple_of(t[3], 2)", "multiple-of"),
            ("x[multiple_of(t[1], 2)] = 0", "multiple-of"),
        ],
    );
}

#[test]
fn blocks_hold_their_part_of_the_array() {
    let keys = "grid = [2]\ninputs = [{ name = 'b', shape = [3], dtype = 'int32', block_shape = [2], \
                index_map = 'lambda i: i', contents = 'lambda k: 2 * k' }]";
    expect(keys, &[("n = b[0]\nx[n] = 0", STRAY), ("n = b[1]\nx[n] = 0", ""), ("n = b[0]\nx[n] = 0\nb[1] = 0", "")]);
}

#[test]
fn a_pipeline_reads_its_map_from_memory() {
    let keys = "[[pipelines]]\nname = 'p'\ngrid = [3]\n\
                outputs = [{ name = 'o', of = 'g', block_shape = [1, 8], index_map = 'lambda i: (z[i], 0)' }]";
    expect(
        keys,
        &[
            ("for i in pipeline(p):\n  o[...] = 0", ""),
            ("z[2] = 4\nfor i in pipeline(p):\n  o[...] = 0", "block-bounds"),
            ("z[1] = 1\nfor i in pipeline(p):\n  o[...] = 0", "revisit"),
            ("z[2] = 4\nfor i in pipeline(p):\n  z[0] = 0", ""),
        ],
    );
    let [inside, outside] = [2, 3].map(|block| format!("z[2] = {block}\nfor i in pipeline(p):\n  pass"));
    expect(&keys.replace("'g'", "'g[ds(t[1], 4)]'"), &[(&inside, ""), (&outside, STRAY)]);
}

#[test]
fn gpu_rules() {
    let keys = "target = 'mosaic_gpu'\ngrid = [2]\ngrid_names = ['p']\nrefs = [{ name = 'g', shape = [8], space = 'global' }, \
                { name = 'x', shape = [4] }, { name = 'b', shape = [2], kind = 'barrier' }, \
                { name = 'sem', shape = [], kind = 'semaphore' }]";
    expect(
        keys,
        &[
            ("copy(g[ds(6 * p, 4)], x, arrive=b[ds(p, 2)])", ""),
            ("copy(g[ds(6 * p, 4)], x, oob_mode='promise_in_bounds')", STRAY),
            ("wait_phase(b[2 * p])", "barrier-bounds"),
            ("g[ds(4 * p, 4)] = 0\ng[4 * p] = 0", ""),
            ("g[ds(3 * p, 4)] = 0", "parallel-race"),
            ("write(g[0], 1, mode='atomic')", ""),
            ("wait(sem, p)\ng[0] = 0\nsignal(sem, 1)", ""),
            ("taken, q = steal(x)\nif taken:\n  x[9] = 0", ""),
        ],
    );
    let keys = "target = 'triton'\ngrid = [2]\n\
                outputs = [{ name = 'o', shape = [7], block_shape = [4], index_map = 'lambda i: i' }]";
    expect(keys, &[("o[2] = 0", ""), ("o[3] = 0", STRAY)]);
}

#[test]
fn the_observer_sees_each_element() {
    let (program, mut seen) = (program("", "for k in range(2):\n  x[k, ds(k, 2, 3)] = 0"), vec![]);
    let run =
        run(&program, Some(&mut |access: &Access| seen.push((access.moment.loops[0].value, access.elements.clone()))));
    assert!(run.is_complete() && run.exact);
    assert_eq!(seen, [(0, Some(vec![vec![0, 0], vec![0, 3]])), (1, Some(vec![vec![1, 1], vec![1, 4]]))]);
}

#[test]
fn huge_programs_end_with_the_budget() {
    let refs = "params = { N = { min = -5, max = -1 } }\n\
                refs = [{ name = 'x', shape = ['2**80', '2**80'], dtype = 'int32', contents = 'zeros' }]";
    for body in [
        "v = x[...]\nwhile True:\n  v = select([2**80, 2**80], v, v, v)\n  x[...] = v\n  n = x[5, 5]",
        "while True:\n  v = integers([N], lambda k: k)\n  x[v, 0] = 1",
        "i = integers([2**60], lambda k: 0)\nread(x[i])",
    ] {
        assert_eq!(run(&program(refs, body), None).end, End::OutOfBudget, "{body}");
    }
}
