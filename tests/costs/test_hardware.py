import pytest

from horus_rules.errors import InputError
from horus_rules.graph.hardware import Catalogue
from tests.test_servers import written

OWN = """version = 1
[gpu.mine]
name = "Mine"
match = 'H100 special'
source = "our own test"
memory_gib = 10
memory_gb_per_s = 100
bf16_tflops = 10
"""


def test_names_as_tools_print_them():
    keys = {
        "NVIDIA H100 80GB HBM3": "h100-sxm",
        "NVIDIA_H100_PCIe": "h100-pcie",
        "h100": "h100-sxm",
        "NVIDIA H200": "h200-sxm",
        "NVIDIA H20": "h20",
        "NVIDIA H20-3e": "h20-3e",
        "NVIDIA A100-SXM4-40GB": "a100-40gb",
        "NVIDIA A100-SXM4-80GB": "a100-sxm",
        "NVIDIA A100 80GB PCIe": "a100-pcie",
        "NVIDIA GB200": "gb200",
        "NVIDIA L4": "l4",
        "AMD_Instinct_MI300X": "mi300x",
    }
    others = ["NVIDIA A10G", "NVIDIA L40", "NVIDIA GH200 480GB", "NVIDIA H200 NVL", "RTX 4090 Laptop GPU", ""]
    others += ["NVIDIA H100 80GB HBM3 MIG 1g.10gb", "NVIDIA A100-SXM4-40GB MIG 1g.5gb"]
    catalogue = Catalogue()
    assert {name: catalogue.find(name).key for name in keys} == keys
    assert [name for name in others if catalogue.find(name)] == []


def test_a_users_file_adds_and_changes(tmp_path):
    more = "[gpu.l4]\nmemory_gb_per_s = 250\n[assumptions]\ncompute_efficiency = 0.5\n"
    catalogue = Catalogue([written(tmp_path, "own.toml", "\ufeff" + OWN + more)])
    assert catalogue.find("NVIDIA H100-special").key == "mine"
    assert (catalogue.gpus["l4"].memory_gb_per_s, catalogue.gpus["l4"].bf16_tflops) == (250, 121)
    assert [catalogue.gpus[key].compute_efficiency for key in ("mine", "h100-sxm")] == [0.5, 0.8]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (OWN.replace("= 100", '= "fast"'), "gpu.mine.memory_gb_per_s"),
        (OWN.replace("= 100", "= nan"), "gpu.mine.memory_gb_per_s"),
        (OWN.replace("= 100", "= 3.35e12"), "gpu.mine.memory_gb_per_s"),
        (OWN.replace("bf16_tflops", "bf16_tflop"), "gpu.mine.bf16_tflop`.*bf16_tflops"),
        (OWN.replace("memory_gib = 10\n", ""), "gpu.mine.*memory_gib"),
        (OWN.replace("special", "("), "gpu.mine.match"),
        (OWN.replace("special", "|"), "gpu.mine.match"),
        (OWN + "[assumptions]\nmemory_efficiency = 80", "assumptions.memory_efficiency"),
        (OWN.replace("version = 1", "version = 2"), "`version` is 2"),
        ("version = 1\ngpu = 3", "`gpu`"),
        ("version = ", "not valid TOML"),
        (OWN + 'name = "\\d"', "single quotes"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_names_the_file_and_key(tmp_path, text, named):
    with pytest.raises(InputError, match=f"own.toml: .*{named}"):
        Catalogue([written(tmp_path, "own.toml", text)])
