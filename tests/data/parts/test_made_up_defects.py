"""Made-up defects take the place of the bad rows in each test set."""

from tests.conftest import prepared


def test_each_tested_good_image_gets_a_blemished_copy_in_its_own_group(toy, rows):
    test = prepared(toy, **{"data.table.made_up_defects": True}).folds[0].tests["test"]
    originals = test.samples[~test.is_ood]
    copies = test.samples[test.is_ood]
    good_files = {row.split(",")[0] for row in rows if ",ok," in row}
    assert len(originals) == 30
    assert set(originals.ids) <= good_files
    assert copies.ids.tolist() == [f"{name}#blemished" for name in originals.ids]
    assert copies.groups.tolist() == originals.groups.tolist()
    assert (copies.read() != originals.read()).any(axis=(1, 2, 3)).all()
    assert (test.defects != "").tolist() == test.is_ood.tolist()
