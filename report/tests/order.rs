//! Kernels with too many tables to run: each is proved by the prover alone, and its twin is refuted by a run.

use gridproof::check::{self, Options, Status};
use gridproof::spec::RuleId::{BufferRace, Deadlock, Unawaited};
use gridproof::spec::{Input, Program, RuleId, Source, read_any};

const REFS: &str = "
tables = [
    { name = 'count', shape = [1], min = 0, max = 100000 },
    { name = 'lens', shape = [64], min = 0, max = 100 },
    { name = 'ids', shape = [64], min = 0, max = 999 },
]
refs = [
    { name = 'x', shape = [100008, 128], dtype = 'float32', space = 'global', contents = 'given' },
    { name = 'out', shape = [100008, 128], dtype = 'float32', space = 'global', contents = 'given' },
    { name = 'ring', shape = [8, 128], dtype = 'float32' },
    { name = 'rows', shape = [64, 100, 128], dtype = 'float32' },
    { name = 'state', shape = [1], dtype = 'int32', space = 'smem' },
    { name = 'done', shape = [8], kind = 'dma_semaphore', contents = 'zeros' },
]";

fn program(keys: &str, body: &str) -> Box<Program> {
    let text = format!("format = 2\nbody = '''\n{body}\n'''\n{keys}{REFS}");
    match read_any(Source::new("test.toml", &text).into(), &[]).unwrap_or_else(|error| panic!("{error:?}")) {
        Input::Program(program) => program,
        Input::Spec(_) => panic!("not a program"),
    }
}

/// `keys` and `body` hold `#`, which is `good` in the safe kernel. Each of `faults` breaks a rule in its place.
fn twins(keys: &str, body: &str, good: &str, faults: &[(&str, RuleId)]) {
    let with = |word: &str| program(&keys.replace('#', word), &body.replace('#', word));
    let by_flow = |word: &str| check::prove_order(&with(word), &[], &Options::default()).unwrap();
    let order = by_flow(good);
    assert_eq!(order.proved, [Deadlock, Unawaited, BufferRace], "{:?}", order.doubt);
    for &(bad, rule) in faults {
        assert!(!by_flow(bad).proved.contains(&rule), "{rule} is proved with `{bad}`");
        let checks = check::check_program(*with(bad), &[], &Options::default()).unwrap().remove(0).checks;
        let verdict = checks.iter().find(|check| check.rule.id == rule).map(|check| check.verdict.status());
        assert_eq!(verdict, Some(Status::Refuted), "{rule} with `{bad}`");
    }
}

