"""Prints terms in the language of programs."""

from collections import Counter
from collections.abc import Callable, Iterable

from gridproof._terms.build import COMPARISONS, FALSE, TRUE, wrap
from gridproof._terms.term import Table, Term, Variable, walk

_LEVELS = [["if"], ["or"], ["and"], ["not"], list(COMPARISONS), ["|"], ["^"], ["&"], ["<<", ">>"], ["+", "-"]]
_LEVELS += [["*", "//", "%"], ["neg", "~"], ["atom"]]
_BINDS = {op: level for level, ops in enumerate(_LEVELS) for op in ops}
_CAN_OVERFLOW = frozenset({"+", "-", "*", "//", "div", "<<", "neg", "abs"})
_INT32_ONLY = frozenset({"udiv", "urem", "shift_right_logical", "multiple_of"})
_WIDEST, _WIDEST_REPEATED, _LONGEST, _MOST_NODES_IN_A_SIZE = 100, 12, 1 << 16, 200

#: The text of a table or variable, given that of the indices.
LeafText = Callable[[Table | Variable, list[str]], str]
#: Given a term and its text: a name that now stands for it, if it can have one.
NameOf = Callable[[Term, str], str | None]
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
    """Prints int32 terms. It offers `name_of` each part that is long or shared, and uses the name that it gets."""

    def __init__(self, roots: Iterable[Term], leaf_text: LeafText, name_of: NameOf) -> None:
        self._leaf_text, self._name_of = leaf_text, name_of
        self._printed: dict[Term, _Printed] = {}
        roots = list(roots)
        self._uses = Counter(arg for term in walk(roots, into_sizes=False) for arg in term.args)
        self._uses.update(root for root in roots if root in self._uses)

    def __call__(self, root: Term) -> str:
        for term in self.unprinted(root):
            if term.op == "size":
                self._printed[term] = _size_as_int32(term, self._leaf_text)
                continue
            text, binds = _format(term, [self._printed[arg] for arg in term.args], self._leaf_text)
            if term.value is not None and term.value != wrap(term.value):
                text = str(wrap(term.value))
            uses = self._uses[term] if term.args else 0
            if (
                uses
                and len(text) > (_WIDEST if uses == 1 else _WIDEST_REPEATED)
                and (name := self._name_of(term, text))
            ):
                text, binds = name, _BINDS["atom"]
            if len(text) > _LONGEST:
                raise OverflowError("an expression is too long to write out")
            self._printed[term] = text, binds
        return self._printed[root][0]

    def unprinted(self, root: Term) -> list[Term]:
        """Each after its arguments."""
        return [] if root in self._printed else list(walk([root], skip=self._printed, into_sizes=False))

    def forget(self, terms: Iterable[Term]) -> None:
        for term in terms:
            del self._printed[term]


def fits_a_size(root: Term) -> bool:
    """Whether `exact_text` can print it: sizes and assumptions have no `let`, and fewer functions."""
    nodes: dict[Term, int] = {}
    for term in walk([root]):
        if term.op in _INT32_ONLY or isinstance(term.leaf, Variable) or getattr(term.leaf, "wide", False):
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
