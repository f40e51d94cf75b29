"""The examples' commands run on a simulated host. cloud-init itself never runs."""

import json
import os
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(fleet, *command, **variables):
    environment = {**os.environ, "ROCE_HOST_SIM": str(fleet.folder / "h01"), **variables}
    return subprocess.run(command, env=environment, check=False).returncode


def test_the_cloud_config_fits_the_schema_of_cloud_init():
    text = (EXAMPLES / "cloud-init.yaml").read_text()
    assert text.startswith("#cloud-config\n")
    validator = jsonschema.Draft4Validator(json.loads(Path(os.environ["CLOUD_INIT_SCHEMA"]).read_text()))
    config = yaml.safe_load(text)
    validator.validate(config)
    with pytest.raises(jsonschema.ValidationError):
        validator.validate({**config, "write_files": [{"file": "x"}]})


def test_the_cloud_config_sets_the_host_up_for_good(make_fleet):
    fleet = make_fleet("inbox")
    config = yaml.safe_load((EXAMPLES / "cloud-init.yaml").read_text())
    for file in config["write_files"]:
        path = fleet.folder / "h01/root" / file["path"].lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(file["content"])
    for command in config["runcmd"]:
        assert run(fleet, *command) == 0
    assert fleet.ask("h01", "diff", "lossless", "--set=mtu=9000")["matches"] is True
    fleet.ask("h01", "sim", "reboot")
    assert fleet.ask("h01", "reapply")["changed"]
    assert fleet.ask("h01", "diff", "lossless", "--set=mtu=9000")["matches"] is True


def test_the_hook_undoes_a_failure_and_can_be_repeated(make_fleet):
    fleet = make_fleet("inbox")
    hook, snapshot = EXAMPLES / "provisioning-hook.sh", fleet.folder / "h01.json"
    before = fleet.settings("h01")
    assert run(fleet, hook, "lossless", snapshot, ROCE_CHECK="false") == 3
    assert fleet.settings("h01") == before and not snapshot.exists()
    assert [run(fleet, hook, "lossless", snapshot), run(fleet, hook, "lossless")] == [0, 0]
    assert sorted(fleet.states("h01")) == ["done", "undone"]
    assert run(fleet, "roce-host", "fleet", snapshot, "--profile", "lossless") == 0
