//! Copies on one TPU core, or on two that share out a parallel axis.

use serde_json::json;

use super::sketch::Sketch;

pub const PATTERNS: &[fn(&mut Sketch)] =
    &[fetch_ring, fetch_ring, write_back, gather, scatter, next_step, ragged_rows, pending_stores, round_trip];

/// Perhaps repeats what follows in a grid, or gives it a scope. Returns a row at which its part of `out` starts.
fn surround(sketch: &mut Sketch, scoped: &str) -> &'static str {
    let way = sketch.dice.below(8);
    if (4..=6).contains(&way) {
        let semantics = sketch.dice.pick(&["arbitrary", "parallel"]);
        sketch.grid(&[("g", json!(2), semantics)]);
        let cores = sketch.dice.int(1..=2);
        sketch.set("cores", cores as i64);
    }
    if way == 7 {
        sketch.open("for g in range(2)");
    }
    if way == 3 || way >= 6 {
        sketch.open(&format!("scope {scoped}"));
    }
    if way >= 4 { "`g * 8|0|g * 2`" } else { "0" }
}

/// Fetches rows into a ring of slots, some iterations before each is used.
fn fetch_ring(sketch: &mut Sketch) {
    let slots = sketch.dice.int(1..=4);
    let refills = slots == 1 || sketch.dice.one_in(3);
    let ahead = sketch.dice.int(1..=slots - i128::from(!refills));
    sketch.arrays();
    sketch.buffer("ring", json!([slots, 4]));
    sketch.semaphore("done", "dma_semaphore", json!([slots]));
    sketch.trip_count(5);
    surround(sketch, "ring, done");
    let (form, halves) = (sketch.dice.below(4), sketch.dice.one_in(4) && slots < 4);
    if form == 3 && !halves {
        sketch.table("widths", 2, 1, 2);
    }
    let part = |row: &str| match form {
        2 if !halves => format!(", ds(0, ({row}) % 3 + 1)"),
        3 if !halves => format!(", ds(0, widths[({row}) % 2])"),
        _ => String::new(),
    };
    let fetch = |sketch: &mut Sketch, row: &str, slot: &str| {
        let parts = if halves { vec![", ds(0, 2)".into(), ", ds(`2|1`, 2)".into()] } else { vec![part(row)] };
        for part in parts {
            let whole = part.replace("`2|1`", "2");
            sketch.write(&format!("copy(x[{row}{whole}], ring[{slot}{part}], signal=done[`{slot}|0`])"));
        }
        sketch.close();
    };
    if sketch.dice.one_in(2) {
        sketch.open(&format!("for j in range(`min({ahead}, n)|{ahead}|min({ahead}, n - 1)|1, min({ahead}, n)`)"));
        fetch(sketch, "j", "j");
    } else {
        for row in 0..ahead {
            sketch.open(&format!("if `{row} < n|{row} <= n|{row} + 1 < n`"));
            fetch(sketch, &row.to_string(), &row.to_string());
        }
    }
    let is_carried = sketch.dice.one_in(3);
    sketch.write(if is_carried { "slot = 0" } else { "" });
    sketch.open("for i in range(`n|n - 1|n + 1`)");
    sketch.write(&if is_carried { String::new() } else { format!("slot = i % {slots}") });
    let prefetch = |sketch: &mut Sketch| {
        sketch.write(&format!("later = (slot + `{ahead}|{ahead} + 1|{ahead} - 1`) % {slots}"));
        sketch.open(&format!("if `i + {ahead} < n|i + {ahead} <= n|i + {ahead} + 1 < n|i + {ahead} < 5`"));
        fetch(sketch, &format!("i + {ahead}"), "later");
    };
    if !refills {
        prefetch(sketch);
    }
    let (own, next) = (part("i"), part("i + 1"));
    let like = sketch.dice.pick(&["ring[slot", "ring[0", "x[0"]);
    sketch.write(&format!("wait(done[slot], like={like}`{own}|{next}|, ds(0, 2)`])"));
    let slot = format!("`slot|(slot + 1) % {slots}|0`");
    let used = match sketch.dice.below(6) {
        0 => format!("read(recast(ring, [{slots}, 8], 'bfloat16')[{slot}])"),
        1 => format!("read(reshape(ring, [{}])[ds({slot} * 4, 4)])", slots * 4),
        2 => format!("write(ring[{slot}], mode='add')"),
        _ => format!("read(ring[{slot}])"),
    };
    sketch.write(&used);
    if refills {
        prefetch(sketch);
    }
    if is_carried {
        let step = sketch.dice.pick(&["(slot + 1) % SLOTS", "0 if slot + 1 == SLOTS else slot + 1"]);
        sketch.write(&format!("slot = `{step}|slot|(slot + 2) % SLOTS`").replace("SLOTS", &slots.to_string()));
    }
}

