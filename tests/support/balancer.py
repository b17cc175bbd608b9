"""HAProxy, as a TCP load balancer."""

import subprocess
from contextlib import contextmanager

from tests.support.tools import LOOPBACK, free_port, listens, program, wait_for


@contextmanager
def balancer(folder, ports):
    lines = ["listen dicom", f"bind {LOOPBACK}:{(port := free_port())}", "mode tcp", "balance roundrobin"]
    lines += [f"timeout {side} 60s" for side in ("connect", "client", "server")]
    lines += [f"server node{one} {LOOPBACK}:{one} check inter 200 fall 1" for one in ports]
    (config := folder / "haproxy.cfg").write_text("global\nmaxconn 100\n" + "\n".join(lines) + "\n")
    with subprocess.Popen([program("haproxy"), "-db", "-f", config], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: listens(port))
            yield port
        finally:
            process.kill()
