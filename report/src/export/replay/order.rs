//! Replays of the rules about order. The failing run is written out with its loops unrolled, and JAX's interpreter
//! judges it for itself.

use indoc::formatdoc;
use itertools::Itertools;
use num_integer::Integer;

use super::LARGEST_ARRAY;
use gridproof::reference::order::{Act, CounterKind, Post, Rerun};
use gridproof::spec::{RuleId, Target};

/// Runs `call`, and fails if JAX raises, reports a fault or hangs. A thread that hangs cannot be stopped in any other way.
const WATCH: &str = r#"

def watched():
    try:
        jax.block_until_ready(call())
        jax.effects_barrier()
    except Exception as error:
        print(f"Error: {error}")


said, idle = io.StringIO(), 0
with contextlib.redirect_stdout(said):
    thread, deadline = threading.Thread(target=watched, daemon=True), time.monotonic() + 60
    thread.start()
    while thread.is_alive() and idle < 4 and time.monotonic() < deadline:
        before = time.process_time()
        thread.join(0.5)
        idle = idle + 1 if time.process_time() - before < 0.01 else 0
fault = said.getvalue() + ("The kernel hangs." if thread.is_alive() and idle else "")
print(fault or "JAX shows no fault within a minute, under the one schedule that it tried.", file=sys.stderr, flush=True)
os._exit(bool(fault))
"#;

pub fn script(rule: RuleId, target: Target, rerun: &Rerun) -> Option<String> {
    let kernel = if target == Target::Tpu { on_a_tpu(rule, rerun)? } else { on_a_gpu(rule, rerun)? };
    Some(kernel + WATCH)
}

/// The lines of a kernel in which `me` is the device or the thread. `spell` is given each act with a number of its own.
fn body(rerun: &Rerun, mut spell: impl FnMut(usize, Act) -> Option<String>) -> Option<String> {
    let mut text = String::new();
    for (thread, acts) in rerun.threads.iter().enumerate().filter(|(_, acts)| !acts.is_empty()) {
        text += &format!("\n    @pl.when(me == {thread})\n    def _():\n");
        for &(act, line) in acts {
            let comment = line.map(|line| format!("  # line {line}")).unwrap_or_default();
            text += &format!("        {}{comment}\n", spell(thread, act)?);
        }
    }
    Some(text)
}

fn touch(writes: bool, zeros: &str) -> String {
    if writes { format!("contested[...] = {zeros}") } else { "kept[me] = contested[...]".into() }
}

