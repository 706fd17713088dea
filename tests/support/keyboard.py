"""Runs the given command on a terminal of its own. Our input is typed there, and its screen is our output."""

import os
import pty
import signal
import sys
import termios
import threading

child, terminal = pty.fork()
if not child:
    termios.tcsetwinsize(0, (24, 120))
    os.execvpe(sys.argv[1], sys.argv[1:], {**os.environ, "TERM": "xterm"})
signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))


def type_in():
    while keys := os.read(0, 4096):
        os.write(terminal, keys)


threading.Thread(target=type_in, daemon=True).start()
try:
    while chunk := os.read(terminal, 4096):
        os.write(1, chunk)
except OSError:  # Linux's way to say that the other end has closed.
    pass
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
