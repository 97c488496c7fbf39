"""The supervised detectors that read features or boxes."""


def test_the_baseline_and_auroc_by_feature(run, prints):
    result = run("feature_type")
    scores = result.scores.assign(file=result.scores["sample"].str.split("#").str[0])
    assert (scores.groupby("file")["fold"].nunique() == 1).all()
    assert len(scores) == len(prints)
    assert scores["is_ood"].sum() == (prints["label"] == 0).sum()
    assert (scores.groupby(["fold", "feature"])["score"].nunique() == 1).all()
    assert result.table().loc["feature_type", "feature:e.rought2"] == 0.5


def test_without_boxes_the_crop_methods_are_skipped(run, prints, stages):
    brief = {"params": {"training": {"steps": 2}}}
    entries = [{"use": name, **brief} for name in ("resnet_full", "resnet_crop", "dual_branch")]
    result = run(*entries, plugins=[stages], overrides={"data.table.boxes": "none"})
    assert [row["status"] for row in result.record["rows"]] == ["ok", "skipped", "skipped"]
