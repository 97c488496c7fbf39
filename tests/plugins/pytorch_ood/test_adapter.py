"""The adapter against pytorch-ood's own scores."""

import pytest

import oodbench
from tests.conftest import scores_of


def test_the_adapter_gives_pytorch_oods_own_scores(run):
    twins = {"energy": "pytorch_ood_energybased", "maxlogit": "pytorch_ood_maxlogit", "knn": "pytorch_ood_knn"}
    result = run(*twins, *twins.values(), {"use": "pytorch_ood_knn", "name": "k9", "params": {"options": {"k": 9}}})
    for ours, theirs in twins.items():
        assert scores_of(result, theirs) == pytest.approx(scores_of(result, ours), abs=1e-4)
    assert (scores_of(result, "k9") > scores_of(result, "knn")).all()
    with pytest.raises(oodbench.InputError, match="KNN has no option 'kk'"):
        run({"use": "pytorch_ood_knn", "params": {"options": {"kk": 1}}})
