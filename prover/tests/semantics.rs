//! What expressions, blocks, tables and views mean, where a simpler reading would give a wrong verdict.

mod common;

use common::{ENGINES, SOLVERS, check_with, expect};

fn input(top: &str, blocks: &str, map: &str) -> String {
    format!(
        "{top}\n[[inputs]]\nshape = [{blocks}, 8, 128]\nblock_shape = ['None', 8, 128]\nindex_map = \"lambda {map}, 0, 0)\""
    )
}

fn output(top: &str, blocks: &str, map: &str) -> String {
    input(top, blocks, map).replace("[[inputs]]", "[[outputs]]")
}

fn table(keys: &str) -> String {
    format!("\n[[tables]]\nname = 't'\n{}\n", keys.replace("; ", "\n"))
}

fn access(top: &str, shape: &str, index: &str, more: &str) -> String {
    format!("{top}\n[[accesses]]\nshape = {shape}\nindex = \"{index}\"\n{more}")
}

#[test]
fn operators_give_what_jax_gives() {
    for (expression, value) in [
        ("-7 // z2", -4),
        ("7 % -z2", -1),
        ("div(-7, z2)", -3),
        ("lax.rem(-7, z2)", -1),
        ("pl.cdiv(-8, z2)", -3),
        ("(1 << 30) * z2", i32::MIN),
        ("abs(-2147483648 + i)", i32::MIN),
        ("jnp.clip(z2, 5, 3)", 3),
        ("lax.clamp(3, z2, 9)", 3),
        ("-z2 ** 2", -4),
        ("1 + z2 << 2 & 13 | 1", 13),
        ("1 < z2 < 2", 0),
        ("~(z2 == 2)", 0),
        ("~z2", -3),
        ("(z2 > 0) + (z2 > 1)", 1),
        ("(z2 > 0).astype(jnp.int32) + (z2 > 1)", 2),
        ("z2 and 7 or 9", 7),
        ("int8(z2 * 100)", -56),
        ("udiv(-z2, 2)", i32::MAX),
        ("lax.select_n(z2, 10, 20, 30)", 30),
        ("2**31 - 1", i32::MAX),
    ] {
        let map = format!("i: (where(({expression}) == {value}, 0, 1)");
        expect(&(input("grid = [1]", "1", &map) + "\nlet = ['z2 = i + 2']"), &ENGINES, "proved");
    }
}

#[test]
fn a_dropped_arm_is_not_used_but_still_reads() {
    let top = format!("grid = [5]{}", table("values = [0, 1, 2, 3]"));
    expect(&input(&top, "9", "i: (where(i > 0, 8 // i, 0)"), &ENGINES, "proved");
    expect(&input(&top, "9", "i: (where(i < 4, t[i], 0)"), &ENGINES, "ref-bounds at [4]");
    expect(&input(&top, "9", "i: (t[i] if i < 4 else 0"), &ENGINES, "proved");
    expect(&(input(&top, "9", "i: (0") + "\nlet = ['unused = t[i - 1]']"), &ENGINES, "ref-bounds at [0]");
    expect(&input(&top, "9", "i: (1 >> (i * 8)"), &ENGINES, "arithmetic at [4]");
}

#[test]
fn an_empty_grid_runs_nothing_and_writes_nothing() {
    expect(&input("grid = [0, 4]", "1", "i, j: (99"), &ENGINES, "proved");
    expect(&output("grid = [4, 0]", "4", "i, j: (i"), &ENGINES, "coverage");
    expect(
        &output(&format!("grid = ['t[0]']{}", table("shape = [1]; min = 0; max = 4")), "1", "i: (0"),
        &ENGINES,
        "coverage",
    );
}

#[test]
fn waivers_are_reported_and_spare_nothing_else() {
    let revisits = output("grid = [2, 2]", "3", "i, j: (j");
    expect(&revisits, &ENGINES, "revisit at [1, 0]; coverage");
    expect(&format!("{revisits}\naliased = true"), &ENGINES, "proved");
    expect(&format!("{revisits}\nrevisit = 'any'"), &ENGINES, "coverage");
    expect(&format!("{revisits}\nallow = ['coverage']"), &ENGINES, "revisit at [1, 0]");
    expect(&format!("target = 'triton'\n{revisits}\naliased = true"), &ENGINES, "parallel-race at [1, 0]");
}

#[test]
fn element_padding_and_bounded_slices() {
    let spec = |block, map| {
        format!(
            "grid = [3]\n[[outputs]]\nshape = [20, 128]\nblock_shape = [\"{block}\", 'Element(128)']\nindex_map = 'lambda i: ({map}, 0)'"
        )
    };
    expect(&spec("Element(8, (4, 0))", "i * 8"), &ENGINES, "proved");
    expect(&spec("Element(8, (5, 0))", "i * 8"), &ENGINES, "coverage");
    expect(&spec("BoundedSlice(8)", "ds(i * 8, min(8, 20 - i * 8))"), &ENGINES, "proved");
    expect(&spec("BoundedSlice(8)", "ds(i * 8, 8)"), &ENGINES, "block-bounds at [2]");
}

