"""Makes `pltpu.emit_pipeline` trace to one equation, with its BlockSpecs, in the thread that asks for it."""

import contextlib
import functools
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from gridproof._jax import gpu_pipelines, marked_pipeline
from gridproof._jax.pipeline_forms import makes_its_own_copies
from gridproof._jax.release import has, private

_config, _lock = private("config"), threading.Lock()
#: Local to a thread, and part of the key of JAX's caches, so that such a trace is never reused to run a kernel.
_wanted = _config.make_user_context(False)


@contextlib.contextmanager
def whole_pipelines(*, marked: bool = False) -> Iterator[None]:
    """With `marked`, JAX's own primitive is not used even where there is one."""
    with _lock:
        _install_hook()
        if gpu_pipelines.PUBLIC in sys.modules:
            gpu_pipelines.install_hook(_wanted)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_wanted(True))
        if has("PipelinePrimitive"):
            stack.enter_context(_config.use_emit_pipeline_primitive(has("PipelineTakesStep") and not marked))
        yield


@functools.cache
def _install_hook() -> None:
    """It stays, since another thread may still need it. It changes nothing outside `whole_pipelines`."""
    module = private("pallas.mosaic.pipeline")
    if has("PipelineTakesStep"):
        primitive = module.emit_pipeline_p
        primitive.bind = functools.partial(_bind, primitive.bind)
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
        if not _wanted.value or any(other is not None for other in others.values()):
            return inlined(*refs, scratches=scratches, **others)
        return marked_pipeline.trace(body, refs, scratches or (), options)

    return pipeline


def _divert(function: Any) -> None:
    """Sends its calls through `_emit`. Callers hold the function itself, so its code is replaced and not its name."""
    original = types.FunctionType(function.__code__, function.__globals__)
    original.__kwdefaults__ = function.__kwdefaults__

    def diverted(body: Any, *, _divert_to: Any = None, **options: Any) -> Any:
        return _divert_to(body, **options)

    function.__kwdefaults__ = {**function.__kwdefaults__, "_divert_to": functools.partial(_emit, original)}
    function.__code__ = diverted.__code__
