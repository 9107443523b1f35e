"""The PyTorch layers, on CPU tensors."""

import copy
import io

import pytest
import torch
from layers import (
    IS_LARGE,
    LAYERS,
    assert_close,
    check_against_pytorch,
    make,
    make_random,
    pytorchs,
)
from torch import nn
from torch.nn.utils import parametrizations, parametrize

import portmem.torch
from portmem._work import GRADIENTS
from portmem.torch import _kernels
from portmem.torch._devices import allows_tf32


@pytest.mark.parametrize("seed", range(60 if IS_LARGE else 12))
def test_random_layers(seed):
    check_against_pytorch(*make_random(seed))


def test_gradcheck_to_the_second_order():
    layer, x = make(1, dtype=torch.float64)

    def convolve(x, weight, bias):
        return portmem.torch.conv_transpose1d(x, weight, bias, 3, 1, dilation=2)

    inputs = x.requires_grad_(), layer.weight, layer.bias
    assert torch.autograd.gradcheck(convolve, inputs)
    assert torch.autograd.gradgradcheck(convolve, inputs)
    for frozen in ([1], [2], [0, 1]):
        some = [t.detach() if i in frozen else t for i, t in enumerate(inputs)]
        assert torch.autograd.gradgradcheck(convolve, some, fast_mode=True)


def test_views_unbatched_and_empty():
    layer, x = make(1)
    check_against_pytorch(layer, torch.stack([x, x * torch.nan], 2)[:, :, 0])
    check_against_pytorch(layer, x[:1].expand(2, -1, -1))
    check_against_pytorch(layer, x[1])
    check_against_pytorch(layer, x[:0])


def test_a_negated_view_is_resolved():
    layer, x = make(1)
    negated = torch.complex(x, x).conj().imag
    assert negated.is_neg()
    assert_close(layer(negated), pytorchs(layer)(-x.double()))


def test_a_gradient_that_repeats_one_element():
    layer, x = make(1)
    original = pytorchs(layer)
    layer(x).sum().backward()
    original(x.double()).sum().backward()
    assert_close(layer.weight.grad, original.weight.grad)
    assert_close(layer.bias.grad, original.bias.grad)


def test_channels_last_stays_so():
    layer, x = make(2)
    last = dict(memory_format=torch.channels_last)
    assert layer(x).is_contiguous()
    assert check_against_pytorch(layer, x.to(**last)).is_contiguous(**last)
    assert check_against_pytorch(layer.to(**last), x.to(**last)).is_contiguous(**last)


@pytest.mark.parametrize(
    "view",
    [
        lambda: torch.randn(2, 5)[:, :3, None, None],
        lambda: torch.randn(2, 3, 1, 1).expand(2, 3, 4, 5),
        lambda: torch.randn(2, 5, 4, 3).permute(0, 3, 2, 1),
        lambda: torch.randn(2, 4, 5, 6).permute(0, 3, 1, 2)[:, :3],
        lambda: torch.randn(2, 4, 5, 6).permute(0, 3, 1, 2)[:, ::2],
    ],
    ids=["latent", "expanded", "width first", "some channels", "every other channel"],
)
def test_a_view_gives_pytorchs_layout(view):
    x = view()
    layer = portmem.torch.ConvTranspose2d(3, 4, 3)
    assert layer(x).stride() == torch.conv_transpose2d(x, layer.weight).stride()


def test_output_size():
    layer, x = make(3)
    assert check_against_pytorch(layer, x, output_size=(5, 8, 9)).shape[2:] == (5, 8, 9)
    assert layer(x, torch.Size([2, 4, 6, 7, 10])).shape[2:] == (6, 7, 10)
    with pytest.raises(ValueError, match="valid sizes range"):
        layer(x, output_size=(7, 8, 9))


def test_autocast():
    layer, x = make(1)
    with torch.autocast("cpu", torch.bfloat16):
        y = layer(x)
        assert copy.deepcopy(layer).double()(x.double()).dtype == torch.float64
    y.backward(torch.randn_like(y))
    assert layer.weight.grad.dtype == torch.float32
    assert torch.equal(y, check_against_pytorch(layer.bfloat16(), x.bfloat16()))


def test_refusals():
    layer, x = make(1)
    for bad, words in [
        (x.double(), "weight is float32"),
        (x[:, :2], "channels"),
        (x[0, 0], "axes"),
    ]:
        with pytest.raises(ValueError, match=words):
            layer(bad)
    with pytest.raises(ValueError, match="stride is 0"):
        portmem.torch.conv_transpose1d(x, layer.weight, stride=0)
    with pytest.raises(ValueError, match="one device"):
        portmem.torch.conv_transpose1d(x, layer.weight.to("meta"))
    with pytest.raises(ValueError, match="dy has shape"):
        torch.ops.portmem.conv_transpose_input_gradient(x, layer.weight, [7], [1], [0], [0], 1, [1])
    assert layer.to("meta")(x.to("meta")).shape == (2, 2, 21)


