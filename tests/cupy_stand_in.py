"""A strict stand-in for CuPy, with NumPy underneath. It is no GPU, and shows only what CuPy would refuse.

It has only the names and signatures of the installed CuPy. Its arrays never become or meet NumPy's but by `asarray`
and `get`, and are worked on only while their own device is active. Where CuPy is lax (an index out of range wraps, and
of two writes to one place either may win) it raises. The CRF's kernels run on the host, as in host_cupy.py.
"""

import functools
import inspect
import operator
import re
import threading
from types import SimpleNamespace

import cupy as installed
import numpy as np
from crf.native import host_cupy

_UPLOADS = ("array", "asarray", "asanyarray")
_UFUNC_METHODS = {  # CuPy has each method on every ufunc, but it works only on these
    "at": ("add", "subtract", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"),
    "reduce": ("add", "multiply", "maximum", "minimum"),
    "accumulate": ("add", "multiply"),
    "reduceat": ("add",),
}


class _Thread(threading.local):
    def __init__(self):
        self.devices = []


_thread = _Thread()


def _active():
    if not _thread.devices:
        raise RuntimeError("Work outside Device.active() would go to cuda:0, whichever GPU was asked for.")
    return _thread.devices[-1]


class Device:
    def __init__(self, index=None):
        self.id = _active() if index is None else index

    def __enter__(self):
        _thread.devices.append(self.id)

    def __exit__(self, *error):
        _thread.devices.pop()


class Stream(host_cupy.Stream):
    _one_at_a_time = threading.RLock()  # the host's GPU has one set of registers

    def __enter__(self):
        self._one_at_a_time.acquire()
        super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._one_at_a_time.release()


def _unwrapped(value, *, host=False):
    if isinstance(value, ndarray):
        if value._device != _active():
            raise ValueError(f"An array of cuda:{value._device} is used on cuda:{_active()}.")
        return value._values
    if isinstance(value, np.ndarray) and not host:
        raise TypeError("A NumPy array meets CuPy. Send it with asarray.")
    if isinstance(value, list | tuple):
        return type(value)(_unwrapped(item, host=host) for item in value)
    if isinstance(value, slice):
        return slice(*_unwrapped((value.start, value.stop, value.step)))
    return value


def _wrapped(value):
    if isinstance(value, list | tuple):
        return [*map(_wrapped, value)] if isinstance(value, list) else (*map(_wrapped, value),)
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype.char not in "?bhilqBHILQefdFD" or not value.dtype.isnative:
        raise ValueError(f"CuPy has no arrays of {value.dtype}.")
    array = object.__new__(ndarray)
    array._values, array._device = np.asarray(value), _active()  # CuPy has no scalars, only arrays without axes
    return array


def _call(function, *arguments, **keywords):
    with np.errstate(all="ignore"):
        return _wrapped(function(*_unwrapped(arguments), **{key: _unwrapped(one) for key, one in keywords.items()}))


@functools.cache
def _signature(function):
    """A compiled method has its signature in the first line of its documentation, with C's types."""
    if not (written := re.match(r"_ndarray_base\.\w+\((.*?)\)( ->.*)?$", (function.__doc__ or "").split("\n")[0])):
        return inspect.signature(function)
    return inspect.signature(eval(f"lambda {re.sub(r'[A-Za-z_]+ (?=[a-z])', '', written[1])}: None"))


def _check(name, function, arguments, keywords):
    given = _signature(function).bind(*arguments, **keywords).arguments
    if given.get("kind") not in (None, "stable") and "sort" in name:
        raise ValueError(f"CuPy has no sort of the kind {given['kind']}.")
    if name == "searchsorted" and not isinstance(given["v"], ndarray | int | float):
        raise NotImplementedError("CuPy searches only for its own arrays, and for Python's numbers.")
    if name == "lexsort" and not isinstance(given["keys"], ndarray):
        raise TypeError("CuPy takes the keys as one array.")


class ndarray:
    most_integer_rows = 65_535 * 128  # of a matrix product: so many blocks fit on the grid's second axis
    __hash__ = None

    def __init__(self, shape, dtype, memptr):
        host_cupy.finish_stream()
        self._values, self._device = memptr.content.view(dtype).reshape(shape), _active()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        own = getattr(installed.ndarray, name)
        if not callable(own):
            return _call(getattr, self, name) if name in ("T", "mT", "real", "imag") else getattr(self._values, name)

        def method(*arguments, **keywords):
            _check(name, own, (self, *arguments), keywords)
            if name in ("item", "tolist", "tobytes"):
                return getattr(self._values, name)(*arguments)
            return _call(getattr(np.ndarray, name), self, *arguments, **keywords)

        return method

    def get(self):
        return self._values.copy("C")

    def __array__(self, *arguments, **keywords):
        raise TypeError("CuPy's arrays do not become NumPy's by themselves. Fetch them with to_host.")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return getattr(_Ufunc(ufunc.__name__), method)(*inputs, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        return _function(function.__name__)(*arguments, **keywords)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __setitem__(self, index, values):
        if isinstance(values, list | tuple):
            raise TypeError("CuPy does not assign from a list.")
        target, index, values = _unwrapped((self, index, values))
        wanted = np.array(target[index])
        wanted[...] = values
        target[index] = wanted
        if not np.array_equal(target[index], wanted, equal_nan=True):
            raise ValueError("Different values go to one place, and on a GPU any of them may win.")

    def __matmul__(self, other):
        rows = self.shape[-2] if self.ndim > 1 else 1
        if np.result_type(self.dtype, other.dtype).kind in "biu" and rows > self.most_integer_rows:
            raise RuntimeError("CUDA_ERROR_INVALID_VALUE: the grid is too large.")
        return _call(operator.matmul, self, other)

    def __getitem__(self, index):
        return _call(operator.getitem, self, index)


def _operator(name):
    def apply(*operands):
        if any(isinstance(operand, list | tuple) for operand in operands):
            raise TypeError("CuPy does no arithmetic on lists.")
        return _call(getattr(np.ndarray, name), *operands)

    return apply


_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")
_OTHERS = ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "divmod")
for _name in [*_OTHERS, *(side + name for name in _BINARY for side in ("", "r", "i"))]:
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))
for _kind in (bool, int, float, complex):  # but no __index__
    setattr(ndarray, f"__{_kind.__name__}__", lambda self, kind=_kind: kind(self._values))


