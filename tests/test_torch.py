"""The PyTorch layer, held to pytorch-crf's, and beyond that to all paths listed."""

import copy
import itertools
import math
import pickle
import subprocess
import sys

import pytest

# Importing PyTorch takes seconds. The warning is about pytorch-crf's own default mask.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:where received a uint8")]

REDUCTIONS = ["none", "sum", "mean", "token_mean"]
NAMES = ["O", "B-X", "I-X"]


@pytest.fixture(autouse=True, scope="module")
def _libraries(unavailable):
    global torch, torchcrf, CRF
    try:
        import torch
        import torchcrf
    except ImportError:
        unavailable("needs the group torch")
    from seqeval_cli.torch import CRF


def layers(count=5, batch_first=True, dtype="float64"):
    """Ours and pytorch-crf's, with the same weights, which are large enough to matter."""
    torch.manual_seed(0)
    ours, theirs = (kind(count, batch_first).to(getattr(torch, dtype)) for kind in (CRF, torchcrf.CRF))
    theirs.load_state_dict({name: torch.randn_like(one) for name, one in ours.state_dict().items()})
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def batch(count=5, batch_first=True, dtype="float64", lengths=(7, 1, 4, 6)):
    emissions = torch.randn(len(lengths), max(lengths), count, dtype=getattr(torch, dtype))
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    tensors = emissions, torch.randint(count, mask.shape), mask
    return tensors if batch_first else tuple(one.transpose(0, 1) for one in tensors)


def outcome(layer, emissions, *arguments, call=None):
    """The value, and every gradient under an upstream gradient that differs for each sequence."""
    emissions = emissions.detach().requires_grad_()
    value = (layer if call is None else call)(emissions, *arguments)
    upstream = torch.linspace(-2, 3, value.numel(), dtype=value.dtype).reshape(value.shape)
    return value, *torch.autograd.grad(value, [emissions, *layer.parameters()], upstream, materialize_grads=True)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("count", "lengths"), [(5, (7, 1, 4, 6)), (5, (1, 1, 1)), (1, (3, 2)), (37, (9,) * 20)])
def test_the_loss_every_gradient_and_the_paths_are_pytorch_crfs(reduction, batch_first, dtype, count, lengths):
    ours, theirs = layers(count, batch_first, dtype)
    emissions, tags, mask = batch(count, batch_first, dtype, lengths)
    tolerance = 1e-4 if dtype == "float32" else 1e-9
    for own in (mask, None):
        found, expected = (outcome(layer, emissions, tags, own, reduction) for layer in (ours, theirs))
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)
        assert ours.decode(emissions, own) == theirs.decode(emissions, torch.ones_like(mask) if own is None else own)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("constraint", [{}, {"tags": NAMES, "scheme": "IOB2"}])
def test_the_gradients_are_those_of_finite_differences(reduction, constraint):
    layer, (emissions, _, _) = CRF(3, True, **constraint).double(), batch(3, lengths=(4, 4))
    tags, mask = torch.tensor([[0, 1, -100, 2], [0, 1, 2, 0]]), torch.tensor([[1, 1, 1, 1], [0, 1, 0, 1]])
    names = [name for name, _ in layer.named_parameters()]

    def value(emissions, *weights):
        return torch.func.functional_call(
            layer, dict(zip(names, weights, strict=True)), (emissions, tags, mask, reduction)
        )

    assert torch.autograd.gradcheck(value, [emissions.requires_grad_(), *layer.parameters()])


def test_a_fresh_layer_is_pytorch_crfs():
    made = []
    for kind in (CRF, torchcrf.CRF):
        torch.manual_seed(1)
        made.append(kind(4))
    assert repr(made[0]) == repr(made[1])
    assert list(made[0].state_dict()) == list(made[1].state_dict())
    torch.testing.assert_close(made[0].state_dict(), made[1].state_dict(), rtol=0, atol=0)
    torchcrf.CRF(3).load_state_dict(CRF(3, tags=NAMES, scheme="IOB2").state_dict())


@pytest.mark.parametrize(
    "misuse",
    [
        lambda layer: type(layer)(0),
        lambda layer: layer(torch.zeros(2, 5), torch.zeros(2).long()),
        lambda layer: layer(torch.zeros(2, 3, 4), torch.zeros(2, 3).long()),
        lambda layer: layer(torch.zeros(2, 3, 5), torch.zeros(3, 2).long()),
        lambda layer: layer(torch.zeros(2, 3, 5), torch.zeros(2, 3).long(), reduction="max"),
        lambda layer: layer.decode(torch.zeros(2, 3, 5), torch.ones(2, 4).bool()),
    ],
)
def test_bad_shapes_get_pytorch_crfs_messages(misuse):
    messages = []
    for layer in layers():
        with pytest.raises(ValueError) as caught:
            misuse(layer)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("tag", [5, -1, 2**32])
