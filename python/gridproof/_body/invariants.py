"""Proves what it can of the values that loops carry and that kernels keep in memory.

Many facts are guessed. Each is assumed wherever its value is used, and checked wherever the value is set.
Those that fail are dropped, until the rest all hold: by induction over the run, they are then true.
"""

import functools
from collections.abc import Callable, Iterable, Sequence

from gridproof._arrays.array import as_number
from gridproof._body.record import Claim, Record, Site
from gridproof._body.scope import Fact, Origin, Source, Unknown, guards, is_wide, lanes, maybe, scope_terms
from gridproof._body.views import Buffer, Span
from gridproof._terms import build
from gridproof._terms.term import DIVISIONS, Term, variables, walk

Prover = Callable[[Sequence[Claim]], list[bool]]
_MOST_LIMITS = 8


def establish(record: Record, prove: Prover) -> None:
    _trace_loads(record)
    everything = [term for site in record.sites for term in site.terms()]
    everything += [term for _, claim in record.no_overflow for term in (claim.condition, *scope_terms(claim.scope))]
    _narrow(_unknowns(everything))
    _close_forms(_unknowns(everything), prove)
    _close_followers(_unknowns(everything))
    indexing = _unknowns(
        [term for site in record.sites for term in _worth_bounding(site)]
        + [claim.condition for _, claim in record.no_overflow]
    )
    origins = list(dict.fromkeys(unknown.origin for unknown in indexing if unknown.origin and unknown.high != 1))
    values = [build.resolve(source.value) for origin in origins for source in origin.sources]
    for origin in origins:
        origin.facts = _guess_bounds(origin, record.sites, values)
    _keep_inductive(origins, prove)
    record.sites += _hidden_arithmetic(record)


def _hidden_arithmetic(record: Record) -> list[Site]:
    """A site for each division or shift that may reach another site through a value which is not followed."""
    resolve = build.Substitution()
    terms = [resolve(term) for site in record.sites for term in site.terms()]
    sources = [source for unknown in _unknowns(terms) if unknown.origin for source in unknown.origin.sources]
    handed_on = [(source.scope, source.value) for source in sources]
    terms += [resolve(value) for _, value in handed_on]
    if any(isinstance(v, Unknown) and not v.origin and v.hint != "maybe" for v in variables(*terms)):
        loaded = record.loaded
        stores = [store for buffer in loaded for store in record.stores.get(buffer, ())]
        handed_on += [(store.scope, store.element()[1]) for store in stores if store.element]
        handed_on += [(scope, array.at(lanes(array.shape))) for scope, array in record.lost]
    used = maybe("gridproof does not follow whether this result reaches an index")
    risky = [(scope, resolve(value)) for scope, value in handed_on if build.total(resolve(value)) is not resolve(value)]
    return [Site("accesses", "division", (), [], (*scope, used, build.binary("==", v, v))) for scope, v in risky]


def _narrow(unknowns: list[Unknown]) -> None:
    """A 64-bit value fits int32 if all that it is made from does, since every operation is claimed to stay there."""
    values = {u: [source.value for source in u.origin.sources] for u in unknowns if u.wide and u.origin}
    for unknown in values:
        unknown.wide = False
    while spoilt := [unknown for unknown, own in values.items() if not unknown.wide and any(map(is_wide, own))]:
        for unknown in spoilt:
            unknown.wide = True


def _worth_bounding(site: Site) -> list[Term]:
    """A TMA load may leave its array, so nothing rests on where it starts."""
    may_overrun = site.section == "copies" and "smem_shape" in site.keys and site.writes is None
    return [] if may_overrun else site.terms() if site.name == "multiple_of" else site.index_terms()