def test_convert_keeps_parameters_hooks_and_sharing():
    shared = nn.ConvTranspose1d(**LAYERS[1])
    model = nn.ModuleDict({"a": shared, "b": nn.Sequential(nn.ReLU(), shared)}).eval()
    model["c"], model["d"] = nn.ConvTranspose2d(**LAYERS[2]), nn.ConvTranspose3d(**LAYERS[3])
    calls, parameters, state = [], list(model.parameters()), copy.deepcopy(model.state_dict())
    shared.register_forward_hook(lambda *_: calls.append(1))

    assert portmem.torch.convert(portmem.torch.convert(model)) is model
    assert [type(model[key]).__module__ for key in "acd"] == ["portmem.torch"] * 3
    assert model["b"][1] is model["a"] and not model["a"].training
    assert all(kept is given for kept, given in zip(model.parameters(), parameters))
    model.load_state_dict(state)
    assert "portmem" in type(model["a"](make(1)[1]).grad_fn).__name__
    assert calls == [1]


def test_convert_keeps_a_parametrization_and_leaves_copies_alone():
    original, x = parametrizations.weight_norm(nn.ConvTranspose1d(**LAYERS[1])), make(1)[1]
    layer = portmem.torch.convert(copy.deepcopy(original))
    assert isinstance(layer, portmem.torch.ConvTranspose1d)
    assert not isinstance(original, portmem.torch.ConvTranspose1d)
    assert_close(layer(x), original(x))
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is portmem.torch.ConvTranspose1d
    assert_close(layer(x), original(x))


def test_convert_warns_of_a_subclass():
    class Causal(nn.ConvTranspose1d):
        pass

    with pytest.warns(UserWarning, match="0 stays on PyTorch's kernels, since Causal"):
        assert type(portmem.torch.convert(nn.Sequential(Causal(1, 1, 1)))[0]) is Causal


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_layer_can_be_scripted():
    layer, x = make(1)
    assert torch.equal(torch.jit.script(layer)(x), layer(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_layer_can_be_saved_and_traced():
    layer, x = make(1)
    file = io.BytesIO()
    torch.save(layer, file)
    file.seek(0)
    assert torch.equal(torch.load(file, weights_only=False)(x), layer(x))
    assert torch.equal(torch.fx.symbolic_trace(nn.Sequential(layer))(x), layer(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forward_mode_is_refused_rather_than_zero():
    layer, x = make(1)
    with pytest.raises(RuntimeError, match="forward-mode|functorch"):  # PyTorch 2.4 refuses first
        torch.func.jvp(layer, (x,), (x,))


@pytest.mark.parametrize("most_bytes", [300, 90])
@pytest.mark.parametrize("weights_too", [True, False])
def test_gradients_too_large_for_the_device_come_in_parts(monkeypatch, most_bytes, weights_too):
    run = _kernels.run

    def run_if_small(work, beside):
        largest = max(view.span_bytes for view in work.views.values())
        if work.operator is GRADIENTS and largest > most_bytes:
            raise MemoryError("too large")
        run(work, beside)

    monkeypatch.setattr(_kernels, "run", run_if_small)
    layer, x = make(1, in_channels=12, out_channels=6, groups=3)
    layer.weight.requires_grad_(weights_too)
    check_against_pytorch(layer, x)
    most_bytes = 1
    with pytest.raises(MemoryError, match="too large"):
        layer(x).sum().backward()


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore::DeprecationWarning")
def test_forked_workers_load_data_but_cannot_compute():
    layer, x = make(1)
    wanted = layer(x)
    options = dict(batch_size=2, num_workers=1, multiprocessing_context="fork")
    (batch,) = torch.utils.data.DataLoader(x, **options)
    assert torch.equal(layer(batch), wanted)
    with pytest.raises(RuntimeError, match="multiprocessing_context='spawn'"):
        list(torch.utils.data.DataLoader(x, collate_fn=lambda rows: layer(rows[0]), **options))


def test_tf32_follows_cudnns_setting(monkeypatch):
    for allowed in (False, True):
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allowed)
        assert allows_tf32() is allowed
    if hasattr(torch.backends.cudnn, "conv"):
        torch.backends.cudnn.conv.fp32_precision = "ieee"
        assert not allows_tf32()
