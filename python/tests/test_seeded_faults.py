import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("listing", "least"), [("seeded_faults", 20), ("seeded_python_faults", 10)])
def test_every_seeded_fault_still_fits_the_code(listing, least):
    faults = tomllib.loads((ROOT / f"fuzz/{listing}.toml").read_text())["faults"]
    places = {f["name"]: (ROOT / f["file"]).read_text().count(f["replace"]) for f in faults}
    assert len(places) >= least
    assert places == dict.fromkeys(places, 1)
