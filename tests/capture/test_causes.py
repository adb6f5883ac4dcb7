import pytest

from horus_rules.lab.capture.causes import explain
from horus_rules.masking import Masker


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.", "Raise"),
        ("ValueError: Loaded weights leave no GPU memory for the KV cache under ...", "Raise"),
        ("ValueError: Free memory on device cuda:0 (9/79 GiB) on startup is less than desired", "lower"),
    ],
)
def test_the_memory_share_is_sent_the_right_way(tmp_path, error, advice):
    (tmp_path / "log").write_text(error)
    assert f"{advice} the engine's memory share" in explain(tmp_path / "log", Masker())
