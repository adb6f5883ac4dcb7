import gzip
from pathlib import Path

import pytest

from horus_rules import experiments
from horus_rules.agents.campaign import Attempt, Campaign, Opportunity, Round
from horus_rules.agents.proposals import Configuration, Proposal
from horus_rules.lab.verify.command import Command
from horus_rules.mcp.permit import Permit
from tests.conftest import ROOT
from tests.mcp_server.conftest import write
from tests.verify.pilots import write_pilot

FASTER = {"max_num_seqs": 2}


@pytest.fixture
def allowed(serve, monkeypatch):
    monkeypatch.setattr(experiments, "_start_a_worker", lambda notebook, numbers: None)
    return lambda pilot, *settings: serve(permit=Permit(pilot, settings))


def test_a_client_changes_only_what_the_rules_tune(allowed):
    agent = allowed(write_pilot("--max-num-seqs 1 --middleware ours.guard --enforce-eager"))
    for given, named in [
        ({"change": {"PYTHONPATH": "mine"}}, "PYTHONPATH"),
        ({"change": {"trust_remote_code": True}}, "trust_remote_code"),
        ({"change": {"speculative_config.model": "theirs"}}, "speculative_config.model"),
        ({"change": {"speculative_config": '{"model": "theirs"}'}}, "speculative_config.model"),
        ({"change": {"max_num_seqs": "PYTHONPATH=mine"}}, "PYTHONPATH"),
        ({"change": {"max_num_seqs": "--trust-remote-code"}}, "trust_remote_code"),
        ({"change": {"generation_config": "/some/folder"}}, "generation_config"),
        ({"change": {"generation_config": "folder"}}, "generation_config"),
        ({"change": {"attention_backend": "module.Class"}}, "attention_backend"),
        ({"change": {"VLLM_LOGGING_LEVEL": "DEBUG"}}, "VLLM_LOGGING_LEVEL"),
        ({"change": FASTER | {"middleware": "mine.f", "--middleware": "ours.guard"}}, "middleware"),
        ({"without": ["middleware"]}, "middleware"),
    ]:
        assert f"--allow-setting {named}`" in agent.refused("start_experiment", **given)
    assert "would refuse it" in agent("plan_experiment", change={"PYTHONPATH": "mine"})
    assert "no argument `command`" in agent.refused("start_experiment", command="sh")
    assert "no argument `pilot`" in agent.refused("start_experiment", pilot="mine.toml", change=FASTER)
    assert "Name what to test" in agent.refused("start_experiment")
    assert not Path(experiments.NOTEBOOK_NAME).exists()
    mode = {
        "compilation_config.cudagraph_mode": "FULL",
        "OMP_NUM_THREADS": 2,
        "VLLM_LOGGING_LEVEL": "WARNING",
    }
    assert "1 is queued" in agent("start_experiment", change=mode, without=["--enforce-eager"])
    assert not agent.tools()["start_experiment"].annotations.read_only_hint


def test_a_remedy_of_a_users_rule_is_held_to_the_same(allowed):
    rule = 'rule mine { area kv title "T" for s in servers when true bound None say "S" remedy r { %s } }'
    write("mine.horus", rule % 'vllm set LD_PRELOAD = "mine.so"')
    write("horus.toml", "select = ['mine']")
    log = ROOT / "fixtures/captures/vllm/server-0/server.log"
    agent = allowed(write_pilot(top=f"evidence = '{log}'\nrules = 'mine.horus'"))
    assert "`LD_PRELOAD`" in agent.refused("start_experiment", finding="mine")
    write("mine.horus", rule % "vllm set max_num_seqs = 99")
    assert "mine: r" in agent("start_experiment", finding="mine")


def test_the_user_sets_the_terms(allowed, cli):
    agent = allowed(write_pilot(budget="candidates = 1", optimize="frozen = 'kv_*'"), "--room")
    text = Path("pilot.toml").read_text()
    write("pilot.toml", text.replace("serve model", "serve other"))
    assert "has changed since" in agent.refused("start_experiment", change=FASTER)
    write("pilot.toml", text)
    assert "is frozen" in agent.refused("start_experiment", change={"kv_cache_dtype": "fp8"})
    assert "1 is queued" in agent("start_experiment", change={"room": 9000})
    assert "budget.candidates" in agent.refused("start_experiment", change=FASTER)
    assert "no experiment 7" in agent.refused("cancel_experiment", experiment=7)
    assert "Add --allow-experiments" in cli("mcp", "--allow-setting", "room").stderr
    assert cli("mcp", "--allow-experiments", "absent.toml").exit_code == 2


def test_the_notebook_shows_a_campaign_its_attempts_and_a_log(agent):
    kept = ROOT / "fixtures/notebooks/version-1/horus-notebook.sqlite.gz"
    Path(experiments.NOTEBOOK_NAME).write_bytes(gzip.decompress(kept.read_bytes()))
    baseline = Command(words=("vllm", "serve", "model"))
    about = {"area": "scheduling", "rule": "request_limit"}
    wider = Proposal(**about, name="wider", configuration=Configuration(words=("--max-num-seqs", "16")))
    found = Opportunity(
        **about, title="", message="", bound=0.8, basis="estimated", confidence="high", remedies=[]
    )
    Path("horus-optimize").mkdir()
    Campaign(
        key="k",
        pilot="pilot.toml",
        notebook=f"../{experiments.NOTEBOOK_NAME}",
        engine="vllm",
        baseline=baseline,
        command=Command(words=(*baseline.words, "--max-num-seqs", "16")),
        rounds=[Round(number=1, kept=[], capture="round-1", gpu_seconds=1, opportunities=[found])],
        attempts=[
            Attempt(number=1, round=1, proposal=wider, experiment=1, outcome="kept"),
            Attempt(
                number=2, round=1, proposal=wider, diff="-old\n+new\n", outcome="unusable", reason="No fit."
            ),
        ],
        kept=[1],
    ).write(Path("horus-optimize"))
    write_pilot()
    shown = agent("notebook")
    assert shown == agent("notebook", path="horus-optimize")
    assert all(part in shown for part in ("up to 80%", "model --max-num-seqs 16", "x5.432"))
    assert agent("notebook", path="horus-optimize", attempt=2).endswith("unusable. No fit.\n-old\n+new")
    assert "2 attempts" in agent.refused("notebook", path="horus-optimize", attempt=3)
    assert "no campaign" in agent.refused("notebook", path=experiments.NOTEBOOK_NAME, attempt=1)
    assert "POST /v1/completions" in agent("notebook", experiment=1, run=3)
    assert "no run 99" in agent.refused("notebook", experiment=1, run=99)
