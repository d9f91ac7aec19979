//! Mosaic GPU: barriers, commit groups, products and fences.

use serde_json::json;

use super::sketch::Sketch;

pub const WITH_BARRIERS: &[fn(&mut Sketch)] = &[load_ring, specialised, specialised, hand_over, multicast, tensor_core];
pub const WITH_FENCES: &[fn(&mut Sketch)] = &[store_ring, store_ring, hand_over, hand_over, tensor_memory, load_ring];
pub const OTHERS: &[fn(&mut Sketch)] = &[store_ring, grouped_loads, tensor_memory, blocks];

pub fn begin(sketch: &mut Sketch) {
    sketch.set("target", "mosaic_gpu");
    sketch.arrays();
}

/// A slip changes the number of arrivals by one.
pub fn barrier(sketch: &mut Sketch, name: &str, count: i128, arrivals: i128) {
    let arrivals = format!("`{arrivals}|{}|{}`", (arrivals - 1).max(1), arrivals + 1);
    sketch.add("refs", json!({ "name": name, "shape": [count], "kind": "barrier", "arrivals": arrivals }));
}

fn tensor_core_barrier(sketch: &mut Sketch, name: &str, count: i128) {
    sketch.add("refs", json!({ "name": name, "shape": [count], "kind": "barrier", "orders_tensor_core": true }));
}

fn accumulator(sketch: &mut Sketch) {
    let own = json!({ "name": "acc", "shape": [4], "kind": "accumulator", "space": "registers", "contents": "zeros" });
    sketch.add("refs", own);
}

/// Perhaps runs what follows in two blocks, or in a scope. Returns a row at which its part of `out` starts.
fn surround(sketch: &mut Sketch, scoped: &str) -> &'static str {
    match sketch.dice.below(8) {
        5 => sketch.open(&format!("scope {scoped}")),
        6 => {
            sketch.open("for g in range(2)");
            sketch.open(&format!("scope {scoped}"));
            return "g * 8";
        }
        7 => {
            sketch.grid(&[("g", json!(2), "parallel")]);
            return "`g * 8|g`";
        }
        _ => {}
    }
    "0"
}

/// One thread fetches rows into a ring, and reads them or multiplies them.
fn load_ring(sketch: &mut Sketch) {
    let (slots, parts, multiplies) = (sketch.dice.int(1..=3), sketch.dice.int(1..=2), sketch.dice.one_in(2));
    let delay = i128::from(multiplies && slots > 1 && sketch.dice.one_in(2));
    begin(sketch);
    sketch.buffer("ring", json!([slots, parts, 4]));
    barrier(sketch, "full", slots, parts);
    accumulator(sketch);
    sketch.trip_count(5);
    surround(sketch, "ring, full");
    let fetch = |sketch: &mut Sketch, row: &str| {
        for part in 0..parts {
            let slot = format!("({row}) % {slots}");
            sketch.write(&format!("copy(x[{row}], ring[`{slot}|0`, {part}], arrive=full[`{slot}|0`])"));
        }
        sketch.close();
    };
    sketch.open(&format!("for j in range(`min({slots}, n)|{slots}|min({slots} + 1, n)|min({slots} - 1, n)`)"));
    fetch(sketch, "j");
    sketch.open("for i in range(n)");
    sketch.write(&format!("slot = i % {slots}\nwait_phase(full[`slot|0`])"));
    let uses = if multiplies {
        format!("product(acc, ring[slot])\nwait_group('products', `{delay}|{delay} + 1`)")
    } else {
        format!("{}\nfence('smem')", sketch.dice.pick(&["read(ring[slot])", "write(ring[slot], mode='add')"]))
    };
    sketch.write(&uses);
    let next = format!("i + {}", slots - delay);
    sketch.open(&format!("if i >= {delay} and `{next} < n|{next} <= n|{next} + 1 < n`"));
    fetch(sketch, &next);
    sketch.close();
    sketch.write(if multiplies { "wait_group('products', 0)\nread(acc[...])" } else { "" });
}