def _trace_loads(record: Record) -> None:
    """Gives each read of a changing buffer its origin: the first contents, and every store that can reach it."""
    origins: dict[tuple[Buffer, tuple[Term, ...] | None], Origin | None] = {}
    # Working out a stored value can load more, so the list grows.
    for buffer, index, unknown in record.loads:
        place = tuple(map(build.resolve, index))
        # The same place in a block is a different place in the array at each step.
        cell = buffer, place if buffer.window is None and all(i.value is not None for i in place) else None
        if cell not in origins:
            origins[cell] = _cell_origin(record, *cell)
        unknown.origin = origins[cell]


def _cell_origin(record: Record, buffer: Buffer, place: tuple[Term, ...] | None) -> Origin | None:
    stores = [store for other, each in record.stores.items() if other.key == buffer.key for store in each]
    if buffer.contents is None or buffer.aval.dtype.kind == "b":
        return None
    sources = [Source(buffer.born, buffer.contents.at(lanes(buffer.contents.shape) if place is None else place))]
    for store in stores:
        if store.element is None:
            return None
        index, value = store.element()
        known = zip(map(build.resolve, index), place or (), strict=False)
        if all(written.value in (None, read.value) for written, read in known):
            sources.append(Source(store.scope, value))
    return Origin(sources, fixed_below=0, guards=guards(buffer.born))


def _source_terms(origin: Origin) -> list[Term]:
    return [term for source in origin.sources for term in (source.value, *scope_terms(source.scope))]


def _unknowns(terms: Iterable[Term]) -> list[Unknown]:
    """Those with an origin that `terms` depend on, directly or not."""
    found: dict[Unknown, None] = {}
    pending, resolve = list(terms), build.Substitution()
    while pending:
        reached = variables(*map(resolve, pending))
        new = {v: v.origin for v in reached if isinstance(v, Unknown) and v.origin and v not in found}
        found.update(dict.fromkeys(new))
        pending = [term for origin in new.values() for term in _source_terms(origin)]
    return list(found)


def _claim(facts: list[Fact], source: Source) -> Claim:
    return Claim(source.scope, build.every(fact.claim(source.value, source.iterations) for fact in facts))


def _keep_inductive(origins: list[Origin], prove: Prover) -> None:
    while True:
        # Most sources keep all their facts, which one question can show.
        groups = [(origin.facts, source) for origin in origins if origin.facts for source in origin.sources]
        kept = prove([_claim(*group) for group in groups])
        doubtful = [group for group, holds in zip(groups, kept, strict=True) if not holds]
        asked = [(fact, source) for facts, source in doubtful for fact in facts]
        proved = prove([_claim([fact], source) for fact, source in asked])
        failed = {fact for (fact, _), holds in zip(asked, proved, strict=True) if not holds}
        if not failed:
            return
        for origin in origins:
            origin.facts = [fact for fact in origin.facts if fact not in failed]


def _equals(form: Callable[[Term], Term], value: Term, iterations: Term) -> Term:
    return build.binary("==", value, form(iterations))


def _may_close(origin: Origin) -> bool:
    """A counter that starts from a value with no closed form is left to the search for bounds."""
    start = variables(build.resolve(origin.initial)) if origin.initial else []
    return bool(origin.guesses) and all(v.origin and v.origin.guesses for v in start if isinstance(v, Unknown))


def _close_forms(unknowns: list[Unknown], prove: Prover) -> None:
    """Tries each origin's guesses in turn, and defines the unknowns whose guess is proved."""
    pending = [(unknown, unknown.origin) for unknown in unknowns if unknown.origin and _may_close(unknown.origin)]
    for attempt in range(max((len(origin.guesses) for _, origin in pending), default=0)):
        for _, origin in pending:
            origin.facts = [Fact(functools.partial(_equals, origin.guesses[attempt]))]
        _keep_inductive([origin for _, origin in pending], prove)
        for unknown, origin in pending:
            if origin.facts:
                unknown.definition = origin.guesses[attempt](origin.iterations)
        pending = [(unknown, origin) for unknown, origin in pending if not origin.facts]


