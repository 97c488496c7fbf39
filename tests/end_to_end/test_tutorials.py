"""Every command of the tutorials, on small generated data."""

import io
import itertools
import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import oodbench
from oodbench.line.station.serving import Server
from oodbench.line.station.watcher import watching
from oodbench_backbones.resnets import CifarResNet
from tests.conftest import stripes
from tests.line.station.support import ask, port_of, wait_until
from tests.support.docs import blocks
from tests.support.line import PLUGIN, PLUGIN_OPTION, SMALL_ENSEMBLE, SPOT, plate, save_plates


def with_a_tiny_backbone(protocol):
    """Keeps what `init` chose, but for the pretrained backbones, which would need a download."""
    detectors = json.dumps([{"use": "patch_ensemble", "backbone": "net", "params": SMALL_ENSEMBLE}])
    kept = protocol.read_text().partition("backbones:")[0]
    protocol.write_text(f"{kept}backbones: {{net: {{use: frozen}}}}\ndetectors: {detectors}\n")


def through_the_server(serve, curl):
    """Returns the answer to the curl command, with both commands moved to a free port."""
    command = [sys.executable, "-m", *serve[:-1], "0", *PLUGIN_OPTION]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/score", server.stdout.readline())[0]
            assert curl[-1] == f"http://127.0.0.1:{serve[-1]}/score"
            return json.loads(subprocess.check_output([*curl[:-1], "--noproxy", "*", "--silent", address]))
        finally:
            server.terminate()


