"""CLIP and SigLIP, and `mcm` on them, against transformers' own zero-shot output."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load

import oodbench
from oodbench_backbones import zero_shot
from oodbench_backbones.zero_shot import ZeroShot
from tests.conftest import scores_of
from tests.plugins.backbones.tiny_transformers import SIZES, TOKEN_IDS, save_tokenizer

NAMES = {"0": "top stripe", "2": "middle", "4": "low low stripe"}


def save_model(family):
    """Saves a random model, and returns a function from images to its own output for the prompts of `NAMES`."""
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    text = SIZES | TOKEN_IDS | {"max_position_embeddings": 12}
    vision = SIZES | {"image_size": 8, "patch_size": 4, "num_channels": 1}
    projection = {"projection_dim": 6} if family == "clip" else {}
    model = AutoModel.from_config(AutoConfig.for_model(family, text_config=text, vision_config=vision, **projection))
    model.logit_scale.data.fill_(3)
    if family == "siglip":
        model.logit_bias.data.fill_(-7)
    model.eval().save_pretrained("model")
    Path("model/preprocessor_config.json").write_text('{"image_mean": [0.25], "image_std": [0.5]}')
    tokenizer = save_tokenizer("model", **({"model_input_names": ["input_ids"]} if family == "siglip" else {}))
    padding = {"padding": "max_length", "max_length": 12} if family == "siglip" else {"padding": True}
    tokens = tokenizer([f"a photo of a {name}." for name in NAMES.values()], return_tensors="pt", **padding)
    return torch.no_grad()(
        lambda images: model(**tokens, pixel_values=(torch.tensor(images[:, None]) / 255 - 0.25) / 0.5)
    )


@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_scores_are_transformers_own_in_a_run_and_in_a_bundle_without_a_text_tower(family, run, toy, monkeypatch):
    images = np.load("odd.npz")["images"]
    own = save_model(family)(images)
    cosines = (own.image_embeds @ own.text_embeds.T).double()
    embedded = []
    embed = zero_shot._embed
    monkeypatch.setattr(zero_shot, "_embed", lambda *given: embedded.append(1) or embed(*given))
    toy["backbones"] = {"vl": {"use": "zero_shot", "folder": "model", "names": NAMES}}
    result = run("mcm", {"use": "mcm", "name": "cold", "params": {"temperature": 0.1}}, "energy")
    expected = -cosines.softmax(1).amax(1)
    assert expected.std() > 1e-3
    np.testing.assert_allclose(scores_of(result, "mcm", "odd"), expected, atol=1e-6)
    np.testing.assert_allclose(scores_of(result, "cold", "odd"), -(cosines * 10).softmax(1).amax(1), atol=1e-5)
    np.testing.assert_allclose(scores_of(result, "energy", "odd"), -own.logits_per_image.logsumexp(1), atol=1e-4)

    oodbench.export("out", "mcm", out="mcm.ood")
    assert len(embedded) == 1
    shutil.rmtree("model")
    shutil.rmtree("cache")
    with zipfile.ZipFile("mcm.ood") as bundle:
        files = [name for name in bundle.namelist() if name.endswith(".safetensors")]
        assert not [key for name in files for key in load(bundle.read(name)) if "text" in key]
    np.testing.assert_allclose(oodbench.load("mcm.ood").score(list(images))["score"], expected, atol=1e-6)


def test_prompts_are_averaged_and_images_of_another_size_are_resized():
    save_model("clip")

    def built(*prompts):
        return ZeroShot(folder=Path("model"), names=("cat", "dog"), prompts=prompts).build((1, 8, 8), 2)

    both = built("a photo of {}", "{} drawing")
    mean = built("a photo of {}").head.weight + built("{} drawing").head.weight
    torch.testing.assert_close(both.head.weight, torch.nn.functional.normalize(mean) * np.exp(3))
    torch.testing.assert_close(both(torch.ones(1, 1, 20, 13)), both(torch.ones(1, 1, 8, 8)))


def test_the_classes_names():
    def names(classes, given=None):
        return ZeroShot(model="any/model", names=given).for_classes(classes).names

    assert names(["n01440764", "maple_tree", "7"], {"7": "seven"}) == ("tench", "maple tree", "seven")
    assert names(["cat", "dog"], {"ship": "boat"}) == ("cat", "dog")
    assert names(["all"], ("cat", "dog")) == ("cat", "dog")
    for classes, given, message in [
        (["0", "1"], None, "the class '0' has a number and no name"),
        (["all"], None, "no classes to tell apart"),
        (["airplane", "dog"], {"airplan": "jet"}, "'airplan', which is no class"),
        (["cat", "dog"], ("cat",), "has 1 names, for 2 classes"),
        (["cat", "n99999999"], None, "not one of ImageNet's"),
    ]:
        with pytest.raises(oodbench.InputError, match=message):
            names(classes, given)
    with pytest.raises(ValueError, match="needs {} where"):
        ZeroShot(model="any/model", prompts="a photo")
