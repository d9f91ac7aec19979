"""Prints terms in the spec language."""

from collections import Counter
from collections.abc import Callable, Iterable

from gridproof._terms.build import COMPARISONS, FALSE, TRUE, wrap
from gridproof._terms.term import Table, Term, Variable, walk

_LEVELS = [["if"], ["or"], ["and"], ["not"], list(COMPARISONS), ["|"], ["^"], ["&"], ["<<", ">>"], ["+", "-"]]
_LEVELS += [["*", "//", "%"], ["neg", "~"], ["atom"]]
_BINDS = {op: level for level, ops in enumerate(_LEVELS) for op in ops}
_CAN_OVERFLOW = frozenset({"+", "-", "*", "//", "div", "<<", "neg", "abs"})
_INT32_ONLY = frozenset({"udiv", "urem", "shift_right_logical", "multiple_of"})
_WIDEST, _WIDEST_REPEATED, _MOST_NODES_IN_A_SIZE = 100, 12, 200

#: The text of a table or variable, given that of the indices.
LeafText = Callable[[Table | Variable, list[str]], str]
_Printed = tuple[str, int]


def _format(term: Term, args: list[_Printed], leaf_text: LeafText) -> _Printed:
    def arg(at: int, level: str, tighter: int = 0) -> str:
        text, binds = args[at]
        return text if binds >= _BINDS[level] + tighter else f"({text})"

    op, atom = term.op, _BINDS["atom"]
    if isinstance(term.leaf, int):
        return str(bool(term.leaf) if term.boolean else term.leaf), atom if term.leaf >= 0 else _BINDS["neg"]
    if term.leaf is not None:
        return leaf_text(term.leaf, [text for text, _ in args]), atom
    if op == "size":
        return args[0]
    if op == "if" and term.args[2] is FALSE:
        return f"{arg(0, 'and')} and {arg(1, 'and')}", _BINDS["and"]
    if op == "if" and term.args[1] is TRUE:
        return f"{arg(0, 'or')} or {arg(2, 'or')}", _BINDS["or"]
    if op == "if":
        return f"{arg(1, op, 1)} if {arg(0, op, 1)} else {arg(2, op)}", _BINDS[op]
    if op in ("not", "neg", "~"):
        return {"not": "not ", "neg": "-", "~": "~"}[op] + arg(0, op, 1), _BINDS[op]
    if op in _BINDS:
        return f"{arg(0, op, op in COMPARISONS)} {op} {arg(1, op, 1)}", _BINDS[op]
    return f"{op}({', '.join(text for text, _ in args)})", atom


def _size_as_int32(size: Term, leaf_text: LeafText) -> _Printed:
    text = exact_text(size, leaf_text)
    return f"exact({text})" if size.args[0].args else text, _BINDS["atom"]


class Printer:
    """Prints the int32 terms of one operand or site, with `let` names for those that are shared or long."""

    def __init__(self, roots: Iterable[Term], leaf_text: LeafText, let_name: Callable[[int], str]) -> None:
        self.lets: list[str] = []
        self._printed: dict[Term, _Printed] = {}
        roots = list(roots)
        sizes = {term.args[0] for term in walk(roots) if term.op == "size" and term.args[0].args}
        self._printed |= dict.fromkeys(sizes, ("", 0))
        order = list(walk(roots, skip=sizes))
        uses = Counter([*roots, *(arg for term in order for arg in term.args)])
        inner = {arg for term in order for arg in term.args}
        for term in order:
            text, binds = _format(term, [self._printed[arg] for arg in term.args], leaf_text)
            if term.op == "size":
                text, binds = _size_as_int32(term, leaf_text)
            elif term.value is not None and term.value != wrap(term.value):
                text = str(wrap(term.value))
            if term.args and term in inner and len(text) > (_WIDEST if uses[term] == 1 else _WIDEST_REPEATED):
                name = let_name(len(self.lets))
                self.lets.append(f"{name} = {text}")
                text, binds = name, _BINDS["atom"]
            self._printed[term] = text, binds

    def __call__(self, term: Term) -> str:
        return self._printed[term][0]


def fits_a_size(root: Term) -> bool:
    """Whether `exact_text` can print it: sizes and assumptions have no `let`, and fewer functions."""
    nodes: dict[Term, int] = {}
    for term in walk([root]):
        if term.op in _INT32_ONLY or isinstance(term.leaf, Variable):
            return False
        nodes[term] = 1 + sum(nodes[arg] for arg in term.args)
    return nodes[root] <= _MOST_NODES_IN_A_SIZE


def exact_text(root: Term, leaf_text: LeafText) -> str:
    """For sizes and assumptions, where nothing wraps unless it is cast."""

    def show(term: Term, wrapping: bool) -> _Printed:
        args = [show(arg, wrapping and term.op != "size") for arg in term.args]
        if term.op in ("<<", ">>") and term.args[1].value not in range(32):
            # An exact shift by an int32 could have billions of digits. Past 31, every count gives the same.
            count = args[1][0]
            args[1] = f"(({count}) % 33 if 0 <= ({count}) < 32 else 32)", _BINDS["atom"]
        printed = _format(term, args, leaf_text)
        safe_division = term.op in ("//", "div") and (term.args[1].value or 0) > 0
        if wrapping and term.op in _CAN_OVERFLOW and not safe_division:
            return f"int32({printed[0]})", _BINDS["atom"]
        return printed

    return show(root, True)[0]