/// One thread or warp fetches, and the others use what it fetched.
fn specialised(sketch: &mut Sketch) {
    let (slots, users, way) = (sketch.dice.int(1..=2), sketch.dice.int(1..=2), sketch.dice.below(4));
    let (is_primed, are_warps) = (sketch.dice.one_in(3), way > 0 && sketch.dice.one_in(5));
    begin(sketch);
    sketch.buffer("ring", json!([slots, 4]));
    barrier(sketch, "full", slots, 1);
    barrier(sketch, "free", slots, users);
    accumulator(sketch);
    sketch.trip_count(4);
    if sketch.dice.one_in(5) {
        sketch.open("scope ring, full, free");
    }
    sketch.open(&if are_warps { "for t in warps(4)".into() } else { format!("for t in threads({})", users + 1) });
    let (waits, frees) = match is_primed {
        true => ("i >= 0".into(), "i >= 0".into()),
        false => (format!("`i >= {slots}|i > {slots}|i < 0`"), format!("`i + {slots} < n|i < n|i + {slots} + 1 < n`")),
    };
    // The fence may be anywhere between a use and the next copy.
    let (before_copy, used) = match way {
        0 => ("pass", "product(acc, ring[slot])\n        wait_group('products', `0|1`)"),
        1 => ("fence('smem')", "write(ring[slot, `t|0`], mode='add')"),
        2 => ("pass", "ring[slot, `t|0`] = 0\n        fence('smem')"),
        _ => ("pass", "read(ring[`slot|0`])\n        fence('smem')"),
    };
    let primed = if is_primed { slots } else { 0 };
    sketch.write(&format!(
        "if t == {users}:
    for i in range(n):
        slot = i % {slots}
        if {waits}:
            wait_phase(free[slot])
        {before_copy}
        copy(x[i], ring[slot], arrive=full[`slot|0`])
    for j in range({primed}):
        wait_phase(free[j])
if t < {users}:
    for j in range({primed}):
        arrive(free[j])
    for i in range(`n|n - t`):
        slot = i % {slots}
        wait_phase(full[slot])
        {used}
        if {frees}:
            arrive(free[`slot|0`])"
    ));
}

/// One thread fills a slot, and another stores it or reads it.
fn hand_over(sketch: &mut Sketch) {
    let (slots, way) = (sketch.dice.int(1..=2), sketch.dice.below(4));
    begin(sketch);
    sketch.buffer("ring", json!([slots, 4]));
    barrier(sketch, "full", slots, 1);
    barrier(sketch, "free", slots, 1);
    sketch.trip_count(4);
    let stores = "copy(ring[slot], out[i])
            commit('stores')
            wait_group('stores', `0|1`, read_only=True)";
    let (first, second, used) = match way {
        0 => ("pass", "pass", "read(ring[slot])"),
        1 => ("pass", "fence('smem')", stores),
        _ => ("fence('smem')", "pass", stores),
    };
    sketch.write(&format!(
        "for t in threads(2):
    for i in range(n):
        slot = i % {slots}
        if t == 0:
            if `i >= {slots}|i > {slots}|i < 0`:
                wait_phase(free[slot])
            ring[`slot|0`] = 0
            {first}
            arrive(full[slot])
        else:
            wait_phase(full[slot])
            {second}
            {used}
            if `i + {slots} < n|i < n|i + {slots} + 1 < n`:
                arrive(free[slot])"
    ));
}

/// Stores rows through a ring of slots, in commit groups.
fn store_ring(sketch: &mut Sketch) {
    let (slots, parts) = (sketch.dice.int(1..=3), sketch.dice.int(1..=2));
    begin(sketch);
    sketch.buffer("ring", json!([slots, 4]));
    sketch.trip_count(4);
    let first = surround(sketch, "ring");
    let [read_only, at_last] = [(); 2].map(|()| sketch.dice.pick(&["True", "False"]));
    let (row, adds) = sketch.dice.pick(&[("`i|i // 2|i % 2`", "False"), ("i", "False"), ("0", "`True|False`")]);
    sketch.open("for i in range(n)");
    sketch.write(&format!(
        "slot = i % {slots}\nwait_group('stores', `{slots} - 1|{slots}`, read_only={read_only})\nring[`slot|0`] = 0"
    ));
    sketch.write("fence(`'smem'|'tmem_stores'`)");
    let width = 4 / parts;
    for part in (0..parts).map(|part| format!("ds({}, {width})", part * width)) {
        sketch.write(&format!("copy(ring[slot, {part}], out[{first} + {row}, {part}], add={adds})"));
    }
    sketch.write("commit('stores')");
    sketch.close();
    if sketch.dice.one_in(4) {
        sketch.write(&format!("wait_group('stores', 0, read_only=`False|True`)\nread(out[{first}])"));
    } else {
        sketch.write(&format!("wait_group('stores', `0|1`, read_only={at_last})"));
    }
}

/// Loads that are awaited by group, as before Hopper.
fn grouped_loads(sketch: &mut Sketch) {
    begin(sketch);
    sketch.buffer("ring", json!([2, 4]));
    sketch.trip_count(5);
    sketch.write(
        "
        if `n > 0|n >= 0|n > 1`:
            copy(x[0], ring[0], tma=False)
        commit('loads')
        for i in range(n):
            if `i + 1 < n|i < n`:
                copy(x[i + 1], ring[`(i + 1) % 2|i % 2`], tma=False)
            commit('loads')
            wait_group('loads', `1|2`)
            read(ring[i % 2])
            fence('smem')",
    );
}

