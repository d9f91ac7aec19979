"""Carries a repair to the grid or the index maps over to the call that has them."""

import ast
import builtins
from collections.abc import Sequence

from gridproof._keys import Keys
from gridproof._source.edits import Edit, NotPlain, Place, elements, kernel_of, require, the, uses
from gridproof._source.file import Function, called

_AXIS_QUERIES = ("program_id", "num_programs")
_LAUNCHES = ("pallas_call", "emit_pipeline", "emit_pipeline_warp_specialized")
_LIBRARIES = ("jax", "numpy", "math", "functools")
_ARITHMETIC = (ast.BinOp, ast.Name, ast.Constant, ast.Load, ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)


def between(program: Keys, before: Keys, after: Keys) -> list[Edit]:
    old, new = ([*keys.get("inputs", ()), *keys.get("outputs", ())] for keys in (before, after))
    require(all(a.get(key) == b.get(key) for a, b in zip(old, new, strict=True) for key in ("shape", "block_shape")))
    names, moved = before.get("grid_names", []), after.get("grid_names", [])
    require(sorted(names) == sorted(moved) and len(names) == len(before.get("grid", ())))
    order = [names.index(name) for name in moved]
    maps, edits = _maps(old, len(names)), list[Edit]()
    require(maps)
    place, first = next(iter(maps.values()))
    scope = place.scope(first)
    require(all(own.path == place.path and own.scope(function) is scope for own, function in maps.values()))
    # Another launch might share them.
    launch = the(each for each in ast.walk(scope) if isinstance(each, ast.Call) and called(each) in _LAUNCHES)
    if names != moved:
        require("pipeline" not in before and launch.args)
        kernel, functions = kernel_of(program)[1], [function for _, function in maps.values()]
        require(launch.args[0] is kernel or uses(launch.args[0], getattr(kernel, "name", "")))
        others = (each for each in ast.walk(scope) if isinstance(each, Function) and each not in (scope, *functions))
        require(not any(_is_a_map(place, each) for each in others))
        for _, function in maps.values():
            require(len(uses(scope, getattr(function, "name", ""))) <= len(old))
            edits += _permuted(place, function.args.args[: len(order)], order)
        edits += _renumbered(program, order)
    for key, text in (("grid", _size), ("dimension_semantics", _semantics)):
        if after.get(key) != before.get(key) or (key == "grid" and names != moved):
            written = elements(_option(place, scope, key))
            require(len(written) == len(order))
            for axis, (node, origin) in enumerate(zip(written, order, strict=True)):
                if after[key][axis] == before[key][origin]:
                    edits.append(place.replace(node, place.file.segment(written[origin])))
                else:
                    edits.append(place.replace(node, text(place, written[origin], before, origin, after[key][axis])))
    results = {n: _results(place, maps[n][1], names, old[n], new[n]) for n in maps}
    # Operands that share a map need the same change to it.
    require(all(results[a] == results[b] for a in maps for b in maps if maps[a][1] is maps[b][1]))
    require(all(n in maps or old[n] == new[n] for n in range(len(old))))
    return edits + [edit for own in results.values() for edit in own]


def _maps(operands: Sequence[Keys], rank: int) -> dict[int, tuple[Place, Function]]:
    """The function of each operand that has one, by the operand's position."""
    found = {}
    for position, operand in enumerate(operands):
        place = Place(operand.get("source"))
        beside = [n for n, each in enumerate(operands) if each.get("source") == operand["source"]]
        functions = [each for each in place.file.functions_at(place.line) if _is_a_map(place, each)]
        if functions or "index_map" in operand:
            under = {each: {getattr(node, "arg", None) for node in place.file.around(each)} for each in functions}
            require(len(functions) == 1 or all(keys & {"in_specs", "out_specs"} for keys in under.values()))
            functions.sort(key=lambda each: "out_specs" in under[each])
            function = functions[beside.index(position)] if len(functions) == len(beside) else the(functions)
            require(len(function.args.args) - len(function.args.defaults) >= rank and not function.args.posonlyargs)
            found[position] = place, function
    return found


def _is_a_map(place: Place, function: Function) -> bool:
    mentions = uses(place.scope(function), function.name) if isinstance(function, ast.FunctionDef) else [function]
    holders = [next(n for n in place.file.around(each) if not isinstance(n, ast.keyword)) for each in mentions]
    return bool(holders) and all(called(holder) == "BlockSpec" for holder in holders)


def _option(place: Place, scope: ast.AST, key: str) -> ast.expr:
    """The value of the scope's only argument of this name, through a variable that serves nothing else."""
    value = the(each.value for each in ast.walk(scope) if isinstance(each, ast.keyword) and each.arg == key)
    if not isinstance(value, ast.Name):
        return value
    assignment = next(place.file.around(the(each for each in uses(scope, value.id) if each is not value)))
    if not isinstance(assignment, ast.Assign):
        raise NotPlain
    return assignment.value


def _permuted(place: Place, nodes: Sequence[ast.arg], order: Sequence[int]) -> list[Edit]:
    return [place.replace(node, place.file.segment(nodes[origin])) for node, origin in zip(nodes, order, strict=True)]


