from oodbench.runs.executors.team import new_team


def test_the_folder_of_a_killed_run_goes_and_that_of_a_living_one_stays():
    with new_team(2) as living:
        killed = living.folder.with_name(f"{living.folder.name}-killed")
        killed.mkdir()
        (killed / "maps").touch()
        with new_team(2):
            assert living.folder.exists()
            assert not killed.exists()
    assert not list(living.folder.parent.iterdir())