/// Stores rows through a ring of slots, and drains it at the end.
fn write_back(sketch: &mut Sketch) {
    let slots = sketch.dice.int(1..=3);
    sketch.arrays();
    sketch.buffer("ring", json!([slots, 4]));
    sketch.semaphore("done", "dma_semaphore", json!([slots]));
    sketch.trip_count(5);
    let first = surround(sketch, "ring, done");
    let row = sketch.dice.pick(&["i", "n - i", "(i * 3) % 7"]);
    sketch.write(&format!(
        "for i in range(n):
    slot = i % {slots}
    if `i >= {slots}|i > {slots}|i >= {slots} - 1`:
        wait(done[`slot|0`], like=ring[0])
    ring[`slot|(slot + 1) % {slots}`] = 0
    copy(ring[slot], out[{first} + `{row}|i // 2|i % 2`], signal=done[`slot|0`])"
    ));
    let drain = match sketch.dice.below(3) {
        0 => format!("for j in range(`min(n, {slots})|{slots}|min(n, {slots} - 1)`):\n    wait(done[j], like=ring[j])"),
        1 => {
            format!("for j in range(`max(n - {slots}, 0)|0|max(n - 1, 0)`, n):\n    wait(done[j % {slots}], like=x[0])")
        }
        _ => (0..slots)
            .map(|at| format!("if `n > {at}|n > 0|n > {at} + 1`:\n    wait(done[{at}], like=x[0])\n"))
            .collect(),
    };
    sketch.write(&drain);
}

/// Many copies on one semaphore, and waits for all their bytes.
fn gather(sketch: &mut Sketch) {
    sketch.arrays();
    sketch.buffer("pages", json!([8, 4]));
    sketch.semaphore("done", "dma_semaphore", json!([]));
    let way = sketch.dice.below(4);
    if way < 2 {
        sketch.trip_count(4);
    } else {
        sketch.table("sizes", 3, 0, 2);
    }
    surround(sketch, "pages, done");
    sketch.write(match way {
        0 | 1 => "for i in range(n):\n    copy(x[i * 2], pages[`i|i // 2|0`], signal=done)",
        2 => {
            "
            n = 0
            for i in range(3):
                size = sizes[i]
                if `size > 0|size > 1|i > 0`:
                    copy(x[ds(i * 2, size)], pages[ds(`n|i|n // 2`, size)], signal=done)
                n = n + `size|1|sizes[0]`"
        }
        _ => {
            "
            n = 0
            for i in range(3):
                if sizes[i] > 0:
                    copy(x[sizes[i]], pages[`n|sizes[i]`], signal=done)
                    n = `n + 1|i + 1`"
        }
    });
    let waits = sketch.dice.pick(&[
        "wait(done, like=pages[ds(0, `n|n + 1|max(n - 1, 0)|3`)])",
        "if `n > 0|n > 1`:\n    wait(done, like=pages[ds(0, `n|1`)])",
        "for j in range(`n|n - 1|3`):\n    wait(done, like=pages[j])\n    read(`x|pages`[j])",
        "for j in range(`2 * n|n`):\n    wait(done, like=x[0, ds(0, `2|3`)])",
    ]);
    sketch.write(waits);
    let used = sketch.dice.pick(&["read(pages[...])", "read(pages[0])", "pages[ds(0, n)] = 0"]);
    sketch.write(used);
}

