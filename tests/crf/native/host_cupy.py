"""What channel.py uses of CuPy, with the host for a GPU: its memory is NumPy's, and its kernels run on host_gpu.h.

A stream does nothing until something waits for it, so a buffer that is read or reused too early gives a wrong answer.
"""

import ctypes
import importlib.util
import sys
from collections import deque
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import numpy as np
from crf.native.toolchain import library

_LAUNCH = """
#include "host_gpu.h"
%s
extern "C" void launch(int blocks, int block_threads, const char* packed, Size size, Size team_count) {
    static Job job;
    static Size teams;
    host::require(size == sizeof job, "launcher.py and job.h differ");
    memcpy(&job, packed, size), teams = team_count;
    host::launch(blocks, block_threads, [] { %s(job, teams); });
}
"""
_current = []  # of streams


def finish_stream():
    done = Event(disable_timing=True)
    done.record(_current[-1])
    done.synchronize()


class Stream:
    def __init__(self, non_blocking):
        self.waiting = deque()

    def __enter__(self):
        _current.append(self)

    def __exit__(self, *error):
        _current.pop()

    def finish(self, work):
        while work in self.waiting:
            self.waiting.popleft()()


class Event:
    def __init__(self, disable_timing):
        self.synchronize = lambda: None

    def record(self, stream):
        stream.waiting.append(lambda: None)
        self.synchronize = partial(stream.finish, stream.waiting[-1])


@dataclass
class Memory:
    content: np.ndarray

    @property
    def ptr(self):
        return self.content.ctypes.data

    def __add__(self, offset):
        return Memory(self.content[offset:])

    def memset_async(self, value, size, stream):
        stream.waiting.append(lambda: ctypes.memset(self.ptr, value, size))

    def copy_from_host_async(self, address, size, stream):
        assert size <= len(self.content)
        stream.waiting.append(lambda: ctypes.memmove(self.ptr, address, size))

    def copy_to_host_async(self, address, size, stream):
        assert size <= len(self.content)
        stream.waiting.append(lambda: ctypes.memmove(address, self.ptr, size))


class Array:
    def __init__(self, shape, dtype, memory):
        self.values = memory.content.view(dtype).reshape(shape)

    def sum(self, axis):
        finish_stream()
        return SimpleNamespace(get=self.values.sum(axis).copy)


@dataclass
class Device(AbstractContextManager):
    id: int = 0

    def __exit__(self, *error):
        pass


def unwritten(size):
    return np.full(size, 0xFF, np.uint8)  # NaN or -1 to whatever reads it


@dataclass
class HostCupy:
    folder: object
    launches: list = field(default_factory=list)

    ndarray = Array
    cuda = SimpleNamespace(
        Stream=Stream,
        Event=Event,
        Device=Device,
        alloc=lambda size: Memory(unwritten(size)),
        alloc_pinned_memory=unwritten,
    )

    def install(self, monkeypatch):
        """Take CuPy's place, under a channel.py of its own, whose pieces are small so that there are many."""
        found = importlib.util.find_spec("seqeval_cli.crf.kernels.channel")
        channel = importlib.util.module_from_spec(found)
        monkeypatch.setitem(sys.modules, "cupy", self)
        monkeypatch.setitem(sys.modules, found.name, channel)
        found.loader.exec_module(channel)
        channel._PIECE_BYTES = 500
        return self

    def RawModule(self, code, options, name_expressions):
        assert code.isascii(), "CuPy writes the source in the locale's encoding"
        return SimpleNamespace(get_function={name: partial(self._launch, code, name) for name in name_expressions}.get)

    def _launch(self, code, name, grid, block, arguments):
        self.launches.append(name)
        job, teams = arguments
        launch = library(self.folder, _LAUNCH % (code, name)).launch
        sizes = ctypes.c_longlong(job.itemsize), ctypes.c_longlong(teams)
        _current[-1].waiting.append(partial(launch, *grid, *block, job.tobytes(), *sizes))