def _close_followers(unknowns: list[Unknown]) -> None:
    """Defines each carry that only remembers a value which now has a closed form, as a pipeline's last block does."""
    for unknown in unknowns:
        if (origin := unknown.origin) and origin.set_at:
            (counter, then), update = origin.set_at, build.resolve(origin.sources[0].value)
            if all(v is counter or v.serial < origin.fixed_below for v in variables(update)):
                unknown.definition = as_number(build.Substitution({counter: then})(update))


def _compared(op: str, limit: Term) -> Fact:
    def claim(value: Term, _: Term) -> Term:
        return build.binary(op, value, limit)

    if limit.value is None:
        return Fact(claim)
    return Fact(claim, low=limit.value) if op == ">=" else Fact(claim, high=limit.value - (op == "<"))


def _growing_by_at_most(step: int, initial: Term) -> Fact:
    return Fact(lambda value, k: build.binary("<=", value, build.add(initial, build.mul(k, step))))


def _origins_in(terms: Iterable[Term]) -> list[Origin]:
    """Of the unknowns that the values are made from, as opposed to those that only choose between values."""
    seen, pending = dict[Term, None](), list(terms)
    while pending:
        if (term := pending.pop()) not in seen and term.variables:
            seen[term] = None
            pending += term.args[1:] if term.op in ("where", "if") else () if term.op == "read" else term.args
    return list(dict.fromkeys(t.leaf.origin for t in seen if isinstance(t.leaf, Unknown) and t.leaf.origin))


def _is_useful_limit(limit: Term) -> bool:
    """Huge constants come from tests for overflow."""
    return limit.value is None or 0 < abs(limit.value) < 2**29


def _guess_bounds(origin: Origin, sites: list[Site], everything: list[Term]) -> list[Fact]:
    """From the constants that flow into the value, the limits it is compared with, and the axes it indexes."""
    resolve = build.Substitution()
    flow = [origin]
    for each in flow:
        flow += [o for o in _origins_in(resolve(source.value) for source in each.sources) if o not in flow]
    values = [resolve(source.value) for each in flow for source in each.sources]

    def moves(term: Term) -> bool:
        return any(each in flow for each in _origins_in([term]))

    def is_fixed(term: Term) -> bool:
        return not term.boolean and all(v.serial < origin.fixed_below for v in variables(term))

    limits = [build.ONE, *(resolve(term) for term in _extents_indexed(sites, origin, resolve))]
    limits += [arm for term in walk(values) if term.op in ("where", "if") for arm in term.args[1:] if arm.value]
    for term in walk(resolve(term) for each in flow for term in _source_terms(each)):
        if term.op in build.COMPARISONS or term.op in ("min", "rem", "%"):
            limits += [b for a, b in (term.args, term.args[::-1]) if moves(a)]
    initial = [resolve(origin.initial)] if origin.initial else []
    kept = [build.total(limit) for limit in dict.fromkeys(limits) if is_fixed(limit) and _is_useful_limit(limit)]

    divided = [build.ONE] if any(term.op in DIVISIONS and moves(term.args[1]) for term in walk(everything)) else []
    facts = [_compared(">=", limit) for limit in dict.fromkeys([build.ZERO, build.const(-1), *divided, *initial])]
    facts += [_compared(op, limit) for limit in kept[:_MOST_LIMITS] for op in ("<", "<=")]
    own = walk(values[: len(origin.sources)])
    steps = {term.args[1].value or 0 for term in own if term.op == "+" and moves(term.args[0])}
    facts += [_growing_by_at_most(step, start) for step in sorted(steps) if step > 0 for start in initial]
    return facts + [_compared("<=", start) for start in initial]


def _extents_indexed(sites: list[Site], origin: Origin, resolve: build.Substitution) -> list[Term]:
    found = []
    for site in sites:
        for item, extent in zip(site.chain[0] if site.chain else (), site.shape, strict=False):
            start = item.start if isinstance(item, Span) else item
            if isinstance(start, Term) and any(getattr(v, "origin", None) is origin for v in variables(resolve(start))):
                found.append(build.add(build.sub(extent, item.size), 1) if isinstance(item, Span) else extent)
    return found
