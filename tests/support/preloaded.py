"""Runs `nexus` and `nexusweb` without the imports that take most of their time.

A server imports the modules once, and forks for each command. The tests start a small stand-in
(`preloaded_client.py`), which lends the fork its streams, folder and environment, and ends as it
ends. Signals and other open files are not passed on, so tests of those start the real executable.
"""

import atexit
import gc
import marshal
import os
import pkgutil
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

# Nothing here may read the environment or Django's settings when it is imported.
_MODULES = {
    "nexus": """
        nexuscore.cli.main nexuscore.cli.commands.* nexuscore.reporting.* nexuscore.diagnosis.*
        httpx2 httpcore2 psutil
    """,
    "nexusweb": """
        nexusweb.main nexuscore.reporting.* nexuscore.diagnosis.* nexuscore.agents
        django.contrib.admin django.contrib.auth.hashers django.core.management.commands.migrate
        django.db.backends.sqlite3.base django.db.backends.postgresql.base django.template.loader
        django.test django.views.generic gunicorn.app.base httpx2 jinja2 markdown_it
        opentelemetry.proto.collector.trace.v1.trace_service_pb2 whitenoise.middleware
    """,
}
# What Python reads as it starts, so that a fork cannot follow a change.
_START_UP_VARIABLES = ("PYTHON", "LANG", "LC_", "TZ")


def command(executable, env):
    """The start of a command line that does what `executable` does in `env`."""
    address, server_env = _server(executable)
    if _start_up(env) != _start_up(server_env):
        return [executable]
    return [sys.executable, "-IS", str(Path(__file__).with_name("preloaded_client.py")), address]


def _start_up(env):
    return {name: value for name, value in env.items() if name.startswith(_START_UP_VARIABLES)}


@cache
def _server(executable):
    folder = tempfile.mkdtemp(prefix="nexus-preloaded-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    address, env = f"{folder}/socket", _start_up(os.environ)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        arguments = [sys.executable, "-P", __file__, executable, str(listener.fileno())]
        server = subprocess.Popen(
            arguments, env=env, stdin=subprocess.DEVNULL, pass_fds=[listener.fileno()]
        )
    atexit.register(server.wait)
    atexit.register(server.kill)
    return address, env


def _preload(names):
    gc.disable()
    for name in names:
        module = import_module(name.removesuffix(".*"))
        if name.endswith(".*"):
            for member in pkgutil.walk_packages(module.__path__, f"{module.__name__}."):
                import_module(member.name)
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def _accept(listener):
    """Return a client's connection in a process of its own. Serve until the tests are gone."""
    parent = os.getppid()
    listener.settimeout(1)
    while os.getppid() == parent:
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        try:
            client, _ = listener.accept()
        except TimeoutError:
            continue
        if not os.fork():
            return client
        client.close()
    sys.exit()


def _watch(client, pid):
    """Tell the client how the command ended, or kill the command if the client ends first."""

    def kill_when_abandoned():
        client.recv(1)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_when_abandoned).start()
    try:
        client.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _take_over(streams, folder, env):
    os.setsid()
    for number, name in enumerate(["stdin", "stdout", "stderr"]):
        os.dup2(streams[number], number)
        os.close(streams[number])
        old, buffering = getattr(sys, name), 1 if name == "stderr" else -1
        new = os.fdopen(number, old.mode, buffering, old.encoding, old.errors, "\n", closefd=False)
        setattr(sys, name, new)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)


def _serve(executable, listener):
    _preload(_MODULES[Path(executable).name].split())
    with socket.socket(fileno=int(listener)) as listening:
        client = _accept(listening)
    with client:
        _, streams, _, _ = socket.recv_fds(client, 1, 3)
        with client.makefile("rb") as request:
            arguments, folder, env = marshal.load(request)
        if pid := os.fork():
            _watch(client, pid)
    _take_over(streams, folder, env)
    sys.argv = [executable, *arguments]
    runpy.run_path(executable, run_name="__main__")


if __name__ == "__main__":
    _serve(*sys.argv[1:])