@pytest.mark.parametrize("steps", [1, 3])
def test_a_tag_out_of_range_is_refused_only_where_it_counts(tag, steps):
    (layer, _), (emissions, tags, mask) = layers(), batch(lengths=(steps, steps))
    tags[1, -1] = tag
    with pytest.raises(IndexError):
        layer(emissions, tags, mask)
    mask[1, -1] = False
    assert layer(emissions, tags, mask).isfinite()


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("steps", [1, 6])
def test_holes_in_the_mask_and_ignored_tags_remove_their_positions(batch_first, steps):
    (ours, _), (_, theirs) = layers(batch_first=batch_first), layers()
    emissions, tags, _ = batch(lengths=(steps,) * 3)
    mask = torch.tensor([[0, 1, 1, 0, 1, 1], [1, 1, 1, 1, 1, 0], [0] * 6])[:, :steps]
    tags[1, 2:3] = -100
    kept = mask.bool() & (tags != -100)
    emissions[~mask.bool()] = math.nan
    turned = [one if batch_first else one.transpose(0, 1) for one in (emissions, tags, mask)]
    each, by_emissions, *by_weights = outcome(ours, *turned, "none")
    expected = [
        theirs(emissions[None, row, own], tags[None, row, own]).item() if own.any() else 0
        for row, own in enumerate(kept)
    ]
    assert each.tolist() == pytest.approx(expected)
    assert ours(*turned, "token_mean").item() == pytest.approx(sum(expected) / kept.sum().item())
    assert not (by_emissions if batch_first else by_emissions.transpose(0, 1))[~kept].any()
    assert all(one.isfinite().all() for one in by_weights)
    paths = [
        theirs.decode(emissions[None, row, own], own[None, own])[0] if own.any() else []
        for row, own in enumerate(mask.bool())
    ]
    assert ours.decode(turned[0], turned[2]) == paths


def test_a_scheme_forbids_its_ill_formed_paths():
    (_, theirs), (emissions, _, _) = layers(3), batch(3, lengths=(4,))
    ours = CRF(3, True, tags=dict(enumerate(NAMES)), scheme="bio").double()
    ours.load_state_dict(theirs.state_dict())
    emissions[..., 2] += 3
    legal = [path for path in itertools.product(range(3), repeat=4) if (0, 2) not in itertools.pairwise((0, *path))]
    shares = torch.stack([theirs(emissions, torch.tensor([path])) for path in legal]).softmax(0)
    assert [ours(emissions, torch.tensor([path])).exp().item() for path in legal] == pytest.approx(shares.tolist())
    assert ours(emissions, torch.tensor([[0, 2, 0, 0]])).item() == -math.inf
    assert ours.decode(emissions) == [list(legal[shares.argmax()])]
    marginals = (torch.nn.functional.one_hot(torch.tensor(legal)) * shares[:, None, None]).sum(0)
    torch.testing.assert_close(ours.marginals(emissions)[0], marginals)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"scheme": "IOB2"}, "go together"),
        ({"tags": NAMES[:2], "scheme": "IOB2"}, "2 tag names"),
        ({"tags": NAMES, "scheme": "IOB3"}, "scheme="),
        ({"tags": NAMES, "scheme": "IOE2"}, "'B-X'"),
    ],
)
def test_a_scheme_that_does_not_fit_is_refused_at_once(keywords, message):
    with pytest.raises(ValueError, match=message):
        CRF(3, **keywords)


def test_the_names_may_be_an_id2label_as_json_has_it():
    layer = CRF(3, tags={"2": "I-A", "0": "O", "1": "B-A"}, scheme="IOB2")
    assert layer.decode(torch.tensor([[[0.0, 5, 9]]])) == [[1]]
    with pytest.raises(ValueError, match="the ids from 0 to 2"):
        CRF(3, tags={"O": 0, "B-A": 1, "I-A": 2}, scheme="IOB2")


def test_a_batch_without_tags_leaves_the_weights_alone():
    layer = CRF(3)
    loss = layer(torch.ones(2, 2, 3), torch.full((2, 2), -100), reduction="token_mean")
    loss.backward()
    assert loss == 0 and not layer.transitions.grad.any()


def test_marginals_are_the_gradient_of_the_partition_function():
    (ours, theirs), (emissions, tags, mask) = layers(batch_first=False), batch(batch_first=False)
    (gradient,) = torch.autograd.grad(theirs(emissions.requires_grad_(), tags, mask), emissions)
    gold = torch.nn.functional.one_hot(tags, 5) * mask[..., None]
    torch.testing.assert_close(ours.marginals(emissions, mask), gold - gradient)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_nan_gives_a_nan_loss_and_gradients_and_no_error(value):
    (layer, _), (emissions, tags, mask) = layers(), batch()
    clean, paths = layer(emissions, tags, mask, "none"), layer.decode(emissions, mask)
    emissions[2, 1, 0] = value
    for reduction in ("none", "sum"):
        found, *gradients = outcome(layer, emissions, tags, mask, reduction)
        assert all(one.isnan().any() for one in (found, *gradients))
    each = layer(emissions, tags, mask, "none")
    assert each.isnan().tolist() == [False, False, True, False]
    assert each[0] == clean[0] and layer.decode(emissions, mask)[0] == paths[0]
    layer.transitions.data[0, 0] = value
    assert layer(emissions.nan_to_num(posinf=0), tags, mask, "none").isnan().all()


