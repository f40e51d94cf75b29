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
author: The roce-host authors
attributes:
  check_mode:
    description: Plans the change and writes nothing.
    support: full
  diff_mode:
    description: Shows each setting before and after.
    support: full
options:
  operation:
    description:
      - V(apply) brings the host to O(preset) or O(profile), with O(settings) over it.
      - V(restore) returns to O(baseline), and V(baseline) records it unless it exists.
      - V(confirm) keeps change O(id), and V(rollback) undoes it.
      - V(snapshot) returns the present settings.
    type: str
    choices: [apply, restore, baseline, confirm, rollback, snapshot]
    default: apply
  preset:
    description: A preset's name, or the path of a profile on the host.
    type: str
  profile:
    description: A profile's TOML text.
    type: str
  settings:
    description: Keys and values, as for C(--set).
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
"""

RETURN = r"""
id:
  description: The change's number in the host's history, or null if none was made.
  returned: from apply and restore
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

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule


def run(module: AnsibleModule, *args: str, stdin: str | None = None) -> dict[str, Any]:
    command = [module.params["executable"], "--json", *args]
    rc, stdout, stderr = module.run_command(command, data=stdin, expand_user_and_vars=False)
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


def change(module: AnsibleModule, *args: str, stdin: str | None = None) -> dict[str, Any]:
    safety = options(
        module, devices="--device", confirm_within="--confirm", link_timeout="--link-timeout", once="--once"
    )
    dry_run = ["--dry-run"] if module.check_mode else []
    result = run(module, args[0], *safety, *dry_run, *args[1:], stdin=stdin)
    for note in result["notes"]:
        if note["kind"] == "unknown":
            module.warn(f"not covered: {', '.join(note['devices'] + note['keys'])}: {note['message']}")
    return {
        "changed": result["changed"] or result["saved"] or result.get("id") is not None,
        "id": result.get("id"),
        "steps": result["steps"],
        "notes": result["notes"],
        "diff": diff(result["steps"], "old", "new"),
    }


def apply(module: AnsibleModule) -> dict[str, Any]:
    preset, profile, settings = (module.params[name] for name in ("preset", "profile", "settings"))
    if not (preset or profile or settings):
        module.fail_json(msg="there is nothing to apply: give preset, profile or settings")
    source = ["--", preset or "-"] if preset or profile else []
    return change(
        module, "apply", *options(module, vfs="--vfs"), *assignments(settings), *source, stdin=profile
    )


def restore(module: AnsibleModule) -> dict[str, Any]:
    return change(module, "restore", "--", module.params["baseline"])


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
    operations = {do.__name__: do for do in (apply, restore, baseline, confirm, rollback, snapshot)}
    module = AnsibleModule(
        argument_spec={
            "operation": {"choices": list(operations), "default": "apply"},
            "preset": {},
            "profile": {},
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
    module.exit_json(**operations[module.params["operation"]](module))


if __name__ == "__main__":
    main()
