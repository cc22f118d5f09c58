"""Two workers, each in a network namespace of its own, reach a scheduler over TLS. One's cable is pulled midway.

The worker that is cut off lives on and still sees the store. The study must finish and equal an undisturbed run.
This needs root.

    python benchmarks/namespaces.py
"""

import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import servers
from distributed import Client
from servers import SPECTFARM, process, wait_for

from spectfarm.farm.clusters import tls_security
from spectfarm.store.store import Store

HUB = "10.77.0.1"


def ip(command, *inside):
    subprocess.run([*inside, "ip", *command.split()], check=True)


def attach(number, folder, stack):
    """A namespace with a cable to the hub. Returns the words that run a command there."""
    holder = stack.enter_context(process(["unshare", "--net", "sleep", "infinity"], folder / "log"))
    wait_for(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n", "a namespace")
    inside = ["nsenter", f"--target={holder.pid}", "--net"]
    ip(f"link add name cable{number} type veth peer name eth0 netns {holder.pid}")
    ip(f"link set cable{number} master hub up")
    for command in ("link set lo up", f"addr add 10.77.0.{number}/24 dev eth0", "link set eth0 up"):
        ip(command, *inside)
    return inside


def main():
    servers.isolate()
    for command in ("link add name hub type bridge", f"addr add {HUB}/24 dev hub", "link set hub up"):
        ip(command)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "study.toml").write_text(servers.STUDY)
        tls, address = servers.certificates(folder / "tls"), f"tls://{HUB}:8786"
        stack.enter_context(process([*servers.scheduler_command(8786, HUB), *tls], folder / "log"))
        for number in (2, 3):
            command = [*attach(number, folder, stack), *servers.worker_command(address, f"10.77.0.{number}"), *tls]
            stack.enter_context(process(command, folder / "log"))
        client = stack.enter_context(Client(address, security=tls_security(*tls[1::2]), timeout=300))
        client.wait_for_workers(2, timeout=300)

        def command(store):
            return [*SPECTFARM, "run", folder / "study.toml", "--store", folder / store, "--scheduler", address]

        stranger = subprocess.run([*command("no.zarr"), *servers.certificates(folder / "other")], capture_output=True)
        assert stranger.returncode == 2, "a client with another certificate was not refused"
        run = stack.enter_context(process([*command("cut.zarr"), *tls], folder / "run.log"))
        store = Store(folder / "cut.zarr")
        wait_for(lambda: len(servers.record_names(store.folder)) > 40 or run.poll() is not None, "some work")
        ip("link set cable3 down")
        done, started = len(servers.record_names(store.folder)), time.monotonic()
        assert run.wait(900) == 0, (folder / "run.log").read_text()
        seconds, total = time.monotonic() - started, len(servers.record_names(store.folder))
        assert done < total, "the study finished before the cut"
        subprocess.run([*command("calm.zarr"), *tls], capture_output=True, check=True)
        assert servers.contents(store.name) == servers.contents(folder / "calm.zarr"), "the stores differ"
    print(f"identical; the cut came at {done} of {total} records, and the run ended {seconds:.0f} s later")


if __name__ == "__main__":
    main()
