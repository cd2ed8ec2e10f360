"""Muon beside AdamW."""

import copy

import pytest
import torch
from torch import nn

from graphkd_d2.config import default_config
from graphkd_d2.engine.optimizer import build_optimizer, orthogonalised
from read_d2.pages.errors import InputError


def optimiser_of(model, muon):
    cfg = default_config()
    cfg.GRAPHKD.SOLVER.MUON, cfg.GRAPHKD.SOLVER.MAX_GRAD_NORM = muon, 0.0
    cfg.SOLVER.BASE_LR, cfg.SOLVER.WEIGHT_DECAY = 0.01, 0.1
    return build_optimizer(cfg, model)


def take_steps(model, optimiser, gradients):
    for gradient in gradients:
        for parameter in model.parameters():
            parameter.grad = gradient.flatten()[: parameter.numel()].view(parameter.shape).clone()
        optimiser.step()


@pytest.mark.parametrize("shape", [(2, 32, 100), (2, 100, 32)])
def test_singular_values_come_near_one(shape):
    values = torch.linalg.svdvals(orthogonalised(torch.randn(shape) * 1e-5).float())
    assert values.min() > 0.6 and values.max() < 1.25
    assert not orthogonalised(torch.zeros(shape)).any()


def test_a_convolution_moves_as_torchs_muon_moves_its_matrix():
    conv = nn.Conv2d(8, 32, 3, bias=False).to(memory_format=torch.channels_last)
    flat, start = nn.Linear(72, 32, bias=False), conv.weight.detach().flatten(1).clone()
    flat.weight.data.copy_(start)
    theirs = torch.optim.Muon(flat.parameters(), 0.01, 0.1, adjust_lr_fn="match_rms_adamw")
    gradients = torch.randn(3, 32, 72)
    take_steps(conv, optimiser_of(conv, True), gradients)
    take_steps(flat, theirs, gradients)
    assert (conv.weight.flatten(1) - flat.weight).norm() < 0.05 * (flat.weight - start).norm()


def test_thin_layers_and_biases_stay_with_adamw():
    ours = nn.Sequential(nn.Conv2d(32, 32, 7, groups=32), nn.Linear(32, 32), nn.Linear(32, 4))
    plain, gradients = copy.deepcopy(ours), torch.randn(2, 2048)
    take_steps(ours, optimiser_of(ours, True), gradients)
    take_steps(plain, optimiser_of(plain, False), gradients)
    theirs = plain.state_dict()
    assert [k for k, v in ours.state_dict().items() if not torch.equal(v, theirs[k])] == [
        "1.weight"
    ]


def test_a_restored_optimiser_takes_the_same_steps():
    model, gradients = nn.Linear(32, 32), torch.randn(4, 1024)
    take_steps(model, first := optimiser_of(model, True), gradients[:2])
    second = optimiser_of(twin := copy.deepcopy(model), True)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    take_steps(model, first, gradients[2:])
    take_steps(twin, second, gradients[2:])
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_the_whole_gradient_is_clipped_and_a_second_clipper_is_refused():
    model, cfg = nn.Linear(4, 4), default_config()
    take_steps(model, build_optimizer(cfg, model), torch.full((1, 16), 100.0))
    norm = nn.utils.get_total_norm([parameter.grad for parameter in model.parameters()])
    assert norm.item() == pytest.approx(cfg.GRAPHKD.SOLVER.MAX_GRAD_NORM)
    cfg.SOLVER.CLIP_GRADIENTS.ENABLED = True
    with pytest.raises(InputError, match="MAX_GRAD_NORM"):
        build_optimizer(cfg, model)
