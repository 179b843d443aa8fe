"""What the operating system offers. Only running a command needs Linux or macOS."""

import time

try:
    import fcntl  # noqa: F401
    import termios  # noqa: F401
except ImportError:
    IS_POSIX = False
else:
    IS_POSIX = True


class UnsupportedSystemError(OSError):
    """The feature needs process groups and signals, which Windows lacks."""


def require_posix(feature: str) -> None:
    if not IS_POSIX:
        raise UnsupportedSystemError(f"{feature} needs Linux or macOS. On Windows, use WSL")


def steady_time_s() -> float:
    """A clock that nobody can set, and that also runs while the machine sleeps, if there is one."""
    boot_time = getattr(time, "CLOCK_BOOTTIME", None)
    return time.monotonic() if boot_time is None else time.clock_gettime(boot_time)
