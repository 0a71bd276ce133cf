"""The specs that ship with the project load."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SPECS = sorted([*ROOT.glob("configs/*.yaml"), *ROOT.glob("bench/*.yaml")])


@pytest.mark.parametrize("spec", SPECS, ids=lambda path: path.name)
def test_spec_loads(maskwright, spec):
    assert "version: 1" in maskwright("spec", spec).stdout
