from .execution import compare, generated


def test_the_interpreter_agrees_with_the_executor_and_with_the_verdicts():
    cases = generated(12, seed=0)
    results = [compare(case) for case in cases]
    assert [f"{wrong}\n{case['text']}" for case, (_, wrong) in zip(cases, results, strict=True) if wrong] == []
    assert {"proved", "refuted"} <= {said for said, _ in results}


def test_an_access_that_the_executor_misses_is_a_disagreement():
    case = next(case for case in generated(4, seed=0) if case["runs"][0]["accesses"])
    case["runs"][0]["accesses"].pop()
    assert "and the interpreter" in compare(case)[1]
