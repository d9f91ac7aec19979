"""Safe kernels are proved under the six order rules, and each mistake is refuted by its own rule."""

import functools
import inspect
import json
import re

import pytest

import gridproof
import order_mutants
import shipped_kernels
from helpers import CONTENT_RULES, ORDER_RULES, checks
from order_kernels import KERNELS

FAULTS = [(name, fault) for name, kernel in KERNELS.items() for fault in kernel.faults]


@functools.cache
def report(name, fault=None):
    fn, args = KERNELS[name].make(fault)
    return gridproof.check(fn, *args, device=KERNELS[name].device, require=ORDER_RULES, allow=CONTENT_RULES)


def rules(verdict, report):
    return {check["rule"] for check in checks(report) if check["verdict"] == verdict} & set(ORDER_RULES)


def finding(report, rule):
    return next(check for check in checks(report) if (check["rule"], check["verdict"]) == (rule, "refuted"))


@pytest.mark.parametrize("name", KERNELS)
def test_a_safe_kernel_is_proved(name):
    assert report(name).verdict == "proved", report(name)
    assert rules("proved", report(name))


@pytest.mark.parametrize(("name", "fault"), FAULTS)
def test_a_mistake_is_refuted_by_its_rule(name, fault):
    rule = KERNELS[name].faults[fault]
    assert rule in rules("refuted", report(name, fault)), report(name, fault)
    events = finding(report(name, fault), rule)["counterexample"]["events"]
    assert sum(event["at_fault"] for event in events) == 1
    assert all(event["location"]["file"].endswith("order_kernels.py") for event in events if event["location"])


def test_a_finding_has_the_smallest_table_and_its_events_in_order():
    example = finding(report("three_slots", "too far ahead"), "buffer-race")["counterexample"]
    assert example["tables"] == {"count": [4]}
    *_, start, read = example["events"]
    assert (start["kind"], start["in_flight"], read["kind"], read["at_fault"]) == ("start", True, "read", True)
    shown = r"in this order:.*starts a copy.*fetch\(i \+ ahead\)\.start.*reads.*<- the fault.*\+= slots\[i % 3]"
    assert re.search(shown, str(report("three_slots", "too far ahead")), re.S)


def test_an_event_names_its_device():
    [event] = finding(report("torus_shift", "past the row"), "device-bounds")["counterexample"]["events"]
    assert event["device"] == [0, 2]


def test_sarif_has_the_events_as_related_locations():
    racing = report("relay", "early release")
    [result] = [each for each in json.loads(racing.to_sarif())["runs"][0]["results"] if each["ruleId"] == "buffer-race"]
    lines = [each["physicalLocation"]["region"]["startLine"] for each in result["relatedLocations"]]
    assert lines == [event["location"]["line"] for event in finding(racing, "buffer-race")["counterexample"]["events"]]
    assert len(result["codeFlows"][0]["threadFlows"][0]["locations"]) == len(lines) > 1


def test_the_timeline_has_a_lane_for_each_thread_and_copy():
    racing = report("relay", "early release")
    events = finding(racing, "buffer-race")["counterexample"]["events"]
    [picture] = re.findall(r'<svg[^>]*breaks buffer-race.*?</svg>', racing.to_html(), re.S)
    assert {event["thread"] for event in events} == {"thread 0", "thread 1"}
    assert (picture.count('class="lane"'), picture.count('class="flight"')) == (3, 1)


def test_jaxs_all_gather_lets_a_later_hop_satisfy_an_earlier_wait():
    """`two_way_all_gather` is the same pattern with a semaphore for each hop, and is proved."""
    kernel = shipped_kernels.KERNELS["tpu_all_gather"]
    fn, args = kernel.build()
    assert rules("refuted", gridproof.check(fn, *args, require=ORDER_RULES)) == {"buffer-race"}


def test_jaxs_blackwell_matmul_ends_with_a_store_in_flight():
    module = shipped_kernels.shipped("gpu.blackwell_matmul_mgpu")
    source = inspect.getsource(module.matmul_kernel)
    # The kernel's body ends where its barrier is made.
    mended, count = re.subn(r"\n\n(?=  if collective:\n    store_done)", "\n    plgpu.wait_smem_to_gmem(0)\n\n", source)
    assert count == 1
    exec(mended, names := dict(vars(module)))

    def check(function):
        small = [shipped_kernels.f16(256, 256), shipped_kernels.f16(256, 128)]
        fn = functools.partial(function, config=module.TuningConfig(*shipped_kernels.GPU_TILES, False))
        return gridproof.check(fn, *small, device="B200", require=ORDER_RULES)

    assert rules("refuted", check(module.matmul_kernel)) == {"unawaited"}
    assert check(names["matmul_kernel"]).verdict == "proved"


def test_every_wait_and_fence_of_a_small_kernel_is_needed():
    keys = order_mutants.program_of(*KERNELS["relay"].make(None), device="H100")
    dropped = [body for change, _, body in order_mutants.mutants(keys["body"]) if change == "dropped"]
    assert order_mutants.judged(keys, keys["body"]) == "harmless"
    assert [order_mutants.judged(keys, body) for body in dropped] == ["refuted"] * 7
