"""Small protocols of vectors, and files read as a run reads them."""

import numpy as np
import pandas as pd

import oodbench
from oodbench.data.assembly import prepare
from oodbench.protocol.loading import load
from oodbench.registry import installed
from oodbench.runs.experiment.defaults import with_defaults
from oodbench.runs.experiment.loading import data_folder, sources_of

COLUMNS = ["pressure", "gap", "count"]
ROWS = 40  # of the files that `write` makes


def measurements(count, seed, shift=0.0):
    """A table whose columns have very different scales. Float32 cannot hold the variation of `pressure`."""
    random = np.random.default_rng(seed)
    values = (random.normal(size=(count, 3)) + shift) * [0.02, 1e-5, 3e4] + [101_325, 0, 1e5]
    return pd.DataFrame(values, columns=COLUMNS)


def write(odd=None, **columns):
    """Writes train.csv, test.csv and odd.csv with these further columns. `odd` has other values for the last."""
    for seed, name in enumerate(["train", "test", "odd"]):
        added = odd if name == "odd" and odd else columns
        measurements(ROWS, seed).assign(**added).to_csv(f"{name}.csv", index=False)


def protocol_of(train, test=None, odd=None, **params):
    """The files `test` and `odd` have the suffix of `train`, unless they are named."""
    test = test or train.replace("train", "test")
    odd = odd or train.replace("train", "odd")
    data = {"train": {"path": train}, "test": {"path": test}, "ood": {"odd": {"path": odd}}, "holdout": 0}
    return {"version": 1, "name": "rows", "input": {"kind": "vectors", "params": params}, "data": data}


def loaded(protocol):
    """Returns the params that the data settles, and the data."""
    sources = sources_of(installed(), data_folder(), True)
    settled = with_defaults(load(protocol, {}).protocol, installed(), sources)
    return settled.input.params, prepare(settled, sources)


def run(protocol, *detectors, out="out", **options):
    return oodbench.run(protocol, detectors=detectors, out=out, quiet=True, device="cpu", executor="inline", **options)
