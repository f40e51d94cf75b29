"""A local connection that is down for as long as its simulated host has an unconfirmed change."""

import json
import subprocess

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.connection import local

DOCUMENTATION = local.DOCUMENTATION.replace("name: local", "name: fragile", 1).replace(
    "    options:\n",
    """    options:
        simulation:
            description: The folder of the simulated host.
            vars:
                - name: simulation
""",
    1,
)


class Connection(local.Connection):
    def exec_command(self, *args, **kwargs):
        history = subprocess.check_output(
            ["roce-host", "--sim", self.get_option("simulation"), "--json", "history"]
        )
        if json.loads(history)["pending"]:
            raise AnsibleConnectionFailure("the change has cut the connection")
        return super().exec_command(*args, **kwargs)
