"""Runs the function of an `inline_mgpu` on stand-in values, and reads the MLIR that it emits."""

import importlib
import re
from typing import Any, NamedTuple

from gridproof._jax.release import private


class Argument(NamedTuple):
    position: int


Operand = int | Argument


class Plain(NamedTuple):
    """A statement of one word, such as `fence('smem')`."""

    function: str
    word: str


class Barrier(NamedTuple):
    #: None if it is computed.
    number: Operand | None
    #: How many CUDA threads it is for. None for the whole block.
    lanes: int | None
    waits: bool
    predicate: Operand | None = None


Instruction = Plain | Barrier

#: By a pattern of the PTX, or of the operation as MLIR prints it.
_PLAIN = {
    r"fence\.proxy\.async(\.shared::\w+|::generic\.[\w.:]+)?;": Plain("fence", "smem"),
    r"nvvm\.fence\.proxy .*async(\.shared)?>.*": Plain("fence", "smem"),
    r"tcgen05\.wait::ld\.sync\.aligned;|nvvm\.tcgen05\.wait.*load.*": Plain("fence", "tmem_loads"),
    r"tcgen05\.wait::st\.sync\.aligned;|nvvm\.tcgen05\.wait.*store.*": Plain("fence", "tmem_stores"),
    r"cp\.async\.commit_group;|nvvm\.cp\.async\.commit\.group.*": Plain("commit", "loads"),
}
_BARRIER = re.compile(r"(?:@\$(\d+) )?bar(?:rier)?(?:\.cta)?\.(sync|arrive)(?:\.aligned)? (\$?\d+)(?:, ?(\$?\d+))?;")
#: These only compute, or exchange values between the lanes of a warp.
_PURE = re.compile(
    r"(arith|math)\..*|vector\.(broadcast|bitcast|extract.*|insert.*|from_elements|to_elements|shuffle|splat)"
    r"|llvm\.(mlir\.\w+|bitcast|extract\w+|insert\w+|shufflevector|trunc|[sz]ext)"
    r"|gpu\.(thread_id|block_dim)|nvvm\.(shfl\.sync|bar\.warp\.sync|read\.ptx\.sreg\..*)"
)


def instructions(eqn: Any, capability: str) -> list[Instruction] | None:
    """All that it does besides computing. None if any of that is not recognised."""
    ir = private("lib.mlir").ir
    try:
        with private("interpreters.mlir").make_ir_context(), ir.Location.unknown():
            module = ir.Module.create()
            # JAX's own functions ask the module which GPU it is for.
            for part, number in zip(("major", "minor"), capability.split("."), strict=True):
                attribute = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), int(number))
                module.operation.attributes[f"mosaic_gpu.arch_{part}"] = attribute
            found = [_read(op.operation, module.body) for op in _run(eqn, module.body)]
    except Exception:  # It is the user's code, and it may need a real launch.
        return None
    return [each for each in found if each]


def _run(eqn: Any, block: Any) -> list[Any]:
    """The block gets an argument for each of the equation's."""
    ir, mgpu = private("lib.mlir").ir, importlib.import_module("jax.experimental.mosaic.gpu")
    with ir.InsertionPoint(block):
        values = []
        for atom, layout in zip(eqn.invars, eqn.params["flat_arg_types"], strict=True):
            value = block.add_argument(mgpu.utils.dtype_to_ir_type(atom.aval.dtype), ir.Location.unknown())
            own = layout.to_mgpu() if atom.aval.shape else None
            signed = mgpu.utils.is_signed(atom.aval.dtype)
            values.append(mgpu.FragmentedArray.splat(value, atom.aval.shape, own, is_signed=signed))
        eqn.params["mgpu_fn"](None, *eqn.params["pytree_args"].unflatten(values))
    return list(block.operations)


def _operand(value: Any, block: Any) -> Operand | None:
    for position, argument in enumerate(block.arguments):
        if argument == value:
            return Argument(position)
    maker = value.owner.operation
    return int(maker.attributes["value"].value) if maker.name == "arith.constant" else None


def _read(op: Any, block: Any) -> Instruction | None:
    is_ptx = op.name == "llvm.inline_asm"
    if _PURE.fullmatch(op.name) or (is_ptx and len(op.results) and "has_side_effects" not in op.attributes):
        return None
    text = " ".join((op.attributes["asm_string"].value if is_ptx else str(op)).split())
    if plain := next((plain for pattern, plain in _PLAIN.items() if re.fullmatch(pattern, text)), None):
        return plain
    operands = [_operand(value, block) for value in op.operands]
    if op.name == "gpu.barrier":
        return Barrier(0, None, waits=True)
    if op.name in ("nvvm.barrier", "nvvm.barrier.arrive") and len(operands) == 2 and not len(op.results):
        return _barrier(*operands, waits=op.name == "nvvm.barrier")
    if match := _BARRIER.fullmatch(text):
        number, lanes = (word and (operands[int(word[1:])] if "$" in word else int(word)) for word in match.group(3, 4))
        predicate = operands[int(match[1])] if match[1] else 1
        if predicate is not None and (match[4] or (number == 0 and match[2] == "sync")):
            whole = Barrier(0, None, waits=True)
            barrier = _barrier(number, lanes, waits=match[2] == "sync") if match[4] else whole
            return barrier._replace(predicate=predicate if match[1] else None)
    raise NotImplementedError(text)


def _barrier(number: Any, lanes: Any, *, waits: bool) -> Barrier:
    if not isinstance(lanes, int):
        raise NotImplementedError("a barrier whose size is not a constant")
    return Barrier(number, lanes, waits)