def _size(place: Place, node: ast.expr, launch: Keys, axis: int, size: object) -> str:
    if isinstance(node, ast.Constant) and isinstance(size, int):
        return str(size)
    operands = [*launch.get("inputs", ()), *launch.get("outputs", ())]
    pairs = [pair for each in operands for pair in zip(each["shape"], each.get("block_shape", ()), strict=False)]
    tails = [(n // k, -(-n // k)) for n, k in pairs if isinstance(n, int) and isinstance(k, int) and k]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv) and (launch["grid"][axis], size) in tails:
        return f"{place.pallas()}.cdiv({place.file.segment(node.left)}, {place.file.segment(node.right)})"
    raise NotPlain


def _semantics(place: Place, node: ast.expr, _launch: Keys, _axis: int, wanted: str) -> str:
    written = place.file.segment(node)
    require(wanted == "arbitrary" and isinstance(node, ast.Constant | ast.Attribute) and "parallel" in written.lower())
    return written.replace("parallel", "arbitrary").replace("PARALLEL", "ARBITRARY")


def _results(place: Place, function: Function, names: Sequence[str], old: Keys, new: Keys) -> list[Edit]:
    before, after = (_entries(keys, names) for keys in (old, new))
    if before == after and old.get("let") == new.get("let"):
        return []
    if not isinstance(function, ast.Lambda) or old.get("let") or new.get("let"):
        raise NotPlain
    written, own = elements(function.body), dict(zip(names, (arg.arg for arg in function.args.args), strict=False))
    require(len(written) == len(before) == len(after))

    def text(entry: str) -> str:
        if entry in before:
            return place.file.segment(written[before.index(entry)])
        tree = ast.parse(entry, mode="eval").body
        for node in ast.walk(tree):
            require(isinstance(node, _ARITHMETIC))
            if isinstance(node, ast.Constant) and node.value not in (0, 1):
                # It may stand for a size, and so hold for this call's shapes alone.
                grid = elements(_option(place, place.scope(function), "grid"))
                require(all(isinstance(size, ast.Constant) for size in grid))
            if isinstance(node, ast.Name):
                require(node.id in own)
                node.id = own[node.id]
        return ast.unparse(tree)

    return [place.replace(node, text(b)) for node, a, b in zip(written, before, after, strict=True) if a != b]


def _entries(operand: Keys, names: Sequence[str]) -> list[str]:
    if "index_map" not in operand:
        return ["0"] * len(operand["shape"])
    function = ast.parse(operand["index_map"], mode="eval").body
    if not isinstance(function, ast.Lambda) or {arg.arg for arg in function.args.args} != set(names):
        raise NotPlain
    return [ast.unparse(entry) for entry in elements(function.body)]


def _renumbered(program: Keys, order: Sequence[int]) -> list[Edit]:
    place, kernel = kernel_of(program)
    require(not getattr(kernel, "decorator_list", ()))
    _require_no_unseen_code(place, kernel)
    for node in ast.walk(place.file.tree):
        if any(getattr(node, field, None) in _AXIS_QUERIES for field in ("attr", "id", "name")):
            parent, *outer = place.file.around(node)
            is_here = kernel in outer and getattr(parent, "func", None) is node
            require(is_here or (kernel not in outer and any(_is_only_launched(place, each) for each in outer)))
    edits = []
    for call in (each for each in ast.walk(kernel) if isinstance(each, ast.Call) and called(each) in _AXIS_QUERIES):
        axis = the([*call.args, *(keyword.value for keyword in call.keywords)])
        require(ast.unparse(axis) in map(str, order))
        edits.append(place.replace(axis, str(order.index(int(ast.unparse(axis))))))
    require(not edits or len(uses(place.file.tree, getattr(kernel, "name", ""))) <= 1)
    return edits


def _is_only_launched(place: Place, function: ast.AST) -> bool:
    """Whether it is another kernel, which this one cannot be calling."""
    mentions = uses(place.file.tree, function.name) if isinstance(function, ast.FunctionDef) else []
    return bool(mentions) and all(called(next(place.file.around(each))) == "pallas_call" for each in mentions)


def _require_no_unseen_code(place: Place, kernel: Function) -> None:
    """It might ask for an axis."""
    nodes = list(ast.walk(place.file.tree))
    defined = [each for each in nodes if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    defined = [each for each in defined if kernel not in (each, *place.file.around(each))]
    imported = {
        (alias.asname or alias.name).split(".")[0]: (getattr(each, "module", None) or alias.name).split(".")[0]
        for each in nodes
        if isinstance(each, ast.Import | ast.ImportFrom)
        for alias in each.names
    }
    visible = {*imported, *dir(builtins), *(getattr(each, "name", None) for each in nodes)}
    reached: list[ast.AST] = [kernel]
    for function in reached:
        for node in ast.walk(function):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                require(node.func.id in visible)
            if isinstance(node, ast.Name):
                require(imported.get(node.id, "jax") in _LIBRARIES)
                reached += [each for each in defined if each.name == node.id and each not in reached]