#[test]
fn a_ring_of_any_depth() {
    for slots in [2, 4, 8] {
        let (ahead, too_far) = ((slots - 1).to_string(), slots.to_string());
        let body = format!(
            "n = count[0]
for j in range(min(#, n)):
    copy(x[j], ring[j], signal=done[j])
for i in range(n):
    if i + # < n:
        copy(x[i + #], ring[(i + #) % {slots}], signal=done[(i + #) % {slots}])
    wait(done[i % {slots}], like=ring[0])
    read(ring[i % {slots}])"
        );
        twins("", &body, &ahead, &[(&too_far, BufferRace)]);
    }
}

#[test]
fn stores_that_are_awaited_two_iterations_later() {
    let body = "n = count[0]
for i in range(n):
    if i >= 2:
        wait(done[i % 2], like=ring[0])
    ring[i % 2] = 0
    copy(ring[i % 2], out[i], signal=done[i % 2])
if n > 0:
    wait(done[0], like=ring[0])
if n > #:
    wait(done[1], like=ring[0])";
    twins("", body, "1", &[("0", Deadlock), ("2", Unawaited)]);
    twins("", &body.replace('#', "1").replace("out[i]", "out[#]"), "i", &[("i // 2", BufferRace)]);
}

#[test]
fn a_slot_in_smem_and_rows_that_may_be_empty() {
    let body = "n = lens[row]
if row == 0:
    state[0] = 0
slot = state[0]
if (n > 0) & ((row == 0) | (#)):
    copy(x[row * 100], ring[slot], signal=done[slot])
for j in range(n):
    if (j + 1 < n) | ((row + 1 < 64) & (lens[min(row + 1, 63)] > 0)):
        copy(x[row * 100 + j + 1], ring[1 - slot], signal=done[1 - slot])
    wait(done[slot], like=ring[0])
    read(ring[slot])
    slot = 1 - slot
state[0] = slot";
    let faults = [("row < 0", Deadlock), ("row > 0", Unawaited)];
    twins("grid = [64]\ngrid_names = ['row']", body, "lens[max(row - 1, 0)] == 0", &faults);
}

#[test]
fn many_starts_and_one_wait_for_all_their_bytes() {
    let body = "for row in range(64):
    n = lens[row]
    for j in range(n):
        copy(x[ids[row] + j], rows[0, j], signal=done[0])
    wait(done[0], like=rows[0, ds(0, #)])
    read(rows[0])";
    twins("", body, "n", &[("max(n, 1)", Deadlock), ("max(n - 1, 0)", Unawaited)]);
}

#[test]
fn copies_of_any_sizes_that_a_second_loop_awaits() {
    let body = "for j in range(64):
    copy(x[ds(ids[j], lens[j])], rows[j, ds(0, lens[j])], signal=done[0])
for j in range(64):
    wait(done[0], like=rows[0, ds(0, lens[#])])
read(rows[:])";
    twins("", body, "j", &[("0", Deadlock)]);
}

#[test]
fn a_prefetch_whose_size_comes_from_a_table() {
    let body = "copy(x[ds(0, lens[0])], rows[0, ds(0, lens[0])], signal=done[0])
for i in range(64):
    if i < 63:
        copy(x[ds(0, lens[#])], rows[(i + 1) % 2, ds(0, lens[#])], signal=done[(i + 1) % 2])
    wait(done[i % 2], like=x[ds(0, lens[i])])
    read(rows[i % 2])";
    twins("", body, "i + 1", &[("i", Deadlock)]);
}

#[test]
fn a_scatter_needs_distinct_rows() {
    let body = "for j in range(lens[0] // 2):
    copy(ring[0], out[ids[j]], signal=done[0])
for j in range(lens[0] // 2):
    wait(done[0], like=ring[0])";
    twins("assume = ['#']", body, "is_distinct(ids)", &[("is_sorted(ids)", BufferRace)]);
}

#[test]
fn a_chain_of_prefetches_must_not_cross_a_parallel_axis() {
    let keys = "grid = [4, 64]\ngrid_names = ['p', 'k']\ndimension_semantics = ['parallel', 'arbitrary']\ncores = 2";
    let body = "if #:
    copy(x[ids[k]], ring[k % 2], signal=done[k % 2])
if k < 63:
    copy(x[ids[k + 1]], ring[(k + 1) % 2], signal=done[(k + 1) % 2])
wait(done[k % 2], like=ring[0])
read(ring[k % 2])";
    twins(keys, body, "k == 0", &[("p + k == 0", Deadlock)]);
}

#[test]
fn cores_must_keep_apart_in_global_memory() {
    let keys = "grid = [2]\ngrid_names = ['p']\ndimension_semantics = ['parallel']\ncores = 2";
    let body = "for j in range(lens[p]):
    copy(ring[0], out[p * # + j], signal=done[0])
    wait(done[0], like=ring[0])";
    twins(keys, body, "100", &[("99", BufferRace)]);
}

#[test]
fn a_copy_must_not_outlive_its_buffer() {
    let body = "for i in range(count[0]):
    scope rows:
        copy(x[i], rows[0, 0], signal=done[0])
        if #:
            wait(done[0], like=ring[0])
    if not (#):
        wait(done[0], like=ring[0])";
    twins("", body, "i >= 0", &[("i != 1", Unawaited)]);
}

#[test]
fn a_sum_that_would_wrap_is_not_taken_for_zero() {
    let body = "for i in range(65536):\n    for j in range(65536):\n        copy(x[0], out[0], signal=done[0])";
    let order = check::prove_order(&program("", body), &[], &Options::default()).unwrap();
    assert_eq!(order.proved, []);
}

#[test]
fn each_block_of_a_gpu_loops_as_often_as_its_own_entry_says() {
    let checked = |guard: &str| {
        let text = format!(
            "format = 2
target = 'mosaic_gpu'
grid = [64]
grid_names = ['block']
tables = [{{ name = 'lens', shape = [64], min = 0, max = 12 }}]
refs = [
    {{ name = 'x', shape = [16, 128], space = 'global', contents = 'given' }},
    {{ name = 'ring', shape = [2, 128] }},
    {{ name = 'full', shape = [2], kind = 'barrier' }},
]
body = '''
n = lens[block]
if n > 0:
    copy(x[0], ring[0], arrive=full[0])
for i in range(n):
    if {guard}:
        copy(x[i + 1], ring[(i + 1) % 2], arrive=full[(i + 1) % 2])
    wait_phase(full[i % 2])
    read(ring[i % 2])
    fence('smem')
'''"
        );
        let input = read_any(Source::new("test.toml", &text).into(), &[]).unwrap();
        let checks = check::check_input(input, &[], &Options::default()).unwrap().remove(0).checks;
        checks.iter().find(|check| check.rule.id == Deadlock).map(|check| check.verdict.status())
    };
    assert_eq!(checked("i + 1 < n"), Some(Status::Proved));
    assert_eq!(checked("(i + 1 < n) & ((block != 37) | (n != 11))"), Some(Status::Refuted));
}

#[test]
fn as_many_waits_as_a_counter_says_were_started() {
    let body = "state[0] = 0
for j in range(64):
    if ids[j] > 500:
        copy(x[ids[j]], rows[j, 0], signal=done[0])
        started = state[0]
        state[0] = started + #
started = state[0]
for j in range(started):
    wait(done[0], like=ring[0])
read(rows[:])";
    twins("", body, "1", &[("2", Deadlock), ("0", Unawaited)]);
}