class _Ufunc:
    def __init__(self, name):
        self._name, self._ufunc = name, getattr(installed, name) and getattr(np, name)

    def __call__(self, *operands, out=None, dtype=None):
        return _call(self._ufunc, *operands, out=out, dtype=dtype)

    def __getattr__(self, method):
        if self._name not in _UFUNC_METHODS.get(method, ()):
            raise NotImplementedError(f"CuPy has no {self._name}.{method}.")
        return functools.partial(_call, getattr(self._ufunc, method))


def _function(name):
    own = getattr(installed, name)
    if not callable(own) or isinstance(own, type) or own is getattr(np, name):  # constants and types are NumPy's
        return own
    if isinstance(own, installed.ufunc):
        return _Ufunc(name)

    def function(*arguments, **keywords):
        if name == "matmul":
            return operator.matmul(*arguments, **keywords)
        if inspect.isfunction(own):
            _check(name, own, arguments, keywords)
        if name in _UPLOADS and not isinstance(arguments[0], ndarray):
            return _wrapped(np.array(_unwrapped(arguments[0], host=True), *arguments[1:], **keywords | {"copy": True}))
        if inspect.isfunction(own) and isinstance(arguments[0], list | tuple):
            first = next(iter(_signature(own).parameters))
            if first not in ("shape", "tup", "arrays"):
                raise TypeError(f"CuPy's {name} takes an array, not a list.")
        result = _call(getattr(np, name), *arguments, **keywords)
        return _wrapped(np.int64(result)) if name == "count_nonzero" and isinstance(result, int) else result

    return function


class StandIn(host_cupy.HostCupy):
    """For `sys.modules["cupy"]`. It has two GPUs."""

    ndarray = ndarray
    cuda = SimpleNamespace(
        **vars(host_cupy.HostCupy.cuda) | {"Device": Device, "Stream": Stream},
        runtime=SimpleNamespace(getDeviceCount=lambda: 2, memGetInfo=lambda: (8 << 30, 8 << 30)),
        nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
    )

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _function(name)