#[test]
fn a_proof_covers_every_size() {
    let top =
        |max| format!("grid = ['M', 'N']\n[params]\nM = {{ min = 1, max = {max} }}\nN = {{ min = 1, max = {max} }}");
    expect(&output(&top(40000), "'M * N'", "i, j: (j * M + i"), &SOLVERS, "proved");
    let overflowing = check_with(&input(&top(50000), "'M * N'", "i, j: (i * N + j"), SOLVERS[0]);
    let found = overflowing.checks[0].verdict.counterexample().expect("int32 overflows");
    assert!(found.instance.params.iter().product::<i128>() > i32::MAX.into());
}

#[test]
fn assumptions_on_large_tables_prove_and_give_whole_counterexamples() {
    let spec = |assume: &str, map| {
        output(
            &format!(
                "grid = [4096]\nallow = ['coverage']\nassume = [{assume}]{}",
                table("shape = [4096]; min = 0; max = 9999")
            ),
            "10000",
            map,
        )
    };
    expect(&spec("", "i: (t[i]"), &SOLVERS, "revisit at [2]");
    expect(&spec("'is_sorted(t)'", "i: (t[i]"), &SOLVERS, "proved");
    expect(&spec("'is_distinct(t)'", "i: (t[i]"), &SOLVERS, "proved");
    expect(&spec("'is_sorted(t[:3000])'", "i: (t[i]"), &SOLVERS, "revisit at [3000]");
    expect(&spec("'is_distinct(t[:3000])'", "i: (t[i]"), &SOLVERS, "revisit at [3000]");
    expect(&spec("'all(t[k] < t[k + 1] for k in range(4095))'", "i: (t[i] - i"), &SOLVERS, "proved");
    expect(&spec("'is_sorted(t)', 'is_distinct(t)'", "i: (t[i] + 1"), &SOLVERS, "block-bounds at [4095]");
}

#[test]
fn coverage_on_grids_too_large_to_walk() {
    for (map, expected) in [
        ("i: (999999999 - i", "proved"),
        ("i: (i ^ 5", "proved"),
        ("i: (i % 1000 * 1000000 + i // 1000", "proved"),
        ("i: (min(i, 999999998)", "coverage"),
    ] {
        expect(&output("grid = [1000000000]", "1000000000", map), &SOLVERS, expected);
    }
}

#[test]
fn the_access_is_judged_and_not_the_view() {
    let loops = "loops = ['n in range(4)']";
    expect(&access("", "[256]", "[ds(n * 64, 256)][:64]", loops), &ENGINES, "proved");
    expect(&access("", "[256]", "[ds(n * 64, 256)][:65]", loops), &ENGINES, "ref-bounds");
    expect(&access("", "[256]", "[ds(n, 8)][n + 5]", loops), &ENGINES, "ref-bounds");
    expect(&access("", "[256]", "[200:999]", ""), &ENGINES, "proved");
    expect(&access("", "[256]", "[n * 100:n * 100 + 100]", loops), &ENGINES, "ref-bounds");
    expect(&access("", "[256]", "[-1]", ""), &ENGINES, "ref-bounds");
    expect(&access("", "[256]", "[n]", "loops = ['n in range(256, 0, -1)']\nwhen = 'n != 256'"), &ENGINES, "proved");
}

#[test]
fn barrier_base_indices() {
    for (shape, index, base) in [
        ("[2, 3]", "[0, 4]", 4),
        ("[2, 3]", "[:, 2][2]", 8),
        ("[4]", "[-1]", -1),
        ("[4]", "[1:4][3]", 4),
        ("[4]", "[4:]", 4),
    ] {
        let kernel =
            check_with(&format!("target = 'mosaic_gpu'\n[[barriers]]\nshape = {shape}\nindex = '{index}'"), SOLVERS[1]);
        assert_eq!(common::outcome(&kernel), "barrier-bounds", "{index}");
        assert_eq!(kernel.checks.iter().find_map(|check| check.verdict.counterexample()?.fault.base), Some(base));
    }
    expect(
        "target = 'mosaic_gpu'\n[[barriers]]\nshape = [2, 4]\nindex = '[1, ::2][1]'\nwhen = '0'",
        &ENGINES,
        "barrier-stride",
    );
}

