import hashlib
import json
import subprocess
import time

TWENTY = ["inbox"] * 17 + ["cards=4", "dual-port,bond", "management-bond,cards=3"]


def compare(fleet, *args):
    command = ["roce-host", "fleet", "--json", fleet.folder / "snapshots", *args]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def test_twenty_hosts_are_rolled_out_compared_and_taken_back(make_fleet):
    fleet = make_fleet(*TWENTY)
    (fleet.folder / "site.toml").write_text('preset = "lossless"\nmtu = 9000\n')
    site = {"roce_host_profile": "site.toml", "roce_host_batches": [1, 19]}
    before = {name: fleet.settings(name) for name in fleet.names}
    assert fleet.play("baseline", roce_host_baseline="monday")[1] == fleet.names

    untouched = fleet.everything()
    output, changed = fleet.play("rollout", "--check", "--diff", **site)
    assert changed == fleet.names
    assert "-ens1np0: mtu = 1500" in output and "+ens1np0: mtu = 9000" in output
    assert fleet.everything() == untouched

    assert fleet.play("rollout", **site)[1] == fleet.names
    for name in fleet.names:
        assert fleet.states(name) == ["done"]
        assert fleet.ask(name, "diff", fleet.folder / "site.toml")["matches"] is True

    untouched = fleet.everything()
    assert fleet.play("rollout", **site)[1] == []
    assert fleet.everything() == untouched

    fleet.ask("h07", "apply", "--set=mtu=4200", "-d", "ens2np0")
    fleet.play("collect")
    for report in compare(fleet), compare(fleet, "--profile", fleet.folder / "site.toml"):
        majority, outlier = report["groups"]
        assert (len(majority["hosts"]), outlier["hosts"][0]["hostname"]) == (19, "h07")
        assert outlier["findings"][0]["differences"] == [{"key": "mtu", "found": 4200, "expected": 9000}]

    assert fleet.play("restore", roce_host_baseline="monday", roce_host_batches=20)[1] == fleet.names
    assert {name: fleet.settings(name) for name in fleet.names} == before


def test_an_edited_file_replaces_its_earlier_version_unless_its_batch_fails(make_fleet):
    fleet = make_fleet("inbox")
    file, site = fleet.folder / "site.toml", {"roce_host_profile": "site.toml"}

    def is_followed():
        profiles = {profile["name"]: profile["hash"] for profile in fleet.ask("h01", "saved")["profiles"]}
        return profiles["site.toml"] == hashlib.sha256(file.read_bytes()).hexdigest()

    file.write_text('preset = "lossless"\nmtu = 9000\n')
    fleet.play("rollout", **site)
    assert is_followed()
    before = fleet.settings("h01"), fleet.ask("h01", "saved")

    file.write_text('preset = "lossless"\n')
    output, _ = fleet.play("rollout", "--check", "--diff", **site)
    assert "+ens1np0: mtu = 1500" in output and "mtu is given up." in output
    fleet.play("rollout", status=2, roce_host_verify="false", **site)
    assert (fleet.settings("h01"), fleet.ask("h01", "saved")) == before
    fleet.play("rollout", **site)
    assert is_followed() and fleet.ask("h01", "diff", "--set=mtu=1500")["matches"] is True

    file.write_text('preset = "lossless" # Only what is saved changes.')
    output, changed = fleet.play("rollout", "--diff", **site)
    assert changed == ["h01"] and "after a reboot changes" in output and is_followed()


def test_a_failing_host_takes_its_batch_back_and_halts_the_rollout(make_fleet):
    fleet = make_fleet(*TWENTY)
    before = {name: fleet.settings(name) for name in fleet.names}
    fleet.ask("h03", "sim", "fault", "refuse-writes=ROCE_ACCL")
    output, _ = fleet.play("rollout", status=2, roce_host_preset="lossless", roce_host_batches=[1, 3])
    assert "The change was undone" in output and "not kept, because of h03" in output
    assert [fleet.states(name) for name in fleet.names] == [["done"]] + [["undone"]] * 3 + [[]] * 16
    assert [name for name in fleet.names if fleet.settings(name) != before[name]] == ["h01"]


def test_a_host_that_is_cut_off_goes_back_by_itself(make_fleet):
    fleet = make_fleet("inbox", "inbox")
    fleet.variables["h01"]["ansible_connection"] = "fragile"
    before = fleet.settings("h01")
    times = {"roce_host_confirm_seconds": 15, "roce_host_reconnect_seconds": 1}
    output, changed = fleet.play("rollout", status=2, roce_host_preset="lossless", **times)
    assert changed == ["h01"] and "by itself after 15 s" in output
    deadline = time.monotonic() + 120
    while fleet.states("h01") != ["undone"] and time.monotonic() < deadline:
        time.sleep(0.5)
    assert fleet.ask("h01", "history")["changes"][0]["cause"] == "it was not confirmed in time"
    assert (fleet.settings("h01"), fleet.states("h02")) == (before, [])


def test_a_failed_check_or_a_setting_that_does_not_hold_is_rolled_back(make_fleet):
    fleet = make_fleet("inbox", "inbox", "inbox")
    fleet.variables["h01"]["roce_host_verify"] = "roce-host diff --set mtu=9000"
    # A driver reload right after the change stands for whatever overwrites the settings.
    wrapper = fleet.folder / "reloading"
    wrapper.write_text(
        '#!/bin/sh\nroce-host "$@" || exit\ncase "$*" in *--dry-run*) ;; *apply*) roce-host sim reload >&2 ;; esac\n'
    )
    wrapper.chmod(0o755)
    fleet.variables["h02"]["roce_host_executable"] = str(wrapper)
    output, _ = fleet.play("rollout", status=2, roce_host_preset="lossless", roce_host_batches=2)
    assert "non-zero return code" in output and "the settings did not hold" in output
    assert [fleet.states(name) for name in fleet.names] == [["undone"], ["undone"], []]


def test_a_host_that_gives_no_snapshot_is_not_dropped(make_fleet):
    fleet = make_fleet("inbox", "inbox")
    fleet.variables["h02"]["ansible_connection"] = "fragile"
    fleet.ask("h02", "apply", "lossless", "--confirm=5m")
    fleet.play("collect", status=2)
    fleet.ask("h02", "rollback")
    report = compare(fleet)
    assert report["matches"] is None
    assert [entry["file"] for entry in report["unreadable"]] == [str(fleet.folder / "snapshots/h02.json")]
