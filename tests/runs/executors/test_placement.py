"""Shards, and the options that choose an executor."""

import pytest

import oodbench
from oodbench.runs.executors.placement import Placement


@pytest.mark.parametrize("first", [0, 1])
def test_shards_add_up(run, first):
    names = "msp", "energy", "knn", "maxlogit"
    results = [run(*names, shard=f"{first + index}/3", out="sharded") for index in range(3)]
    assert [bool(result.record.get("cells_left")) for result in results] == [True, True, False]
    assert results[-1].scores.equals(run(*names).scores)
    with pytest.raises(oodbench.InputError, match="I at most N"):
        run("msp", shard="4/3")


def placement(**options):
    unset = dict.fromkeys(["executor", "address", "shard", "time_limit", "gpus", "batch_size"])
    return Placement.of(**{**unset, "cpus": 1, "device": "cpu", **options})


@pytest.mark.parametrize(
    ("options", "executor", "gpus"),
    [
        ({}, "inline", 0),
        ({"device": "cuda"}, "inline", 0),
        ({"time_limit": 5}, "process", 0),
        ({"address": "127.0.0.1:6379", "time_limit": 5}, "ray", 0),
        ({"executor": "ray", "device": "cuda:1"}, "ray", 1),
    ],
)
def test_the_options_imply_an_executor(options, executor, gpus):
    chosen = placement(**options)
    assert (chosen.executor, chosen.gpus) == (executor, gpus)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"executor": "rey"}, "Did you mean 'ray'"),
        ({"cpus": 2}, "are for --executor ray"),
        ({"executor": "inline", "time_limit": 5}, "needs the executor process or ray"),
        ({"time_limit": 0}, "must be above 0"),
        ({"shard": "0/0"}, "expected I/N"),
        ({"shard": "first"}, "expected I/N"),
    ],
)
def test_options_that_are_refused(options, message):
    with pytest.raises(oodbench.InputError, match=message):
        placement(**options)
