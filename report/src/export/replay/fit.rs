//! Replays of the refusals about fit that JAX's own lowering makes. Those of the TPU compiler need that compiler.

use indoc::formatdoc;

use super::Finding;
use super::lowering::{array, block_shape, indexers, lower};
use gridproof::reference::blocks::Layout;
use gridproof::reference::tuple;
use gridproof::reference::view::View;
use gridproof::spec::{Block, Subject, Target, TpuMemory};

/// A kernel whose one input is in this memory, and whose body is these lines.
fn kernel(body: &str, input: &str, memory: TpuMemory) -> String {
    let space = match memory {
        TpuMemory::Vmem => "pltpu.VMEM",
        TpuMemory::Smem => "pltpu.SMEM",
        TpuMemory::Hbm | TpuMemory::Shared => "pl.ANY",
    };
    let call = formatdoc! {"

        def kernel(ref, out):
        {}


        small = jax.ShapeDtypeStruct((8, 128), jnp.float32)
        call = pl.pallas_call(kernel, small, grid=(1,), in_specs=[pl.BlockSpec(memory_space={space})])
    ", textwrap::indent(body, "    ")};
    call + &lower(Target::Tpu, input)
}

/// A load, a store or a DMA.
pub fn site(finding: &Finding) -> Option<String> {
    let Subject::Site(n) = finding.subject else { return None };
    let (site, mut eval) = (&finding.spec.sites[n], finding.eval());
    let (view, placed) = (View::new(&mut eval, site), site.fit.placed.as_ref()?);
    let mut path = indexers(finding, &view, "pl.program_id(0)");
    let last = if site.transfer().is_some() { String::new() } else { path.pop().unwrap_or("[...]".into()) };
    let part = path.iter().fold("ref".to_owned(), |part, indexer| format!("{part}.at{indexer}")) + &last;
    let body = match (&placed.other, site.transfer()) {
        (_, None) if site.fit.stores => format!("{part} = jnp.zeros({}, ref.dtype)", tuple(&view.shape)),
        (_, None) => format!("out[...] = jnp.full(out.shape, {part}.astype(out.dtype).sum())"),
        (other, Some(_)) => {
            let sizes = other.iter().flat_map(|other| other.1.iter().enumerate());
            let sizes =
                sizes.map(|(axis, size)| size.map(|it| eval.value(it)).or(view.shape.get(axis).copied()).unwrap_or(1));
            let shape = if other.is_some() { tuple(sizes) } else { tuple(&view.shape) };
            let dtype = other.as_ref().map_or(site.dtype, |other| other.0).name;
            formatdoc! {"
                def copy(other):
                    pltpu.sync_copy({part}, other)
                    # JAX drops a scope that has no effect outside itself.
                    out[...] = jnp.zeros(out.shape)

                pl.run_scoped(copy, pltpu.VMEM({shape}, jnp.dtype({dtype:?})))"
            }
        }
    };
    Some(kernel(&body, &array(view.array.clone(), site.dtype), placed.memory))
}

/// The first block of a pipeline's operand.
pub fn pipeline(finding: &Finding) -> String {
    let layout = Layout::new(finding.world, finding.subject);
    let starts = layout
        .operand
        .dims
        .iter()
        .map(|dim| if matches!(dim.block, Block::Bounded { .. }) { "pl.ds(i, 1)" } else { "i" });
    let body = formatdoc! {"
        def step(block):
            out[...] = jnp.zeros(out.shape)

        spec = pl.BlockSpec({}, lambda i: {})
        pltpu.emit_pipeline(step, grid=(2,), in_specs=[spec])(ref)", block_shape(&layout), tuple(starts)
    };
    kernel(&body, &array(layout.dims.iter().map(|dim| dim.extent), layout.operand.dtype), TpuMemory::Hbm)
}
