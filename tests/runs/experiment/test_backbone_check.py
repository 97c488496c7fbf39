"""A backbone that cannot serve its rows is refused before anything is trained."""

from pathlib import Path

import pytest

import oodbench


@pytest.mark.parametrize(
    "entry",
    [
        {"use": "gram", "params": {"layers": ["layer1", "Layer2"]}},
        {"use": "patch_gaussian", "backbone": "net", "tune": {"layers": [["layer1"], ["Layer2"]]}},
        {"use": "combined", "params": {"members": ["msp", {"use": "gram", "params": {"layers": ["Layer2"]}}]}},
    ],
)
def test_a_wrong_layer_is_refused_before_any_work_with_the_names_that_there_are(run, toy, stages, entry):
    toy["input"]["size"] = 32
    toy["backbones"] = {"net": {"use": "stages"}}
    with pytest.raises(oodbench.InputError) as refusal:
        run("msp", entry, plugins=[stages])
    assert f"backbones.net: read by {entry['use']}: the backbone has no layer 'Layer2'" in str(refusal.value)
    assert "Did you mean 'layer2'? Its layers are: layer1, layer1.0, " in str(refusal.value)
    assert "layer3.2, pool, flatten, fc." in str(refusal.value)
    assert not Path("out").exists() and not Path("cache/samples").exists()
