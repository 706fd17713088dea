"""Becomes the given command, with its output on a terminal. What it prints there goes on to our own output."""

import os
import sys
import termios
import tty

ours, theirs = os.openpty()
tty.setraw(theirs)
termios.tcsetwinsize(theirs, (24, 120))
if os.fork():
    os.dup2(theirs, 1)
    os.dup2(theirs, 2)
    os.execvpe(sys.argv[1], sys.argv[1:], {**os.environ, "TERM": "xterm"})
os.close(theirs)
try:
    while chunk := os.read(ours, 4096):
        os.write(1, chunk)
except OSError:  # Linux's way to say that the other end has closed.
    pass
