"""A proved fix, as a change to the author's Python.

The prover repairs the program that was traced, and gives an outline of that repair. It is carried over only where the
source plainly says what the program does. Otherwise there is no patch, and the report has the fix in words.
"""

import itertools

from gridproof._keys import Keys
from gridproof._source import body_edits, launch_edits
from gridproof._source.edits import Edit, NotPlain


def of_fix(program: Keys, outline: Keys | None) -> list[Keys]:
    if not outline or "source" not in program:
        return []
    try:
        if "body" in outline:
            edits = [edit for step in outline["body"] for edit in body_edits.of_step(program, step)]
        else:
            edits = launch_edits.between(program, outline["before"], outline["after"])
        by_path = itertools.groupby(sorted(set(edits)), key=lambda edit: edit.path)
        return [_patch(path, list(own)) for path, own in by_path]
    except NotPlain:
        return []


def _patch(path: str, edits: list[Edit]) -> Keys:
    before = edits[0].text_before
    after, done = b"", 0
    for edit in edits:
        if edit.start < done:
            raise NotPlain
        after, done = after + before.encode()[done : edit.start] + edit.text.encode(), edit.end
    return {"path": path, "before": before, "after": (after + before.encode()[done:]).decode()}
