"""Which steps the weight average covers."""

from types import SimpleNamespace

import numpy as np
import pytest
from torch import nn

from graphkd_d2.engine.hooks import WeightAverage
from read_d2.pages.errors import InputError

VALUES = np.array([3.0, -1.0, 4.0, 10.0, 5.0])


@pytest.mark.parametrize(("span", "weights"), [(1.0, [1, 1, 1, 1, 1]), (0.5, [1, 2, 3, 4, 5])])
def test_without_decay_the_span_sets_each_steps_weight(span, weights):
    model = nn.Linear(1, 1)
    average = WeightAverage(model, 1.0, span)
    average.before_train()
    for step, value in enumerate(VALUES):
        nn.init.constant_(model.weight, value)
        average.trainer = SimpleNamespace(iter=step)
        average.after_step()
    with average.applied():
        assert model.weight.item() == pytest.approx(np.average(VALUES, weights=weights))


@pytest.mark.parametrize(("decay", "span"), [(1.5, 0.1), (-0.1, 0.1), (0.9, 0.0), (0.9, 2.0)])
def test_impossible_settings_are_refused(decay, span):
    with pytest.raises(InputError, match="AVERAGE_SPAN"):
        WeightAverage(nn.Linear(1, 1), decay, span)
