"""The programs that tests check against, and small helpers."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "dicom_node"]
LOOPBACK = "127.0.0.1"
_handed_out = set()


def program(name):
    """Passes over pynetdicom's scripts, which have the names of DCMTK's programs. In CI a missing one fails."""
    for folder in [*os.get_exec_path(), "/usr/sbin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))]:
        path = Path(folder, name)
        if path.is_file() and (not name.endswith(("scu", "scp")) or not path.read_bytes().startswith(b"#!")):
            return str(path)
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}, which .ci/run installs")


def run(name, *arguments):
    environment = os.environ | {"TCP_NODELAY": "1"}
    return subprocess.run(
        [program(name), *map(str, arguments)], capture_output=True, text=True, errors="replace", env=environment
    )


def cli(*arguments, env=None, wrapper=()):
    return subprocess.run(
        [*wrapper, *COMMAND, *map(str, arguments)], capture_output=True, text=True, env=os.environ | (env or {})
    )


def validator_errors(path):
    checked = run("dciodvfy", path)
    assert checked.returncode >= 0 and checked.stderr, "dciodvfy crashed, or did not name the object's kind"
    return [line for line in (checked.stdout + checked.stderr).splitlines() if "Error" in line or "Abort" in line]


def free_port():
    while True:
        with socket.create_server((LOOPBACK, 0)) as listener:
            if (port := listener.getsockname()[1]) not in _handed_out:
                _handed_out.add(port)
                return port


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.03)
    return found
