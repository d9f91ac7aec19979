"""Carries a repair to a statement over to the kernel's function."""

import ast
import textwrap

from gridproof._keys import Keys
from gridproof._source import loops
from gridproof._source.edits import Edit, NotPlain, Place, elements, kernel_of, require, the, uses
from gridproof._source.file import Function, called, is_set


def of_step(program: Keys, step: Keys) -> list[Edit]:
    carry = {"from the end": _from_the_end, "wrap": _wrap, "mask": _mask, "guard": _guard}[step["kind"]]
    return carry(program, step, Place(step["source"]))


def _is_on(node: ast.Subscript, ref: str) -> bool:
    return ast.unparse(node.value) in (ref, f"{ref}.at")


def _index(node: ast.Subscript, axis: int) -> ast.expr | None:
    """None if the axis is taken whole."""
    items = elements(node.slice)
    if any(ast.unparse(item) in ("...", "None") for item in items[: axis + 1]):
        require(ast.unparse(items[-1]) == "..." and len(items) <= axis + 1)
        return None
    return items[axis] if axis < len(items) else None


def _from_the_end(_: Keys, step: Keys, place: Place) -> list[Edit]:
    ref, axis, back = step["ref"], step["axis"], step["back"]
    indices = [_index(node, axis) for node in place.file.on_line(place.line, ast.Subscript) if _is_on(node, ref)]
    starts = [
        each.args[0] if isinstance(each, ast.Call) and each.args and called(each) == "ds" else each
        for each in indices
        if each
    ]
    require(wrong := [each for each in starts if ast.unparse(each) == f"-{back}"])
    return [place.replace(each, f"{ref}.shape[{axis}] - {back}") for each in wrong]


def _wrap(program: Keys, step: Keys, _: Place) -> list[Edit]:
    (place, kernel), edits = kernel_of(program), []
    for name in uses(kernel, step["ref"]):
        parent, outer, *_rest = place.file.around(name)
        if isinstance(parent, ast.Attribute) and parent.attr in ("shape", "dtype"):
            continue
        node = outer if isinstance(parent, ast.Attribute) else parent
        # A ref that is handed on may be indexed anywhere.
        if not isinstance(node, ast.Subscript) or not _is_on(node, step["ref"]):
            raise NotPlain
        index = _index(node, step["axis"])
        if index is None or isinstance(index, ast.Slice) or called(index) == "ds":
            continue
        require(all(map(_may_be_a_number, _values(kernel, index))))
        if ast.unparse(index) not in map(str, range(step["slots"])):
            edits.append(place.replace(index, f"{place.operand(index)} % {step['slots']}"))
    require(edits)
    return edits


def _values(scope: ast.AST, name: ast.expr) -> list[ast.expr]:
    made = (each for each in ast.walk(scope) if isinstance(each, ast.Assign))
    return [each.value for each in made if ast.unparse(each.targets[0]) == ast.unparse(name)]


def _may_be_a_number(value: ast.expr) -> bool:
    return isinstance(value, ast.Name | ast.BinOp | ast.Constant) or called(value) in ("program_id", "rem")


def _mask(_: Keys, step: Keys, place: Place) -> list[Edit]:
    calls = [each for each in place.file.on_line(place.line, ast.Call) if each.args]
    call, view = the(
        (each, each.args[0])
        for each in calls
        if called(each) == ("load" if step["loads"] else "store")
        and isinstance(each.args[0], ast.Subscript)
        and _is_on(each.args[0], step["ref"])
    )
    index = the(elements(view.slice))
    require(isinstance(index, ast.Name | ast.BinOp) and not call.keywords and step["axis"] == 0)
    if isinstance(index, ast.Name):
        # A name may stand for a slice or a tuple, which cannot be compared.
        value = the(_values(place.scope(call), index))
        require(isinstance(value, ast.BinOp) or called(value) == "arange")
    mask = f", mask={place.file.segment(index)} < {step['ref']}.shape[0]" + (", other=0" if step["loads"] else "")
    end = place.file.span(call)[0] + len(place.file.segment(call)[:-1].rstrip().removesuffix(",").encode())
    require("#" not in place.file.segment(call))
    return [Edit(place.path, end, end, mask, place.file.text)]


def _guard(program: Keys, step: Keys, place: Place) -> list[Edit]:
    statement, pallas, distance = the(place.file.on_line(place.line, ast.Expr)), place.pallas(), step["distance"]
    functions = [each for each in place.file.around(statement) if isinstance(each, Function)]
    require(called(statement.value) == "start" and functions)
    # Each function on the way must run where it stands, or else the statement serves other callers too.
    outer = next((each for each in functions if not _condition(each)), None)
    if outer is None:
        raise NotPlain
    if step["counter"] is None:
        require(
            outer is kernel_of(program)[1] and not program.get("core_axes") and "batch" not in program["grid_names"]
        )
        axis = len(program["grid"]) - 1
        counter, stop = f"{pallas}.program_id({axis})", f"{pallas}.num_programs({axis})"
    elif (loop := loops.of_body(place.file, outer)) and loop.is_plain:
        counter = loop.counter
        stop = place.file.segment(loop.stop) if isinstance(loop.stop, ast.BinOp) else place.operand(loop.stop)
        # Inside the loop, these names must mean what they do at its head.
        inner = [
            each
            for each in ast.walk(outer)
            if isinstance(each, ast.arg) or (isinstance(each, ast.Name) and is_set(each))
        ]
        bound = [getattr(each, "id", None) or getattr(each, "arg", None) for each in inner]
        require(bound.count(counter) == 1 and not any(uses(loop.stop, name) for name in bound if name))
    else:
        raise NotPlain
    test = f"{counter} >= {distance}" if step["below"] else f"{counter} + {distance} < {stop}"
    present = _condition(functions[0])
    always = f"{counter} >= 0" if step["below"] else f"{counter} < {stop}"
    if present and functions[0].body == [statement] and place.file.segment(present) == always:
        return [place.replace(present, test)]
    indent = place.file.lines[statement.lineno - 1][: statement.col_offset].decode()
    require(indent.isspace() and place.file.lines[(statement.end_lineno or 0) - 1].count(b";") == 0)
    unit = "\t" if "\t" in indent else " " * (statement.col_offset - functions[0].col_offset)
    indented = textwrap.indent(indent + place.file.segment(statement), unit)
    return [place.replace(statement, f"@{pallas}.when({test})\n{indent}def _():\n{indented}")]


def _condition(function: Function) -> ast.expr | None:
    marks = getattr(function, "decorator_list", ())
    return next((mark.args[0] for mark in marks if called(mark) == "when" and mark.args), None)
