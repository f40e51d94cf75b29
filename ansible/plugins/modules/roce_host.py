#!/usr/bin/python
# SPDX-License-Identifier: MIT OR Apache-2.0
"""Runs `roce-host --json`. Every decision about the host is the command's."""

from __future__ import annotations

DOCUMENTATION = r"""
module: roce_host
short_description: Set up, record or restore the RoCE settings of NVIDIA NICs
description:
  - Runs C(roce-host --json) on the host. A change that fails is undone by the command itself.
  - The task is changed if a setting was written, or if what comes back after a reboot is different.
  - The host saves each profile under a name. Applying that name again replaces it, and what it no longer
    has goes back to its original value. Profiles of different names add up, but presets replace each other.
author: The roce-host authors
attributes:
  check_mode:
    description: Plans the change and writes nothing.
    support: full
  diff_mode:
    description: Shows each setting before and after, what is given up, and whether what is saved changes.
    support: full
options:
  operation:
    description:
      - V(apply) brings the host to O(preset) or O(profile), with O(settings) over it.
      - V(restore) returns to O(baseline), and V(baseline) records it unless it exists.
      - V(confirm) keeps change O(id), and V(rollback) undoes it.
      - V(forget) stops keeping the profile O(name), or O(keys). It changes no setting.
      - V(snapshot) returns the present settings.
    type: str
    choices: [apply, restore, baseline, confirm, rollback, forget, snapshot]
    default: apply
  preset:
    description: A preset's name, or the path of a profile on the host.
    type: str
  profile:
    description:
      - A profile's TOML text.
      - Read a file with C(lookup('file', PATH, rstrip=false)), so that the host reports the file's own hash.
    type: str
  name:
    description:
      - The name under which O(profile), or the file in O(preset), is saved. For V(forget), the name to forget.
      - For a file it defaults to the file's name, and for O(profile) to the task's, with its role's.
      - In a loop, or a task without a name, the default comes from the text. An edited text then lies over
        the earlier one instead of replacing it, and the task warns of that.
    type: str
  keys:
    description: The keys, or families of keys, to forget.
    type: list
    elements: str
    default: []
  settings:
    description: Keys and values, as for C(--set). They are saved as V(set), and stay until they are forgotten.
    type: dict
    default: {}
  baseline:
    description: A baseline's name.
    type: str
  devices:
    description: The devices to work on. Without any, V(apply) covers every port but the management path.
    type: list
    elements: str
    default: []
  vfs:
    description: Include the marking of VFs and SFs. V(restore) covers those that the baseline has.
    type: bool
    default: false
  confirm_within:
    description: Undo the change unless it is confirmed within this time, such as V(5m).
    type: str
  link_timeout:
    description: How long a link may take to return, such as V(60s).
    type: str
  once:
    description: Do not bring the change back after a reboot.
    type: bool
    default: false
  id:
    description: The number of a change, from RV(id).
    type: int
  executable:
    description: The command.
    type: path
    default: roce-host
"""

EXAMPLES = r"""
- name: Make RoCE lossless, for five minutes
  rocehost.roce.roce_host:
    preset: lossless
    settings:
      mtu: 9000
    confirm_within: 5m
  register: change

- name: Keep it
  rocehost.roce.roce_host:
    operation: confirm
    id: "{{ change.id }}"
  when: change.id is not none

- name: Follow the site's profile, and give up what was deleted from it
  rocehost.roce.roce_host:
    name: site.toml
    profile: "{{ lookup('file', 'site.toml', rstrip=false) }}"

- name: Leave the MTU to netplan
  rocehost.roce.roce_host:
    operation: forget
    keys: [mtu]
"""

RETURN = r"""
id:
  description: The change's number in the host's history, or null if none was made.
  returned: from apply, restore and forget
  type: int
steps:
  description: The settings that differed, each with C(device), C(key), C(old), C(new) and C(drops_link).
  returned: from apply, restore and rollback
  type: list
  elements: dict
notes:
  description: What was skipped or not covered, and why.
  returned: from apply and restore
  type: list
  elements: dict
given_up:
  description: The keys that go back to their original values, because no profile has them any more.
  returned: from apply and restore
  type: list
  elements: str
profiles:
  description:
    - The profiles that the host follows, lowest first, each with C(name), C(hash) and C(devices).
    - A change shows here once it is made and confirmed, so never in check mode. Null if they cannot be read.
  returned: success
  type: list
  elements: dict
snapshot:
  description: The host's settings, for C(roce-host fleet).
  returned: from snapshot
  type: dict
rc:
  description: 2 if nothing was changed, 3 if the change was undone, 4 if something could not be undone.
  returned: failure
  type: int
left:
  description: What could not be undone.
  returned: failure
  type: list
  elements: dict
"""

