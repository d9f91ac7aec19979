"""Prints statements as the lines of a `body`.

A part of an expression that is long or shared gets an assignment. That goes in the outermost block where all its
variables have their values, just before the statement that needs it, so that later blocks can use it too.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from gridproof._arrays.array import LANES
from gridproof._code.statements import Code, Lambda, Leave, Shape, Statement, While, pieces
from gridproof._code.transcript import Pipeline
from gridproof._jax.names import fresh
from gridproof._jax.source import Line
from gridproof._spec import operands
from gridproof._spec.document import Document, Keys, without_defaults
from gridproof._terms import build
from gridproof._terms.term import Term, Variable
from gridproof._terms.text import Printer


@dataclass
class _Level:
    """A block that is open."""

    lines: list[str] = field(default_factory=list)
    #: The terms that mean nothing once it ends.
    terms: list[Term] = field(default_factory=list)


class BodyWriter:
    def __init__(self, document: Document, kept: set[Statement], used: set[Variable], roots: Iterable[Term]) -> None:
        self.pipelines: list[Keys] = []
        #: The number of each line of Python that a statement came from.
        self.lines: dict[Line, int] = {}
        self._document, self._naming, self._kept, self._used = document, document.naming, kept, used
        self._printer = Printer(roots, document.leaf_text, self._assign_part)
        self._levels: list[_Level] = []
        #: The position in `_levels` where each variable and term has its value.
        self._homes: dict[Term | Variable, int] = {}
        self._use_lanes: set[Term] = set()

    def block(self, statements: list[Statement], varying: Iterable[Variable] = ()) -> list[str]:
        """`varying` are the counters and carries of the loop whose body it is."""
        depth, before = len(self._levels), {variable: self._homes.get(variable, 0) for variable in varying}
        self._homes |= dict.fromkeys(before, depth)
        self._levels.append(level := _Level())
        for statement in statements:
            if statement in self._kept:
                # Printing it may add assignments, which come first.
                lines = self._statement(statement)
                level.lines += lines
        self._levels.pop()
        self._printer.forget(level.terms)
        self._homes.update(before.items())
        return level.lines or ["pass"]

    def _statement(self, statement: Statement) -> list[str]:
        if isinstance(statement, Leave):
            return [f"if not ({self._text(statement.code)}): break"]
        if statement.body is not None:
            return self._compound(statement, statement.body)
        if statement.values:
            pairs = [pair for pair in zip(statement.targets, statement.values, strict=True) if pair[0] in self._used]
            targets, text = [target for target, _ in pairs], ", ".join(self._text(value) for _, value in pairs)
        elif statement.alone is not None and self._used.isdisjoint(statement.targets):
            targets, text = [], self._text(statement.alone)
        else:
            targets, text = statement.targets, self._text(statement.code)
        for target in targets:
            self._homes.setdefault(target, len(self._levels) - 1)
        names = ", ".join(self._naming[target] for target in targets)
        return [self._marked(f"{names} = {text}" if targets else text, statement)]

    def _compound(self, statement: Statement, block: list[Statement]) -> list[str]:
        header = self._pipeline(statement) if isinstance(statement, Pipeline) else self._text(statement.code)
        if statement.targets or isinstance(statement, Pipeline):
            header = f"for {', '.join(self._naming[counter] for counter in statement.targets)} in {header}"
        body = self.block(block, [*statement.targets, *statement.carries])
        if isinstance(statement, While):
            # A test that needs no statement before it goes in the header.
            first = re.fullmatch(r"if not \((.*)\): break", body[0])
            header, body = (f"while {first[1]}", body[1:] or ["pass"]) if first else ("while True", body)
        lines = [self._marked(f"{header}:", statement), *_indented(body)]
        if any(each in self._kept for each in statement.otherwise):
            lines += ["else:", *_indented(self.block(statement.otherwise))]
        return lines

    def _pipeline(self, pipeline: Pipeline) -> str:
        def sizes(terms: Iterable[Term]) -> list[int | str]:
            return [self._term(term) if term.value is None else term.value for term in terms]

        entry: Keys = {
            "name": self._naming.numbered("pipeline"),
            "grid": sizes(pipeline.grid),
            "inlined": pipeline.inlined,
            "borrows": pipeline.borrows,
            "inputs": [],
            "outputs": [],
        }
        if any(pipeline.parallel):
            entry["dimension_semantics"] = ["parallel" if each else "arbitrary" for each in pipeline.parallel]
            entry["repeated_on"] = [self._naming[axis] for axis in self._document.grid if axis not in pipeline.sharers]
        if any(offset is not build.ZERO for offset in pipeline.offsets):
            entry["offsets"] = sizes(pipeline.offsets)
        for operand in (each for each in pipeline.operands if not operands.is_empty(each)):
            section = entry["outputs" if operand.output else "inputs"]
            name = fresh(operand.name, [each["name"] for each in section], " #")
            own = {"name": name, "of": self._text(operand.of), "ref": self._naming[operand.block]}
            section.append(operands.keys(self._document, operand, [self._naming[c] for c in pipeline.targets], own))
        self.pipelines.append(without_defaults(entry))
        return f"pipeline({entry['name']})"

    def _marked(self, text: str, statement: Statement) -> str:
        return f"{text} @{self.lines.setdefault(statement.line, len(self.lines))}" if statement.line else text

    def _text(self, code: Code) -> str:
        found = []
        for piece in pieces(code):
            if isinstance(piece, Term):
                found.append(self._term(piece))
            elif isinstance(piece, Shape):
                found.append(f"[{', '.join(map(str, self._document.shape(piece.sizes)))}]")
            elif isinstance(piece, Lambda):
                found.append(self._document.lambda_of(piece.rank, list(map(self._term, piece.results))))
            else:
                found.append(piece if isinstance(piece, str) else self._naming[piece])
        return "".join(found)

    def _term(self, root: Term) -> str:
        for term in self._printer.unprinted(root):
            parts = () if term.op == "size" else term.args
            leaf = self._homes.get(term.leaf, 0) if isinstance(term.leaf, Variable) else 0
            self._homes[term] = home = max([leaf, *(self._homes[part] for part in parts)])
            self._levels[home].terms.append(term)
            if term.leaf in LANES or not self._use_lanes.isdisjoint(parts):
                self._use_lanes.add(term)
        return self._printer(root)

    def _assign_part(self, term: Term, text: str) -> str | None:
        if term in self._use_lanes:
            return None
        self._levels[self._homes[term]].lines.append(f"{(name := self._naming.numbered('x'))} = {text}")
        return name


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
