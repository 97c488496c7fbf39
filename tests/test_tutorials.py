"""Every command of the tutorials, on small generated data."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

import oodbench
from line import PLUGIN, PLUGIN_OPTION, SPOT, plate, save_plates
from test_docs import blocks


def with_a_tiny_backbone(protocol):
    """Keeps what `init` chose, but for the pretrained backbones, which would need a download."""
    detectors = "[{use: patch_neighbours, backbone: net, params: {layers: [layer1], bank: 1000}}]"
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


def test_from_a_folder_to_a_running_line(cli, monkeypatch, capsys):
    Path("plates.py").write_text(PLUGIN)
    save_plates("parts/good", range(130))
    save_plates("parts/bad", range(200, 210), SPOT)
    save_plates("next-week/good", range(300, 310))
    save_plates("false-alarms", [400], (4, 40, 30, 60))
    for folder in ("tomorrow", "incoming", "next-week/bad"):
        save_plates(folder, [500, 501], SPOT)
    plate(502, SPOT).save("part.png")
    monkeypatch.setattr("oodbench.deploy.watching.SETTLE", 0)
    monkeypatch.setattr("watchfiles.watch", lambda *_, **__: [set()])  # one look, in place of Ctrl-C
    commands = [shlex.split(line) for block in blocks("verdicts.md", "sh") for line in block.splitlines()]
    for command, following in zip(commands, [*commands[1:], None], strict=True):
        if command[1] == "init":
            assert cli(*command[1:])[0] == 0
            with_a_tiny_backbone(Path("parts.yaml"))
        elif command[1] == "serve":
            assert not shutil.which("curl") or through_the_server(command, following)["verdict"] == "bad"
        elif command[0] == "oodbench":
            inline = ["--executor", "inline", "--set", "data.folds=2"] if command[1] == "run" else []
            status, _, error = cli(*command[1:], *PLUGIN_OPTION, *inline)
            assert status == 0, error
    assert [pd.read_csv(name)["verdict"].tolist() for name in ("scores.csv", "line.csv")] == [["bad", "bad"]] * 2
    for name, verdict in (("parts.ood", "bad"), ("parts-2.ood", "good")):
        assert oodbench.load(name, plugins=["plates.py"]).score("false-alarms")["verdict"].tolist() == [verdict]
    exec(blocks("verdicts.md", "python")[0], {})
    assert capsys.readouterr().out == "reject\n"
    exec(blocks("bundles.md", "python")[0].replace('.ood")', '.ood", plugins=["plates.py"])'), scope := {})
    assert len(scope["table"]) == 2