/// The blocks of a cluster share each row, so either's copy writes the other's SMEM.
fn multicast(sketch: &mut Sketch) {
    let (slots, blocks) = (sketch.dice.int(1..=2), sketch.dice.pick(&[2, 2, 3]));
    begin(sketch);
    sketch.set("cluster", json!([blocks]));
    sketch.set("cluster_names", json!(["c"]));
    sketch.buffer("ring", json!([slots, 4]));
    barrier(sketch, "full", slots, 1);
    sketch.add("refs", json!({ "name": "free", "shape": [slots], "kind": "barrier", "collective_axes": ["c"] }));
    sketch.trip_count(3);
    let used = sketch.dice.pick(&["read(ring[slot])", "write(ring[slot], mode='add')"]);
    sketch.write(&format!(
        "for i in range(n):
    slot = i % {slots}
    if `i >= {slots}|i > {slots}|i < 0`:
        wait_phase(free[slot])
    copy(x[i], ring[`slot|0`], arrive=full[slot], collective_axes=['c'])
    wait_phase(full[slot])
    {used}
    fence('smem')
    out[`c * 4 + i|i`] = 0
    if `i + {slots} < n|i < n|c == 0 and i + {slots} < n`:
        arrive(free[slot])"
    ));
}

/// Blackwell: one thread fetches, and another multiplies into TMEM and reads the result.
fn tensor_core(sketch: &mut Sketch) {
    let slots = sketch.dice.int(1..=2);
    begin(sketch);
    sketch.buffer("ring", json!([slots, 4]));
    sketch.add("refs", json!({ "name": "acc", "shape": [4], "space": "tmem" }));
    barrier(sketch, "full", slots, 1);
    tensor_core_barrier(sketch, "free", slots);
    tensor_core_barrier(sketch, "done", 1);
    sketch.trip_count(3);
    let reader = sketch.dice.int(0..=2);
    let multiplies = sketch.dice.pick(&[
        "product(acc, ring[slot], arrive=free[slot], accumulate=i > 0)",
        "product(acc, ring[slot], accumulate=i > 0)\n            arrive(free[slot], tensor_core=`True|False`)",
    ]);
    sketch.write(&format!(
        "for t in threads({}):
    if t == 0:
        for i in range(n):
            slot = i % {slots}
            if `i >= {slots}|i > {slots}`:
                wait_phase(free[slot])
            copy(x[i], ring[slot], arrive=full[slot])
        for j in range(`min(n, {slots})|{slots}|0`):
            wait_phase(free[j])
    if t == 1:
        for i in range(n):
            slot = i % {slots}
            wait_phase(full[slot])
            {multiplies}
        arrive(done[0], tensor_core=`True|False`)
    if t == {reader}:
        wait_phase(done[0])
        read(acc[...], asynchronous=True)
        fence('tmem_loads')",
        reader.max(1) + 1
    ));
}

/// One thread stores an operand to TMEM, multiplies it and loads the result.
fn tensor_memory(sketch: &mut Sketch) {
    begin(sketch);
    sketch.buffer("tile", json!([4]));
    sketch.add("refs", json!({ "name": "acc", "shape": [2, 4], "space": "tmem" }));
    sketch.add("refs", json!({ "name": "left", "shape": [4], "space": "tmem" }));
    tensor_core_barrier(sketch, "done", 1);
    sketch.trip_count(3);
    let slot = sketch.dice.pick(&["0", "i % 2"]);
    sketch.write(&format!(
        "for i in range(n):
    tile[...] = 0
    fence(`'smem'|'tmem_stores'`)
    write(left[...], asynchronous=True)
    fence(`'tmem_stores'|'smem'|'tmem_loads'`)
    product(acc[{slot}], left, tile, arrive=done[0], accumulate=0)
    wait_phase(done[0])
    read(acc[{slot}], asynchronous=True)
    fence(`'tmem_loads'|'tmem_stores'`)"
    ));
}

/// Each block writes its own rows of GMEM, and may then hand them to the next.
pub fn blocks(sketch: &mut Sketch) {
    let count = sketch.dice.int(2..=3);
    begin(sketch);
    sketch.grid(&[("i", json!(count), "parallel")]);
    sketch.trip_count(2);
    let stores = sketch.dice.pick(&[
        "out[ds(`i * 2|i`, n)] = 0",
        "out[ds(i * 2, `2|3`), ds(0, n)] = 0",
        "write(out[ds(i * 2, n)])\nwrite(out[9], mode=`'atomic'|'add'`)",
    ]);
    sketch.write(stores);
    if sketch.dice.one_in(2) {
        return sketch.write("read(out[`i * 2|i * 2 + 2|0`])");
    }
    let ready = json!({ "name": "ready", "shape": [4], "kind": "semaphore", "space": "global", "contents": "zeros" });
    sketch.add("refs", ready);
    let decrement = sketch.dice.pick(&["True", "False"]);
    sketch.write(&format!(
        "signal(ready[`i|0|i + 1`], 1)
if `i > 0|i > 1`:
    wait(ready[i - 1], `1|2`, decrement={decrement})
if i > 0:
    read(out[`i * 2 - 2|0`])"
    ));
}
