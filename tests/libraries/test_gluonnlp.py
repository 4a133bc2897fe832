"""GluonNLP's BERT, AWD-LSTM and beam search give MXNet's numbers."""

import numpy as np


def test_models_agree_with_mxnet(on_mxlite, on_mxnet, tmp_path):
    on_mxlite("gluonnlp_models.py", tmp_path / "ours.npz")
    on_mxnet("gluonnlp_models.py", tmp_path / "theirs.npz")
    with np.load(tmp_path / "ours.npz") as ours, np.load(tmp_path / "theirs.npz") as theirs:
        assert ours.files == theirs.files
        for name, expected in theirs.items():
            tolerance = 1e-4 * np.abs(expected).max()
            np.testing.assert_allclose(ours[name], expected, rtol=0, atol=tolerance, err_msg=name, strict=True)