#[test]
fn the_pair_depends_on_the_version() {
    let spec = |jax, cluster, names| {
        format!(
            "target = 'mosaic_gpu'\njax = '{jax}'\ncluster = {cluster}\ncluster_names = {names}\n[[copies]]\nshape = [128, 64]\ncollective_axes = ['pair']\npartitioned_axis = 0"
        )
    };
    expect(&spec("0.12", "[2, 2]", "['x', 'pair']"), &ENGINES, "proved");
    expect(&spec("0.10", "[2, 2]", "['x', 'pair']"), &ENGINES, "partition-pair");
    expect(&spec("0.12", "[2, 1]", "['pair', 'x']"), &ENGINES, "partition-pair");
    expect(&spec("0.10", "[2, 1]", "['pair', 'x']"), &ENGINES, "proved");
    expect(&spec("0.11.2", "[2, 2]", "['x', 'pair']"), &ENGINES, "partition-pair");
    expect(&spec("0.12.0", "[2, 2]", "['x', 'pair']"), &ENGINES, "proved");
}

#[test]
fn limits_change_at_the_release_that_changed_them() {
    let lone = "cluster = [1]\ncluster_names = ['x']\n[[copies]]\nshape = [128, 64]\ndirection = 'prefetch'\n\
                collective_axes = ['x']\npartitioned_axis = 2";
    for (keys, before, from) in [
        ("[[copies]]\nshape = [1, 2, 2, 2, 2, 32]", ("0.10.0", "tma-rank"), ("0.10.1", "proved")),
        ("[[barriers]]\nshape = [2]", ("0.10.0", "proved"), ("0.10.1", "barrier-single")),
        (lone, ("0.11.2", "partition-axis"), ("0.12.0", "proved")),
        ("[[copies]]\nshape = [1, 34]\nindex = '[:, :32]'", ("0.12.0.1", "tma-stride"), ("0.12.1", "proved")),
        ("[[copies]]\nshape = [8, 512]\ndtype = 'int4'", ("0.12.0.1", "tma-box"), ("0.12.1", "proved")),
    ] {
        for (jax, verdict) in [before, from] {
            expect(&format!("target = 'mosaic_gpu'\njax = '{jax}'\n{keys}"), &ENGINES, verdict);
        }
    }
}

#[test]
fn a_fault_that_rests_on_an_inexact_value_is_unknown() {
    let top = format!("grid = [2, 4]{}", table("shape = [2]; inexact = 'state its range'"));
    expect(&input(&top, "4", "i, j: (t[i]"), &SOLVERS, "unknown block-bounds");
    expect(&input(&top, "4", "i, j: (clip(t[i], 0, 3)"), &SOLVERS, "proved");
    expect(&input(&top, "4", "i, j: (where(j == 3, 4, t[i])"), &SOLVERS, "block-bounds at [0, 3]");
    let loops = "loops = ['v in unknown()', 'n in range(5)']";
    expect(&access("", "[4, 4]", "[v, 0]", loops), &SOLVERS, "unknown ref-bounds");
    expect(&access("", "[4, 4]", "[v % 4, 0]", loops), &SOLVERS, "proved");
    expect(&access("", "[4, 4]", "[v, n]", loops), &SOLVERS, "ref-bounds");
}

#[test]
fn stores_race_only_across_programs() {
    let store = |index, more: &str| access("", "[64]", index, &format!("writes = 'out'\n{more}"));
    let spec = |stores: &[String]| format!("target = 'triton'\ngrid = [4]\ngrid_names = ['p']\n{}", stores.join("\n"));
    expect(&spec(&[store("[ds(p * 16, 16)]", ""), store("[p * 16]", "")]), &ENGINES, "proved");
    expect(&spec(&[store("[ds(p, 16, 4)]", "")]), &ENGINES, "proved");
    expect(&spec(&[store("[ds(p * 16, 16)]", ""), store("[63]", "when = 'p == 1'")]), &ENGINES, "parallel-race at [3]");
    expect(&spec(&[store("[0]", "atomic = true")]), &ENGINES, "proved");
    expect(&spec(&[store("[0]", "atomic = true"), store("[0]", "when = 'p == 2'")]), &ENGINES, "parallel-race at [2]");
}

#[test]
fn what_was_not_analysed_is_unknown() {
    expect("[[unchecked]]\nrule = 'ref-bounds'\nreason = 'an unknown primitive'", &ENGINES, "unknown ref-bounds");
    expect("[[rejected]]\nrule = 'partition'\nmessage = 'odd'", &ENGINES, "partition");
    expect(
        &input("grid = ['N']\n[params]\nN = { min = 1, max = 2000000000 }", "'N'", "i: (i"),
        &ENGINES[2..],
        "unknown block-bounds; unknown tpu-tiling",
    );
}

#[test]
fn a_comparison_with_a_table_is_about_every_entry() {
    let spec = |assume: &str| {
        let top = format!("grid = [2, 2]\nassume = ['{assume}']\n[[tables]]\nname = 't'\nshape = [2, 2]");
        input(&top, "4", "i, j: (t[i, j]")
    };
    expect(&spec("0 <= t < 4"), &SOLVERS, "proved");
    expect(&spec("t >= 0 and t <= 4"), &SOLVERS, "block-bounds at [0, 0]");
}

