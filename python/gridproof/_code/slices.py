"""Backward slices of a body: which statements something uses, and which refs' contents can matter."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from gridproof._code.refs import Ref
from gridproof._code.statements import Code, Statement, pieces, terms
from gridproof._code.transcript import Pipeline
from gridproof._terms.term import Term, Variable, walk


class Slices:
    def __init__(self, body: list[Statement]) -> None:
        self._parents: dict[Statement, Statement | None] = {}
        #: The statements that assign each variable or store to each ref, with the value if it is an assignment's.
        self._definitions: dict[Variable, list[tuple[Statement, Code | None]]] = defaultdict(list)
        self._index(body, None)

    def _index(self, block: list[Statement], parent: Statement | None) -> None:
        for statement in block:
            self._parents[statement] = parent
            for target, value in zip(statement.targets, statement.values or itertools.repeat(None), strict=False):
                self._definitions[target].append((statement, value))
            if statement.into:
                self._definitions[statement.into].append((statement, None))
            for operand in statement.operands if isinstance(statement, Pipeline) else ():
                self._definitions[operand.block].append((statement, operand.of))
            if statement.body is not None:
                self._index([*statement.body, *statement.otherwise], statement)

    def kept(self) -> tuple[set[Statement], set[Variable]]:
        """The statements that have an effect or feed one, and the variables that they use."""
        return self.behind((), [statement for statement in self._parents if not statement.pure])

    def in_order(self, statements: set[Statement]) -> list[Statement]:
        return [statement for statement in self._parents if statement in statements]

    def behind(self, code: Code, statements: list[Statement]) -> tuple[set[Statement], set[Variable]]:
        """All that `code` and `statements` need in order to run. What a ref holds is not followed back."""
        found, used, seen, pending = set[Statement](), set[Variable](), set[Term](), [code]
        statements = list(statements)
        while statements or pending:
            if statements:
                if (statement := statements.pop()) not in found:
                    found.add(statement)
                    pending.append(statement.code)
                    statements += filter(None, [self._parents[statement]])
                continue
            for variable in _variables(pending.pop(), seen):
                if variable not in used and not isinstance(variable, Ref):
                    used.add(variable)
                    for statement, value in self._definitions.get(variable, ()):
                        statements.append(statement)
                        pending.append(value or ())
        return found, used

    def steering_refs(self, kept: set[Statement], maps: Code, results: Sequence[Ref]) -> set[Ref]:
        """The refs whose integers can reach an index, a guard, a bound, a mask or one of `results`.

        A `select` may choose by bulk data, and a value that is not followed may be made from any. So behind those,
        only loads of scalars count.
        """
        steering = [s.code if s.steering is None else s.steering for s in kept]
        roots: tuple[Code, ...] = tuple(piece for piece in pieces((maps, *steering)) if not isinstance(piece, Ref))
        refs, forgotten = self._sources((*roots, *results), kept, scalars_only=False)
        return refs | self._sources((*forgotten, *(s.selector for s in kept)), kept, scalars_only=True)[0]

    def _sources(self, code: Code, kept: set[Statement], *, scalars_only: bool) -> tuple[set[Ref], list[Code]]:
        used, seen, pending, forgotten = set[Variable](), set[Term](), [code], list[Code]()
        while pending:
            for variable in _variables(pending.pop(), seen):
                if variable in used:
                    continue
                used.add(variable)
                for statement, value in self._definitions.get(variable, ()):
                    in_bulk = not statement.pure and any(target.shape for target in statement.targets)
                    if statement in kept and not (scalars_only and in_bulk):
                        (forgotten if statement.forgets and not scalars_only else pending).append(
                            value or statement.flows
                        )
        return {variable for variable in used if isinstance(variable, Ref)}, forgotten


def _variables(code: Code, seen: set[Term]) -> list[Variable]:
    """Terms in `seen` are skipped, and the others are added to it."""
    new = list(walk(terms(code), skip=seen))
    seen.update(new)
    return [each for each in (*pieces(code), *(term.leaf for term in new)) if isinstance(each, Variable)]
