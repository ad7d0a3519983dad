import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from probes import Cue, box, open_env
from pytest import approx
from torch import nn

from speedrun import RunError
from speedrun.nets.distributions import Beta, Categorical, Gaussian, Logistic
from speedrun.nets.encoders import Convolutions, make_input
from speedrun.nets.normalize import Moments, ValueHead
from speedrun.nets.optimizers import Adam, RMSprop, RMSpropGraves
from speedrun.nets.recurrent import LSTM
from speedrun.nets.settings import NetworkSettings
from speedrun.nets.view import View
from speedrun.nets.weights import Weights


def ones(count=1, dtype=torch.float32):
    return nn.ParameterList([torch.ones(count, dtype=dtype)])


def test_rmsprop_graves():
    module = ones(300_000)  # several of the pieces that it works in
    optimizer = RMSpropGraves(Weights(module))
    for average, weight in ((0.05, 0.9988541269), (0.0975, 0.9969232461)):
        optimizer.minimize(module[0].sum(), 0.00025)
        assert optimizer.square.unique().item() == approx(average)
        assert optimizer.mean.unique().item() == approx(average)
        assert module[0].detach().unique().item() == approx(weight, abs=1e-7)


def test_rmsprop():
    module = ones()
    RMSprop(Weights(module)).minimize(2 * module[0].sum(), 0.0007)
    assert module[0].item() == approx(0.998682991, abs=1e-7)


def test_each_tensor_can_be_clipped_by_itself():
    module = nn.ParameterList([torch.zeros(1), torch.zeros(1)])
    optimizer = Adam(Weights(module), 40, True)
    optimizer.minimize((100 * module[0] + 3 * module[1]).sum(), 0.1)
    assert optimizer.mean.tolist() == approx([4, 0.3])


def test_the_lstm_matches_torch_and_forgets_between_episodes():
    ours, theirs, x = LSTM(3), nn.LSTM(3, 3), torch.randn(5, 2, 3)
    order = torch.arange(12).view(4, 3)[[1, 0, 3, 2]].flatten()  # ours has the forget gate first
    theirs.load_state_dict(
        {
            "weight_ih_l0": ours.from_input.T[order],
            "weight_hh_l0": ours.from_output.T[order],
            "bias_ih_l0": ours.bias[order],
            "bias_hh_l0": torch.zeros(12),
        }
    )
    fresh = torch.zeros(5, 2, dtype=torch.bool)
    fresh[3, 1] = True
    expected = theirs(x)[0].clone()
    expected[3:, 1] = theirs(x[3:, 1])[0]
    output = ours(x.flatten(0, 1), View(x, memory=torch.zeros(2, 6), fresh=fresh))
    torch.testing.assert_close(output.view(5, 2, 3), expected)
    assert ours.bias.tolist() == [1] * 3 + [0] * 9


def test_adam_and_clipping_match_torch():
    torch.manual_seed(0)
    ours, x = nn.Linear(5, 3), torch.randn(8, 5)
    theirs = copy.deepcopy(ours)
    optimizer, reference = (
        Adam(Weights(ours), 0.5, epsilon=1e-3),
        torch.optim.Adam(theirs.parameters(), 0.1, eps=1e-3),
    )
    for _ in range(5):
        optimizer.minimize(ours(x).square().sum(), 0.1)
        reference.zero_grad()
        theirs(x).square().sum().backward()
        nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_steps_too_small_for_bfloat16_add_up():
    module = ones(dtype=torch.bfloat16)
    optimizer = Adam(Weights(module))
    for _ in range(500):
        optimizer.minimize(module[0].sum(), 1e-4)
    assert module[0].item() == approx(0.95, abs=0.004)


def test_a_nan_gradient_stops_the_run_and_spares_the_weights():
    module = ones()
    with pytest.raises(RunError, match="diverged"):
        Adam(Weights(module)).minimize(module[0].sum() * torch.nan, 0.1)
    assert module[0].item() == 1


