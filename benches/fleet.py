#!/usr/bin/env python3
"""Times `roce-host fleet` against `jq empty` on the same generated snapshots. Needs GNU time."""

import argparse
import json
import random
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Layouts, by their share of the fleet.
LAYOUTS = {
    "cards=2": 60,
    "dual-port,bond,cards=1": 20,
    "management-bond,cards=3": 10,
    "cards=8": 5,
    "ofed": 5,
}
OUTLIERS = ["pfc=4", "trust=pcp", "mtu=9000", "tos=104", "accl.slow_restart=true", "cnp.dscp=46"]
OUTLIER_SHARE = 0.02


def template(program: str, host: Path, layout: str, outlier: str | None) -> str:
    def run(*args: str) -> str:
        return subprocess.run(
            [program, "--sim", host, *args], check=True, capture_output=True, text=True
        ).stdout

    run("sim", "create", f"{layout},hostname=template")
    run("apply", "lossless")
    if outlier:
        run("apply", "--set", outlier)
    return run("snapshot", "-o", "-")


def snapshots(templates: dict[tuple[str, str | None], str], count: int, all_differ: bool) -> Iterator[str]:
    """Each has its own name, addresses and time. With `all_differ`, no two ports are alike."""
    chance = random.Random(1)
    mac_prefix = json.loads(next(iter(templates.values())))["devices"][1]["id"][:11]
    ports = 0
    for number, layout in enumerate(chance.choices(list(LAYOUTS), list(LAYOUTS.values()), k=count)):
        text = templates[layout, chance.choice(OUTLIERS) if chance.random() < OUTLIER_SHARE else None]
        text = text.replace('"template"', f'"node{number:06}"').replace(
            mac_prefix, number.to_bytes(4, "big").hex(":")
        )
        text = text.replace('"ens', chance.choice(['"ens', '"enp', '"eth']))
        if chance.random() < 0.1:
            text = text.replace("22.43.2026", "22.41.1000")
        if all_differ:
            first, *rest = text.split('"dcqcn.byte_reset": 32767')
            text = first + "".join(
                f'"dcqcn.byte_reset": {ports + place}{part}' for place, part in enumerate(rest)
            )
            ports += len(rest)
        yield text


def measure(command: list[str], scratch: Path, status: int, runs: int) -> tuple[float, float, float]:
    """Seconds by the clock, CPU seconds and megabytes, of the fastest run."""
    results = []
    for _ in range(runs):
        with (scratch / "output").open("w") as output:
            timed = ["time", "--quiet", "--format=%e %U %S %M", f"--output={scratch}/time", *command]
            if subprocess.run(timed, stdout=output, check=False).returncode != status:
                raise SystemExit(f"{command[0]} ended with an unexpected status")
        clock, user, system, kibibytes = map(float, (scratch / "time").read_text().split())
        results.append((clock, user + system, kibibytes * 1024 / 1e6))
    return min(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="a release build of roce-host")
    parser.add_argument(
        "counts", type=int, nargs="*", default=[10_000, 100_000], help="100,000 take 2.5 GB of disk"
    )
    parser.add_argument("--all-differ", action="store_true")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        kinds = [(layout, outlier) for layout in LAYOUTS for outlier in [None, *OUTLIERS]]
        templates = {
            kind: template(args.program, Path(name, str(place)), *kind) for place, kind in enumerate(kinds)
        }
    for count in args.counts:
        with tempfile.TemporaryDirectory() as name:
            scratch, folder = Path(name), Path(name, "snapshots")
            folder.mkdir()
            texts = enumerate(snapshots(templates, count, args.all_differ))
            size = sum((folder / f"node{number:06}.json").write_text(text) for number, text in texts)
            jq = ["find", str(folder), "-type", "f", "-exec", "jq", "empty", "{}", "+"]
            peer, peer_cpu, _ = measure(jq, scratch, 0, args.runs)
            print(f"{count} snapshots, {size / 1e6:.0f} MB: jq empty {peer:.2f} s (CPU {peer_cpu:.2f} s)")
            for options in [], ["--json"], ["--profile", "lossless", "--json"]:
                clock, cpu, memory = measure(
                    [args.program, "fleet", str(folder), *options], scratch, 1, args.runs
                )
                print(f"  fleet {' '.join(options):26}{clock:6.2f} s {memory:5.0f} MB", end="")
                print(f"  ratio {clock / peer:.2f} (CPU {cpu / peer_cpu:.2f})", flush=True)
            report = json.loads((scratch / "output").read_text())
            if report["hosts"] != count or report["unreadable"]:
                raise SystemExit("not every snapshot was read")


if __name__ == "__main__":
    main()
