//! A JSON Schema for specs, with which an editor completes and explains their keys.

mod fit;
mod program;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use gridproof::spec::{Activity, Dtype, RuleId};

/// A key, what it may hold, and what it means.
type Key = (&'static str, Value, &'static str);

fn named(definition: &str) -> Value {
    json!({ "allOf": [{ "$ref": format!("#/definitions/{definition}") }] })
}

fn plain(kind: &str) -> Value {
    json!({ "type": kind })
}

fn list(item: Value) -> Value {
    json!({ "type": "array", "items": item })
}

fn one_or_more(item: Value) -> Value {
    json!({ "anyOf": [list(item.clone()), item] })
}

/// The reader also takes Pallas's spellings, such as `pltpu.PARALLEL`.
fn choice(words: &[&str]) -> Value {
    json!({ "type": "string", "anyOf": [{ "enum": words }, { "pattern": "[.A-Z]" }] })
}

fn table(required: &[&str], keys: impl IntoIterator<Item = Key>) -> Value {
    let properties = keys.into_iter().map(|(key, mut schema, meaning)| {
        schema["description"] = meaning.into();
        (key.to_owned(), schema)
    });
    let properties: Map<_, _> = properties.collect();
    json!({ "type": "object", "required": required, "additionalProperties": false, "properties": properties })
}

fn label() -> Vec<Key> {
    vec![
        ("name", plain("string"), "What reports call it."),
        ("allow", one_or_more(named("rules")), "Rules, or families of rules, to waive."),
        ("source", named("source"), "The code that findings point at."),
    ]
}

fn array() -> Vec<Key> {
    let own =
        [("shape", named("sizes"), "The whole array's shape."), ("dtype", named("dtype"), "The default is float32.")];
    [label(), own.into()].concat()
}

fn lets() -> Key {
    ("let", one_or_more(plain("string")), "Named sub-expressions, in order, as in \"row = i // 4\".")
}

fn semantics() -> Value {
    choice(&["parallel", "arbitrary", "sequential", "core_parallel", "subcore_parallel"])
}

fn operand(more: impl IntoIterator<Item = Key>) -> Value {
    list(table(
        &["shape"],
        operand_keys().into_iter().chain(more).chain(program::of_an_operand()).chain(fit::of_a_place()),
    ))
}

fn operand_keys() -> Vec<Key> {
    let block = json!({ "type": ["integer", "string", "null"], "examples": ["None", "Element(8)", "BoundedSlice(8)"] });
    let own = [
        ("block_shape", list(block), "For each dimension: a size, \"None\", \"Element(n)\" or \"BoundedSlice(n)\"."),
        ("index_map", plain("string"), "As in Pallas: \"lambda i, j: (i, j)\"."),
        lets(),
        ("memory_space", choice(&["vmem", "smem", "any", "hbm", "gmem", "semaphore"]), "Where its blocks live."),
        ("buffers", named("integer"), "The buffer count of pl.Buffered."),
        ("lookahead", plain("boolean"), "As in pl.Buffered."),
        ("resident", plain("boolean"), "XLA may keep the array in VMEM, outside the kernel's limit."),
        ("tiling", named("sizes"), "In a pipeline: the tile that a BoundedSlice is rounded up to."),
    ];
    array().into_iter().chain(own).collect()
}

fn output_keys() -> Vec<Key> {
    let flag = || plain("boolean");
    vec![
        ("aliased", flag(), "It is in input_output_aliases, which waives revisit and coverage."),
        ("revisit", choice(&["any", "immediate"]), "\"any\" is RevisitMode.ANY, which waives revisit."),
        ("injective", flag(), "No two steps may share a block, even in a row."),
        ("stores_checked", flag(), "The body's stores are listed with `writes`, and are judged for races instead."),
    ]
}

fn site(more: impl IntoIterator<Item = Key>) -> Value {
    let own = [
        ("index", plain("string"), "Integers, slices and ds(start, size), as in \"[ds(t * 128, 128), :]\"."),
        ("loops", one_or_more(plain("string")), "Outermost first, as in \"t in range(4)\"."),
        ("when", json!({ "type": ["string", "boolean", "integer"] }), "It runs only if this holds."),
        lets(),
    ];
    list(table(&["shape"], array().into_iter().chain(own).chain(more)))
}

fn note(text: Key, more: impl IntoIterator<Item = Key>) -> Value {
    let (required, rule) = (["rule", text.0], ("rule", named("rule"), "The rule that it counts under."));
    list(table(&required, label().into_iter().chain([rule, text]).chain(more)))
}

