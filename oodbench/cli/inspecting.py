"""`metrics` and `list`."""

import json
import sys
import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oodbench.cli.options import AsJson, Encoding, NoHeader, Plugins
from oodbench.cli.output import print_table
from oodbench.errors import InputError, suggest


def metrics(
    scores: Annotated[Path, Argument(help="A table of is_ood and score, and perhaps seed, fold and group.")],
    as_json: AsJson = False,
    label_column: Annotated[str, Option(help="The column that holds 1/0, true/false or ood/id.")] = "is_ood",
    score_column: Annotated[str, Option(help="The column that holds the scores.")] = "score",
    higher_is_id: Annotated[bool, Option("--higher-is-id", help="The scores are confidences.")] = False,
    encoding: Encoding = None,
    no_header: NoHeader = False,
) -> None:
    """Compute the metrics of anyone's scores. Higher means more anomalous."""
    from oodbench.data.sources.score_files import read_score_table
    from oodbench.set_names import ID_SET
    from oodbench.stats.estimates import estimate

    table = read_score_table(scores, label_column, score_column, encoding, not no_header)
    is_ood = table["is_ood"]
    if is_ood.nunique() == 1:
        counts = f"{(~is_ood).sum()} ID and {is_ood.sum()} OOD"
        raise InputError(f"{scores}: There are {counts} samples, and a metric needs both kinds.")
    if is_ood.groupby([table["seed"], table["fold"]]).nunique().min() == 1:
        print("Warning: a fold lacks ID or OOD rows, so the scores of all folds are taken together.", file=sys.stderr)
        table["fold"] = ""
    if higher_is_id:
        table["score"] = -table["score"]
    found = estimate(table.assign(detector="", set=ID_SET))["", ID_SET]
    results = found.values.mean().to_dict()
    if results["auroc"] < 0.5:
        print("Warning: AUROC is below 0.5. Is the sign reversed? See --higher-is-id.", file=sys.stderr)
    if as_json:
        print(json.dumps(results, indent=1))
        return
    intervals = {name: "{:.5f} to {:.5f}".format(*found.interval(name)) for name in ("auroc", "fpr95", "fpr95_id")}
    header = ["metric", "value", "95% interval"]
    rows = [[name, f"{value:.5f}", intervals.get(name, "")] for name, value in results.items()]
    title = f"{found.n_id:,} ID and {found.n_ood:,} OOD samples"
    if len(found.id_groups) < found.n_id or len(found.ood_groups) < found.n_ood:
        title += f" of {len(found.id_groups):,} and {len(found.ood_groups):,} groups"
    if found.pooled:
        title += f" in {table['fold'].nunique()} folds"
    by_seed = found.values.groupby(level="seed").mean()
    if len(by_seed) > 1:
        title += f", mean of {len(by_seed)} seeds"
        header.append("seed sd")
        for row, sd in zip(rows, by_seed.std(), strict=True):
            row.append(f"{sd:.5f}")
    print_table(header, rows, title)


def list_plugins(
    as_json: AsJson = False,
    plugins: Plugins = None,
    names: Annotated[list[str] | None, Argument(metavar="[DETECTOR]...", help="Show only these.")] = None,
) -> None:
    """List the detectors, with their needs, parameters and citations, and all else that is installed."""
    from oodbench.cli.catalogue import describe_detector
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
        uses = f"; uses {', '.join(about['uses'])}" if about["uses"] else ""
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
