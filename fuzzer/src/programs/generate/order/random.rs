//! Statements that follow no pattern. Each comes with its counterpart, so that the counts often add up.

use serde_json::json;

use super::sketch::Sketch;
use super::{gpu, mesh};

/// Copies and signals on one core.
pub fn on_a_core(sketch: &mut Sketch) {
    sketch.arrays();
    on_a_tpu(sketch, &[]);
}

pub fn on_a_mesh(sketch: &mut Sketch) {
    let size = sketch.dice.pick(&[2, 2, 3]);
    let peers = mesh::ring(sketch, size);
    on_a_tpu(sketch, &peers);
}

fn on_a_tpu(sketch: &mut Sketch, peers: &[String]) {
    sketch.buffer("ring", json!([3, 4]));
    sketch.semaphore("done", "dma_semaphore", json!([3]));
    sketch.semaphore("flag", "semaphore", json!([3]));
    sketch.trip_count(if peers.is_empty() { 3 } else { 2 });
    let (index, mut lines) = (repeat(sketch), Vec::new());
    for _ in 0..sketch.dice.int(1..=if peers.is_empty() { 4 } else { 3 }) {
        let [slot, row, at] = [(); 3].map(|()| sketch.dice.pick(index));
        let part = sketch.dice.pick(&["", "", ", ds(0, 2)", ", ds(2, 2)", ", ds(1, 2, 2)"]);
        let (buffer, wait) = (format!("ring[{slot}{part}]"), format!("wait(done[{at}], like=x[0{part}])"));
        let peer = (!peers.is_empty() && !sketch.dice.one_in(4)).then(|| sketch.dice.pick(peers));
        let chain = match (sketch.dice.below(6), peer) {
            (0, peer) => {
                let to = peer.map_or(String::new(), |peer| format!(", {peer}"));
                vec![format!("signal(flag[{at}], `1|2`{to})"), format!("wait(flag[{at}], 1)")]
            }
            (1..=3, Some(peer)) => vec![
                format!("copy(ring[{row}{part}], {buffer}, signal=done[{at}], sent=done[2], {peer})"),
                wait,
                format!("wait(done[2], like=x[0{part}])"),
            ],
            (1 | 2, None) => {
                vec![format!("copy(x[{row}{part}], {buffer}, signal=done[{at}])"), wait, format!("read({buffer})")]
            }
            (3 | 4, _) => {
                vec![format!("{buffer} = 0"), format!("copy({buffer}, out[{row}{part}], signal=done[{at}])"), wait]
            }
            _ => vec![sketch.dice.pick(&[format!("read({buffer})"), format!("{buffer} = 0")])],
        };
        weave(sketch, &mut lines, chain.into_iter().map(|line| (0, line)), peers.is_empty());
    }
    lines.iter().for_each(|line| sketch.write(&line.1));
}

/// Barriers, groups and fences, among up to three threads.
pub fn on_a_gpu(sketch: &mut Sketch) {
    gpu::begin(sketch);
    sketch.buffer("ring", json!([3, 4]));
    gpu::barrier(sketch, "flag", 4, 1);
    sketch.add("refs", json!({ "name": "acc", "shape": [3, 4], "space": "tmem" }));
    sketch.add("refs", json!({ "name": "done", "shape": [4], "kind": "barrier", "orders_tensor_core": true }));
    sketch.trip_count(2);
    let threads = sketch.dice.below(3) + 1;
    if sketch.dice.one_in(5) {
        sketch.open("scope flag, ring, done");
    }
    sketch.open(&format!("for t in threads({threads})"));
    let (index, mut lines) = (repeat(sketch), Vec::new());
    for at in 0..sketch.dice.below(4) + 1 {
        let [a, b] = [(); 2].map(|()| sketch.dice.below(threads));
        let [slot, row] = [(); 2].map(|()| sketch.dice.pick(index));
        let at = if sketch.dice.one_in(6) { 0 } else { at };
        let (buffer, waits) = (format!("ring[{slot}]"), (b, format!("wait_phase(flag[{at}])")));
        let (fills, reads) = ((a, format!("{buffer} = 0")), (b, format!("read({buffer})")));
        let fence = (a, "fence('smem')".to_owned());
        let chain = match sketch.dice.below(7) {
            0 => vec![(a, format!("arrive(flag[{at}])")), waits],
            1 => vec![fills, (a, format!("arrive(flag[{at}])")), waits, reads],
            2 | 3 => vec![(a, format!("copy(x[{row}], {buffer}, arrive=flag[{at}])")), waits, reads],
            4 => {
                let wait = format!("wait_group('stores', `0|1`, read_only={})", sketch.dice.pick(&["True", "False"]));
                let store = [format!("copy({buffer}, out[{row}])"), "commit('stores')".into(), wait];
                [fills, fence].into_iter().chain(store.map(|line| (a, line))).collect()
            }
            5 => vec![
                (a, format!("product(acc[{row}], {buffer}, arrive=`done|flag`[{at}])")),
                (b, format!("wait_phase(done[{at}])")),
                (b, format!("read(acc[{row}], asynchronous=True)")),
                (b, "fence('tmem_loads')".into()),
            ],
            _ => vec![sketch.dice.pick(&[fills, reads, fence])],
        };
        weave(sketch, &mut lines, chain.into_iter(), true);
    }
    for thread in 0..threads {
        sketch.open(&format!("if t == {thread}"));
        sketch.write("pass");
        lines.iter().filter(|line| line.0 == thread).for_each(|line| sketch.write(&line.1));
        sketch.close();
    }
}

/// Perhaps opens a loop. Returns the indices below 3 that can be used.
fn repeat(sketch: &mut Sketch) -> &'static [&'static str] {
    if sketch.dice.one_in(2) {
        sketch.open("for i in range(n)");
        return &["0", "1", "2", "i % 2", "(i + 1) % 3", "n % 2"];
    }
    &["0", "1", "2", "n % 2"]
}

/// Adds a chain of statements, each with its thread, in their order and at any places. They may share a guard,
/// and each may be repeated in a loop of its own.
fn weave(
    sketch: &mut Sketch,
    lines: &mut Vec<(usize, String)>,
    chain: impl Iterator<Item = (usize, String)>,
    is_even: bool,
) {
    let guards: &[&str] = if is_even { &["`n > 0|n > 1`", "`n != 1|n < 1`"] } else { &["n > 0", "me == 0"] };
    let guard = sketch.dice.one_in(4).then(|| sketch.dice.pick(guards));
    let (mut at, is_apart) = (0, sketch.dice.one_in(2));
    let is_repeated = sketch.dice.one_in(if guard.is_some() { 2 } else { 8 });
    for (thread, line) in chain {
        let line = if is_repeated { within("for again in range(n)", &line) } else { line };
        at = if is_apart { lines.len() } else { at + sketch.dice.below(lines.len() - at + 1) };
        lines.insert(at, (thread, guard.map_or(line.clone(), |guard| within(&format!("if {guard}"), &line))));
        at += 1;
    }
}

fn within(head: &str, lines: &str) -> String {
    format!("{head}:\n    {}", lines.replace('\n', "\n    "))
}