import hashlib
import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

# The profile that lies under all others, which only editing that file changes.
BAKED = "/etc/roce-host/profile.toml"
GIVEN_UP = "no profile has it any more"


def run(module: AnsibleModule, *args: str, stdin: str | None = None) -> dict[str, Any]:
    command = [module.params["executable"], "--json", *args]
    rc, stdout, stderr = module.run_command(command, data=stdin, binary_data=True, expand_user_and_vars=False)
    try:
        result: dict[str, Any] = json.loads(stdout)
    except ValueError:
        module.fail_json(msg=stderr.strip() or f"roce-host ended with status {rc}", rc=rc, cmd=command)
    if "error" in result:
        module.fail_json(msg=result["error"], rc=rc, changed=result["changed"], left=result["left"])
    return result


def options(module: AnsibleModule, **names: str) -> list[str]:
    """The command's options, from keywords that pair a parameter with its option."""
    args = []
    for parameter, option in names.items():
        value = module.params[parameter]
        if value is True:
            args.append(option)
        elif value:
            args += [f"{option}={item}" for item in (value if isinstance(value, list) else [value])]
    return args


def assignments(settings: dict[str, Any], prefix: str = "") -> list[str]:
    args = []
    for key, value in settings.items():
        if isinstance(value, dict):
            args += assignments(value, f"{prefix}{key}.")
        else:
            args.append(f"--set={prefix}{key}={value if isinstance(value, str) else json.dumps(value)}")
    return args


def diff(steps: list[dict[str, Any]], before: str, after: str) -> dict[str, str]:
    def lines(side: str) -> str:
        return "".join(f"{step['device']}: {step['key']} = {json.dumps(step[side])}\n" for step in steps)

    return {"before": lines(before), "after": lines(after)}


def saved_diff(is_changed: bool) -> list[dict[str, str]]:
    return [{"prepared": "What the host brings back after a reboot changes."}] if is_changed else []


def followed(module: AnsibleModule) -> Any:
    """It never fails the task, which would lose the number of a change that has been made."""
    command = [module.params["executable"], "--json", "saved"]
    rc, stdout, _ = module.run_command(command, expand_user_and_vars=False)
    return json.loads(stdout)["profiles"] if rc == 0 else None


def change(module: AnsibleModule, *args: str, stdin: str | None = None) -> dict[str, Any]:
    safety = options(
        module, devices="--device", confirm_within="--confirm", link_timeout="--link-timeout", once="--once"
    )
    dry_run = ["--dry-run"] if module.check_mode else []
    result = run(module, args[0], *safety, *dry_run, *args[1:], stdin=stdin)
    for note in result["notes"]:
        if note["kind"] == "unknown":
            module.warn(f"not covered: {', '.join(note['devices'] + note['keys'])}: {note['message']}")
    given_up = sorted(
        {key for note in result["notes"] if GIVEN_UP in note["message"] for key in note["keys"]}
    )
    # A change that waits is not saved yet. One that writes nothing can only be about what is saved.
    is_saved = result["saved"] or (result.get("id") is not None and not result["changed"])
    if given_up:
        module.warn(f"given up, and so back to the original value: {', '.join(given_up)}")
    return {
        "changed": result["changed"] or result["saved"] or result.get("id") is not None,
        "id": result.get("id"),
        "steps": result["steps"],
        "notes": result["notes"],
        "given_up": given_up,
        "diff": [
            diff(result["steps"], "old", "new"),
            *({"prepared": f"{key} is given up."} for key in given_up),
            *saved_diff(is_saved),
        ],
    }


def apply(module: AnsibleModule) -> dict[str, Any]:
    preset, profile, settings = (module.params[name] for name in ("preset", "profile", "settings"))
    if not (preset or profile or settings):
        module.fail_json(msg="there is nothing to apply: give preset, profile or settings")
    if profile and not module.params["name"]:
        # One shared name would let unrelated texts undo each other.
        module.params["name"] = f"ansible-{hashlib.sha256(profile.encode()).hexdigest()[:12]}"
        if not module.params["once"]:
            module.warn("the profile has no `name`, so an edited version will not replace this one")
    source = ["--", preset or "-"] if preset or profile else []
    return change(
        module,
        "apply",
        *options(module, vfs="--vfs", name="--name"),
        *assignments(settings),
        *source,
        stdin=profile,
    )


