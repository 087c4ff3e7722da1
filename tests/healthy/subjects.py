"""The healthy programs. Each is a context that gives the id of a process."""

import contextlib
import http.client
import shutil
import subprocess
import threading
import time

from tests.support.alex import PATHS_MODULE
from tests.support.building import ROOT, haskell, libraries, toolchain

CLIENTS = 12


@contextlib.contextmanager
def _started(command, folder, **options):
    with subprocess.Popen(list(map(str, command)), cwd=folder, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def _request_until(done, port, pause):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        while not done.wait(pause):
            connection.request("GET", "/price")
            assert connection.getresponse().read().isdigit()


@contextlib.contextmanager
def _server(folder, pause):
    built = haskell("healthy_server", "9.0", f"-g -O1 -threaded {libraries('9.0')}")
    with _started([built.binary, "+RTS", "-N2"], folder, stdout=subprocess.PIPE) as process:
        port, done = int(process.stdout.readline()), threading.Event()
        clients = [
            threading.Thread(target=_request_until, args=(done, port, pause))
            for _ in range(CLIENTS)
        ]
        for client in clients:
            client.start()
        try:
            yield process
        finally:
            done.set()
            for client in clients:
                client.join()


def quiet_server(folder):
    return _server(folder, pause=5)


def loaded_server(folder):
    return _server(folder, pause=0.01)


@contextlib.contextmanager
def _after_start(command, folder):
    """A look at the first instants would find no runtime yet."""
    with _started(command, folder) as process:
        time.sleep(0.5)
        yield process


def pandoc(folder):
    """It converts this project's manual, many times over."""
    manual = "\n".join(path.read_text() for path in sorted((ROOT / "docs").glob("*.md")))
    (folder / "manual.md").write_text(manual * 8)
    command = [toolchain("pandoc-3.6.4"), "--quiet", "manual.md", "-o", "manual.tex"]
    return _after_start(command, folder)


def ghc(folder):
    """It compiles alex."""
    shutil.copytree(toolchain("alex"), folder, dirs_exist_ok=True)
    (folder / "src/Paths_alex.hs").write_text(PATHS_MODULE)
    flags = "-v0 -w -O -fforce-recomp -no-link -XHaskell98 -XCPP -isrc src/Main.hs".split()
    return _after_start([toolchain("ghc-9.0"), *flags], folder)


SUBJECTS = {subject.__name__: subject for subject in (quiet_server, loaded_server, pandoc, ghc)}
