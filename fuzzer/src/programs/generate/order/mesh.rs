//! Devices and cores that copy to each other and signal each other.

use serde_json::json;

use super::sketch::Sketch;

pub const PATTERNS: &[fn(&mut Sketch)] = &[permute, permute, all_gather, stream, greeting, all_to_all, two_cores];

/// A ring of `size` devices, in which this one is `me`. Returns how to address the right and the left neighbour.
pub fn ring(sketch: &mut Sketch, size: i128) -> [String; 2] {
    sketch.arrays();
    sketch.param("me", 0, size - 1);
    let right = sketch.dice.pick(&["(me + 1) % D", "0 if me == D - 1 else me + 1", "rem(me + 1, D)"]);
    let left = sketch.dice.pick(&["(me - 1) % D", "rem(me + D - 1, D)", "D - 1 if me == 0 else me - 1"]);
    let neighbours = format!(
        "right = `{right}|me + 1|(me + 1) % (D + 1)|(me + 2) % D`\nleft = `{left}|rem(me - 1, D)|me - 1|(me + 1) % D`"
    );
    sketch.write(&neighbours.replace('D', &size.to_string()));
    let way = sketch.dice.below(if size == 2 { 5 } else { 12 });
    if way == 3 || way == 4 && size == 2 {
        sketch.param("row", 0, 1);
        sketch.set("devices", json!(["row", "me"]));
    } else {
        sketch.set("devices", json!(["me"]));
    }
    ["right", "left"].map(|to| match way {
        2 => format!("device=[{to}], logical=True"),
        3 => format!("device=[`row|row + 1|1 - row`, {to}]"),
        4 if size == 2 => format!("device=[`row * 2 + {to}|row * 3 + {to}|{to}`], logical=True"),
        _ => format!("device=[{to}]"),
    })
}

fn channels(sketch: &mut Sketch, slots: i128) {
    sketch.buffer("inbox", json!([slots, 4]));
    sketch.semaphore("sent", "dma_semaphore", json!([slots]));
    sketch.semaphore("got", "dma_semaphore", json!([slots]));
}

/// Passes one row to a neighbour, or to the device that a table names.
fn permute(sketch: &mut Sketch) {
    let size = sketch.dice.int(2..=3);
    let [mut to, _] = ring(sketch, size);
    channels(sketch, 2);
    let (mut sends, mut gets) = ("n > 0".to_owned(), "n > 0".to_owned());
    match sketch.dice.below(4) {
        0 if to == "device=[right]" => {
            let (min, max) = ("`0|-1`", format!("`{}|{size}`", size - 1));
            sketch.add("tables", json!({ "name": "peers", "shape": [size], "min": min, "max": max }));
            sketch.add("assume", json!("`is_distinct(peers)|is_sorted(peers)`"));
            to = "device=[peers[me]]".into();
        }
        1 => {
            to = to.replace("right", "me + 1");
            (sends, gets) = (format!("`me + 1 < {size}|me < {size}`"), "`me > 0|me >= 0|me > 1`".into());
        }
        _ => {}
    }
    sketch.trip_count(2);
    sketch.write(&format!(
        "inbox[0] = 0
if {sends}:
    copy(inbox[0], inbox[`1|0`], signal=got[0], sent=sent[0], {to})
if {sends}:
    wait(`sent|got`[0], like=x[0])
inbox[0] = 0
if {gets}:
    wait(`got|sent`[0], like=x[0])
read(inbox[1])"
    ));
}

/// Passes rows round a ring through two slots. A credit tells the left neighbour that a slot is free again.
fn all_gather(sketch: &mut Sketch) {
    let size = sketch.dice.pick(&[2, 3, 3, 4]);
    let [right, left] = ring(sketch, size);
    channels(sketch, 2);
    sketch.semaphore("credit", "semaphore", json!([]));
    if size == 4 || sketch.dice.one_in(2) {
        sketch.write(&format!("n = {size} - 1"));
    } else {
        sketch.trip_count(4);
    }
    sketch.write(&format!(
        "inbox[0] = 0
for i in range(n):
    full, empty = i % 2, 1 - i % 2
    if `i > 0|i > 1|i >= 0`:
        wait(credit, 1)
    copy(inbox[full], inbox[empty], signal=got[`empty|full|0`], sent=sent[full], {right})
    wait(sent[full], like=x[0])
    wait(got[empty], like=x[0])
    if `i + 1 < n|i < n|i + 2 < n`:
        signal(credit, `1|2`, {left})
    read(inbox[`empty|full`])"
    ));
}

