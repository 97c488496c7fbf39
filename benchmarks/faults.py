"""Kills a run at random moments, again and again, and checks that it ends with the scores of an unbroken one."""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

# Checkpoints and chunks come far more often than in a real run, so that kills land within and between their writes.
PLUGIN = """
import oodbench
from oodbench_flow.detectors import LogitFlow
from oodbench.engine.backbones import passes
from oodbench.engine.training import loop
from oodbench.report.figures import charts
from oodbench.runs.cells import chunks

loop.CHECKPOINT_SECONDS, loop.LOG_EVERY, chunks.SAMPLES, passes.JOINED_SAMPLES = 0, 5, 128, 64
charts.draw = lambda *_: {}

class Flow(LogitFlow):  # a row from this file makes workers load it too
    pass

@oodbench.hookimpl
def oodbench_detectors():
    return {"flow": Flow}
"""
PROTOCOL = """
version: 1
input: {size: 8, channels: 1}
data:
  train: {dataset: digits, split: train, classes: [0, 1, 2, 3]}
  outliers: {dataset: digits, split: train, classes: [4, 5]}
  test: {dataset: digits, split: test, classes: [0, 1, 2, 3]}
  ood: {rest: {dataset: digits, split: test, exclude: [0, 1, 2, 3]}}
backbones:
  cnn: {use: small_cnn, widths: [8, 8, 8], hidden: 16, shift: 1, training: {steps: STEPS, batch_size: 32}}
detectors:
  - knn
  - {use: flow, params: {training: {steps: STEPS, batch_size: 64}}}
  - use: feature_cdm
    params: {width: 32, dropout: 0.1, training: {steps: STEPS, batch_size: 32, ema: 0.9}}
    sweep: {trials: [50, 200]}
"""
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def start(folder: Path, name: str, executor: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "oodbench", "run", "p.yaml", "--plugin", "often.py", "--out", name]
    variables = os.environ | {"OODBENCH_CACHE": str(folder / f"{name}-cache"), "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        [*command, "--executor", executor, "--device", "cpu"],
        cwd=folder,
        env=variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
    )


def written(folder: Path, name: str) -> set[tuple[Path, int]]:
    """Returns the run's checkpoints and scores, with their times. Its other files come before any work is done."""
    files = set()
    for place in (folder / name / "cells", folder / f"{name}-cache" / "checkpoints"):
        for parent, _, names in os.walk(place):
            for file in (Path(parent, name) for name in names if "lock" not in name and name != "origin.json"):
                try:
                    files.add((file, file.stat().st_mtime_ns))
                except FileNotFoundError:
                    continue
    return files


def finished(process: subprocess.Popen[bytes], out: Path) -> pd.DataFrame:
    error = process.communicate()[1].decode()
    if process.returncode:
        raise RuntimeError(error)
    return pd.read_parquet(out / "scores.parquet")


def trial(folder: Path, kills: int, steps: int, executor: str, seed: int = 0) -> list[str]:
    """Each kill comes a random time after the run has written a new checkpoint or score. Returns what happened."""
    (folder / "often.py").write_text(PLUGIN)
    (folder / "p.yaml").write_text(PROTOCOL.replace("STEPS", str(steps)))
    unbroken = start(folder, "unbroken", executor)
    chance = random.Random(seed)
    laps = 0
    events: list[str] = []
    expected = None
    while True:
        name = f"broken{laps}"
        before = written(folder, name)
        process = start(folder, name, executor)
        if len(events) < kills:
            while process.poll() is None and not written(folder, name) - before:
                time.sleep(0.02)
            time.sleep(delay := chance.uniform(0, steps / 100))
            process.send_signal(sent := chance.choice(SIGNALS))
            if process.wait():
                process.communicate()
                cells = len(list(folder.glob(f"{name}/cells/[!.]*.safetensors")))
                events.append(f"{sent.name} after {delay:.2f} s, in run {laps} with {cells} of 4 cells done")
                continue
        expected = finished(unbroken, folder / "unbroken") if expected is None else expected
        np.testing.assert_array_equal(finished(process, folder / name)["score"], expected["score"])
        if len(events) >= kills:
            return events
        laps += 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--executor", default="process")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(*trial(Path(scratch), options.kills, 300, options.executor, options.seed), sep="\n")
    print("The scores equal the unbroken run's, bit for bit.")
