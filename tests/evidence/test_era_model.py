"""The era protocol holds in the model, and needs each of its rules."""

import pytest

from chaos import model


@pytest.mark.extended
@pytest.mark.parametrize("variant", model.VARIANTS, ids=lambda each: f"{each.world} without {each.without}")
def test_spin_gives_the_expected_verdict(variant):
    assert model.verify(variant).broken == variant.breaks