def serve_one_part(server, stop, run=Server.run):
    """Runs the server until its page has the verdict on a part that arrives in the watched folder."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(run, server, stop)
        try:
            plate(503, SPOT).save("incoming/503.png")
            wait_until(lambda: ask(port_of(server), "/operator/state")[1]["present"])
        finally:
            stop.set()


def test_from_a_folder_to_a_running_line(cli, monkeypatch, capsys):
    Path("plates.py").write_text(PLUGIN)
    save_plates("parts/good", range(130))
    save_plates("parts/bad", range(200, 210), SPOT)
    save_plates("next-week/good", range(300, 310))
    save_plates("week-after/good", range(310, 320))
    save_plates("false-alarms", [400], (4, 40, 30, 60))
    for folder in ("tomorrow", "incoming", "next-week/bad", "week-after/bad"):
        save_plates(folder, [500, 501], SPOT)
    plate(502, SPOT).save("part.png")
    watch = watching.watch
    monkeypatch.setattr(watching, "watch", lambda *given: itertools.islice(watch(*given), 2))  # in place of Ctrl-C
    commands = [shlex.split(line) for block in blocks("verdicts.md", "sh") for line in block.splitlines()]
    for command, following in zip(commands, [*commands[1:], None], strict=True):
        if command[1] == "init":
            assert cli(*command[1:])[0] == 0
            with_a_tiny_backbone(Path("parts.yaml"))
        elif command[1] == "serve" and "--watch" in command:
            monkeypatch.setattr(Server, "run", serve_one_part)
            status, out, _ = cli(*command[1:], "--port", 0, *PLUGIN_OPTION)
            assert (status, "/#token=" in out) == (130, True)
        elif command[1] == "serve":
            assert not shutil.which("curl") or through_the_server(command, following)["verdict"] == "bad"
        elif command[1] == "history":
            status, out, _ = cli(*command[1:])
            assert (status, "SN123" in out) == (0, "SN123" in command and bool(shutil.which("curl")))
        elif command[0] == "oodbench":
            inline = ["--executor", "inline", "--set", "data.folds=2"] if command[1] == "run" else []
            confirm = ["--confirm"] if command[1] == "update" else []  # the false alarm is a large sticker
            status, _, error = cli(*command[1:], *PLUGIN_OPTION, *inline, *confirm)
            assert status == 0, error
    assert [pd.read_csv(name)["verdict"].tolist() for name in ("scores.csv", "line.csv")] == [["bad"] * 2, ["bad"] * 3]
    for name, verdict in (("parts.ood", "bad"), ("parts-2.ood", "good")):
        assert oodbench.load(name, plugins=["plates.py"]).score("false-alarms")["verdict"].tolist() == [verdict]
    exec(blocks("verdicts.md", "python")[0], {})
    assert capsys.readouterr().out == "reject\n"
    exec(blocks("bundles.md", "python")[0].replace('.ood")', '.ood", plugins=["plates.py"])'), scope := {})
    assert len(scope["table"]) == 2


def install(package, monkeypatch):
    """In place of pip, puts the package on the path with the entry point that its pyproject.toml declares."""
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    (info := package / "src" / "package-0.1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}")
    ((name, module),) = project["entry-points"]["oodbench"].items()
    (info / "entry_points.txt").write_text(f"[oodbench]\n{name} = {module}")
    monkeypatch.syspath_prepend(info.parent.resolve())


def save_small_cifar(folder):
    """Noise in the place of the sets that `cifar10_ood` cannot do without."""
    random = np.random.default_rng(0)
    sets = {"cifar10/train": (250, 10), "cifar10/test": (30, 10), "cifar100/test": (30, 100), "svhn/test": (30, 10)}
    for name, (count, classes) in sets.items():
        images = []
        for pixels in random.integers(0, 256, (count, 32, 32, 3), dtype=np.uint8):
            Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
            images.append({"bytes": file.getvalue()})
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table = pd.DataFrame({"image": images, "label": np.arange(count) % classes})
        table.to_parquet(folder / f"{name}-00000-of-00001.parquet")


@pytest.mark.figures
def test_from_a_checkpoint_to_a_papers_table(cli, monkeypatch):
    save_small_cifar(Path("data"))
    Path("checkpoints").mkdir()
    for seed in range(3):
        torch.manual_seed(seed)
        torch.save(CifarResNet().build((3, 32, 32), 10).state_dict(), f"checkpoints/seed{seed}.pth")
    Path("paper.yaml").write_text(blocks("paper.md", "yaml")[0])
    for command in (shlex.split(line) for block in blocks("paper.md", "sh") for line in block.splitlines()):
        if command[0] == "pip":
            install(Path(command[-1]), monkeypatch)
            Path("my_idea/src/oodbench_my_idea/detector.py").write_text(blocks("paper.md", "python")[0])
        else:
            inline = ["--executor", "inline"] if command[1] == "run" else []
            status, _, error = cli(*command[1:], *inline)
            assert status == 0, error
    scores = oodbench.load_run("runs/paper").scores
    assert scores[scores["detector"] == "my_idea[power=1]"].groupby("seed")["score"].mean().nunique() == 3
    assert re.search(r"my\\_idea.*\\pm", Path("table.tex").read_text())
    for included in re.findall(r"\\(?:input|includegraphics){(.+)}", blocks("paper.md", "latex")[0]):
        assert Path(included).stat().st_size > 500


class Stripes(torch.utils.data.Dataset):
    """Takes the place of torchvision's CIFAR10."""

    classes = ["upper", "middle", "lower"]

    def __init__(self, root, train, transform, download):
        self.arrays = stripes(500, [0, 2, 4], seed=train)
        self.transform = transform

    def __len__(self):
        return len(self.arrays["labels"])

    def __getitem__(self, row):
        picture = Image.fromarray(self.arrays["images"][row]).convert("RGB")
        return self.transform(picture), self.arrays["labels"][row] // 2


def test_from_a_module_to_a_file_that_predicts_and_abstains(monkeypatch, capsys):
    monkeypatch.setattr("torchvision.datasets.CIFAR10", Stripes)
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.Flatten(), torch.nn.Linear(144, 3)]
    scope = {"model": torch.nn.Sequential(*layers)}
    fitting, running = blocks("guard.md", "python")
    assert len(fitting.splitlines()) <= 12
    exec(fitting, scope)
    exec(running, scope)
    assert re.search(r"'(upper|middle|lower)'", capsys.readouterr().out.splitlines()[-1])

    session = scope["session"]
    images, _ = next(iter(torch.utils.data.DataLoader(scope["unseen"], 400)))
    logits, predictions, is_bad = session.run(["logits", "prediction", "bad"], {"inputs": images.numpy()})
    np.testing.assert_allclose(logits, scope["model"].eval()(images).detach(), atol=1e-4)
    assert (predictions == logits.argmax(1)).all()
    assert 0.01 < is_bad.mean() < 0.11
    assert session.run(["bad"], {"inputs": -images[:1].numpy()})[0].tolist() == [True]
    assert not json.loads(session.get_modelmeta().custom_metadata_map["oodbench"])["onnx"]["in_turn"]