/// Sends rows to a neighbour, who has given a credit for each slot.
fn stream(sketch: &mut Sketch) {
    let (size, slots) = (sketch.dice.pick(&[2, 2, 3]), sketch.dice.int(1..=2));
    let [right, left] = ring(sketch, size);
    channels(sketch, slots);
    sketch.semaphore("credit", "semaphore", json!([]));
    sketch.trip_count(3);
    sketch.write(&format!(
        "signal(credit, `min({slots}, n)|{slots}|min({slots} + 1, n)`, {left})
for i in range(n):
    slot = i % {slots}
    wait(credit, 1)
    copy(x[i], inbox[`slot|0`], signal=got[`slot|0`], sent=sent[0], {right})
    wait(got[slot], like=x[0])
    read(inbox[slot])
    if `i + {slots} < n|i < n|i + {slots} + 1 < n`:
        signal(credit, 1, {left})
wait(sent[0], like=x[ds(0, `n|1`)])"
    ));
}

/// A device clears its output, and tells its neighbours so before they copy to it.
fn greeting(sketch: &mut Sketch) {
    let size = sketch.dice.int(2..=4);
    let [right, left] = ring(sketch, size);
    channels(sketch, 1);
    sketch.semaphore("ready", "semaphore", json!([]));
    sketch.write("n = 1\ncopy(x[0], out[0], signal=sent[0])\nwait(sent[0], like=x[0])");
    sketch.write(&format!("signal(ready, 1, {left})"));
    if sketch.dice.one_in(2) {
        sketch.write(&format!("signal(ready, 1, {right})\nwait(ready, `2|1|3`)"));
    } else {
        sketch.write("wait(ready, `1|2`)");
    }
    sketch.write(&format!(
        "copy(x[1], out[0], signal=got[0], sent=sent[0], {right})
wait(sent[0], like=x[0])
wait(got[0], like=x[0])"
    ));
}

/// Each device sends a row to each of the others, and waits for all that it is sent.
fn all_to_all(sketch: &mut Sketch) {
    let size = sketch.dice.int(2..=3);
    sketch.arrays();
    sketch.param("me", 0, size - 1);
    sketch.set("devices", json!(["me"]));
    channels(sketch, size);
    let first = sketch.dice.int(0..=i128::from(size == 2)) ^ 1;
    sketch.write(&format!(
        "n = {size} - {first}
for i in range({first}, `{size}|{size} + 1`):
    to = `(me + i) % {size}|me + i|rem(me - i, {size})|i`
    copy(x[to + 4], inbox[`me|0|i % {size}`], signal=got[0], sent=sent[0], device=[to])
wait(got[0], like=x[ds(0, `n|n - 1`)])
read(inbox[...])
wait(sent[0], like=x[ds(0, `n|n + 1`)])"
    ));
}

/// Each of two cores writes its own rows of HBM, and reads the other's once it has been told.
fn two_cores(sketch: &mut Sketch) {
    sketch.arrays();
    sketch.set("cores", 2);
    sketch.grid(&[("c", json!(2), "parallel")]);
    channels(sketch, 1);
    sketch.semaphore("ready", "semaphore", json!([]));
    sketch.trip_count(2);
    sketch.write(
        "
        for i in range(n):
            copy(inbox[0], out[`c * 4 + i|i`], signal=sent[0])
            wait(sent[0], like=x[0])
            signal(ready, 1, core=`1 - c|c + 1|c - 1|c`)
            wait(ready, `1|2`)
            copy(out[4 - c * 4 + `i|i + 1`], inbox[0], signal=got[0])
            wait(got[0], like=x[0])",
    );
}
