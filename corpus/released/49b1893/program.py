"""Uses all of the documented API, and prints its JSON reports by name."""

import json
import tempfile
from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import gridproof
from gridproof import Ints, Report, Spec


def copy(ids_ref, pages_ref, out_ref):
    out_ref[...] = pages_ref[...]


def gather(ids, pages, *, shift=0):
    page = pl.BlockSpec((None, 8, 128), lambda i, ids: (ids[i] + shift, 0, 0))
    out = pl.BlockSpec((None, 8, 128), lambda i, ids: (i, 0, 0))
    grid = pltpu.PrefetchScalarGridSpec(1, ids.shape, [page], out)
    return pl.pallas_call(copy, jax.ShapeDtypeStruct((*ids.shape, 8, 128), pages.dtype), grid_spec=grid)(ids, pages)


def gather_sorted(ids, pages):
    return gather(jnp.sort(ids), pages)


def raises(kind, call):
    try:
        call()
    except kind:
        return True
    return False


def main():
    pages, ids = jax.ShapeDtypeStruct((100, 8, 128), jnp.float32), Ints((4,), min=0, max=99)
    count, total = jax.export.symbolic_shape("count, total")
    any_ids, any_pages = Ints((count,), min=0, max=total - 1), jax.ShapeDtypeStruct((total, 8, 128), jnp.float32)
    shifted, in_range = partial(gather, shift=98), ["0 <= ids_ref < 100"]
    reports = {
        "ints": gridproof.check(gather, Ints((4,), 0, 99, sorted=True, distinct=True, dtype="int32"), pages),
        "known": gridproof.check(shifted, jnp.arange(4), pages, counterexamples=3),
        "waived": gridproof.check(shifted, ids, pages, allow=["block-bounds"], strict=True, device="TPU v6e"),
        "unstated": gridproof.check(gather, jax.ShapeDtypeStruct((4,), jnp.int32), pages),
        "assumed": gridproof.check(gather_sorted, ids, pages, assume={"copy": in_range}),
        "symbolic": gridproof.check(gather, any_ids, any_pages),
    }
    verdicts = [report.verdict for report in reports.values()]
    assert verdicts == ["proved", "refuted", "proved", "unknown", "proved", "proved"], verdicts
    assert all(bool(report) == (report.verdict == "proved") for report in reports.values())

    refuted = reports["known"]
    assert isinstance(refuted, Report) and "block-bounds" in str(refuted)
    assert json.loads(refuted.to_sarif())["runs"][0]["results"][0]["ruleId"] == "block-bounds"
    assert "<html" in refuted.to_html() and refuted._repr_html_() == refuted.to_html()
    with tempfile.TemporaryDirectory() as folder:
        assert [path.suffix for path in refuted.write_replays(folder)] == [".py"]
        assert {path.suffix for path in refuted.write_smtlib(folder)} == {".smt2"}

    gridproof.assert_safe(gather_sorted, ids, pages, device="TPU v5e", allow=["coverage"], assume=in_range, strict=True)
    assert raises(AssertionError, lambda: gridproof.assert_safe(gather, jax.ShapeDtypeStruct((4,), jnp.int32), pages))
    assert raises(ValueError, lambda: gridproof.check(jnp.sin, pages))
    assert raises(ValueError, lambda: gridproof.check(gather, ids, pages, assume=["nothing > 0"]))
    (spec,) = gridproof.extract(gather, ids, pages, device="TPU v4", allow=["coverage"], assume=in_range)
    assert isinstance(spec, Spec) and spec.name == "copy" and "[[inputs]]" in spec.to_toml()
    assert isinstance(gridproof.__version__, str)
    print(json.dumps({name: json.loads(report.to_json()) for name, report in reports.items()}))


if __name__ == "__main__":
    main()
