//! The keys that only the rules about fit use.

use serde_json::json;

use super::{Key, choice, list, named, plain, table};

pub fn of_the_launch() -> Vec<Key> {
    let buffer = [
        ("name", plain("string"), "What reports call it."),
        ("shape", named("sizes"), "The shape of one copy."),
        ("dtype", named("dtype"), "The default is float32."),
        ("space", choice(&["vmem", "smem", "shared"]), "The default is vmem."),
        ("copies", named("integer"), "How many there are of it."),
        ("within", named("sizes"), "Numbers for the scopes that it is in, outermost first."),
        ("optional", plain("boolean"), "The compiler may drop it."),
    ];
    vec![
        ("device", plain("string"), "A device's name, or \"any\". It turns on the rules about fit."),
        ("sparse_core", plain("boolean"), "The kernel runs on a SparseCore."),
        ("vmem_limit_bytes", named("integer"), "As in pltpu.CompilerParams."),
        ("default_vmem_limit", named("integer"), "In bytes: what a flag has made of the chip's default limit."),
        ("buffers", list(table(&["shape"], buffer)), "What a TPU keeps on the chip, besides the operands' blocks."),
    ]
}

pub fn of_a_place() -> [Key; 2] {
    [
        ("space", choice(&["hbm", "vmem", "smem", "shared"]), "Where a TPU has the array."),
        ("tiled_axes", named("integer"), "How many of its last axes are tiled; 0 if that is not known."),
    ]
}

pub fn of_a_site() -> Vec<Key> {
    let visible = [
        ("constant", plain("boolean"), "The compiler folds the offset to a constant."),
        ("at_least", named("integer"), "It surely finds that this divides the offset."),
        ("at_most", named("integer"), "It finds no greater divisor."),
        ("size", named("integer"), "The size is dynamic, and it surely finds that this divides it."),
    ];
    let sizes = list(json!({ "type": ["integer", "string", "null"] }));
    let other =
        [("shape", sizes, "With \"None\" for a dynamic size."), ("dtype", named("dtype"), "The default is float32.")];
    let own = [
        ("visible", list(table(&[], visible)), "What the TPU compiler can tell of each of the last two axes."),
        ("stores", plain("boolean"), "On a TPU: it is a store."),
        ("no_store", plain("boolean"), "The ref is annotated no_store."),
        ("other_end", table(&["shape"], other), "The other end of a DMA."),
    ];
    of_a_place().into_iter().chain(own).collect()
}
