"""A short form of benchmarks/optimizing.py: real vLLM with one bad setting, from a pilot file to a bundle."""

import json
from pathlib import Path

import pytest

from fixtures.engine_pilot import write_own_pilot
from horus_rules.deliver import check_bundle

pytestmark = pytest.mark.engine

# The batch is sampled once a second, so the mended server must take a few.
LOAD = {"requests": 16, "concurrency": 16, "input-tokens": 4, "output-tokens": 12, "warm-up": 1}
TABLES = """candidates = 1
[quality]
prompts = 8
prompt-tokens = 16
output-tokens = 16
long-prompts = 0
generated-questions = 0
"""


@pytest.mark.parametrize("engine", ["vllm"])
def test_optimize_mends_a_request_limit_and_writes_the_bundle(engine, tmp_path, cli):
    pilot = write_own_pilot(engine, "--max-num-seqs 1", tmp_path, LOAD, pairs=10, tables=TABLES)
    result = cli("optimize", pilot, "--format", "json")
    assert result.exit_code == 0, result.stderr
    document = json.loads(result.stdout)
    campaign, verdict = document["campaign"], document["experiments"][0]["verdict"]
    flag, limit = campaign["command"]["words"][-2:]
    assert (campaign["kept"], flag) == ([1], "--max-num-seqs") and int(limit) >= LOAD["concurrency"], verdict
    assert (verdict["effect"]["shown"], verdict["gate"]["outcome"], verdict["mechanism"]["moved"]) == (
        True,
        "pass",
        True,
    )
    assert len({size for arm in verdict["arms"].values() for size in arm["kv_tokens"]}) == 1
    found = [[each["rule"] for each in round_["opportunities"]] for round_ in campaign["rounds"]]
    assert found[0][0] == "request_limit" and "request_limit" not in found[1]
    assert check_bundle(Path(document["bundle"])).problems == []
