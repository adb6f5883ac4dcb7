import json
import random
import re
import shlex
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
from pytest import approx

from horus_rules.errors import HorusError
from horus_rules.lab.kernels.harness.records import Fault, Machine, Peaks
from horus_rules.lab.kernels.harness.search import Entry, Search
from horus_rules.lab.kernels.rigging import peaks_of
from horus_rules.lab.kernels.tiles import export_tiles
from horus_rules.lab.kernels.tuning import read_tuning
from horus_rules.render.kernels import tuning_blocks
from horus_rules.render.layout import print_blocks
from horus_rules.render.terminal import console
from tests.kernels.synthetic import GRID, SyntheticRig, tuned

BEST = {"block": 64, "warps": 8}
SHAPES = "m=1,2 n=64 k=64"
TILES = [{"block_m": 16, "block_n": 64, "block_k": 128, "group_m": 1, "warps": 4, "stages": 3}]


def bowl(shape, config):
    return 500 + 300 * sum(config[name] != BEST[name] for name in BEST)


def searched(rig, entries, budget=100, peaks=None):
    Search(rig, "skinny_gemm", [], peaks, clock=rig.clock).run(entries, budget)
    return entries


def entry(m=1, share=None):
    return Entry({"m": m, "n": 64, "k": 64}, share)


def test_it_walks_from_the_default_to_the_best_before_the_space_is_used_up():
    (found,) = searched(SyntheticRig(bowl), [entry()], budget=8)
    assert found.trials[0].config == GRID[0]
    assert (found.result.config, found.result.speed_up, found.untried) == (BEST, 2, 4)


def test_the_budget_is_shared_by_time_in_the_trace():
    rig = SyntheticRig(lambda *_: 500, [{"block": block} for block in range(100)])
    searched(rig, [entry(1, 0.3), entry(2, 0.1), entry(3, 1e-9)], budget=42)
    assert Counter(shape["m"] for shape, _, judged in rig.timed if not judged) == {1: 29, 2: 10, 3: 1}


def test_noise_alone_is_not_offered():
    chance = random.Random(1)
    found = searched(SyntheticRig(lambda *_: chance.gauss(1000, 50)), [entry(m) for m in range(50)], 10**4)
    assert min(trial.kernel_ns for each in found for trial in each.trials) < 950
    assert not any(each.result.offered for each in found)


def test_faulty_configurations_are_recorded_and_skipped():
    faults = {str(GRID[0]): "fails_to_compile", str(GRID[1]): "hangs", str(GRID[2]): "crashes"}

    def speed(shape, config):
        if reason := faults.get(str(config)):
            raise Fault(reason, "planted")
        return 50 if config == GRID[3] else bowl(shape, config)

    (found,) = searched(SyntheticRig(speed, wrong=[BEST]), [entry()], peaks=Peaks(10, {"bf16": 1}))
    skipped = {str(trial.config): trial.reason for trial in found.trials if trial.reason}
    assert skipped == faults | {str(GRID[3]): "above_roofline", str(BEST): "wrong"}
    assert (found.result.kernel_ns, found.result.roofline_share) == (800, 100 / 800)


def test_it_resumes_where_it_was_stopped(tmp_path):
    def interrupted(shape, config):
        if len(first.timed) > 17:
            raise KeyboardInterrupt
        return bowl(shape, config)

    first, second, file = SyntheticRig(interrupted), SyntheticRig(bowl), tmp_path / "results.json"
    with pytest.raises(KeyboardInterrupt):
        tuned(first, file, "skinny_gemm", SHAPES)
    tuning = tuned(second, file, "skinny_gemm", SHAPES)
    assert len(second.timed) == 2 * (len(GRID) + 1) - 17
    assert [each.result.config for each in tuning.entries] == [BEST, BEST]
    assert read_tuning(file) == tuning


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "its version is 2"),
        ("a synthetic GPU", "another", "its gpu is another"),
        ('"digest": "', '"digest": "0', "skinny_gemm has changed"),
        ('"entries"', '"entries', "not a file of tuning results"),
        ('"n": 64', '"n": null', "`m=1 n=none .*` is not a shape"),
        ('"engine": "vllm"', '"engine": "vlm"', "no engine `vlm`"),
        ('"skinny_gemm"', '"gemm"', "results.json: there is no template"),
        ('"speed_up": ', '"speed_up": -', "not above 0"),
        ('"trials": [', '"trials": [1, ', "not a file of tuning results"),
    ],
)
def test_other_results_are_neither_resumed_nor_overwritten(tmp_path, old, new, message):
    tuned(SyntheticRig(bowl, GRID[:1]), file := tmp_path / "results.json", "skinny_gemm", SHAPES)
    file.write_text(changed := file.read_text().replace(old, new))
    with pytest.raises(HorusError, match=message):
        tuned(SyntheticRig(bowl), file, "skinny_gemm", SHAPES)
    assert file.read_text() == changed