/// Copies to the distinct rows that a table names. An id of -1 is padding.
fn scatter(sketch: &mut Sketch) {
    sketch.arrays();
    sketch.buffer("pages", json!([3, 4]));
    sketch.semaphore("done", "dma_semaphore", json!([]));
    sketch.table("ids", 3, -1, 2);
    sketch.add("assume", json!("`is_distinct(ids)|is_sorted(ids)|is_distinct(ids[:2])`"));
    sketch.write(
        "
        n = 3
        pages[...] = 0
        for i in range(n):
            if `ids[i] >= 0|ids[i] >= -1|ids[i] > 0`:
                copy(pages[i], out[`max(ids[i], 0)|max(ids[i], 0) // 2`], signal=done)
        read(pages[0])
        for i in range(`n|n - 1`):
            if `ids[i] >= 0|ids[n - 1 - i] >= 0|ids[i] > 0|ids[0] >= 0`:
                wait(done, like=pages[i])
        pages[1] = 0",
    );
}

/// Each step starts the next step's copy. The chain begins again at each index of a parallel axis.
fn next_step(sketch: &mut Sketch) {
    sketch.arrays();
    sketch.buffer("ring", json!([2, 4]));
    sketch.semaphore("done", "dma_semaphore", json!([2]));
    sketch.param("N", 1, 3);
    let (is_parallel, rows, cores) = (sketch.dice.one_in(2), sketch.dice.int(2..=3), sketch.dice.int(1..=2));
    sketch.set("cores", cores as i64);
    let semantics = if is_parallel { "parallel" } else { "`arbitrary|parallel`" };
    sketch.grid(&[("p", json!(rows), semantics), ("i", json!("N"), "arbitrary")]);
    let chain = if is_parallel { format!("`i, N|step, {rows} * N`") } else { format!("step, {rows} * N") };
    let slot = sketch.dice.pick(&["step", "place"]);
    sketch.write(&format!(
        "step = p * N + i
place, n = {chain}
slot = `{slot}|i|p` % 2
if `place == 0|i == 0|step == 0`:
    copy(x[step], ring[slot], signal=done[slot])
if `place + 1 < n|place < n|i + 1 < N|place + 2 < n`:
    copy(x[step + 1], ring[`1 - slot|slot`], signal=done[`1 - slot|slot`])
wait(done[slot], like=ring[slot])
read(ring[`slot|1 - slot`])"
    ));
}

fn scalars(sketch: &mut Sketch, count: usize) {
    sketch.add("refs", json!({ "name": "state", "shape": [count], "dtype": "int32", "space": "smem" }));
}

/// A step walks one ragged row, and starts the next row's first page. SMEM carries the slot.
fn ragged_rows(sketch: &mut Sketch) {
    let (rows, least) = (sketch.dice.int(2..=3), i128::from(sketch.dice.one_in(3)));
    sketch.arrays();
    sketch.buffer("ring", json!([2, 4]));
    sketch.semaphore("done", "dma_semaphore", json!([2]));
    scalars(sketch, 1);
    sketch.table("lens", rows, least, 5 - rows);
    sketch.grid(&[("row", json!(rows), "arbitrary")]);
    let cold = if least == 0 { "`row == 0 or lens[max(row - 1, 0)] == 0|row == 0`" } else { "`row == 0|row <= 1`" };
    let more = format!("`row + 1 < {rows}|row < {rows}` and `lens[after] > 0|lens[row] > 0|lens[after] > 1`");
    sketch.write(&format!(
        "n, after = lens[row], min(row + 1, {rows} - 1)
if row == 0:
    state[0] = 0
slot = state[0]
if ({cold}) and `n > 0|n >= 0`:
    copy(x[row * 3], ring[slot], signal=done[slot])"
    ));
    let start = |row| format!("copy(x[{row}], ring[`1 - slot|slot`], signal=done[`1 - slot|slot`])");
    let (same, next) = (start("row * 3 + i + 1"), start("after * 3"));
    let starts = match sketch.dice.one_in(2) {
        true => format!("if i + 1 < n or ({more}):\n        {same}"),
        false => format!("if `i + 1 < n|i < n`:\n        {same}\n    if i + 1 == n and {more}:\n        {next}"),
    };
    sketch.write(&format!(
        "for i in range(n):
    {starts}
    wait(done[slot], like=ring[slot])
    read(ring[slot])
    slot = 1 - slot
state[0] = `slot|0|n % 2`"
    ));
}

