from pathlib import Path


def test_the_module_reports_true_changes(make_fleet):
    make_fleet("inbox").play(str(Path(__file__).with_name("module.yml")))


def test_tasks_replace_only_their_own_profiles_and_can_forget_them(make_fleet):
    output, _ = make_fleet("inbox").play(str(Path(__file__).with_name("names.yml")))
    assert "the profile has no `name`" in output
