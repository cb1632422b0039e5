"""Importing this takes away what Python lacks on Windows, and gives asyncio a loop like the Proactor."""

import asyncio
import os
import select
import selectors
import signal
import socket
import sys
import time

MISSING = {
    os: "fork register_at_fork sched_yield killpg getpgrp setsid getuid O_NONBLOCK WNOHANG",
    select: "poll epoll kqueue POLLIN POLLOUT",
    selectors: "PollSelector EpollSelector KqueueSelector",
    signal: "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGQUIT SIGSTOP SIGTSTP SIGUSR1 setitimer pthread_sigmask",
    socket: "MSG_DONTWAIT TCP_USER_TIMEOUT",
    time: "clock_gettime CLOCK_BOOTTIME CLOCK_MONOTONIC",
}


class LikeProactor(asyncio.SelectorEventLoop):
    def add_reader(self, *arguments):
        raise NotImplementedError

    add_writer = remove_reader = remove_writer = add_reader


def run(main):
    with asyncio.Runner(loop_factory=LikeProactor) as runner:
        return runner.run(main)


for module, names in MISSING.items():
    for name in names.split():
        vars(module).pop(name, None)
selectors.DefaultSelector = selectors.SelectSelector
sys.modules.update(dict.fromkeys(["fcntl", "termios", "resource", "pwd", "grp"]))
asyncio.run = run
