"""Turns one use of a view into the sites of a spec."""

from dataclasses import dataclass, field
from typing import Any

from gridproof._arrays.array import Array, Index
from gridproof._arrays.primitives import broadcast
from gridproof._body.record import Gather, Item, Site
from gridproof._body.scope import Scope, lanes, maybe
from gridproof._body.views import Pick, Recast, View, back_through
from gridproof._jax.source import Line
from gridproof._terms.term import Term


@dataclass
class Use:
    view: View
    scope: Scope
    line: Line | None
    section: str = "accesses"
    mask: Array | None = None
    stores: bool = False
    #: Only some unknown part of the view is touched.
    partly: bool = False
    keys: dict[str, Any] = field(default_factory=dict)


@dataclass
class _Stretch:
    """The indexers between one change of shape and the next."""

    name: str
    shape: Index
    dtype: Any
    picks: list[Pick]
    #: The position of its first indexer among the view's steps.
    first: int

    @property
    def is_whole(self) -> bool:
        return all(pick.is_whole for pick in self.picks)


def _stretches(steps: list[Pick | Recast], name: str, shape: Index, dtype: Any) -> list[_Stretch]:
    found = [_Stretch(name, shape, dtype, [], 0)]
    for position, step in enumerate(steps):
        if isinstance(step, Pick):
            found[-1].picks.append(step)
        else:
            found.append(_Stretch(f"{name} {step.label}".strip(), step.shape, step.dtype, [], position + 1))
    return found


def sites(use: Use, target: str) -> list[Site]:
    """The last is the one that describes the use. Any others check a view that was then reshaped."""
    buffer, steps, shape = use.view.buffer, use.view.steps, use.view.buffer.shape
    if target == "triton" and buffer.window is not None:
        # Triton does not clip a block to its array, so an access must fit both.
        steps, shape = [buffer.window, *steps], buffer.window.extents
    stretches = _stretches(steps, buffer.name, shape, buffer.aval.dtype)
    indexed = [stretch for stretch in stretches if not stretch.is_whole]
    gathers = any(isinstance(step, Pick) and step.gather for step in steps)
    by_lane = use.mask is not None or gathers
    *earlier, main = indexed or [stretches[0] if use.section == "accesses" and not by_lane else stretches[-1]]
    only_part = f"only part of this view of `{buffer.name}` is used, under another shape"
    found = [_site(stretch, "accesses", (*use.scope, maybe(only_part)), use.line) for stretch in earlier]

    site = _site(main, use.section, use.scope, use.line)
    site.keys = dict(use.keys)
    site.trivial = not indexed and use.section == "accesses" and not use.keys
    if use.partly:
        site.scope += (maybe(f"gridproof does not follow which part of this view of `{buffer.name}` is used"),)
    if by_lane and (indexed or buffer.shared):
        _spell_out_lanes(site, use, main, steps, advanced=target == "tpu")
    if use.stores and buffer.shared:
        site.trivial = False
        # A store under a second change of shape cannot be compared with the others.
        site.writes = None if earlier else buffer
        if use.view.remote:
            site.scope += (maybe(f"this store to `{buffer.name}` may go to another device"),)
    return [*found, site]


def _site(stretch: _Stretch, section: str, scope: Scope, line: Line | None) -> Site:
    chain = [[item for item in pick.items if not isinstance(item, Array)] for pick in stretch.picks]
    return Site(section, stretch.name, stretch.shape, [list(items) for items in chain], scope, line, stretch.dtype)


def _spell_out_lanes(site: Site, use: Use, main: _Stretch, steps: list[Pick | Recast], *, advanced: bool) -> None:
    """Replaces the end of the chain by the index of one element, under its mask."""
    element = lanes(use.view.shape)
    kept = next((n for n, pick in enumerate(main.picks) if pick.gather), len(main.picks))
    index: list[Item] = list(back_through(steps[main.first + kept :], element))
    if advanced and kept < len(main.picks):
        items = zip(index, main.picks[kept].items, strict=True)
        index = [Gather(i) if isinstance(i, Term) and isinstance(item, Array) else i for i, item in items]
    site.chain = [*site.chain[:kept], index]
    if use.mask is not None:
        site.scope += (broadcast(use.mask, element),)


def hidden_views(use: Use) -> bool:
    """Whether a view made with an index array is indexed again, which the chain of a site cannot say."""
    picks = [step for step in use.view.steps if isinstance(step, Pick)]
    first = next((n for n, pick in enumerate(picks) if pick.gather), len(picks))
    return not all(pick.is_whole for pick in picks[first + 1 :])