@pytest.mark.parametrize("reduction", ["none", "sum"])
def test_gradient_scaling_skips_a_step_that_overflowed(reduction):
    (layer, _), (emissions, tags, mask) = layers(dtype="float32"), batch(dtype="float32")
    before, optimiser = layer.transitions.clone(), torch.optim.SGD(layer.parameters(), 0.1)
    for scale, moved in ((math.inf, False), (1024.0, True)):
        scaler = torch.amp.GradScaler("cpu", init_scale=scale)
        optimiser.zero_grad()
        scaler.scale(-layer(emissions, tags, mask, reduction).sum()).backward()
        scaler.step(optimiser)
        assert torch.equal(layer.transitions, before) != moved


def test_probabilities_as_emissions_raise_no_doubt():
    (ours, theirs), (emissions, tags, mask) = layers(), batch()
    torch.testing.assert_close(ours(emissions.softmax(2), tags, mask), theirs(emissions.softmax(2), tags, mask))


@pytest.mark.parametrize("reduction", ["none", "sum"])
def test_a_second_derivative_is_an_error_and_not_zero(reduction):
    (layer, _), (emissions, tags, mask) = layers(), batch()
    value = layer(emissions.requires_grad_(), tags, mask, reduction).sum()
    (gradient,) = torch.autograd.grad(value, emissions, create_graph=True)
    for derivative in (gradient, layer.marginals(emissions)):
        with pytest.raises(RuntimeError, match="no second derivative"):
            (value + derivative.square().sum()).backward(retain_graph=True)


@pytest.mark.parametrize("half", ["bfloat16", "float16"])
@pytest.mark.parametrize("lengths", [(7, 3), (1, 1)])
def test_half_precision_computes_in_float32(half, lengths):
    (ours, theirs), (features, tags, mask) = layers(dtype="float32"), batch(dtype="float32", lengths=lengths)
    encoder = torch.nn.Linear(5, 5)
    with torch.autocast("cpu", getattr(torch, half)):
        emissions = encoder(features)
        found = ours(emissions, tags, mask)
    assert emissions.dtype == getattr(torch, half)
    expected = theirs(emissions.float(), tags, mask)
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(one, encoder.weight, retain_graph=True) for one in (found, expected)]
    torch.testing.assert_close(*gradients, rtol=0.02, atol=0.02)
    assert ours.to(emissions.dtype)(emissions, tags, mask).dtype == torch.float32


def test_a_copy_a_pickle_and_inference_mode_give_the_same():
    layer, (emissions, tags, mask) = CRF(3, True, tags=NAMES, scheme="IOB2"), batch(3, dtype="float32")
    expected = layer(emissions, tags.clamp(max=1), mask).item(), layer.decode(emissions, mask)
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        with torch.inference_mode():
            assert (other(emissions, tags.clamp(max=1), mask).item(), other.decode(emissions, mask)) == expected


@pytest.mark.parametrize(("reduction", "backend"), [("none", "aot_eager"), ("token_mean", "inductor")])
def test_it_compiles_as_one_graph(reduction, backend, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch.compiler.reset()
    layer, _ = layers(dtype="float32")
    compiled = torch.compile(layer, fullgraph=True, backend=backend, dynamic=True)
    for lengths in ((7, 1, 4, 6), (2, 9, 3)):
        arguments = *batch(dtype="float32", lengths=lengths), reduction
        torch.testing.assert_close(outcome(layer, *arguments, call=compiled), outcome(layer, *arguments))


def test_marginals_and_decode_work_in_compiled_code():
    (layer, _), (emissions, _, mask) = layers(), batch()
    marginals = torch.compile(layer.marginals, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(marginals(emissions, mask), layer.marginals(emissions, mask))
    assert torch.compile(layer.decode, backend="aot_eager")(emissions, mask) == layer.decode(emissions, mask)


_DISTRIBUTED = """
import sys, torch
from seqeval_cli.torch import CRF

rank, folder = int(sys.argv[1]), sys.argv[2]
torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
torch.manual_seed(0)
alone = CRF(3, True)
shared = torch.nn.parallel.DistributedDataParallel(CRF(3, True))
alone.load_state_dict(shared.module.state_dict())
for steps in (5, 1, 4):
    emissions, tags = torch.randn(2, 6, steps, 3), torch.randint(3, (2, 6, steps))
    shared(emissions[rank], tags[rank], None, "mean").backward()
    alone(emissions.flatten(0, 1), tags.flatten(0, 1), None, "mean").backward()
torch.testing.assert_close(*([one.grad for one in layer.parameters()] for layer in (shared, alone)))
torch.distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_average_their_gradients(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [subprocess.Popen([sys.executable, "-c", _DISTRIBUTED, rank, tmp_path]) for rank in "01"]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def test_no_other_module_imports_torch():
    script = "import sys, seqeval_cli as s, seqeval_cli.metrics; [getattr(s, n) for n in s.__all__]"
    assert subprocess.run([sys.executable, "-c", f"{script}; sys.exit('torch' in sys.modules)"]).returncode == 0
