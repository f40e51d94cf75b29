"""Installs an empty package of a name of its own, so this needs root and python3-apt."""

import hashlib
import subprocess

import pytest

NAME = "roce-host-role-test"
CONTROL = f"Package: {NAME}\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: empty\n"


def is_installed():
    return subprocess.run(["dpkg", "--status", NAME], capture_output=True, check=False).returncode == 0


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The package's file, in a folder that is apt's only repository."""
    for folder in "source/DEBIAN", "repository", "lists/partial", "cache/archives/partial":
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "source/DEBIAN/control").write_text(CONTROL)
    file = tmp_path / "repository/test.deb"
    subprocess.run(["dpkg-deb", "--build", tmp_path / "source", file], check=True)
    content = file.read_bytes()
    index = f"Filename: ./test.deb\nSize: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n"
    (tmp_path / "repository/Packages").write_text(CONTROL + index)
    (tmp_path / "sources.list").write_text(f"deb [trusted=yes] file:{file.parent} ./\n")
    places = {
        "Etc::sourcelist": "sources.list",
        "Etc::sourceparts": "none",
        "State::lists": "lists",
        "Cache": "cache",
    }
    (tmp_path / "apt.conf").write_text(
        "".join(f'Dir::{key} "{tmp_path / place}";\n' for key, place in places.items())
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    subprocess.run(["apt-get", "update", "-qq"], check=True)
    yield file
    subprocess.run(["apt-get", "-o", "DPkg::Lock::Timeout=120", "purge", "--yes", NAME], check=False)


@pytest.mark.parametrize("variable", ["roce_host_package", "roce_host_package_file"])
def test_the_package_is_installed_once(make_fleet, package, variable):
    fleet = make_fleet("inbox")
    fleet.variables["h01"] = {
        "ansible_python_interpreter": "/usr/bin/python3",
        "roce_host_install": True,
        "roce_host_preset": "lossless",
        variable: NAME if variable == "roce_host_package" else str(package),
    }
    assert fleet.play("rollout", "--check", roce_host_executable="/not/yet/there")[1] == ["h01"]
    assert not is_installed()
    fleet.play("rollout")
    assert is_installed() and fleet.states("h01") == ["done"]
    assert fleet.play("rollout")[1] == []
