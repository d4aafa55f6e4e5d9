"""H in PyTorch, against the NumPy operator and against SciPy."""

import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from forward_models import FRAMES, KINDS, busy_model
from scipy import ndimage

from mirestore import ForwardModel, InputError

torch = pytest.importorskip("torch")

from mirestore.torch import Operator  # noqa: E402

ROOT = Path(__file__).parents[2]


def noise(batch, shape, dtype=torch.float64):
    return torch.randn(batch, *shape, dtype=dtype, generator=torch.Generator().manual_seed(batch))


def raveled(tensor):
    return tensor.movedim(-3, -1).ravel().numpy()


@pytest.mark.parametrize("kind", KINDS)
def test_both_directions_are_those_of_the_models_operator(kind):
    model = busy_model(**KINDS[kind])
    ours, theirs = Operator(model), model.operator()
    x, y = noise(2, ours.image_shape), noise(2, ours.samples_shape)
    assert ours(x).shape == (2, FRAMES, 1 if model.cfa is not None else model.channels, *model.size)
    for member in range(2):
        np.testing.assert_allclose(raveled(ours(x)[member]), theirs @ raveled(x[member]), atol=1e-5)
        np.testing.assert_allclose(raveled(ours.adjoint(y)[member]), theirs.T @ raveled(y[member]), atol=1e-4)
    assert (ours(x) * y).sum().item() == pytest.approx((x * ours.adjoint(y)).sum().item(), rel=1e-10)


def test_a_known_kernel_and_shift_are_scipys():
    kernel = np.random.default_rng(0).random((5, 3))
    operator = Operator(ForwardModel.from_kernels([kernel], (30, 40), shifts=[(2, -1)]))
    x = noise(1, operator.image_shape)
    expected = np.roll(ndimage.convolve(x[0, 0].numpy(), kernel / kernel.sum()), (2, -1), (0, 1))
    np.testing.assert_allclose(operator(x)[0, 0, 0, 5:-5, 5:-5], expected[5:-5, 5:-5], atol=1e-4)


def test_some_frames_are_those_of_the_whole_burst():
    model = busy_model(**KINDS["flicker"] | KINDS["still"])
    whole, part = Operator(model), Operator(model, [-1, 2])
    x = noise(1, whole.image_shape)
    torch.testing.assert_close(part(x), whole(x)[:, [4, 2]], atol=1e-3, rtol=0)
    assert part.offsets.ravel().tolist() == pytest.approx([model.frames[index].offset for index in (4, 2)])


# Forward mode loads PyTorch's own scripted functions, which it calls deprecated.
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("kind", ["colour", "flickering mosaic"])
def test_both_directions_have_first_and_second_derivatives(kind):
    operator = Operator(busy_model(**KINDS[kind]))
    for function, shape in (operator, operator.image_shape), (operator.adjoint, operator.samples_shape):
        given = noise(1, shape).requires_grad_()
        assert torch.autograd.gradcheck(function, given, fast_mode=True, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, given, fast_mode=True)


def test_it_can_be_mapped_and_its_results_written_on():
    operator = Operator(busy_model())
    x = noise(3, (2, *operator.image_shape)).requires_grad_()
    torch.testing.assert_close(torch.vmap(operator, 1)(x)[1], operator(x[:, 1]))
    doubled = operator.adjoint(operator(x[0]).mul_(2)).mul_(0.5)
    (gradient,) = torch.autograd.grad(doubled.sum(), x)
    torch.testing.assert_close(gradient[0], operator.adjoint(operator(torch.ones_like(x[0]))))


def test_it_follows_its_inputs_type_and_device_and_has_no_state():
    operator = Operator(busy_model(**KINDS["mosaic"]))
    x = noise(1, operator.image_shape, torch.float32)
    assert [operator(x.to(kind)).dtype for kind in (torch.half, torch.double)] == [torch.float32, torch.float64]
    assert not operator.state_dict()
    with torch.inference_mode():
        torch.testing.assert_close(pickle.loads(pickle.dumps(operator)).to(torch.float64)(x), operator(x))
    assert operator.adjoint(operator(x.to("meta"))).device.type == "meta"


def test_bad_arguments_are_refused():
    operator = Operator(busy_model())
    with pytest.raises(InputError, match=r"not floats of \(batch, 1, 52, 64\)"):
        operator(torch.zeros(1, 52, 64))
    with pytest.raises(InputError, match=r"the samples are torch\.int64"):
        operator.adjoint(torch.zeros(1, *operator.samples_shape, dtype=torch.int64))
    with pytest.raises(InputError, match="must be a tensor"):
        operator(np.zeros((1, 1, 52, 64)))
    with pytest.raises(InputError, match="5 frames"):
        Operator(busy_model(), [5])
    with pytest.raises(InputError, match="must be the ForwardModel"):
        Operator("model.npz")


def test_the_example_gains_on_its_first_frame(capsys):
    runpy.run_path(str(ROOT / "examples" / "torch_operator.py"))
    before, after = map(float, re.findall(r"([\d.]+) dB", capsys.readouterr().out))
    assert after > before + 3
