from collections import Counter

from oracle import order


def test_the_interpreters_agree_on_generated_pipelines():
    verdicts = Counter(order.compare(0, number) for number in range(4))
    assert verdicts["proved"] and verdicts["refuted"], verdicts
