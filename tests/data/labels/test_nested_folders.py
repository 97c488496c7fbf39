"""Good and bad folders that lie in other folders, or hold some."""

import pytest

from tests.support.line import save_plates


def test_a_folder_for_each_day(cli):
    for day in (1, 2):
        save_plates(f"parts/2026-03-0{day}/good", range(100 * day, 100 * day + 6))
        save_plates(f"parts/2026-03-0{day}/bad", range(100 * day + 50, 100 * day + 52))
    status, out, error = cli("init", "parts")
    assert (status, "12 good" in out, "4 bad" in out) == (0, True, True), error


@pytest.mark.parametrize("folder", ["good/rejected", "good/NOK", "bad/false_alarm", "bad/ok"])
def test_a_subfolder_that_says_the_opposite_is_asked_about(cli, folder):
    save_plates("parts/good", range(10))
    save_plates("parts/bad", range(20, 24))
    save_plates(f"parts/{folder}", range(30, 33))
    status, _, error = cli("init", "parts")
    assert (status, folder.lower() in error) == (2, True), error
    assert "7 bad" in cli("init", "parts", "--bad", f"bad,{folder}")[1]