fn lists() -> Vec<Key> {
    let (flag, text) = (|| plain("boolean"), || plain("string"));
    let tables = [
        ("name", text(), "What expressions call it."),
        ("shape", named("sizes"), "It may be left out if there are values."),
        ("min", named("integer"), "No entry is less."),
        ("max", named("integer"), "No entry is greater."),
        ("values", json!({ "type": ["array", "integer", "string"] }), "A known table, nested or flat."),
        ("inexact", text(), "Why the real table may be narrower than stated."),
        ("computed", one_or_more(text()), "How it follows from earlier tables, and then the parts of its lambda."),
    ];
    let store =
        [("writes", text(), "The output that it stores to, on a GPU."), ("atomic", flag(), "The store is atomic.")];
    let store = [store.into(), fit::of_a_site()].concat();
    let staged = ("staged", named("sizes"), "It is the shared-memory side of a TMA copy, with these tiles or none.");
    let ordered = ("orders_tensor_core", flag(), "The barrier orders the tensor core.");
    let copy = [
        ("collective_axes", one_or_more(text()), "The cluster axes that share the copy."),
        ("partitioned_axis", named("integer"), "The axis to split, counted after integer indices."),
        ("direction", choice(&["load", "store", "prefetch"]), "The default is load."),
        ("tiling", named("sizes"), "Tile sizes for the slice's last axes."),
        ("swizzle", named("integer"), "In bytes: 32, 64 or 128."),
        ("smem_shape", named("sizes"), "The shape of the shared-memory side."),
        ("spaces", list(choice(&["gmem", "smem", "tmem", "regs"])), "The source's and the destination's memory."),
        ("oob_mode", choice(&["zeros", "undefined", "promise_in_bounds"]), "What a load past the end gives."),
        ("reduction", flag(), "It is a reducing store."),
        ordered.clone(),
    ];
    let barrier = [
        ("num_arrivals", named("integer"), "As in plgpu.Barrier."),
        ("mma", flag(), "It is given to a tcgen05 operation."),
        ordered,
    ];
    let accumulator = ("accumulator", flag(), "It stores to a WGMMA accumulator.");
    let kinds = [
        ("optional", flag(), "It is listed as undecided, and counts only if its rule is required."),
        ("internal", flag(), "gridproof itself failed here."),
    ];
    vec![
        ("tables", list(table(&["name"], tables)), "The int32 arrays that index maps read."),
        ("inputs", operand([]), "Inputs, with their BlockSpecs."),
        ("outputs", operand(output_keys()), "Outputs, with their BlockSpecs."),
        ("accesses", site(store.clone().into_iter().chain([accumulator, staged])), "Loads and stores in the body."),
        ("copies", site(store.into_iter().chain(copy)), "DMAs and TMA copies."),
        ("barriers", site(barrier), "Operations on a Mosaic GPU barrier array."),
        ("values", list(table(&["shape"], array())), "The arrays that a Triton kernel computes."),
        ("unchecked", note(("reason", text(), "Why not."), kinds), "Parts that were not analysed. Each is unknown."),
        ("rejected", note(("message", text(), "JAX's error."), []), "Parts that JAX refused. Each is refuted."),
    ]
}

/// The text of `docs/spec.schema.json`.
pub fn text() -> String {
    let (integer, text) = (|| named("integer"), || plain("string"));
    let range =
        table(&["min", "max"], [("min", integer(), "The least value."), ("max", integer(), "The greatest value.")]);
    let activities = Activity::WORDS.iter().map(|(word, _)| *word).collect_vec();
    let own = [
        ("target", choice(&["tpu", "mosaic_gpu", "triton"]), "The default is tpu."),
        ("jax", text(), "The JAX release, as in \"0.11.2\". \"0.11\" means the newest of that line."),
        ("grid", named("sizes"), "Its last axis runs fastest."),
        ("grid_names", list(text()), "Names for the grid's axes, for accesses, copies and barriers."),
        ("dimension_semantics", list(semantics()), "One for each grid axis."),
        ("pipeline", plain("boolean"), "The grid is that of a pltpu.emit_pipeline."),
        ("vmapped", integer(), "On Triton: how many of the grid's first axes vmap added."),
        ("may_not_run", text(), "Why the kernel may never be launched. A fault at run time is then unknown."),
        (
            "concrete",
            json!({ "type": "object", "additionalProperties": text() }),
            "For the report: arguments whose values were built into this spec.",
        ),
        ("does", one_or_more(choice(&activities)), "For the report: what the kernel does that no rule examines."),
        ("cluster", named("sizes"), "The cluster's sizes, for mosaic_gpu."),
        ("cluster_names", list(text()), "Names for the cluster's axes."),
        ("lowering", choice(&["warpgroup", "lane"]), "Which Mosaic GPU lowering is used."),
        ("num_threads", integer(), "Warpgroups in a block."),
        ("smem_bytes", integer(), "Shared memory in use."),
        ("tmem_columns", integer(), "Tensor memory in use."),
        ("assume", one_or_more(text()), "Facts about parameters and tables, as in \"N % 128 == 0\"."),
        (
            "params",
            json!({ "type": "object", "additionalProperties": { "anyOf": [integer(), range] } }),
            "Values, or inclusive ranges.",
        ),
        ("format", json!({ "enum": [1, 2] }), "1 for a spec, which is the default, and 2 for a program."),
        ("$schema", text(), "Where an editor finds this schema."),
    ];
    let source = [("file", text(), "Its path."), ("line", plain("integer"), "From 1."), ("text", text(), "That line.")];
    let mut schema = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": "gridproof spec" });
    let kernel = table(
        &[],
        label().into_iter().chain(own).chain(fit::of_the_launch()).chain(lists()).chain(program::of_the_file()),
    );
    schema["allOf"] = json!([program::kept_apart()]);
    kernel.as_object().into_iter().flatten().for_each(|(key, value)| schema[key] = value.clone());
    schema["definitions"] = json!({
        "integer": { "type": ["integer", "string"] },
        "sizes": list(integer()),
        "rule": { "enum": RuleId::names().collect_vec() },
        "rules": { "enum": RuleId::words().collect_vec() },
        "dtype": choice(&Dtype::all().map(|dtype| dtype.name).chain(["bool_"]).collect_vec()),
        "source": table(&["file", "line"], source),
    });
    format!("{schema:#}\n")
}
