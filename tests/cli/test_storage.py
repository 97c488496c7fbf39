"""The commands `cache` and `data`, on what a run stores and needs."""

from pathlib import Path

from oodbench.cache import entries as cache


def test_the_cache_command(run, cli):
    run("knn")
    Path("cache/fits/.partial-1.safetensors").touch()
    assert "backbone outputs" in cli("cache")[1]
    assert "Removed 1 entries" in cli("cache", "prune")[1]
    with cache.in_use():
        assert "A run is using" in cli("cache", "prune", "--older-than", "0")[2]
    assert cli("cache", "prune", "fits", "features", "--older-than", "0")[0] == 0
    assert {entry.kind for entry in cache.entries()} == {"samples"}
    assert run("knn").record["cells_run"] == 0


def test_the_data_command(cli):
    code, printed, _ = cli("data", "digits", "--profile", "smoke")
    assert (code, "digits/train" in printed) == (0, True)
    assert {entry.kind for entry in cache.entries()} == {"samples"}
    assert "no local copy of cifar10" in cli("data", "cifar10_airplane")[2]
