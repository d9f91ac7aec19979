import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_seeded_fault_still_fits_the_prover():
    faults = tomllib.loads((ROOT / "fuzz/seeded_faults.toml").read_text())["faults"]
    places = {f["name"]: (ROOT / f["file"]).read_text().count(f["replace"]) for f in faults}
    assert len(places) >= 20
    assert places == dict.fromkeys(places, 1)
