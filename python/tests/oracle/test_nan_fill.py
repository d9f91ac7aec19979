from collections import Counter

from oracle import contents


def test_a_kernel_is_refuted_if_jax_gives_a_nan():
    verdicts = Counter(contents.compare(0, number) for number in range(16))
    assert min(verdicts["proved"], verdicts["refuted"]) >= 4, verdicts
