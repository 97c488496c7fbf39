"""Text backbones against transformers' own output for each sentence alone."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub.utils import filter_repo_objects
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

import oodbench
from oodbench.data.text.kind import Text
from oodbench.engine.backbones.network import Network
from oodbench_backbones.sentences import SentenceReader, of_similar_length
from oodbench_backbones.text_models import SentenceEncoder, TextClassifier
from tests.conftest import scores_of
from tests.plugins.backbones.tiny_transformers import SIZES, TOKEN_IDS, save_tokenizer

pytest_plugins = ["tests.support.loopback"]

POSITIONS = 48
SENTENCES = ["cat", "the dog sat on the mat", "pay my bill " * 30, "NA", "rain far", "the cat ran"]
TOPICS = {"pets": "cat dog sat ran", "bank": "pay my bill card", "odd": "rain sun far photo"}


def save_model(family, auto_class="AutoModel", **settings):
    """Saves a random model, and returns a function from a sentence to its output, cut to so many tokens."""
    import transformers

    torch.manual_seed(0)
    sizes = SIZES | TOKEN_IDS | {"max_position_embeddings": POSITIONS, "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(family, **sizes | settings)
    model = getattr(transformers, auto_class).from_config(config).eval()
    model.save_pretrained("model")
    tokenizer = save_tokenizer("model", padding_side="left")

    @torch.no_grad()
    def alone(sentence, limit=POSITIONS):
        return model(**tokenizer(sentence, truncation=True, max_length=limit, return_tensors="pt"))[0][0]

    return alone


def save_modules(pooling, *later):
    """Describes the model's steps as sentence-transformers does."""
    kinds = ["Transformer", "Pooling", *later]
    paths = ["", *(f"{number}_{kind}" for number, kind in enumerate(kinds[1:], 1))]
    modules = [{"path": path, "type": f"sentence_transformers.models.{kinds[at]}"} for at, path in enumerate(paths)]
    Path("model/modules.json").write_text(json.dumps(modules))
    Path("model/1_Pooling").mkdir(exist_ok=True)
    Path("model/1_Pooling/config.json").write_text(json.dumps(pooling))


def outputs(backbone, sentences=SENTENCES):
    kind = Text(max_bytes=400)
    stored = torch.from_numpy(np.array([kind.decode(sentence, None) for sentence in sentences]))
    with torch.no_grad():
        return Network(backbone, (1, 400), 3).eval().outputs(kind.batch(stored, (1, 400)))


@pytest.mark.parametrize(
    ("family", "settings", "limit"),
    [("bert", {}, POSITIONS), ("roberta", {}, POSITIONS - 2), ("gpt2", {"pad_token_id": None}, POSITIONS)],
)
def test_a_classifier_gives_each_sentence_the_logits_that_it_has_alone(family, settings, limit):
    labels = {0: "Sport", 1: "BANK", 2: "my pets"}
    alone = save_model(family, "AutoModelForSequenceClassification", id2label=labels, **settings)
    expected = torch.stack([alone(sentence, limit) for sentence in SENTENCES])
    backbone = TextClassifier(folder=Path("model"))
    torch.testing.assert_close(outputs(backbone).logits, expected)
    by_name = backbone.for_classes(["bank", "my_pets", "sport"])
    torch.testing.assert_close(outputs(by_name, SENTENCES[::-2]).logits, expected.flip(0)[::2, [1, 2, 0]])


def test_an_encoder_is_pooled_as_its_configuration_says():
    alone = save_model("bert")
    with pytest.raises(oodbench.InputError, match="has no modules.json. Say how it is pooled"):
        outputs(SentenceEncoder(folder=Path("model")))
    tokens = [alone(sentence) for sentence in SENTENCES]
    references = {
        "cls": lambda rows: rows[0],
        "max": lambda rows: rows.amax(0),
        "mean": lambda rows: rows.mean(0),
        "mean_sqrt_len_tokens": lambda rows: rows.sum(0) / len(rows) ** 0.5,
        "weightedmean": lambda rows: torch.tensor(np.average(rows, 0, range(1, len(rows) + 1))).float(),
        "lasttoken": lambda rows: rows[-1],
    }
    pooled = {mode: torch.stack([pool(rows) for rows in tokens]) for mode, pool in references.items()}
    torch.testing.assert_close(outputs(SentenceEncoder(folder=Path("model"), pooling="cls")).features, pooled["cls"])
    save_modules({"pooling_mode": list(references)})
    features = outputs(SentenceEncoder(folder=Path("model"))).features
    torch.testing.assert_close(features, torch.cat(list(pooled.values()), 1))

    save_modules({"pooling_mode_cls_token": False, "pooling_mode_max_tokens": True}, "Dense", "Normalize")
    Path("model/sentence_bert_config.json").write_text('{"max_seq_length": 5}')
    Path("model/config_sentence_transformers.json").write_text(
        '{"prompts": {"q": "query "}, "default_prompt_name": "q"}'
    )
    Path("model/2_Dense").mkdir()
    dense = {"in_features": 16, "out_features": 4, "bias": False, "activation_function": "torch.nn.Tanh"}
    Path("model/2_Dense/config.json").write_text(json.dumps(dense))
    weight = torch.randn(4, 16) / 8
    save_file({"linear.weight": weight}, "model/2_Dense/model.safetensors")
    projected = torch.stack([(weight @ alone(f"query {sentence}", 5).amax(0)).tanh() for sentence in SENTENCES])
    features = outputs(SentenceEncoder(folder=Path("model"))).features
    torch.testing.assert_close(features, projected / projected.norm(dim=1, keepdim=True))

    save_modules({}, "LSTM")
    with pytest.raises(oodbench.InputError, match="its modules are Transformer, Pooling, LSTM"):
        outputs(SentenceEncoder(folder=Path("model")))
    Path("model/tokenizer.json").unlink()
    with pytest.raises(oodbench.InputError, match="has no vocabulary"):
        outputs(SentenceEncoder(folder=Path("model")))


