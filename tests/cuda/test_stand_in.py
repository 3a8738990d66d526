"""The stand-in refuses what CuPy refuses, or leaves to chance. Otherwise passing through it would show nothing."""

import numpy as np
import pytest

from seqeval_cli import devices, einsum, multi_dot
from seqeval_cli.devices import Device, to_host

HOST = np.arange(3)
REFUSED = {
    "a conversion": lambda xp, array: np.asarray(array),
    "a conversion by assignment": lambda xp, array: HOST.copy().__setitem__(slice(None), array),
    "a host array on the left": lambda xp, array: HOST + array,
    "a host array on the right": lambda xp, array: array == HOST,
    "a host argument": lambda xp, array: xp.concatenate([array, HOST]),
    "a host array indexed": lambda xp, array: HOST[array],
    "a reduction as an index": lambda xp, array: range(array.max()),
    "a missing function": lambda xp, array: xp.errstate,
    "a missing keyword": lambda xp, array: array.max(initial=0),
    "a missing keyword of a function": lambda xp, array: xp.lexsort(array[None], axis=0),
    "a missing keyword of a ufunc": lambda xp, array: xp.add(array, 1, where=array > 0),
    "a missing method of a ufunc": lambda xp, array: xp.maximum.accumulate(array),
    "a missing type": lambda xp, array: xp.asarray(HOST.astype(">i4")),
    "an index out of range": lambda xp, array: array.take(array + 1),
    "a race": lambda xp, array: array.__setitem__(array // 2, array + 1),
}


@pytest.mark.parametrize("case", REFUSED)
def test_it_refuses(stand_in, case):
    with stand_in.active():
        array = stand_in.arrays.asarray(HOST)
        assert to_host(array[::-1].cumsum() + 1).tolist() == [3, 4, 4]
        with pytest.raises((TypeError, AttributeError, ValueError, IndexError, NotImplementedError)):
            REFUSED[case](stand_in.arrays, array)


def test_an_array_is_worked_on_only_on_its_own_device(stand_in):
    with stand_in.active():
        array = stand_in.arrays.ones(2)
    with pytest.raises(RuntimeError, match="outside"):
        array.sum()
    with Device("cuda", 0).active(), pytest.raises(ValueError, match="cuda:1 is used on cuda:0"):
        array.sum()
    assert to_host(array).tolist() == [1, 1]


def test_integer_products_are_cut_to_fit_the_grid(stand_in, monkeypatch):
    """The limit is lowered here, and the values are too large for floats to hold exactly."""
    monkeypatch.setattr(stand_in.arrays.ndarray, "most_integer_rows", 4)
    monkeypatch.setattr(devices, "_GPU_INTEGER_ROWS", 4)
    left, right = np.arange(54).reshape(2, 9, 3) + 2**53, np.arange(6).reshape(3, 2)
    assert einsum("bij,bjk->bik", left, [right] * 2, device=stand_in).value.tolist() == (left @ right).tolist()
    found = multi_dot(left[0], right, grad=True, device=stand_in)
    assert found.value.tolist() == (left[0] @ right).tolist()
    assert found.grad["x0"].tolist() == (np.ones((9, 2), int) @ right.T).tolist()
