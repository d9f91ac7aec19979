"""Makes `pltpu.emit_pipeline` trace to one equation, with its BlockSpecs, in the thread that asks for it."""

import contextlib
import functools
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from gridproof._jax import gpu_pipelines, marked_pipeline, twin_pipelines
from gridproof._jax.pipeline_forms import makes_its_own_copies
from gridproof._jax.release import has, private

_config, _lock = private("config"), threading.Lock()
#: Local to a thread, and part of the key of JAX's caches, so that such a trace is never reused to run a kernel.
_wanted = _config.make_user_context(False)
_twinning: list[bool] = []
#: Those that have an `emit_pipeline`.
MODULES = ("jax._src.pallas.mosaic.pipeline", gpu_pipelines.PUBLIC)


class _Core(NamedTuple):
    """In the place of a core axis, what JAX has already made of it."""

    total: int | None
    own: Any


@contextlib.contextmanager
def whole_pipelines(*, marked: bool = False) -> Iterator[None]:
    """With `marked`, JAX's own primitive is not used even where there is one."""
    # Outside the lock, since a watcher that waits for this import takes the lock too.
    private("pallas.mosaic.pipeline")
    with _lock:
        _install_hook()
        if gpu_pipelines.PUBLIC in sys.modules:
            gpu_pipelines.install_hook(_wanted, _is_twinning)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_wanted(True))
        if has("PipelinePrimitive"):
            stack.enter_context(_config.use_emit_pipeline_primitive(has("PipelineTakesStep") and not marked))
        yield


@contextlib.contextmanager
def twinned_pipelines(module: str) -> Iterator[None]:
    """For programs that may run, in every thread, once they have imported this one of `MODULES`."""
    with _lock:
        if module == gpu_pipelines.PUBLIC:
            gpu_pipelines.install_hook(_wanted, _is_twinning)
        else:
            _install_hook()
    _twinning.append(True)
    try:
        yield
    finally:
        _twinning.pop()


@functools.cache
def _install_hook() -> None:
    """It stays, since another thread may still need it. It changes nothing outside the two contexts above."""
    module = private("pallas.mosaic.pipeline")
    if has("PipelineTakesStep"):
        primitive = module.emit_pipeline_p
        primitive.bind = functools.partial(_bind, primitive.bind)
        resolve = module._resolve_core_info
        module._resolve_core_info = lambda axis: axis if isinstance(axis, _Core) else resolve(axis)
    if has("PipelinePrimitive"):
        module._emit_pipeline = functools.partial(_emit, module._emit_pipeline)
    else:
        _divert(module.emit_pipeline)


def _bind(bind: Callable[..., Any], *args: Any, **params: Any) -> Any:
    if not _wanted.value:
        return bind(*args, **params)
    if makes_its_own_copies(params["args_tree"].unflatten(args)):
        raise NotImplementedError("the copies of a custom `BufferedRef` show only when the pipeline is inlined")
    results = bind(*args, **params)
    # A kernel may return what the pipeline does. That must be None, as it is when the pipeline is inlined.
    return None if sys._getframe(1).f_code.co_name == "wrapped" else results


def _emit(emit: Callable[..., Any], body: Callable[..., None], **options: Any) -> Any:
    inlined = emit(body, **options)

    def pipeline(*refs: Any, scratches: Any = None, **others: Any) -> Any:
        def marked() -> None:
            with _wanted(True):
                marked_pipeline.trace(body, refs, scratches or (), options)

        def primitive() -> None:
            own = dict(options)
            core = _Core(own.pop("num_cores"), own.pop("core_id"))
            with whole_pipelines():
                whole = private("pallas.mosaic.pipeline").emit_pipeline(body, core_axis=core, **own)
                whole(*refs, scratches=scratches, **others)

        can_be_marked = all(other is None for other in others.values())
        if _wanted.value and can_be_marked:
            return marked()
        # JAX's own primitive needs no twin, and comes here only to be lowered.
        is_lowering = has("PipelinePrimitive") and _config.use_emit_pipeline_primitive.value
        if _twinning and not (_wanted.value or is_lowering) and (can_be_marked or has("PipelineTakesStep")):
            twin_pipelines.teach_the_tpu()
            as_it_runs = functools.partial(inlined, *refs, scratches=scratches, **others)
            return twin_pipelines.run(as_it_runs, marked if can_be_marked else primitive)
        return inlined(*refs, scratches=scratches, **others)

    return pipeline


def _is_twinning() -> bool:
    return bool(_twinning)


def _divert(function: Any) -> None:
    """Sends its calls through `_emit`. Callers hold the function itself, so its code is replaced and not its name."""
    original = types.FunctionType(function.__code__, function.__globals__)
    original.__kwdefaults__ = function.__kwdefaults__

    def diverted(body: Any, *, _divert_to: Any = None, **options: Any) -> Any:
        return _divert_to(body, **options)

    function.__kwdefaults__ = {**function.__kwdefaults__, "_divert_to": functools.partial(_emit, original)}
    function.__code__ = diverted.__code__
