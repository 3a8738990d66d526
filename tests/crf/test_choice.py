"""Which kernels a device gets."""

import platform
from pathlib import Path

import pytest
from crf_cases import assert_close, draw_case

from crf.native.toolchain import missing
from seqeval_cli.crf import kernels
from seqeval_cli.crf.decode import decode
from seqeval_cli.crf.kernels import grid
from seqeval_cli.crf.kernels.simd import instruction_sets
from seqeval_cli.crf.score import score
from seqeval_cli.devices import Device
from seqeval_cli.errors import Notice


@pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="reads /proc/cpuinfo on x86")
def test_every_instruction_set_of_this_processor_is_offered_fastest_first():
    offered = [found.name for found in instruction_sets()] or missing("the compiled kernels")
    flags = set(Path("/proc/cpuinfo").read_text().split())
    needs = {"avx512": {"avx2", "fma", "avx512f", "avx512dq"}, "avx2": {"avx2", "fma"}, "baseline": set()}
    assert offered == [name for name, needed in needs.items() if needed <= flags]
    assert kernels.kernel_name(Device("cpu")) == offered[0]


def test_without_compiled_kernels_the_cpu_runs_numpy_and_says_so(monkeypatch):
    monkeypatch.setattr(kernels, "instruction_sets", tuple)
    with pytest.warns(Notice, match="were not compiled"):
        assert kernels.kernel_name(Device("cpu")) == "numpy"
    case = draw_case("plain", 3, [4], "float32")
    assert score(*case, Device("cpu")).log_likelihood == score(*case, Device("numpy")).log_likelihood


@pytest.mark.slow
def test_the_gpu_gets_a_launch_per_stage_however_long_the_sequences(host_gpu):
    model, emissions, _ = draw_case("plain", 5, [60, 2, 30], "float32")
    decode(model, emissions, Device("cuda"), top_k=3, confidence=True)
    assert len(host_gpu.launches) == 2


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "spread 1000"])
def test_gpu_teams_take_sequences_in_turn_when_memory_is_short(host_gpu, monkeypatch, kind):
    monkeypatch.setattr(grid, "team_count", lambda batch, sequences, needs: min(sequences, 3))
    case = draw_case(kind, 5, [4, 6, 1, 0, 3, 5, 2, 6, 6, 1], "float32")
    got, want = (score(*case, Device(name), grad_transitions=True) for name in ("cuda", "numpy"))
    assert_close(got.log_likelihood, want.log_likelihood, "float32")
    assert_close(got.grad_transitions, want.grad_transitions, "float32")
