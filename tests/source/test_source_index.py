import gzip
import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from horus_rules.cli.source import app
from horus_rules.engines.source import build_index, launch_sites, read_index, rewrites_seen, write_index
from horus_rules.engines.source.why import explain
from horus_rules.errors import HorusError, InputError
from horus_rules.render.source import why_lines

VLLM = {
    "engine/arg_utils.py": """
class EngineArgs:
    def add_cli_args(parser):
        oven = get_kwargs(OvenConfig)
        parser.add_argument("--heat", **oven["heat"])
        parser.add_argument("--oven-trays", "-t", **oven["trays"])
        parser.add_argument("--fan-config", **oven["fan_config"])
        parser.add_argument("--slow", "--gentle", action="store_true")
raise SystemExit("imported")
""",
    "config/oven.py": """
class FanConfig:
    speed: int = 3
class OvenConfig:
    USUAL: ClassVar[int] = 180
    heat: int = Field(default=USUAL)
    trays: int = 2
    fan_config: FanConfig = None
    def settle(self):
        if envs.VLLM_COLD:
            return
        if self.trays > 4:
            logger.warning("Too many trays (%d), so heat is now %s.", self.trays, 90)
            self.heat = 90
        if self.heat < 100:
            self.fan_config.speed = 0
""",
    "envs.py": 'table = {"VLLM_COLD": lambda: os.getenv("VLLM_COLD", "0")}',
    "bake.py": """
import torch
@triton.jit
def _bake(x): ...
class Stove:
    def run(self, oven_config, handlers):
        self.heat = 1
        handlers[0](1)
        if oven_config.heat > 200:
            _bake[(1,)](0)
        else:
            torch.ops._C.warm_up(0)
""",
    "broken.py": "def f(:\n",
}
SGLANG = {
    "srt/server_args.py": "class ServerArgs: ...",
    "srt/arg_groups/fields/oven.py": """
class Oven:
    heat: A[int, Arg(help="How hot.", aliases=["--warmth"])] = 180
    trays: A[int, "How many."] = 2
""",
    "srt/passes.py": """
def cool(view):
    if view.trays > 4:
        return {"heat": 90}
def stack(server_args):
    if get_oven().heat > 200:
        declare_resolution(server_args, "stack", trays=1)
def report(server_args):
    return {"heat": server_args.heat}
""",
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def package(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def vllm(tmp_path):
    return package(tmp_path / "site/vllm", VLLM)


def test_flags_have_defaults_and_true_lines(vllm):
    result = CliRunner().invoke(app, ["flags", str(vllm), "--format", "json"])
    assert {e["name"]: (e["default"], e["file"], e["line"]) for e in json.loads(result.stdout)} == {
        "heat": ("180", "config/oven.py", 6),
        "oven_trays": ("2", "engine/arg_utils.py", 6),
        "fan_config": ("None", "config/oven.py", 8),
        "fan_config.speed": ("3", "config/oven.py", 3),
        "slow": ("False", "engine/arg_utils.py", 8),
        "gentle": ("False", "engine/arg_utils.py", 8),
        "VLLM_COLD": ("0", "envs.py", 1),
    }
    assert "broken.py was skipped" in result.stderr


def test_a_rewrite_has_its_guard_and_log_line(vllm):
    index = build_index(vllm)
    [(flag, site)] = rewrites_seen(index, ["Too many trays (6), so heat is now 90."])
    assert flag.rewrites == [site]  # another class's `self.heat` is no rewrite
    assert (flag.name, site.line, site.value) == ("heat", 14, "90")
    assert site.guard == "not envs.VLLM_COLD and self.trays > 4"
    assert site.depends_on == ("VLLM_COLD", "oven_trays")
    assert rewrites_seen(index, ["Too many trays (6)", "), so heat is now 90."]) == []


def test_resolution_passes_are_rewrites(tmp_path):
    heat, trays = build_index(package(tmp_path / "sglang", SGLANG)).flags
    assert heat.options == ["--heat", "--warmth"]
    assert [(s.line, s.value, s.depends_on) for s in heat.rewrites] == [(4, "90", ("trays",))]
    assert [(s.line, s.value, s.depends_on) for s in trays.rewrites] == [(7, "1", ("heat",))]


def test_a_value_chosen_in_a_local_is_traced_to_its_branch(tmp_path):
    passes = """
def cool(view):
    heat = view.heat
    if view.trays > 4:
        logger.warning("A full oven has to be cooler.")
        heat = 90
    return {"heat": heat}
"""
    index = build_index(package(tmp_path / "sglang", SGLANG | {"srt/passes.py": passes}))
    [(flag, site)] = rewrites_seen(index, ["A full oven has to be cooler."])
    assert (flag.name, site.line, site.value, site.guard) == ("heat", 6, "90", "view.trays > 4")


def test_a_drafts_copy_of_a_config_does_not_take_its_rewrites(vllm):
    oven = VLLM["config/oven.py"].replace("speed: int = 3", "speed: int = 3; spare: OvenConfig = None")
    flags = {flag.name: flag for flag in build_index(package(vllm, {"config/oven.py": oven})).flags}
    assert [name for name, flag in flags.items() if flag.rewrites] == ["heat", "fan_config.speed"]


def test_kernel_names_find_their_launches(vllm):
    lines = {
        "_bake": [10],
        "_C::warm_up": [12],
        "void vllm::warm_up_kernel<c10::Half, 8>(float*)": [12],
        "void at::native::warm_up_kernel<float>(float*)": [],
        "aten::warm_up": [],
        "handlers": [],
    }
    found = launch_sites(build_index(vllm), list(lines))
    assert [[launch.site.line for launch in each] for each in found] == list(lines.values())


def test_why_follows_a_kernel_back_through_a_rewrite(vllm):
    index = build_index(vllm)
    text = "\n".join(why_lines(explain(index, "_bake"), {"heat": ("250", "90")}, None))
    assert "heat (default 180, requested 250, effective 90; config/oven.py:6)" in text
    assert "after a rewrite of heat at config/oven.py:14" in text
    assert [step.subject for step in explain(index, "--heat").rewrites] == ["fan_config.speed"]
    with pytest.raises(HorusError, match="did you mean `oven_trays`"):
        explain(index, "--oven-tray")


def test_wheels_and_site_packages_are_read_and_edits_are_noticed(vllm, tmp_path):
    wheel = tmp_path / "vllm.whl"
    shutil.move(shutil.make_archive(str(tmp_path / "vllm"), "zip", vllm.parent), wheel)
    assert build_index(wheel) == build_index(vllm.parent)
    assert build_index(wheel).flags[0].file == "vllm/config/oven.py"
    package(vllm, {"config/oven.py": VLLM["config/oven.py"].replace("180", "170")})
    assert build_index(vllm.parent).flags[0].default == "170"


@pytest.mark.parametrize(
    ("name", "cause"), [("cut.whl", "intact wheel"), (".", "no engine"), ("x", "no such")]
)
def test_bad_input_is_named(tmp_path, name, cause):
    (tmp_path / "cut.whl").write_bytes(b"PK\x03\x04")
    result = CliRunner().invoke(app, ["flags", str(tmp_path / name)])
    assert result.exit_code == 2
    assert cause in result.stderr


def test_the_file_round_trips_and_a_newer_one_is_refused(vllm, tmp_path):
    index, path = build_index(vllm), tmp_path / "index.json.gz"
    write_index(index, path)
    assert read_index(path) == index
    assert gzip.decompress(path.read_bytes()).startswith(b'{"format":"horus-source-index","version":1,')
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match="damaged"):
        read_index(path)
    index.version = 2
    write_index(index, path)
    with pytest.raises(InputError, match="version 2"):
        read_index(path)


def test_a_wheel_or_an_index_that_unpacks_too_far_is_refused(vllm, tmp_path, monkeypatch):
    wheel = shutil.make_archive(str(tmp_path / "vllm"), "zip", vllm.parent)
    write_index(build_index(vllm), index := tmp_path / "source.json.gz")
    monkeypatch.setattr("horus_rules.limits.SOURCE_BYTES", index.stat().st_size)
    for read, path in ((build_index, Path(wheel)), (read_index, index)):
        with pytest.raises(InputError, match="over the limit"):
            read(path)