/// Each step may store a few rows, and SMEM remembers how many each slot has in flight.
fn pending_stores(sketch: &mut Sketch) {
    let steps = sketch.dice.int(2..=3);
    sketch.arrays();
    sketch.buffer("ring", json!([2, 2, 4]));
    sketch.semaphore("done", "dma_semaphore", json!([2]));
    scalars(sketch, 2);
    sketch.table("sizes", steps, 0, 2);
    sketch.grid(&[("i", json!(steps), "arbitrary")]);
    sketch.write(&format!(
        "if i == 0:
    state[0] = 0
    state[1] = `0|1`
slot, n = i % 2, sizes[i]
owed = state[`slot|1 - slot`]
if `owed > 0|owed > 1|n > 0`:
    wait(done[slot], like=ring[0, ds(0, `owed|n|1`)])
state[slot] = `0|owed`
if n > 0:
    ring[slot] = 0
    copy(ring[slot, ds(0, n)], out[ds(`i * 2|i`, n)], signal=done[`slot|0`])
    state[slot] = `n|1`
if `i == {steps} - 1|i >= {steps} - 2|i == {steps}`:
    for j in range(`2|1`):
        left = state[j]
        wait(done[j], like=ring[0, ds(0, left)])"
    ));
}

/// Updates rows in place, in an output that is the input's memory.
fn round_trip(sketch: &mut Sketch) {
    let array = |name| json!({ "name": name, "shape": [8, 4], "dtype": "float32", "space": "global" });
    let (mut input, mut output) = (array("x"), array("out"));
    (input["contents"], output["output"], output["alias"]) = ("given".into(), true.into(), "x".into());
    sketch.add("refs", input);
    sketch.add("refs", output);
    sketch.buffer("ring", json!([2, 4]));
    sketch.semaphore("done", "dma_semaphore", json!([2]));
    sketch.trip_count(4);
    let source = sketch.dice.pick(&["i", "i + 1", "max(i - 2, 0) + 2 * (i == 1)"]);
    sketch.write(&format!(
        "for i in range(n):
    copy(x[`{source}|max(i - 1, 0)|0`], ring[i % 2], signal=done[`0|1`])
    wait(done[0], like=x[0])
    write(ring[i % 2], mode='add')
    if `i > 0|i > 1`:
        wait(done[1], like=x[0])
    copy(ring[`i % 2|0`], out[i], signal=done[1])
if `n > 0|n >= 0|n > 1`:
    wait(done[1], like=x[0])"
    ));
}

/// A loop whose iterations are declared independent.
pub fn independent(sketch: &mut Sketch) {
    sketch.set("sparse_core", true);
    sketch.buffer("cells", json!([16]));
    sketch.trip_count(4);
    let own = sketch.dice.pick(&["i", "2 * i", "(i * 3) % 5", "n - i", "ds(2 * i, `2|3`)", "ds(i, 2, `4|2|3`)"]);
    let written = if own.contains('`') { own.into() } else { format!("`{own}|i // 2|i % 3|0`") };
    let read = sketch.dice.pick(&["`12|2`", "`i + 10|i + 1`", "ds(`10|3`, 4)"]);
    sketch.write(&format!(
        "cells[...] = 0
for i in independent(n):
    read(cells[{read}])
    cells[{written}] = 0
read(cells[...])"
    ));
}
