"""Installed as `sitecustomize`: ends a Python whose own code imports a forbidden module.

Libraries may import what they like, since even a test runner needs `socket` and `subprocess`.
It runs in the project's interpreter, which may be older than ours.
"""

from __future__ import annotations

import builtins
import contextlib
import importlib
import os
import sys

_FORBIDDEN = os.environ.get("NEXUS_SANDBOX_FORBIDDEN", "").split()
_FOLDER = os.environ.get("NEXUS_SANDBOX_FOLDER", "") + os.sep
_NOTES = os.environ.get("NEXUS_SANDBOX_NOTES", "")
_import, _import_module = builtins.__import__, importlib.import_module


def _check(names: list[str]) -> None:
    # The interpreter's own imports have no caller.
    caller = sys._getframe(1).f_back
    for module in _FORBIDDEN:
        if caller and any(f"{name}.".startswith(f"{module}.") for name in names):
            file = caller.f_code.co_filename
            if _is_own(file, caller.f_globals.get("__name__")):
                place = f"{file.replace(_FOLDER, '', 1)}:{caller.f_lineno}"
                with open(_NOTES, "a") as notes:  # noqa: PTH123
                    print(f"violation: {place} imports the forbidden module {module}", file=notes)
                # An exception could be caught.
                os._exit(1)


def _is_own(file: str, module: object) -> bool:
    if file.startswith("<"):
        return not file.startswith("<frozen") and module in ("__main__", None)
    path = os.path.abspath(file)  # noqa: PTH100
    return path.startswith(_FOLDER) and "site-packages" not in path[len(_FOLDER) :]


def _guarded_import(name, globals=None, locals=None, fromlist=(), level=0):  # type: ignore[no-untyped-def]
    if not level:
        _check([name, *(f"{name}.{member}" for member in fromlist or ())])
    return _import(name, globals, locals, fromlist, level)


def _guarded_import_module(name: str, package: str | None = None) -> object:
    _check([name])
    return _import_module(name, package)


def _run_the_one_replaced() -> None:
    here = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [entry for entry in sys.path if entry != here]
    ours = sys.modules.pop(__name__)
    with contextlib.suppress(ImportError):
        _import_module(__name__)
    sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    _run_the_one_replaced()
    vars(builtins)["__import__"] = _guarded_import
    vars(importlib)["import_module"] = _guarded_import_module
