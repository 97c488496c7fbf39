"""`metrics` and `list`."""

import json
import sys
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oodbench.cli.options import AsJson, Plugins
from oodbench.cli.output import print_table
from oodbench.errors import InputError, suggest


def metrics(
    scores: Annotated[Path, Argument(help="A table with the columns is_ood and score.")],
    as_json: AsJson = False,
    label_column: Annotated[str, Option(help="The column that holds 1/0, true/false or ood/id.")] = "is_ood",
    score_column: Annotated[str, Option(help="The column that holds the scores.")] = "score",
    higher_is_id: Annotated[bool, Option("--higher-is-id", help="The scores are confidences.")] = False,
) -> None:
    """Compute the metrics of anyone's scores. Higher means more anomalous."""
    from oodbench.data.scorefile import read_scores
    from oodbench.stats.estimates import estimate_one
    from oodbench.stats.metrics import compute_metrics

    is_ood, values = read_scores(scores, label_column, score_column)
    values = [-value for value in values] if higher_is_id else values
    try:
        results = compute_metrics(is_ood, values)
    except InputError as error:
        raise InputError(f"{scores}: {error}") from error
    if results["auroc"] < 0.5:
        print("Warning: AUROC is below 0.5. Is the sign reversed? See --higher-is-id.", file=sys.stderr)
    if as_json:
        print(json.dumps(results, indent=1))
        return
    estimate = estimate_one(is_ood, values)
    intervals = {name: "{:.5f} to {:.5f}".format(*estimate.interval(name)) for name in ("auroc", "fpr95", "fpr95_id")}
    rows = [(name, f"{value:.5f}", intervals.get(name, "")) for name, value in results.items()]
    print_table(["metric", "value", "95% interval"], rows, f"{estimate.n_id:,} ID and {estimate.n_ood:,} OOD samples")


def list_plugins(
    as_json: AsJson = False,
    plugins: Plugins = None,
    names: Annotated[list[str] | None, Argument(metavar="[DETECTOR]...", help="Show only these.")] = None,
) -> None:
    """List the detectors, with their needs, parameters and citations, and all else that is installed."""
    from oodbench.catalogue import describe_detector
    from oodbench.registry import Registry

    registry = Registry(plugins or ())
    for problem in registry.problems:
        print(f"Warning: {problem}", file=sys.stderr)
    known = sorted(registry.offers["detectors"])
    if unknown := [name for name in names or () if name not in known]:
        raise InputError(f"unknown detector '{unknown[0]}'. {suggest(unknown[0], known)}")
    details = {name: describe_detector(registry, name) for name in names or known}
    if as_json:
        print(
            json.dumps(
                {kind: sorted(offers) for kind, offers in registry.offers.items()} | {"details": details}, indent=1
            )
        )
        return
    for name, about in details.items():
        print(f"{name} ({about['package']}): {about['summary']}")
        params = ", ".join(f"{key}={value}" for key, value in about["params"].items())
        uses = f"; uses {', '.join(about['uses'])}" * bool(about["uses"])
        for key, text in (("needs", ", ".join(about["needs"]) + uses), ("params", params), ("cite", about["citation"])):
            if text:
                print(textwrap.fill(text, 118, initial_indent=f"    {key:8}", subsequent_indent=" " * 12))
    rows = [
        (kind, provider, ", ".join(sorted(name for name, offer in offers.items() if offer.provider == provider)))
        for kind, offers in registry.offers.items()
        for provider in dict.fromkeys(offer.provider for offer in offers.values())
    ]
    if not names:
        print_table(["kind", "from", "names"], rows, "Installed")