@given(st.lists(st.integers(1, 512), min_size=1, max_size=64))
def test_short_sentences_are_not_padded_to_a_long_one(lengths):
    groups = list(of_similar_length(lengths, 32))
    assert sorted(sum(groups, [])) == list(range(len(lengths)))
    for group in groups:
        own = [lengths[position] for position in group]
        assert max(own) * len(own) - sum(own) <= 32


def save_queries(name, topics, count, random):
    labels = np.resize(topics, count)
    sentences = [" ".join(random.choice(TOPICS[label].split(), random.integers(5, 12))) for label in labels]
    pd.DataFrame({"text": sentences, "label": labels}).to_csv(f"{name}.csv")
    return sentences


def test_a_model_on_the_hub_comes_with_the_files_that_it_has(host, monkeypatch):
    def download_matching(repo, allow_patterns):
        for name in filter_repo_objects(names, allow_patterns=allow_patterns):
            huggingface_hub.hf_hub_download(repo, name)

    alone = save_model("bert")
    save_modules({"pooling_mode": "cls"})
    Path("model/pytorch_model.bin").write_text("not needed")
    names = [file.relative_to("model").as_posix() for file in Path("model").rglob("*.*")]
    host.files = {f"/some/encoder/resolve/main/{name}": Path("model", name).read_bytes() for name in names}
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_matching)  # the stand-in lists no files
    backbone = SentenceEncoder(model="some/encoder")
    torch.testing.assert_close(outputs(backbone, ["the cat"]).features[0], alone("the cat")[0])
    assert {name for file in backbone.hub_files() for name in file.fetch_all()} == set(names) - {"pytorch_model.bin"}


def test_a_run_with_a_trained_head_and_its_bundle(run, toy, monkeypatch):
    alone = save_model("bert")
    save_modules({"pooling_mode": "mean"})
    random = np.random.default_rng(0)
    train = save_queries("train", ["pets", "bank"], 100, random)
    save_queries("test", ["pets", "bank"], 20, random)
    odd = save_queries("odd", ["odd"], 10, random)
    toy["input"] = {"kind": "text", "params": {"max_bytes": 100}}
    sources = {name: {"path": f"{name}.csv"} for name in ("train", "test", "odd")}
    toy["data"] = {"ood": {"odd": sources.pop("odd")}, "holdout": 0.5, **sources}
    toy["backbones"] = {"net": {"use": "sentence_probe", "folder": "model"}}
    encoded = []
    read = SentenceReader.read
    monkeypatch.setattr(SentenceReader, "read", lambda *given: encoded.extend(set(given[1])) or read(*given))
    result = run("energy", "odin", "gram")
    assert [row["status"] for row in result.record["rows"]] == ["ok", "skipped", "skipped"]
    assert result.record["backbones"][0]["accuracy"] > 0.9
    assert max(map(encoded.count, train)) <= 3  # in 20 epochs
    assert set(odd) & set(pd.read_parquet("out/pictures.parquet")["text"])

    oodbench.export("out", "energy", out="guard.ood")
    shutil.rmtree("model")
    bundle = oodbench.load("guard.ood")
    verdicts = bundle.score([*odd, " ", "cat " * 30])
    np.testing.assert_allclose(verdicts["score"][:10], scores_of(result, "energy", "odd"), atol=1e-5)
    assert list(verdicts["verdict"][10:]) == ["error"] * 2
    for given_as in (Path("odd.csv"), pd.read_csv("odd.csv")):
        np.testing.assert_allclose(bundle.score(given_as)["score"], verdicts["score"][:10], atol=1e-5)
    features = bundle.fitted.batch_builder.extractors[0].network.module.encoder.read(odd[:1], torch.device("cpu"))
    torch.testing.assert_close(features[0], alone(odd[0]).mean(0))  # the encoder has stayed as it was