#[test]
fn no_proof_rests_on_an_assumption_that_reads_outside_a_table() {
    let spec = |count| {
        let top = format!(
            "grid = ['n']\nassume = ['all(t[k] < t[k + 1] for k in range({count}))']\nparams.n = {{ min = 0, max = 8 }}"
        );
        input(&(top + &table("shape = ['n']")), "4", "i: (t[i]")
    };
    expect(&spec("n - 1"), &SOLVERS, "block-bounds at [0]");
    expect(&spec("n"), &SOLVERS, "unknown block-bounds; unknown ref-bounds; unknown tpu-tiling");
}

#[test]
fn an_assumption_counts_a_negative_parameter_from_the_end() {
    let top = "grid = [1]\nassume = ['t[-K] == 0']\nparams.K = { min = 1, max = 2 }".to_owned()
        + &table("shape = [3]; min = 0; max = 1");
    expect(&input(&top, "1", "i: (t[0]"), &ENGINES, "block-bounds at [0]");
    expect(&input(&top, "1", "i: (t[3 - K]"), &ENGINES, "proved");
}

#[test]
fn sizes_are_worked_out_as_python_does() {
    for (size, params) in [
        ("N // K if K else 4", "N = 8\nK = 0"),
        ("K and N // K or 4", "N = 8\nK = 0"),
        ("int(2**32) >> 30", ""),
        ("U", "S = { min = 1, max = 4294967296 }\nU = 'min(cdiv(S, 1024) + 3, 4)'"),
    ] {
        let top = format!("grid = ['{size}']\n[params]\n{params}");
        expect(&input(&top, "3", "i: (i"), &SOLVERS, "block-bounds at [3]");
    }
    let derived = "grid = [1]\n[params]\nS = { min = 1, max = 4294967296 }\nU = 'cdiv(S, 1024)'";
    expect(&input(derived, "4194304", "i: (U - 1"), &SOLVERS, "proved");
    expect(&input("grid = [1]", "1", "i: (((1 << 31) - 1) // 2147483647 - 1"), &ENGINES, "proved");
}

fn stores(kind: &str, indices: [&str; 2], more: [&str; 2]) -> String {
    let site = |(index, more)| format!("[[{kind}]]\nshape = [4, 128]\nindex = '[{index}]'\nwrites = 'out'\n{more}\n");
    "target = 'mosaic_gpu'\ngrid = [2]\ngrid_names = ['i']\n".to_owned()
        + &indices.into_iter().zip(more).map(site).collect::<String>()
}

#[test]
fn a_waiver_excuses_only_its_own_store() {
    let allow = "allow = ['parallel-race']";
    expect(&stores("accesses", ["i", "3"], [allow, ""]), &ENGINES, "parallel-race at [1]");
    expect(&stores("accesses", ["i", "3"], ["", allow]), &ENGINES, "proved");
}

#[test]
fn copies_do_not_race_outside_the_array_or_when_they_reduce() {
    expect(&stores("copies", ["i", "3 + i // 2"], ["", ""]), &ENGINES, "parallel-race at [1]");
    expect(&stores("copies", ["i", "4 + i // 2"], ["", ""]), &ENGINES, "proved");
    expect(&stores("copies", ["i", "3"], ["", "direction = 'store'\nreduction = true"]), &ENGINES, "proved");
}

#[test]
fn a_copy_that_promises_to_stay_in_bounds_must() {
    let copy = |mode| {
        format!(
            "target = 'mosaic_gpu'\ngrid = [3]\ngrid_names = ['i']\n[[copies]]\nshape = [256]\nindex = '[ds(i * 128, 128)]'\noob_mode = '{mode}'"
        )
    };
    expect(&copy("undefined"), &ENGINES, "proved");
    expect(&copy("promise_in_bounds"), &ENGINES, "ref-bounds at [2]");
}

#[test]
fn triton_applies_a_block_shape_in_any_memory_space() {
    let spec = output("target = 'triton'\ngrid = [2]", "1", "i: (0") + "\nmemory_space = 'any'";
    expect(&spec, &ENGINES, "parallel-race at [1]");
}

#[test]
fn copies_follow_their_version_of_jax() {
    for (file, outcome) in [
        ("old_single_row_stride", "tma-stride"),
        ("old_column_copy", "tma-stride"),
        ("old_partition_pair", "proved"),
        ("lone_prefetch_axis", "proved"),
    ] {
        let path = common::repository().join(format!("corpus/specs/{file}.toml"));
        expect(&std::fs::read_to_string(path).unwrap(), &ENGINES, outcome);
    }
}
