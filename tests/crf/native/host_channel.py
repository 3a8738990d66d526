"""The CUDA launcher's channel with the host for a GPU: its memory is NumPy's, and its kernels run on host_gpu.h."""

import ctypes
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from crf.native.toolchain import library

from seqeval_cli.crf.kernels import grid
from seqeval_cli.crf.kernels.cuda import CudaLauncher

_LAUNCH = """
#include "host_gpu.h"
#include "gpu.cu"
extern "C" void launch(int blocks, int block_threads, const char* packed, Size size, Size team_count) {
    static Job job;
    static Size teams;
    host::require(size == sizeof job, "launcher.py and job.h differ");
    memcpy(&job, packed, size), teams = team_count;
    host::launch(blocks, block_threads, [] { %s(job, teams); });
}
"""


@dataclass
class Memory:
    content: np.ndarray

    @property
    def ptr(self):
        return self.content.ctypes.data


class HostChannel:
    def __init__(self, folder):
        self.folder, self.launches = folder, []

    def allocate(self, size):
        return Memory(np.full(size, 0xFF, np.uint8))  # NaN or -1 to whatever reads it unwritten

    def zeros(self, size):
        return Memory(np.zeros(size, np.uint8))

    def upload(self, array):
        assert array.flags.c_contiguous
        return Memory(array.reshape(-1).view(np.uint8).copy())

    upload_once = upload

    def download(self, memory, array):
        array.reshape(-1).view(np.uint8)[:] = memory.content
        return array

    def sum_of_rows(self, memory, rows, columns):
        return memory.content.view(np.float64).reshape(rows, columns).sum(axis=0)

    def start(self, instantiation, blocks, job, teams):
        self.launches.append(instantiation)
        launch = library(self.folder, _LAUNCH % instantiation).launch
        launch(blocks, grid.BLOCK_THREADS, job, ctypes.c_longlong(len(job)), ctypes.c_longlong(teams))

    @contextmanager
    def kernels(self, batch, device):
        launcher = CudaLauncher(batch, self)
        yield launcher.run
        launcher.fetch_results()