def test_only_what_is_faster_counts_and_is_exported(cli, tmp_path, capsys):
    rig, file = (
        SyntheticRig(lambda shape, _: {1: 500, 2: 990}[shape["m"]], GRID[:1]),
        tmp_path / "results.json",
    )
    tuning = tuned(rig, file, "skinny_gemm", SHAPES, shares=[0.2, 0.1])
    assert tuning.most_gain == approx(1 / (1 - 0.2 + 0.2 / 2))
    print_blocks(tuning_blocks(tuning, file), console())
    shown = capsys.readouterr().out
    assert "2.00x the speed of a synthetic baseline" in shown and "not offered" in shown and "11%" in shown

    result = cli("kernels", "export", "--tuned", file, "-o", tmp_path / "my package", "--format", "json")
    package = json.loads(result.stdout)
    assert [each["shape"]["m"] for each in package["entries"]] == [1]
    _, _, _, change, _, proof = shlex.split(package["verify"])
    assert shlex.split(change) == package["change"] == [f"PYTHONPATH={tmp_path / 'my package'}"]
    assert proof == package["log"]
    assert re.search(proof, "horus_skinny_gemm: calls to the kernel: 16 (")
    assert not re.search(proof, "horus_skinny_gemm: calls to the kernel: 0 (")
    assert "not empty" in cli("kernels", "export", "--tuned", file, "-o", tmp_path / "my package").stderr


def test_a_gain_at_a_shape_that_was_not_traced_is_no_gain(tmp_path):
    rig = SyntheticRig(lambda shape, _: {1: 500, 2: 990}[shape["m"]], GRID[:1])
    tuning = tuned(rig, tmp_path / "results.json", "skinny_gemm", SHAPES, shares=[None, 0.1])
    assert replace(tuning, bound=0.1).most_gain == 1


def test_a_candidates_times_serve_only_that_candidate(cli, tmp_path):
    rig, file, source = SyntheticRig(bowl, [BEST]), tmp_path / "results.json", tmp_path / "mine.py"
    source.write_text("from .skinny_gemm import launch\n")
    tuned(rig, file, "skinny_gemm", SHAPES, source=source)
    assert rig.candidate == source
    with pytest.raises(HorusError, match="another kernel's source"):
        tuned(rig, file, "skinny_gemm", SHAPES)

    export = partial(cli, "kernels", "export", "--tuned", file, "-o", tmp_path / "package")
    assert "Give that with --candidate" in export().stderr
    assert export("--candidate", source).exit_code == 0
    assert (tmp_path / "package/horus_skinny_gemm/candidate.py").read_text() == source.read_text()
    source.write_text("from .moe_gemm import launch\n")
    assert "mine.py as it then was" in export("--candidate", source).stderr


def test_a_kernel_that_is_not_faster_is_not_exported(cli, tmp_path):
    tuned(SyntheticRig(lambda *_: 1000, GRID[:1]), tmp_path / "results.json", "skinny_gemm", SHAPES)
    result = cli("kernels", "export", "--tuned", tmp_path / "results.json", "-o", tmp_path / "package")
    assert result.exit_code == 2 and "nothing to export" in result.stderr


@pytest.mark.parametrize(
    ("counts", "slow", "outcome"),
    [("1,4096", 0, "E=8,N=32,"), ("1,16", 0, "1024 tokens or more"), ("1,4096", 4096, "slower")],
)
def test_tiles_are_exported_only_for_every_count_of_tokens(cli, tmp_path, counts, slow, outcome):
    rig = SyntheticRig(lambda shape, _: 2000 if shape["m"] == slow else 500, TILES)
    tuned(rig, tmp_path / "results.json", "moe_gemm", f"m={counts} n=64 k=64 experts=8 top_k=2")
    result = cli("kernels", "export", "--tuned", tmp_path / "results.json", "-o", tmp_path / "tiles")
    assert outcome in result.output
    written = [json.loads(path.read_text()) for path in tmp_path.glob("tiles/*")]
    assert [list(each) for each in written] == ([] if result.exit_code else [["1", "4096"]])


def test_tiles_that_the_engine_did_not_find_prove_nothing(tmp_path):
    rig, folder = SyntheticRig(lambda *_: 500, TILES), tmp_path / "tiles"
    tuning = tuned(rig, tmp_path / "results.json", "moe_gemm", "m=1,4096 n=64 k=64 experts=8 top_k=2")
    proof = export_tiles(tuning, "vllm", folder).log
    assert re.search(proof, f"Using configuration from {folder}/E=8.json for MoE layer.")
    assert re.search(proof, f"Using MoE kernel config from {folder}/configs/E=8.json.")
    assert not re.search(proof, f"Using default MoE config. Config file not found at {folder}/E=8.json")


def test_sglang_finds_fp8_tiles_whatever_a_scale_covers(tmp_path):
    shapes = "m=1,4096 n=64 k=64 experts=8 top_k=2 dtype=fp8"
    tuning = tuned(SyntheticRig(lambda *_: 500, TILES), tmp_path / "results.json", "moe_gemm", shapes)
    export_tiles(tuning, "sglang", tmp_path / "tiles")
    assert sorted("per_channel" in path.name for path in tmp_path.glob("tiles/*/*/*.json")) == [False, True]


def test_the_roofline_is_the_cards():
    peaks = peaks_of(Machine("NVIDIA H200", 90, 1, "", "", []))
    assert peaks.least_ns({"bytes": 4.8e6, "flops": 0, "dtype": "fp32"}) == approx(1000)
    assert peaks.least_ns({"bytes": 0, "flops": 1979e6, "dtype": "fp8"}) == approx(1000)
