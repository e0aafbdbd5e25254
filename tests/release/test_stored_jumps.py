"""Version 5 of a regressor's file. It learnt `friedman(120)`, with row 50 wild and a jump of 500 at row 100."""

import numpy as np
from parts import friedman
from stored_files import unzipped

from liveforest.forest import OnlineForestRegressor


def test_a_saved_regressor_keeps_its_jump_and_goes_on_learning(tmp_path):
    forest, (x, y) = (
        OnlineForestRegressor.load(unzipped("regressor-5.safetensors", tmp_path / "model")),
        friedman(60, 1),
    )
    assert np.median(np.abs(forest.predict(x) - 500 - y)) < 4
    assert np.median(np.abs(forest.test_then_train(x, y + 500) - 500 - y)) < 4
    assert forest.diagnostics().n_remembered == 180