fn on_a_tpu(rule: RuleId, rerun: &Rerun) -> Option<String> {
    let is_of_bytes =
        |post: &Post| matches!(rerun.counters[post.counter], CounterKind::Semaphore { of_bytes: true, .. });
    let amounts = rerun.threads.iter().flatten().flat_map(|(act, _)| match *act {
        Act::Copy { done, .. } => done,
        Act::Wait(post) => Some(post).filter(is_of_bytes),
        _ => None,
    });
    let amounts = amounts.map(|post| post.amount).collect_vec();
    let unit = amounts.iter().fold(0, |unit: i128, amount| unit.gcd(amount)).max(1);
    let (most, total) =
        (amounts.iter().max().map_or(1, |most| (most / unit).max(1)), amounts.iter().sum::<i128>() / unit + 1);
    let mut used = 0;
    let lines = body(rerun, |me, act| {
        Some(match act {
            Act::Touch { writes } => touch(writes, "source[...]").replace("kept[me]", "kept[...]"),
            Act::Copy { done: Some(Post { amount: 0, .. }), .. } | Act::Wait(Post { amount: 0, .. }) => "pass".into(),
            Act::Copy { writes, done: Some(done), sent } => {
                let size = done.amount / unit;
                used += size;
                let part = |name: &str| format!("{name}.at[pl.ds(0, {size})]");
                let source = part(if writes == Some(false) { "contested" } else { "source" });
                let target = if writes == Some(true) {
                    part("contested")
                } else {
                    format!("spare.at[pl.ds({}, {size})]", used - size)
                };
                match sent {
                    None if done.thread == me => {
                        format!("pltpu.make_async_copy({source}, {target}, dma.at[{}]).start()", done.counter)
                    }
                    None => return None,
                    Some(sent) => format!(
                        "pltpu.make_async_remote_copy({source}, {target}, dma.at[{}], dma.at[{}], device_id=({},)).start()",
                        sent.counter, done.counter, done.thread
                    ),
                }
            }
            Act::Wait(post) if is_of_bytes(&post) => {
                let like = format!("source.at[pl.ds(0, {})]", post.amount / unit);
                format!("pltpu.make_async_copy({like}, {like}, dma.at[{}]).wait()", post.counter)
            }
            Act::Wait(post) => format!("pl.semaphore_wait(regular.at[{}], {})", post.counter, post.amount),
            Act::Supply(post) if !is_of_bytes(&post) => {
                format!(
                    "pl.semaphore_signal(regular.at[{}], {}, device_id=({},))",
                    post.counter, post.amount, post.thread
                )
            }
            _ => return None,
        })
    })?;
    // A copy that nobody awaits is run only by the first mode, and a wait that is met too soon shows only in the second.
    let mode = if rule == RuleId::Unawaited { "eager" } else { "on_wait" };
    let (devices, counters, detects) = (rerun.threads.len(), rerun.counters.len().max(1), rule == RuleId::BufferRace);
    let detects = if detects { "True" } else { "False" };
    (total <= LARGEST_ARRAY).then(|| {
        formatdoc! {r#"
            jax.config.update("jax_num_cpu_devices", {devices})


            # Each element stands for {unit} bytes. Only the two accesses at fault use `contested`.
            def kernel(kept, source, contested, spare, dma, regular):
                me = lax.axis_index("device")
            {lines}

            buffers = [pltpu.VMEM((size,), jnp.int32) for size in ({most}, {most}, {total})]
            semaphores = [pltpu.SemaphoreType.DMA(({counters},)), pltpu.SemaphoreType.REGULAR(({counters},))]
            params = pltpu.InterpretParams(dma_execution_mode="{mode}", detect_races={detects}, vector_clock_size=1024)
            out = jax.ShapeDtypeStruct(({most},), jnp.int32)
            on_one = pl.pallas_call(kernel, out, scratch_shapes=buffers + semaphores, interpret=params)
            mesh = jax.make_mesh(({devices},), ("device",), axis_types=(jax.sharding.AxisType.Auto,))
            on_all = jax.shard_map(on_one, mesh=mesh, in_specs=(), out_specs=jax.P("device"), check_vma=False)
            call = jax.jit(on_all).lower().compile()
        "#}
    })
}

fn on_a_gpu(rule: RuleId, rerun: &Rerun) -> Option<String> {
    let mut used = 0;
    let lines = body(rerun, |_, act| {
        Some(match act {
            Act::Touch { writes } => touch(writes, "jnp.zeros(128)"),
            Act::Copy { writes, done, .. } => {
                used += 1;
                let smem = if writes.is_some() { "contested".into() } else { format!("spare.at[{used}]") };
                match done {
                    Some(done) => format!("plgpu.copy_gmem_to_smem(source, {smem}, barriers[{}])", done.counter),
                    None => format!("plgpu.copy_smem_to_gmem({smem}, stored.at[{used}], commit_group=False)"),
                }
            }
            Act::Supply(post) => format!("plgpu.barrier_arrive(barriers[{}])", post.counter),
            Act::Wait(post) => format!("plgpu.barrier_wait(barriers[{}])", post.counter),
            Act::Commit => "plgpu.commit_smem_to_gmem_group()".into(),
            Act::WaitForStores { leaving, read_only } => {
                format!(
                    "plgpu.wait_smem_to_gmem({leaving}, wait_read_only={})",
                    if read_only { "True" } else { "False" }
                )
            }
            Act::Fence => "plgpu.commit_smem()".into(),
        })
    })?;
    let stores = rerun.threads.iter().flatten().any(|(act, _)| matches!(act, Act::Copy { done: None, .. }));
    let arrivals =
        rerun.counters.iter().map(|kind| if let CounterKind::Barrier { arrivals, .. } = kind { *arrivals } else { 1 });
    let (arrivals, threads, rows) = (arrivals.format(", "), rerun.threads.len(), used + 1);
    // The interpreter runs a load at once, so it cannot see one that is left in flight.
    (rule != RuleId::Unawaited || stores).then(|| {
        formatdoc! {r#"

            # Only the two accesses at fault use `contested`.
            def kernel(source, kept, stored, contested, spare, *barriers):
                me = lax.axis_index("thread")
            {lines}

            outputs = [jax.ShapeDtypeStruct((rows, 128), jnp.float32) for rows in ({threads}, {rows})]
            scratch = [plgpu.SMEM((128,), jnp.float32), plgpu.SMEM(({rows}, 128), jnp.float32)]
            scratch += [plgpu.Barrier(num_arrivals=count) for count in [{arrivals}]]
            with plgpu.force_gpu_interpret_mode(plgpu.InterpretGPUParams(detect_races=True)):
                run = plgpu.kernel(kernel, out_type=outputs, scratch_types=scratch, num_threads={threads}, thread_name="thread")
                call = jax.jit(lambda: run(jnp.zeros(128))).lower().compile()
        "#}
    })
}
