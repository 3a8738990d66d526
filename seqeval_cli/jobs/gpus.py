"""A GPU of its own for each Dask worker of a machine."""

import functools
import getpass
import itertools
import os
import re
import tempfile
import threading
from typing import Any

from seqeval_cli.devices import Device, open_device

_choosing = threading.Lock()


def own_gpu(asked: Device) -> Device:
    """The first, from the one asked for, that the fewest other workers have taken."""
    with _choosing:
        return _claimed(asked)[0]


@functools.cache
def _claimed(asked: Device) -> tuple[Device, Any]:
    """A claim is a locked file, which a worker that dies gives up. GPUs go by their place on the bus, since
    CUDA_VISIBLE_DEVICES may number them differently for each worker."""
    import locket  # type: ignore[import-untyped, import-not-found, unused-ignore]  # comes with Dask

    cuda = open_device(str(asked)).arrays.cuda
    count = cuda.runtime.getDeviceCount()
    for turn in itertools.count():
        share, index = turn // count, (asked.index + turn) % count
        name = re.sub(r"\W", "-", f"seqeval-cli-{_user()}-gpu-{cuda.Device(index).pci_bus_id}-{share}")
        claim = locket.lock_file(os.path.join(tempfile.gettempdir(), f"{name}.lock"), timeout=0)
        try:
            claim.acquire()
        except locket.LockError:
            continue
        return Device("cuda", index), claim
    raise AssertionError


def _user() -> object:
    return os.getuid() if hasattr(os, "getuid") else getpass.getuser()
