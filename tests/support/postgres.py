"""A PostgreSQL server of the tests' own."""

import os
import shutil
import subprocess
import tempfile
from itertools import count

from tests.support.tools import LOOPBACK, free_port, program


class Postgres:
    def __enter__(self):
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it will not run as root
        self._folder, self.port, self._numbers = tempfile.mkdtemp(), free_port(), count()
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "-U", "node", "-A", "trust", "-E", "UTF8", "--no-locale", "-D", self._folder)
        return self.start()

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h {LOOPBACK} -p {self.port} -k ''"
        self._run("pg_ctl", "start", "-D", self._folder, "-o", options, "-l", f"{self._folder}/log")
        return self

    def crash(self):
        self._run("pg_ctl", "stop", "-D", self._folder, "-m", "immediate")

    def create(self):
        self._run("createdb", "-h", LOOPBACK, "-p", str(self.port), "-U", "node", name := f"n{next(self._numbers)}")
        return f"postgresql://node:hunter2@{LOOPBACK}:{self.port}/{name}"

    def _run(self, name, *arguments):
        subprocess.run([program(name), *arguments], user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)
