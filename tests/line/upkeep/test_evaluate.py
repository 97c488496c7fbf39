"""`oodbench evaluate`: what it counts, what it leaves out, and what it points out."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import oodbench
from oodbench_datasets.inkjet import INKJET_PRINTS
from tests.line.upkeep.support import STICKER, on_the_backbone, update
from tests.support.line import PLUGIN_OPTION, PLUGINS, SPOT, export, load, run_plates, save_plates
from tests.support.prints import write_plugin


def test_evaluate_counts_what_score_says(later, cli):
    Image.new("RGB", (96, 64)).save("later/ok/dead.png")
    shutil.copy("plates/train/good/0.png", "later/ok/old.png")
    status, out, error = cli("evaluate", "b.ood", "later", "--json", "--out", "judged.csv", *PLUGIN_OPTION)
    result, scored = json.loads(out), load("b.ood").score(["later/ok", "later/ng"]).set_index("file")["verdict"]
    alarms = [f"later/ok/{seed}.png" for seed in range(500, 530) if scored[f"later/ok/{seed}.png"] == "bad"]
    misses = [name for name, verdict in scored.items() if "ng" in name.split("/") and verdict == "good"]
    assert (status, sorted(result["false_alarms"]), sorted(result["misses"])) == (0, alarms, misses)
    false_alarms, missed, unjudged = result["rates"]
    assert (unjudged["measured"]["events"], unjudged["measured"]["samples"], error) == (1, 31, "")
    assert (false_alarms["measured"]["samples"], missed["measured"]["samples"]) == (30, 12)
    interval = stats.binomtest(len(misses), 12).proportion_ci()
    assert (missed["measured"]["low"], missed["measured"]["high"]) == pytest.approx(tuple(interval))
    assert false_alarms["promised"] == load("b.ood").manifest["threshold"]["false_alarm"]
    assert "left out: 1, such as later/ok/old.png" in result["notes"][0]
    assert "could not be judged" in result["notes"][1]
    assert pd.read_csv("judged.csv")["label"].value_counts().to_dict() == {"good": 31, "bad": 12}


def test_data_that_an_update_has_drawn_on_can_break_a_promise_but_not_confirm_it(cli):
    def finding(bundle):
        return oodbench.evaluate(bundle, "later", plugins=PLUGINS).finding

    run_plates(on_the_backbone("knn"))
    export("knn", "b.ood")
    save_plates("later/ok", range(500, 600))
    save_plates("later/ng", range(600, 650), SPOT)
    update(good=["later/ok/500.png"], confirm=True)
    assert [finding("b.ood"), finding("new.ood")] == ["as promised", "too few to tell"]
    assert "Evaluate on newer parts" in cli("evaluate", "new.ood", "later", *PLUGIN_OPTION)[1].splitlines()[-1]
    save_plates("later/ng", range(600, 650))
    assert finding("new.ood") == "worse"

    save_plates("newer/ok", range(501, 600))
    save_plates("newer/ng", range(700, 750), SPOT)
    ending = cli("evaluate", "new.ood", "newer", *PLUGIN_OPTION)[1].splitlines()[-1]
    assert ending == "As promised: false alarms; AUROC. The card promises nothing on misses, which are 0 of 50."


def test_a_bound_from_no_mistake_is_called_one_sided(later, cli):
    for seed in (610, 611):
        Path(f"later/ng/{seed}.png").unlink()
    out = cli("evaluate", "b.ood", "later", *PLUGIN_OPTION)[1]
    assert re.search(rf"0 of 10 +0.0% \(up to {1 - 0.05 ** (1 / 10):.1%}, one-sided\)", out)


def test_evaluate_ends_with_one_of_three_findings(later, cli):
    def ending():
        status, out, _ = cli("evaluate", "b.ood", "later", *PLUGIN_OPTION)
        assert re.search(r"AUROC +[\d.]+ \([\d.]+–[\d.]+\) +100.00 \([\d.]+–100.0\)", out)
        return status, out.splitlines()[-1].partition(":")[0]

    assert ending() == (0, "Too few to tell")
    save_plates("later/ok", range(530, 600))
    save_plates("later/ng", range(612, 650), SPOT)
    assert ending() == (0, "As promised")
    save_plates("later/ng", range(600, 644))
    assert ending() == (1, "Worse than promised")

    save_plates("later/ok", range(500, 530), STICKER)
    rows = [f"ok/{seed}.png;fein;{seed // 2}" for seed in range(500, 530)] + ["ng/600.png;kaputt;x"]
    Path("later/week.csv").write_text("\n".join(["file;quality;part", *rows]))
    out = cli("evaluate", "b.ood", "later/week.csv", "--good", "fein", *PLUGIN_OPTION)[1]
    assert "Worse than promised: false alarms; false alarms, per part" in out
    assert "15 of 15" in out
    assert "every image" in cli("evaluate", "b.ood", "plates/train", *PLUGIN_OPTION)[2]


def test_evaluate_takes_its_commands_options(later):
    rows = [f"ok/{seed}.png,fein,{seed // 3}" for seed in range(500, 530)]
    Path("later/week.csv").write_text("\n".join(["Bild,Urteil,Teil", *rows]))
    options = {"file_column": "Bild", "label_column": "Urteil", "group_column": "Teil", "good": ["fein"]}
    options |= {"plugins": PLUGINS, "quiet": True}
    result = oodbench.evaluate("b.ood", "later/week.csv", out="judged.csv", **options)
    assert (result.rates[0].measured.samples, result.rates[0].measured.parts, result.auroc) == (30, 11, None)
    assert pd.read_csv("judged.csv")["score"].tolist() == pytest.approx(result.verdicts["score"].tolist())
    with pytest.raises(oodbench.InputError, match="plates.py exists and is not an earlier table of verdicts"):
        oodbench.evaluate("b.ood", "later/week.csv", out="plates.py", **options)


def test_evaluate_counts_missed_rows_as_rejected(run, prints):
    write_plugin()
    overrides = {"locator.use": "cheat", "data.table.boxes": "detected", "false_alarm": 0.2}
    run("width", plugins=["cheat.py"], overrides=overrides)
    options = {"plugins": ["cheat.py"], "quiet": True}
    oodbench.export("out", "width", "b.ood", frame_check=False, **options)
    Path("prints").rename("earlier")
    Path("prints").mkdir()
    INKJET_PRINTS.generate(Path("prints"), 12, 1)
    result = oodbench.evaluate("b.ood", "prints", good=["1"], **options)
    good, bad = (result.verdicts[result.verdicts["label"] == label]["verdict"] for label in ("good", "bad"))
    false_alarms, misses = (rate.measured for rate in result.rates[:2])
    assert (good == "error").any()
    assert (false_alarms.events, false_alarms.samples) == ((good != "good").sum(), len(good))
    assert (misses.events, misses.samples) == ((bad == "good").sum(), len(bad))
