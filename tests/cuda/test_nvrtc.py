"""Every kernel compiles to a cubin, which needs no driver."""

import pytest
from crf.native.toolchain import missing

from seqeval_cli.crf.kernels import grid
from seqeval_cli.crf.kernels.launcher import KERNELS
from seqeval_cli.sequences import MAX_TAGS

# K is compiled in, so each size of team is taken at its largest K, which needs the most registers and shared memory.
_LARGEST = {
    (shape.team_size, shape.tags > 0): shape for shape in map(grid.Shape.of, [*range(1, 1000), MAX_TAGS])
}.values()
INSTANTIATIONS = sorted(
    {shape.instantiation(kernel, size) for shape in _LARGEST for kernel in range(len(KERNELS)) for size in (4, 8)}
)
_ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")  # in cupy/cuda/compiler.py


@pytest.fixture(scope="module")
def nvrtc():
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError):
        missing("the extra nvrtc")
    return nvrtc


@pytest.mark.slow
@pytest.mark.parametrize("instantiation", INSTANTIATIONS)
def test_nvrtc_compiles_a_cubin_without_a_warning(nvrtc, instantiation):
    program = nvrtc.createProgram(grid.source_text(), "gpu.cu", [], [])
    nvrtc.addNameExpression(program, instantiation)
    try:
        nvrtc.compileProgram(program, [*grid.NVRTC_OPTIONS, *_ADDED_BY_CUPY, "-arch=sm_75"])
    finally:
        assert nvrtc.getProgramLog(program).strip() == ""
    cubin = nvrtc.getCUBIN(program)
    assert cubin.startswith(b"\x7fELF")
    assert nvrtc.getLoweredName(program, instantiation).encode() in cubin
    nvrtc.destroyProgram(program)
