//! Shows garbage in JAX's TPU interpreter, which fills all memory with NaN before it is stored to.

use super::LARGEST_ARRAY;
use gridproof::reference::execute::{Cause, Source, Spot};
use gridproof::reference::tuple;

const INTERPRET: &str = "interpret=pltpu.InterpretParams(uninitialized_memory=\"nan\")";

/// `None` for any other cause.
pub fn nan(cause: &Cause) -> Option<String> {
    let source = match cause {
        Cause::Garbage { trail, .. } => Some(trail.source),
        Cause::Unstored { .. } => None,
        _ => return None,
    };
    let (shape, faulty) = scaled(cause.spot());
    let mut script = format!("shape, faulty = {}, np.s_[{faulty}]\n", tuple(&shape));
    script += "at_fault = np.zeros(shape, bool)\nat_fault[faulty] = True\n\n\n";
    script += &match source {
        None => format!(
            "def kernel(stored, out):\n    # The other elements keep what the buffer held.\n    \
             out[...] = jnp.where(stored[...] != 0, 1.0, out[...])\n\n\n\
             call = pl.pallas_call(kernel, jax.ShapeDtypeStruct(shape, \"float32\"), {INTERPRET})\n\
             result = call(jnp.int32(~at_fault))\n"
        ),
        Some(source) => garbage(source),
    };
    Some(script + "assert not np.isnan(result).any(), f\"NaN at {np.argwhere(np.isnan(result))[0]} and after\"\n")
}

fn garbage(source: Source) -> String {
    let (read, why) = match source {
        Source::Fresh => ("scratch[...].sum()", "Nothing has been stored to the scratch."),
        Source::Taken => ("out[...].sum()", "Nothing has been stored to the output's block."),
        Source::Padding(_) => ("short[...].sum()", "The block has 8 rows, and its array has 7."),
        Source::MaskedOff => {
            ("jnp.where(False, short[0, 0], scratch[0, 0])", "A lane that is masked off keeps old memory.")
        }
    };
    format!(
        "def kernel(reached, short, out, scratch):\n    # {why}\n    garbage = {read}\n    \
         out[...] = jnp.where(reached[...] != 0, 0 * garbage, 1.0)\n\n\n\
         call = pl.pallas_call(\n    kernel,\n    jax.ShapeDtypeStruct(shape, \"float32\"),\n    grid=(1,),\n    \
         in_specs=[pl.BlockSpec(), pl.BlockSpec((8, 128), lambda i: (i, 0))],\n    \
         scratch_shapes=[pltpu.VMEM((8, 128), jnp.float32)],\n    {INTERPRET},\n)\n\
         result = call(jnp.int32(at_fault), jnp.ones((7, 128)))\n"
    )
}

/// The output's shape and the slices at fault. Of one that is too large, only a corner of those is taken.
fn scaled(spot: Option<&Spot>) -> (Vec<i128>, String) {
    let fits = |spot: &&Spot| {
        spot.shape.iter().try_fold(1, |all: i128, &size| all.checked_mul(size)).is_some_and(|all| all <= LARGEST_ARRAY)
    };
    match spot.filter(|spot| !spot.shape.is_empty()).filter(fits) {
        Some(spot) => (spot.shape.clone(), spot.slices().trim_matches(['[', ']']).to_owned()),
        None => (vec![8, 128], "...".into()),
    }
}
