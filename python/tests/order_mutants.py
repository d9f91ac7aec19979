"""Drops or moves each wait, signal and fence of JAX's hand-pipelined kernels, and counts what gridproof says.

python -m order_mutants [KERNEL ...]

A mutant is made by editing the kernel's program. It is *refuted*, *harmless* if all six order rules are still proved,
or else *undecided*. A statement moves past the next or the last one of its block that touches memory or orders it.
"""

import argparse
import functools
import json
import re
from collections import Counter
from collections.abc import Iterator

import gridproof
import shipped_kernels
from gridproof import Report, Spec
from helpers import CONTENT_RULES, ORDER_RULES

_SHIPPED = shipped_kernels.KERNELS
KERNELS = {
    "paged_attention": _SHIPPED["tpu_paged_attention"]._replace(device="TPU v6e", assume=["lengths >= 1"]),
    "paged_attention_megacore": _SHIPPED["tpu_paged_attention_megacore"],
    "ragged_paged_attention": _SHIPPED["tpu_ragged_paged_attention"],
    "gpu_attention": _SHIPPED["mgpu_attention_fwd"],
    "hopper_matmul": _SHIPPED["mgpu_hopper_matmul"],
}
_ORDERS = re.compile(r" *(wait|wait_phase|wait_group|signal|arrive|fence|commit)\(")
_COMPOUND = re.compile(r" *(if|for|while|scope) ")
_PURE = re.compile(r" *\w+ = unknown\(| *multiple_of\(")


def _depth(line):
    return len(line) - len(line.lstrip())


def _siblings(lines, at):
    """The statements of the block that has line `at`, each as its first line and the one after its last."""
    depth = _depth(lines[at])
    first = next((n + 1 for n in reversed(range(at)) if _depth(lines[n]) < depth), 0)
    end = next((n for n in range(at, len(lines)) if _depth(lines[n]) < depth), len(lines))
    starts = [n for n in range(first, end) if _depth(lines[n]) == depth and lines[n].strip() != "else:"]
    return list(zip(starts, [*starts[1:], end], strict=True))


def _acts(lines):
    return any(re.search(r"@\d+$", line) and not _COMPOUND.match(line) and not _PURE.match(line) for line in lines)


def _assigned(lines):
    targets = (re.match(r" *([\w, ]+) = ", line) for line in lines)
    return {name for match in targets if match for name in match[1].split(", ")}


def mutants(body) -> Iterator[tuple[str, int, str]]:
    """What was done, to which line, and the new body. A statement is not moved past one that sets its variables."""
    lines = body.splitlines()
    for at, line in enumerate(lines):
        if not _ORDERS.match(line):
            continue
        yield "dropped", at, "\n".join([*lines[:at], " " * _depth(line) + "pass", *lines[at + 1 :]])
        acting = [(first, end) for first, end in _siblings(lines, at) if _acts(lines[first:end])]
        earlier = next((first for first, _ in reversed(acting) if first < at), None)
        later = next((end for first, end in acting if first > at), None)
        uses = set(re.findall(r"\w+", line))
        if earlier is not None and uses.isdisjoint(_assigned(lines[earlier:at])):
            yield "earlier", at, "\n".join([*lines[:earlier], line, *lines[earlier:at], *lines[at + 1 :]])
        if later is not None and uses.isdisjoint(_assigned(lines[at + 1 : later])):
            yield "later", at, "\n".join([*lines[:at], *lines[at + 1 : later], line, *lines[later:]])


def judged(keys, body):
    """Says `refuted`, `harmless` or `undecided`."""
    [kernel, *_] = json.loads(Report([Spec(keys | {"body": body})], require=ORDER_RULES).to_json())["kernels"]
    verdicts = {check["verdict"] for check in kernel["checks"] if check["rule"] in ORDER_RULES}
    return "refuted" if "refuted" in verdicts else "harmless" if verdicts == {"proved"} else "undecided"


def program_of(fn, args, **options):
    [spec] = gridproof.extract(fn, *args, allow=CONTENT_RULES, **options)
    return spec._keys


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=f"any of: {', '.join(KERNELS)}")
    parser.add_argument("--every", type=int, default=1, help="judge only every n-th mutant")
    given, say = parser.parse_args(), functools.partial(print, flush=True)
    if unknown := set(given.kernels) - KERNELS.keys():
        parser.error(f"unknown kernel {min(unknown)}")
    for name in given.kernels or KERNELS:
        kernel = KERNELS[name]
        keys, tally = program_of(*kernel.build(), device=kernel.device, assume=kernel.assume), Counter()
        say(f"{name} itself: {judged(keys, keys['body']).replace('harmless', 'proved')}")
        for change, at, body in list(mutants(keys["body"]))[:: given.every]:
            tally[verdict := judged(keys, body)] += 1
            say(f"  {verdict:9}  {change:7}  {at + 1:4}: {keys['body'].splitlines()[at].strip()[:80]}")
        shares = (f"{count} {verdict} ({count / tally.total():.0%})" for verdict, count in tally.most_common())
        say(f"{name}: of {tally.total()} mutants, {', '.join(shares)}")


if __name__ == "__main__":
    main()
