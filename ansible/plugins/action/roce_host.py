# SPDX-License-Identifier: MIT OR Apache-2.0
"""Names a profile after its task, which only the control node knows."""

from __future__ import annotations

import hashlib
import re
from typing import Any

from ansible.plugins.action.normal import ActionModule as Normal


def profile_name(task: str) -> str:
    """The command takes up to 100 bytes, with no slash and no control character."""
    name = re.sub(r"[^ -.0-~]", "_", f"task: {task}")
    if name == f"task: {task}" and len(name) <= 100:
        return name
    return f"{name[:90]} {hashlib.sha256(task.encode()).hexdigest()[:8]}"


class ActionModule(Normal):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Any:
        task = self._task
        # The items of a loop share one task's name, and would replace each other.
        has_own_name = task.name and task.loop is None and not task.loop_with
        is_text = task.args.get("profile") and task.args.get("operation", "apply") == "apply"
        if has_own_name and is_text and not task.args.get("name"):
            task.args["name"] = profile_name(task.get_name())
        return super().run(tmp, task_vars)