def restore(module: AnsibleModule) -> dict[str, Any]:
    return change(module, "restore", "--", module.params["baseline"])


def forget(module: AnsibleModule) -> dict[str, Any]:
    if not (module.params["name"] or module.params["keys"]):
        module.fail_json(msg="there is nothing to forget: give name or keys")
    selection = options(module, devices="--device")
    saved = run(module, "saved", *selection)
    # The command refuses a name that is not saved, which here means that the work is done.
    named = [profile for profile in saved["profiles"] if profile["name"] == module.params["name"]]
    words = [profile["name"] for profile in named[:1]] + module.params["keys"]
    if module.check_mode or not words:
        change_id, is_changed = None, would_forget(module, named, saved["values"])
    else:
        change_id = run(module, "forget", *selection, "--", *words)["id"]
        is_changed = change_id is not None
    return {"changed": is_changed, "id": change_id, "diff": saved_diff(is_changed)}


def would_forget(module: AnsibleModule, named: list[dict[str, Any]], values: list[dict[str, Any]]) -> bool:
    devices = {value["device"] for value in values}
    has_name = any(not module.params["devices"] or devices & set(profile["devices"]) for profile in named)
    families = tuple(f"{'tos' if key == 'dscp' else key}." for key in module.params["keys"])
    return has_name or any(
        f"{value['key']}.".startswith(families) and value["profile"] != BAKED for value in values
    )


def baseline(module: AnsibleModule) -> dict[str, Any]:
    name = module.params["baseline"]
    is_new = name not in run(module, "history")["baselines"]
    if is_new and not module.check_mode:
        run(module, "snapshot", *options(module, devices="--device", vfs="--vfs"), "--", name)
    return {"changed": is_new}


def recorded(module: AnsibleModule) -> dict[str, Any]:
    entry: dict[str, Any] = run(module, "history", str(module.params["id"]))["changes"][0]
    return entry


def confirm(module: AnsibleModule) -> dict[str, Any]:
    entry = recorded(module)
    if entry["state"] not in ("pending", "done"):
        module.fail_json(msg=f"too late: change {entry['id']} is {entry['state']} ({entry['cause']})")
    is_pending = entry["state"] == "pending"
    if is_pending and not module.check_mode:
        run(module, "confirm")
    return {"changed": is_pending}


def rollback(module: AnsibleModule) -> dict[str, Any]:
    entry = recorded(module)
    is_due = entry["state"] not in ("undone", "superseded")
    steps = entry["steps"] if is_due else []
    if is_due and not module.check_mode:
        patience = options(module, link_timeout="--link-timeout")
        steps = run(module, "rollback", *patience, str(entry["id"]))["undone"]
    return {"changed": is_due, "steps": steps, "diff": diff(steps, "new", "old")}


def snapshot(module: AnsibleModule) -> dict[str, Any]:
    selection = options(module, devices="--device", vfs="--vfs")
    return {"changed": False, "snapshot": run(module, "snapshot", "--output=-", *selection)}


def main() -> None:
    operations = {do.__name__: do for do in (apply, restore, baseline, confirm, rollback, forget, snapshot)}
    module = AnsibleModule(
        argument_spec={
            "operation": {"choices": list(operations), "default": "apply"},
            "preset": {},
            "profile": {},
            "name": {},
            "keys": {"type": "list", "elements": "str", "default": [], "no_log": False},
            "settings": {"type": "dict", "default": {}},
            "baseline": {},
            "devices": {"type": "list", "elements": "str", "default": []},
            "vfs": {"type": "bool", "default": False},
            "confirm_within": {},
            "link_timeout": {},
            "once": {"type": "bool", "default": False},
            "id": {"type": "int"},
            "executable": {"type": "path", "default": "roce-host"},
        },
        mutually_exclusive=[("preset", "profile")],
        required_if=[
            ("operation", "restore", ["baseline"]),
            ("operation", "baseline", ["baseline"]),
            ("operation", "confirm", ["id"]),
            ("operation", "rollback", ["id"]),
        ],
        supports_check_mode=True,
    )
    result = operations[module.params["operation"]](module)
    module.exit_json(**result, profiles=followed(module))


if __name__ == "__main__":
    main()
