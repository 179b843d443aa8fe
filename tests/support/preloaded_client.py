"""Stands in for a command that `preloaded.py` runs. It imports little, to start quickly."""

import _socket
import marshal
import os
import struct
import sys

address, *arguments = sys.argv[1:]
server = _socket.socket(_socket.AF_UNIX)
server.connect(address)
server.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("3i", 0, 1, 2))])
server.sendall(marshal.dumps((arguments, os.getcwd(), dict(os.environ))))  # noqa: PTH109
code = int(server.recv(16))
if code < 0:
    import signal

    if -code != signal.SIGKILL:
        signal.signal(-code, signal.SIG_DFL)
    signal.raise_signal(-code)
sys.exit(code)
