"""`serve`, `evaluate` and `update`: running a bundle on a line, and keeping it right."""

import dataclasses
import json
import socket
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from oodbench.cli.options import (
    AsJson,
    Bad,
    BundleFile,
    Device,
    Encoding,
    FileColumn,
    Good,
    GroupColumn,
    GroupPattern,
    LabelColumn,
    NoHeader,
    Plugins,
    Unlabelled,
    listed,
)
from oodbench.cli.output import print_table
from oodbench.errors import InputError

LEAST_TOKEN = 16  # characters
SHOWN_FILES = 5  # of the false alarms, and of the misses


def serve(
    bundle: BundleFile,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")] = 8000,
    token: Annotated[
        str | None, Option(envvar="OODBENCH_TOKEN", help="What clients must send as `Authorization: Bearer TOKEN`.")
    ] = None,
    max_mb: Annotated[float, Option(min=0.001, help="The largest image file, in megabytes.")] = 64,
    queue: Annotated[int, Option(min=1, help="Requests that may be under way; more get 503.")] = 16,
    plugins: Plugins = None,
    device: Device = None,
) -> None:
    """Answer POST /score, whose body is an image file, with its verdict as JSON."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError('serve needs FastAPI and uvicorn. Install oodbench with its extra: pip install ".[serve]"')
    import uvicorn

    from oodbench import progress
    from oodbench.line.judging.bundle import load
    from oodbench.line.station import server

    if not token and not server.is_loopback(host):
        raise InputError(f"--host {host} lets other machines in, so it needs a token. Set OODBENCH_TOKEN, or --token.")
    if token and (len(token) < LEAST_TOKEN or not token.isascii() or len(token.split()) > 1 or token != token.strip()):
        raise InputError(f"The token must be {LEAST_TOKEN} or more ASCII characters, without spaces.")
    with progress.shown(), load(bundle, plugins=plugins or (), device=device) as loaded:
        app = server.make_app(loaded, server.Settings(token or None, int(max_mb * 1e6), queue))
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port."
            ) from error
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        print(f"Serving {loaded.record.name} at {address}/score. Stop with Ctrl-C.", flush=True)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small answers wait 40 ms
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def evaluate(
    bundle: BundleFile,
    labelled: Annotated[Path, Argument(help="A folder of good and bad images, or a table of labels, as for init.")],
    out: Annotated[Path | None, Option(help="Also write each image's verdict and label to this CSV file.")] = None,
    good: Good = None,
    bad: Bad = None,
    unlabelled: Unlabelled = None,
    group_pattern: GroupPattern = None,
    file_column: FileColumn = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    category: Annotated[str | None, Option(help="The category to measure on, if the data has several.")] = None,
    encoding: Encoding = None,
    no_header: NoHeader = False,
    plugins: Plugins = None,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Measure a bundle's false alarms and misses on newly labelled parts, beside what its card promised."""
    from oodbench.files.outputs import check_output
    from oodbench.line.station import verdicts
    from oodbench.line.upkeep import evaluate as evaluation

    if out:
        check_output(out, inputs=[bundle, labelled])
        verdicts.check_target(out)
    result = evaluation.evaluate(
        bundle,
        labelled,
        good=listed(good),
        bad=listed(bad),
        unlabelled=listed(unlabelled),
        columns={"file": file_column, "label": label_column, "group": group_column},
        group_pattern=group_pattern,
        category=category,
        encoding=encoding,
        header=not no_header,
        plugins=plugins or (),
        device=device,
    )
    if out:
        verdicts.write_table(result.verdicts, out)
    wrong = {"false_alarms": result.wrong("good"), "misses": result.wrong("bad")}
    if as_json:
        rates = [dataclasses.asdict(rate) | {"broken": rate.broken} for rate in result.rates]
        print(json.dumps({"rates": rates, "auroc": result.auroc, **wrong, "notes": result.notes}, indent=1))
        return
    rows = [(rate.name, _count(rate.measured), _share(rate.measured), _share(rate.promised)) for rate in result.rates]
    print_table(["", "Count", "Measured (95% interval)", "On the card"], rows)
    if broken := [rate.name.lower() for rate in result.rates if rate.broken]:
        print(f"Clearly above the card: {'; '.join(broken)}. Look at those images, then update or fit again.")
    else:
        print("No rate is clearly above the card's.")
    if result.auroc is not None:
        print(f"AUROC: {100 * result.auroc:.2f}")
    for kind, files in wrong.items():
        if files:
            print(f"The worst {kind.replace('_', ' ')}:", *files[:SHOWN_FILES], sep="\n  ")
    for note in result.notes:
        print(f"Note: {note}")


def _count(rate: Mapping[str, Any] | None) -> str:
    return f"{rate['events']:,} of {rate['samples']:,}" if rate else "none to count"


def _share(rate: Mapping[str, Any] | None) -> str:
    return f"{rate['value']:.1%} ({rate['low']:.1%} to {rate['high']:.1%})" if rate else "unknown"


class SeveralValues(TyperCommand):
    """Reads `--good a b` as `--good a --good b`, so that a shell's patterns work."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt_out, option = list[str](), None
        for word in args:
            if word.startswith("--"):
                option = word if word in ("--good", "--bad", "--calibrate-on") else None
            elif option and spelt_out[-1] != option:
                spelt_out.append(option)
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


def update(
    bundle: BundleFile,
    out: Annotated[Path, Option(metavar="NEW", help="The bundle to write. The old one stays as it is.")],
    good: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Good images to learn from, or folders or tables of them.")
    ] = None,
    bad: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Bad images to learn from, if the detector uses such.")
    ] = None,
    calibrate_on: Annotated[
        list[Path] | None, Option(metavar="PATH...", help="Ordinary good images that only set the threshold.")
    ] = None,
    onnx: Annotated[Path | None, Option(metavar="FILE.onnx", help="Also write the result as an ONNX file.")] = None,
    plugins: Plugins = None,
    device: Device = None,
) -> None:
    """Teach a bundle new images without the original data."""
    from oodbench.line.bundle import card
    from oodbench.line.upkeep import update as updating

    images = {"good": good or (), "bad": bad or (), "calibrate_on": calibrate_on or ()}
    manifest = updating.update(bundle, out, **images, onnx=onnx, plugins=plugins or (), device=device, quiet=False)
    print(*card.lines(manifest), f"Wrote {out}{f' and {onnx}' if onnx else ''}.", sep="\n")
