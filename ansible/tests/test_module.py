from pathlib import Path


def test_the_module_reports_true_changes(make_fleet):
    make_fleet("inbox").play(str(Path(__file__).with_name("module.yml")))
