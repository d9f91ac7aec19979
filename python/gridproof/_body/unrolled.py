"""Turns the sites of a loop that Python unrolled back into one site with a loop.

That gives one check, and one finding, in place of hundreds. A pattern is guessed from two sites, and stands for
a site only if putting in that site's number gives back its very terms, so nothing is lost or added.
"""

import dataclasses
from collections.abc import Sequence

from gridproof._body.record import Gather, Item, Site
from gridproof._body.scope import Loop, Ranged
from gridproof._body.views import Span
from gridproof._terms import build
from gridproof._terms.term import Term, Variable

_SHORTEST_RUN, _DEEPEST = 4, 100


class _Different(Exception):
    pass


def rolled_up(sites: list[Site]) -> list[Site]:
    groups: dict[object, list[Site]] = {}
    for site in sites:
        groups.setdefault(_frame(site), []).append(site)
    resolve = build.Substitution()
    return [site for group in groups.values() for site in _roll(group, resolve)]


def _frame(site: Site) -> object:
    """Everything about a site but `_parts`."""
    chain = tuple(tuple(item[1:] if isinstance(item, Span) else type(item) for item in each) for each in site.chain)
    scope = tuple(frame if isinstance(frame, Loop) else None for frame in site.scope)
    keys = tuple((key, tuple(value) if isinstance(value, list) else value) for key, value in site.keys.items())
    return site.section, site.name, site.shape, site.line, site.dtype, site.writes, site.trivial, chain, scope, keys


def _parts(site: Site) -> list[Term]:
    starts = [item if isinstance(item, Term) else item[0] for indexer in site.chain for item in indexer]
    return starts + [frame for frame in site.scope if isinstance(frame, Term)]


def _with_parts(site: Site, parts: Sequence[Term]) -> Site:
    remaining = iter(parts)

    def moved(item: Item) -> Item:
        if isinstance(item, Span):
            return item._replace(start=next(remaining))
        return Gather(next(remaining)) if isinstance(item, Gather) else next(remaining)

    chain = [[moved(item) for item in indexer] for indexer in site.chain]
    scope = tuple(frame if isinstance(frame, Loop) else next(remaining) for frame in site.scope)
    return dataclasses.replace(site, chain=chain, scope=scope)


def _roll(group: list[Site], resolve: build.Substitution) -> list[Site]:
    parts = list(dict.fromkeys(tuple(map(resolve, _parts(site))) for site in group))
    rolled, first = [], 0
    while first < len(parts):
        counter = Ranged("unrolled")
        pattern, count = _run(parts, first, counter)
        counter.stop = build.const(count)
        rolled.append(_with_parts(group[0], pattern))
        first += count
    return rolled


def _run(parts: Sequence[Sequence[Term]], first: int, counter: Variable) -> tuple[Sequence[Term], int]:
    """A pattern for as many sites as fit one, from `first` on, and their number."""
    if len(parts) - first < _SHORTEST_RUN:
        return parts[first], 1
    try:
        # The first is a poor guide, since adding 0 leaves no trace.
        known: dict[tuple[Term, Term], Term] = {}
        pairs = zip(parts[first + 2], parts[first + 3], strict=True)
        pattern = [_between(third, fourth, build.var(counter), known, 0) for third, fourth in pairs]
    except _Different:
        return parts[first], 1

    def fits(number: int) -> bool:
        return list(map(build.Substitution({counter: build.const(number)}), pattern)) == [*parts[first + number]]

    count = next((number for number in range(len(parts) - first) if not fits(number)), len(parts) - first)
    return (pattern, count) if count >= _SHORTEST_RUN else (parts[first], 1)


def _between(third: Term, fourth: Term, k: Term, known: dict[tuple[Term, Term], Term], depth: int) -> Term:
    """A term that is `third` at k = 2 and `fourth` at k = 3, with constants that go on in equal steps."""
    if third is fourth:
        return third
    if third.value is not None and fourth.value is not None and not third.boolean:
        step = build.wrap(fourth.value - third.value)
        return build.add(build.mul(k, step), build.wrap(third.value - 2 * step))
    alike = (third.op, third.leaf, len(third.args)) == (fourth.op, fourth.leaf, len(fourth.args))
    if not alike or depth > _DEEPEST or (third.op == "multiple_of" and third.args[1] is not fourth.args[1]):
        raise _Different
    if (third, fourth) not in known:
        args = (_between(a, b, k, known, depth + 1) for a, b in zip(third.args, fourth.args, strict=True))
        known[third, fourth] = build.rebuild(third, tuple(args))
    return known[third, fourth]