@pytest.mark.parametrize(
    ("shape", "kernel", "stride"), [((1, 84, 84), 8, 4), ((3, 31, 22), 4, 2), ((2, 20, 20), 3, 3)]
)
def test_blocks_compute_the_plain_convolution(shape, kernel, stride):
    settings = NetworkSettings(convolutions=[[5, kernel, stride]], hidden=(), normalize=False)
    space = box(*shape, low=0, high=255, dtype=np.uint8)
    stage, convolutions = make_input(open_env(lambda: Cue(space))[1], settings)
    (layer,) = Convolutions(stage, convolutions, settings).layers
    frames = torch.randint(256, (3, 2, *shape), dtype=torch.uint8)
    stacks = torch.stack([stage.pack(frames[:, i]) for i in range(2)], 1)
    side = kernel // stride
    weight = layer.weight.view(5, side, side, -1, stride, stride).permute(0, 3, 1, 4, 2, 5)
    plain = nn.functional.conv2d(
        frames.flatten(1, 2) / 255, weight.reshape(5, -1, kernel, kernel), stride=stride
    )
    torch.testing.assert_close(layer(stage(stacks)).permute(0, 3, 1, 2), plain.relu())


@given(st.lists(st.integers(1, 20), min_size=1, max_size=6))
def test_moments_equal_those_of_all_rows(sizes):
    rows = 5000 + 10 * torch.randn(sum(sizes), 3, generator=torch.Generator().manual_seed(0))
    moments = Moments((3,))
    for part in rows.split(sizes):
        moments.update(part)
    torch.testing.assert_close(moments.mean, rows.mean(0))
    torch.testing.assert_close(moments.variance, rows.var(0, correction=0), rtol=1e-2, atol=1e-2)


def test_new_value_statistics_leave_predictions_unchanged():
    head, features = ValueHead(4), torch.randn(6, 4)
    head.adapt(torch.randn(50))
    nn.init.normal_(head.dense.weight)
    before = head.denormalize(head(features))
    head.adapt(100 + 30 * torch.randn(50))
    assert head.scale > 10
    torch.testing.assert_close(head.denormalize(head(features)), before, rtol=0, atol=1e-4)


def test_one_logit_is_the_probability_of_the_first_action():
    probabilities = Logistic().describe(torch.ones(1, 1))["probabilities"]
    assert probabilities[0].tolist() == approx([0.731059, 0.268941], abs=1e-6)


def test_beta_values():
    beta = Beta(3)
    assert beta.describe(torch.zeros(1, 6))["alpha"][0].tolist() == approx([1.693147] * 3)
    output = torch.full((1, 6), np.log(np.e - 1))  # Beta(2, 2)
    log_prob, entropy = beta.judge(output, torch.zeros(1, 3))
    assert (log_prob.item(), entropy.item() / 3) == approx((1.216395, -0.125093), abs=1e-5)
    assert beta.judge(output, torch.tensor([[-1.0, 1, 0]]))[0].isfinite()


def test_gaussian_matches_torch():
    mean, action = torch.randn(4, 2), torch.randn(4, 2)
    normal = torch.distributions.Normal(mean, np.exp(-0.5))
    expected = normal.log_prob(action).sum(-1), normal.entropy().sum(-1)
    torch.testing.assert_close(Gaussian(2).judge(mean, action), expected)


@pytest.mark.parametrize("distribution", [Categorical((2, 4)), Logistic(), Gaussian(2), Beta(2)])
def test_samples_follow_the_stated_density(distribution):
    """The mean of -log p over samples is the entropy."""
    output = torch.linspace(-1, 2, distribution.outputs).repeat(40_000, 1)
    actions = torch.from_numpy(distribution.sample(output, np.random.default_rng(0)))
    log_prob, entropy = distribution.judge(output, actions)
    assert -log_prob.mean().item() == approx(entropy[0].item(), abs=0.02)
