"""The lowered layers against MindSpore's native operators, forward and backward."""

import math

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

from mindreid.device.ranks import ALONE
from mindreid.layers import LoweredLayers, NativeLayers
from mindreid.layers.lowered.units import FoldingConvNorm, PointwiseConvNorm
from mindreid.layers.norm import MomentNorm, Norm, Normalise
from mindreid.layers.regroup import PADDING, Regroup
from mindreid.models.blocks import NonLocal
from mindreid.models.weights import load_arrays
from tests.support import copied


class Probe(nn.Cell):
    """Takes NHWC, and returns the layer's NHWC output and the gradients of a nonlinear function of it."""

    def __init__(self, layer, channels_first):
        super().__init__(auto_prefix=False)
        self.layer, self.channels_first = layer, channels_first
        self.gradients = ms.value_and_grad(self.loss, 0, layer.trainable_params() or None, has_aux=True)

    def output(self, x):
        if self.channels_first:
            return self.layer(x.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
        return self.layer(x)

    def loss(self, x):
        y = self.output(x)
        return (ops.sin(y + 1) * ops.sin(ops.arange(y.size, dtype=ms.float32)).reshape(y.shape)).sum(), y

    def construct(self, x):
        if not self.training:
            return self.output(x)
        outputs, gradients = self.gradients(x)
        return outputs[1], gradients


def flattened(results):
    return (
        [x for part in results for x in flattened(part)]
        if isinstance(results, tuple)
        else [results.asnumpy()]
    )


def assert_agree(ours, reference, x):
    load_arrays(ours.get_parameters(), copied(reference.get_parameters()), "The forms' parameters differ.")
    for training in (True, False):
        results = [flattened(probe.set_train(training)(Tensor(x))) for probe in (ours, reference)]
        states = [copied(probe.get_parameters()).values() for probe in (ours, reference)]
        for mine, expected in [*zip(*results, strict=True), *zip(*states, strict=True)]:
            np.testing.assert_allclose(mine, expected, atol=1e-4 * np.abs(expected).max())


def perturbed(cell):
    rng = np.random.default_rng(1)
    for parameter in cell.get_parameters():
        parameter.set_data(Tensor(parameter.asnumpy() + rng.random(parameter.shape, np.float32) / 4))
    return cell


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def assert_forms_agree(make, x):
    assert_agree(Probe(make(LoweredLayers()), False), perturbed(Probe(make(NativeLayers()), True)), x)


def assert_units_agree(size, stride, shape, outputs=6):
    assert_forms_agree(lambda layers: layers.conv_norm(shape[3], outputs, size, stride), noise(*shape) + 1)


@pytest.mark.usefixtures("graph_mode")
@pytest.mark.parametrize(
    ("size", "stride", "shape"),
    [
        (3, 1, (2, 8, 4, 5)),
        (3, 1, (3, 9, 6, 4)),
        (3, 1, (5, 1, 1, 4)),
        (3, 2, (1, 7, 10, 4)),
        (1, 1, (3, 17, 13, 4)),
        (1, 2, (2, 5, 4, 4)),
        (7, 2, (2, 11, 6, 3)),
    ],
)
def test_convolution_units_agree(size, stride, shape):
    assert_units_agree(size, stride, shape)


@pytest.mark.parametrize("seed", range(12))
def test_convolution_units_agree_at_random_sizes_in_pynative_mode(seed):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.default_rng(seed)
    size, stride = [(3, 1), (3, 2), (7, 2), (1, 2)][seed % 4]
    assert_units_agree(size, stride, (4, *rng.integers(1, 14, 2).tolist(), 3))


@pytest.mark.usefixtures("graph_mode")
@pytest.mark.parametrize(
    ("inputs", "outputs", "kind"), [(4, 16, PointwiseConvNorm), (40, 3, FoldingConvNorm)]
)
def test_both_ways_to_normalise_a_pointwise_convolution_agree(inputs, outputs, kind):
    assert type(LoweredLayers().conv_norm(inputs, outputs, 1)) is kind
    assert_units_agree(1, 1, (8, 16, 16, inputs), outputs)


@pytest.mark.usefixtures("graph_mode")
@pytest.mark.parametrize(
    "make",
    [
        lambda layers: layers.separable_conv_norm(4),
        lambda layers: layers.conv_instance_batch_norm(4, 6, 3, 2),
        lambda layers: layers.conv(4, 5, 4, 3),
        lambda layers: layers.halve(),
        lambda layers: NonLocal(layers, 4),
    ],
    ids=["separable", "ibn", "patches", "halve", "non-local"],
)
def test_other_units_agree(make):
    assert_forms_agree(make, noise(3, 9, 7, 4))


@pytest.mark.usefixtures("graph_mode")
@pytest.mark.parametrize(("size", "shape"), [(7, (2, 16, 9, 3)), (7, (3, 1, 2, 4)), (3, (1, 5, 8, 2))])
def test_depthwise_convolutions_agree(size, shape):
    assert_forms_agree(lambda layers: layers.depthwise(shape[3], size), noise(*shape) + 1)


@pytest.mark.usefixtures("graph_mode")
def test_softmaxes_agree():
    assert_agree(*(Probe(form().softmax(), False) for form in (LoweredLayers, NativeLayers)), noise(7, 12))


@pytest.mark.usefixtures("graph_mode")
def test_the_lowered_gelu_and_its_slope_are_near_the_exact_ones():
    x = np.float32([*np.linspace(-12, 12, 4801), -1e3, 1e3, -1e9, 1e9])
    share = np.array([math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()])
    density = np.exp(-(x.astype(float) ** 2) / 2) / math.sqrt(2 * math.pi)
    gelu = LoweredLayers().gelu()
    np.testing.assert_allclose(gelu(Tensor(x)).asnumpy(), x * share, rtol=2e-6, atol=1e-6)
    np.testing.assert_allclose(ms.grad(gelu)(Tensor(x)).asnumpy(), share + x * density, rtol=0, atol=3e-6)


@pytest.mark.usefixtures("graph_mode")
def test_regrouping_pads_and_drops_rows_both_ways():
    x, regroup = noise(2, 4, 3), Regroup(np.array([2, PADDING, 0, 3, PADDING]), 4, 3)
    output, gradient = flattened(Probe(regroup, False).set_train()(Tensor(x)))
    np.testing.assert_array_equal(output, x[:, [2, 0, 0, 3, 0]] * np.float32([[1], [0], [1], [1], [0]]))
    slopes = np.cos(output + 1) * np.sin(np.arange(output.size)).reshape(output.shape)
    np.testing.assert_allclose(gradient, slopes[:, [2, 0, 0, 3]] * [[1], [0], [1], [1]], atol=1e-5)


@pytest.mark.usefixtures("graph_mode")
def test_layer_norms_agree():
    lowered, native = (Probe(form().layer_norm(12, 1e-6), False) for form in (LoweredLayers, NativeLayers))
    assert_agree(lowered, perturbed(native), noise(7, 12) + 3)


@pytest.mark.usefixtures("graph_mode")
@pytest.mark.parametrize(
    ("shape", "relu", "ceil"),
    [
        ((2, 8, 4, 3), True, False),
        ((3, 7, 5, 2), False, False),
        ((1, 1, 2, 4), True, False),
        ((2, 7, 6, 2), True, True),
    ],
)
def test_max_pools_agree_with_ties(shape, relu, ceil):
    x = np.random.default_rng(0).choice([-3, -2, -1, 1, 2], shape).astype(np.float32)
    assert_forms_agree(lambda layers: layers.max_pool(relu, ceil), x - 2 * (not relu))


@pytest.mark.usefixtures("graph_mode")
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2)])
def test_frozen_statistics_give_the_same_gradients(size, stride):
    probes = [
        Probe(form().conv_norm(4, 6, size, stride), form is NativeLayers)
        for form in (LoweredLayers, NativeLayers)
    ]
    start = copied(perturbed(probes[1]).get_parameters())
    load_arrays(probes[0].get_parameters(), start, "")
    for probe in probes:
        probe.set_train().layer.set_train(False)
    for mine, expected in zip(
        *(flattened(probe(Tensor(noise(3, 6, 5, 4)))) for probe in probes), strict=True
    ):
        np.testing.assert_allclose(mine, expected, atol=1e-4 * np.abs(expected).max())
    for probe in probes:
        np.testing.assert_equal(copied(probe.get_parameters()), start)


@pytest.mark.usefixtures("graph_mode")
def test_the_norm_from_moments_agrees_with_the_fused_one_far_from_zero():
    ours, reference = Probe(MomentNorm(4, Normalise(ALONE)), True), perturbed(Probe(Norm(4), True))
    assert_agree(ours, reference, noise(3, 5, 2, 4) + 30)
