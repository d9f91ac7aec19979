//! The keys that only format 2 has.

use serde_json::{Value, json};

use super::{Key, choice, list, named, one_or_more, operand_keys, output_keys, plain, semantics, table};

fn contents() -> Key {
    ("contents", one_or_more(plain("string")), "garbage, zeros, given, a table's name, or a lambda of the indices.")
}

fn matters() -> Key {
    ("matters", one_or_more(plain("string")), "A lambda of the indices: which elements of an output the caller uses.")
}

fn of_any_operand() -> [Key; 2] {
    [
        ("ref", plain("string"), "In a program: the entry of `refs` that the body sees in its place."),
        ("unchecked", plain("string"), "In a program: why its index map is not known."),
    ]
}

pub fn of_an_operand() -> Vec<Key> {
    of_any_operand().into_iter().chain([contents(), matters()]).collect()
}

fn refs() -> Value {
    let (flag, text) = (|| plain("boolean"), || plain("string"));
    let keys = [
        ("name", text(), "What the body calls it."),
        ("label", text(), "What reports call it."),
        ("shape", named("sizes"), "Its shape."),
        ("dtype", named("dtype"), "The default is float32."),
        ("kind", choice(&["data", "accumulator", "semaphore", "dma_semaphore", "barrier"]), "The default is data."),
        ("space", choice(&["global", "vmem", "smem", "tmem", "registers"]), "Where it lives."),
        ("owner", choice(&["device", "core", "cluster", "block", "thread"]), "Who shares one copy of it."),
        contents(),
        ("output", flag(), "It is a result."),
        ("kept", flag(), "The caller reads that result. The default is true."),
        matters(),
        ("alias", text(), "The ref that is the same memory."),
        ("persistent", flag(), "It exists before the kernel starts, as the barrier semaphore does."),
        ("tiling", named("sizes"), "The tiles that it was allocated with."),
        ("swizzle", named("integer"), "In bytes."),
        ("arrivals", named("integer"), "As in plgpu.Barrier."),
        ("orders_tensor_core", flag(), "As in plgpu.Barrier."),
        ("collective_axes", one_or_more(text()), "As in plgpu.ClusterBarrier."),
        ("named", flag(), "The barrier is one of the hardware's own, as in bar.sync."),
    ];
    list(table(&["name"], keys))
}

fn pipelines() -> Value {
    let operands = |more: Vec<Key>| {
        let own = [
            ("of", plain("string"), "The view that it takes blocks of."),
            ("keeps_contents", plain("boolean"), "A block that is taken again has what was last written to it."),
            (
                "indirect",
                named("integer"),
                "How many rows a pl.Indirect block has. The map's last argument is the row.",
            ),
        ];
        list(table(&["of"], operand_keys().into_iter().chain(of_any_operand()).chain(own).chain(more)))
    };
    let keys = [
        ("name", plain("string"), "What the body's `pipeline(...)` calls it."),
        ("grid", named("sizes"), "Its sizes."),
        ("dimension_semantics", list(semantics()), "Cores share out the parallel axes."),
        ("repeated_on", one_or_more(plain("string")), "The launch's axes along which they are not shared out."),
        ("offsets", named("sizes"), "If the grid is only this core's share: where that starts."),
        ("inlined", plain("boolean"), "It only describes the blocks of copies that other statements make."),
        ("borrows", plain("boolean"), "Its buffers are refs that the kernel has allocated itself."),
        ("inputs", operands(vec![]), "Inputs, with their BlockSpecs."),
        ("outputs", operands(output_keys()), "Outputs, with their BlockSpecs."),
    ];
    list(table(&["name"], keys))
}

pub fn of_the_file() -> Vec<Key> {
    let condition = [
        ("test", json!({ "type": ["string", "integer"] }), "Leave it out if it is not known."),
        ("reason", plain("string"), "What to report if it might rule a fault out."),
    ];
    let waiver =
        [("source", named("source"), "The line."), ("allow", one_or_more(named("rules")), "What to waive there.")];
    vec![
        ("body", one_or_more(plain("string")), "In a program: its statements, one on each line."),
        ("refs", refs(), "In a program: memory other than plain operands."),
        ("pipelines", pipelines(), "In a program: the grids and blocks of pltpu.emit_pipeline."),
        (
            "lines",
            list(named("source")),
            "In a program: where statements came from. One that ends in @0 has the first.",
        ),
        ("allow_at", list(table(&["source"], waiver)), "In a program: waivers for the findings at one line."),
        ("launched_if", list(table(&["reason"], condition)), "In a program: conditions around the launch."),
        ("cores", named("integer"), "In a program: how many TPU cores share out the parallel axes."),
        ("devices", one_or_more(plain("string")), "In a program: the parameters that are this device's coordinates."),
        ("per_device", one_or_more(plain("string")), "In a program: the tables that differ between devices."),
        ("entry_barrier", plain("boolean"), "In a program: devices await each other at entry. The default is true."),
        ("core_axes", one_or_more(plain("string")), "In a program: the grid's axes whose indices are cores."),
    ]
}

/// That each format has none of the other's keys.
pub fn kept_apart() -> Value {
    let none_of = |keys: Vec<&str>| json!({ "propertyNames": { "not": { "enum": keys } } });
    json!({
        "if": { "required": ["format"], "properties": { "format": { "const": 2 } } },
        "then": none_of(vec!["accesses", "copies", "barriers", "pipeline", "does", "buffers"]),
        "else": none_of(of_the_file().into_iter().map(|key| key.0).collect()),
    })
}
