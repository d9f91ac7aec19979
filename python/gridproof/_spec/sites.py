"""Writes accesses, copies and barriers, and asks the prover about claims by writing them as accesses."""

import json
from collections.abc import Sequence

from gridproof import _native
from gridproof._body.record import Claim, Gather, Item, Site
from gridproof._body.scope import Unknown
from gridproof._body.views import Span
from gridproof._spec.document import Document, Keys, Setting, dtype_keys, source_keys
from gridproof._spec.placement import Header, Inexpressible, Placement
from gridproof._terms import build
from gridproof._terms.term import Term
from gridproof._terms.text import Printer

_MOST_LOOPS = 64


def site_keys(document: Document, site: Site) -> Keys:
    setting = document.setting
    chain = _resolved(site, document.resolve)
    terms = Site(site.section, site.name, site.shape, chain, ()).index_terms()
    place = Placement(site.scope, terms, [*setting.grid, *setting.cluster], document.resolve)
    if len(place.loops) > _MOST_LOOPS:
        raise Inexpressible(f"it depends on more than {_MOST_LOOPS} loops and values that are not followed")
    when = build.every(place.conditions)
    bounds = [bound for header in place.loops for bound in header.bounds]
    show, names = document.printer([*terms, *bounds, when], (header.variable for header in place.loops))

    keys: Keys = {"shape": document.shape(site.shape), **dtype_keys(site.dtype)}
    if index := _chain_text(chain, site.shape, show):
        keys["index"] = index
    if place.loops:
        keys["loops"] = [f"{names[header.variable]} in {_range_text(header, show)}" for header in place.loops]
    if when is not build.TRUE:
        keys["when"] = show(when)
    if show.lets:
        keys["let"] = show.lets
    for key, value in site.keys.items():
        if value is not False:
            keys[key] = document.shape(map(build.resolve, value)) if key == "smem_shape" else value
    return keys | source_keys(site.line)


def _resolved(site: Site, resolve: build.Substitution) -> list[list[Item]]:
    extents, chain = list(site.shape), []
    for indexer in site.chain:
        items: list[Item] = []
        for item, extent in zip(indexer, extents, strict=True):
            if isinstance(item, Span):
                items.append(_as_traced(Span(resolve(item.start), resolve(item.size), item.stride), extent))
            else:
                items.append(Gather(resolve(item.element)) if isinstance(item, Gather) else resolve(item))
        chain.append(items)
        extents = [item.size for item in items if isinstance(item, Span)]
    return chain


def _as_traced(span: Span, extent: Term) -> Span:
    """A spec refuses a static slice that overruns or has a negative size, even under a false guard, as JAX does.

    JAX let this one through, so if it looks static, that comes from folding or from a scalar that became a parameter.
    """
    start, size = span.start.value, span.size.value
    if span == Span(build.ZERO, extent):
        return span
    if (size or 0) <= 0 and span.size.op != "size" and not span.size.variables:
        return span._replace(size=build.unary("traced", span.size))
    fits = start is not None and size is not None and start + (size - 1) * span.stride < (extent.value or 0)
    if fits or span.start.variables or span.size.variables:
        return span
    return span._replace(start=build.unary("traced", span.start))


def _chain_text(chain: list[list[Item]], shape: Sequence[Term], show: Printer) -> str:
    def item_text(item: Item, extent: Term) -> str:
        if isinstance(item, Gather):
            return f"[{show(item.element)}]"
        if not isinstance(item, Span):
            return show(item)
        if item == Span(build.ZERO, extent):
            return ":"
        return f"ds({show(item.start)}, {show(item.size)}{f', {item.stride}' if item.stride != 1 else ''})"

    printed = ""
    for indexer in filter(None, chain):
        printed += f"[{', '.join(map(item_text, indexer, shape))}]"
        shape = [item.size for item in indexer if isinstance(item, Span)]
    return printed


def _range_text(header: Header, show: Printer) -> str:
    bounds = [show(bound) for bound in header.bounds]
    if isinstance(header.variable, Unknown):
        reason = header.variable.reason.replace("\\", "/").replace("'", "")
        return f"unknown({', '.join([*bounds, repr(reason)])})"
    return f"range({', '.join(bounds[bounds[0] == '0' :])})"


class Prover:
    """A claim holds if an access to the one entry of an array, at 0 if it does and at 1 if not, is in bounds."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._answers: dict[str, bool] = {}
        #: An answer may rest on a value that does not fit int32.
        self.wide = False

    def __call__(self, claims: Sequence[Claim]) -> list[bool]:
        document = Document(self._setting)
        questions = [self._question(document, claim) for claim in claims]
        new = [question for question in dict.fromkeys(questions) if question and question not in self._answers]
        for number, question in enumerate(new):
            document.add("accesses", str(number), json.loads(question))
        if new:
            answers = _native.in_bounds(self._setting.name, json.dumps(document.question()))
            self._answers.update(zip(new, answers, strict=True))
        self.wide |= document.wide
        return [self._answers.get(question, False) for question in questions]

    def _question(self, document: Document, claim: Claim) -> str:
        index = build.choose(claim.condition, build.ZERO, build.ONE)
        try:
            return json.dumps(site_keys(document, Site("accesses", "claim", (build.ONE,), [[index]], claim.scope)))
        except Inexpressible:
            return ""
