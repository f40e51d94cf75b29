"""Real ansible-core on simulated hosts. `roce-host` must be on PATH."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


class Fleet:
    def __init__(self, folder, collections, layouts):
        self.folder = folder
        self.collections = collections
        self.names = [f"h{number:02}" for number in range(1, len(layouts) + 1)]
        self.variables = {name: {} for name in self.names}
        for name, layout in zip(self.names, layouts, strict=True):
            assert self.command(name, "sim", "create", f"{layout},hostname={name}").returncode == 0

    def command(self, name, *args):
        return subprocess.run(
            ["roce-host", "--sim", self.folder / name, "--json", *args], capture_output=True, check=False
        )

    def ask(self, name, *args):
        return json.loads(self.command(name, *args).stdout)

    def settings(self, name):
        return [device["settings"] for device in self.ask(name, "snapshot", "-o", "-")["devices"]]

    def states(self, name):
        return [change["state"] for change in self.ask(name, "history")["changes"]]

    def everything(self):
        """Every host's settings, and the content and time of its files and its cards' state."""
        paths = (path for name in self.names for path in (self.folder / name).rglob("*") if path.is_file())
        # Reading a ToS takes a passing folder in configfs, which the simulator notes in these two.
        paths = (path for path in paths if not (path.match("state/live.*") or path.match("state/lock")))
        files = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}
        return files, [self.settings(name) for name in self.names]

    def play(self, playbook, *args, status=0, **variables):
        """Runs a playbook, and returns its output and the hosts that it changed."""
        common = {
            "ansible_connection": "local",
            "ansible_become": False,
            "ansible_python_interpreter": sys.executable,
            "simulation": f"{self.folder}/{{{{ inventory_hostname }}}}",
            "roce_host_environment": {"ROCE_HOST_SIM": "{{ simulation }}"},
            "roce_host_install": False,
        }
        inventory = self.folder / "inventory.json"
        inventory.write_text(json.dumps({"all": {"hosts": self.variables, "vars": common}}))
        environment = {
            **os.environ,
            "ANSIBLE_COLLECTIONS_PATH": str(self.collections),
            "ANSIBLE_CONNECTION_PLUGINS": str(HERE / "connection_plugins"),
            "ANSIBLE_HOME": str(self.folder / "home"),
            "ANSIBLE_PIPELINING": "true",
            "PWD": str(self.folder),
        }
        name = playbook if playbook.endswith(".yml") else f"rocehost.roce.{playbook}"
        command = ["ansible-playbook", "-i", inventory, name, "-e", json.dumps(variables), *args]
        run = subprocess.run(
            command,
            cwd=self.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert run.returncode == status, run.stdout + run.stderr
        return run.stdout + run.stderr, re.findall(
            r"^(\S+) +: ok=\d+ +changed=[1-9]", run.stdout, re.MULTILINE
        )


@pytest.fixture(scope="session")
def collections(tmp_path_factory):
    """The collection, built and installed as a user would."""
    folder = tmp_path_factory.mktemp("collections")
    command = ["ansible-galaxy", "collection", "install", "--offline", "--force", "-p", folder, HERE.parent]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return folder


@pytest.fixture
def make_fleet(tmp_path, collections):
    return lambda *layouts: Fleet(tmp_path, collections, layouts)
