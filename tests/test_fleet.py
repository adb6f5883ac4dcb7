import json
import shutil
from dataclasses import replace

import pytest

import horus_rules
from fixtures.synthetic import Fault, Scenario, simulate, write_kineto, write_log, write_nsight
from horus_rules.settings import Settings
from tests.conftest import ROOT

SMALL = Scenario(layers=2, decode_steps=8)
FEW = ["launch_bound", "rank_skew", "request_limit"]


def rule(name, bound, more="", subject="for d in devices"):
    return f'rule {name} {{ area host title "T" {subject} when true bound {bound} {more} say "S" }}\n'


def kernels(*families):
    return f"[k for k in d.kernels if k.family in {json.dumps(families)}]"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    write_nsight(simulate(SMALL), folder / "healthy")
    write_nsight(simulate(replace(SMALL, fault=Fault.LAUNCH_BOUND)), folder / "eager")
    write_kineto(simulate(replace(SMALL, fault=Fault.LATE_RANK, ranks=4)), folder / "late")
    write_log(simulate(replace(SMALL, fault=Fault.REQUEST_LIMIT)), folder / "capped")
    return folder


@pytest.fixture
def judged_by(tmp_path):
    def judge(path, *rules):
        (tmp_path / "mine.horus").write_text("".join(rules))
        settings = Settings(select=[text.split()[1] for text in rules])
        return horus_rules.check_fleet(path, rules=tmp_path / "mine.horus", settings=settings).deployments[0]

    return judge


def test_deployments_are_ranked_by_share_times_gpus(folder, monkeypatch):
    monkeypatch.chdir(folder)
    settings = Settings(select=FEW)
    fleet = horus_rules.check_fleet("*", "./eager", settings=settings)
    by_name = {each.name: each for each in fleet.deployments}
    expected = {"healthy": 0}
    for name, gpus in (("eager", 1), ("late", 4), ("capped", 1)):
        expected[name] = gpus * horus_rules.check(name, settings=settings).findings[0].bound
    assert {name: each.recoverable_gpus for name, each in by_name.items()} == pytest.approx(expected)
    assert list(by_name) == sorted(expected, key=expected.get, reverse=True)
    assert (by_name["capped"].basis, by_name["capped"].measured_gpus) == ("estimated", 0)
    assert "no GPU trace" in by_name["capped"].caveats[0]
    assert fleet.warnings == ["Left out 1 input with the very files of another deployment."]
    assert horus_rules.Fleet.model_validate_json(fleet.model_dump_json()) == fleet


def test_bounds_are_united_and_never_added(folder, judged_by):
    path = folder / "healthy"
    whole = f"max(covered({kernels('gemm', 'norm', 'attention')}) / d.window for d in devices)"
    placed = [rule("one", kernels("gemm", "norm")), rule("two", f"covered({kernels('gemm', 'attention')})")]
    united = judged_by(path, *placed, rule("small", "10%"))
    assert united.measured_gpus == pytest.approx(horus_rules.query(path, expression=whole).value)
    assert united.findings[0].bound < united.measured_gpus < sum(each.bound for each in united.findings[:2])

    amounts = judged_by(path, rule("a", "30%"), rule("b", "20%"), rule("c", "25%", "basis estimated"))
    assert (amounts.measured_gpus, amounts.estimated_gpus, amounts.recoverable_gpus) == (0.3, 0.25, 0.3)


def test_each_server_counts_with_its_own_share_and_gpus(tmp_path, judged_by):
    for name, ranks in (("two", 2), ("four", 4)):
        (tmp_path / "run" / name).mkdir(parents=True)
        run = simulate(replace(SMALL, ranks=ranks, seed=ranks, fault=Fault.REQUEST_LIMIT))
        write_log(run, tmp_path / "run" / name / "server.log")
    found = judged_by(tmp_path / "run", rule("mine", "s.gpus / 10 * 100%", subject="for s in servers"))
    assert (found.gpus, found.measured_gpus) == (6, pytest.approx(2 * 0.2 + 4 * 0.4))


def test_one_traced_rank_speaks_for_its_server_and_a_cpu_for_nothing(folder, tmp_path, judged_by):
    (tmp_path / "run").mkdir()
    shutil.copy(next((folder / "late").iterdir()), tmp_path / "run")
    write_log(simulate(replace(SMALL, ranks=4)), tmp_path / "run/server.log")
    assert judged_by(tmp_path / "run", rule("mine", "25%")).recoverable_gpus == 1
    on_cpu = judged_by(
        ROOT / "fixtures/captures/vllm/server-0/server.log", rule("mine", "25%", subject="for s in servers")
    )
    assert (on_cpu.gpus, on_cpu.recoverable_gpus, on_cpu.caveats) == (0, 0, ["It ran on no GPU."])


@pytest.fixture
def fleet(cli, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda *words: cli("check", "--fleet", "--select", ",".join(FEW), *words)


def test_a_bad_deployment_costs_only_itself_and_fails_the_command(fleet, tmp_path):
    (tmp_path / "[b]\x1b.sqlite").write_bytes(b"SQLite format 3\0" + b"x" * 200)
    inputs = ("healthy", tmp_path / "[b]\x1b.sqlite", "absent", "eager")
    result = fleet(*inputs, "--format", "json")
    document = json.loads(result.stdout)
    assert [each["name"] for each in document["deployments"]] == ["eager", "healthy"]
    assert [each["name"] for each in document["unread"]] == [str(inputs[1]), "absent"]
    assert result.exit_code == 2 and "2 deployments could not be read" in result.stderr
    for form, row in (("text", "1  eager"), ("markdown", "| eager |")):
        shown = fleet(*inputs, "--format", form, "--verbose").stdout
        assert (
            row in shown and "absent: no such file" in shown and "SYNTHETIC" in shown and "\x1b" not in shown
        )
    above = fleet(*inputs, "--fail-above", "1%")
    assert above.exit_code == 1 and "in eager: launch_bound" in above.stderr and "absent" in above.stderr


def test_a_bug_in_one_deployment_spares_the_others(folder, monkeypatch):
    monkeypatch.setenv("HORUS_CACHE_LIMIT", "0")
    monkeypatch.setattr("horus_rules.ingest.readers.kineto.read_kineto", lambda *_: 1 / 0)
    found = horus_rules.check_fleet(folder / "late", folder / "eager", settings=Settings(select=FEW))
    assert len(found.deployments) == 1 and "ZeroDivisionError" in found.unread[0].error


def test_the_gate_passes_only_what_was_wholly_judged(fleet, folder, tmp_path):
    assert fleet("healthy", "eager", "--fail-above", "99%").exit_code == 0
    whole = next((folder / "late").iterdir()).read_bytes()
    (tmp_path / "cut.json").write_bytes(whole[: len(whole) * 9 // 10])
    result = fleet("healthy", tmp_path / "cut.json", "--fail-above", "99%")
    assert (
        result.exit_code == 2
        and "only a part" in result.stderr
        and "only in part" in " ".join(result.stdout.split())
    )


def test_a_refuted_finding_is_worth_nothing_and_still_fails_the_gate(fleet, monkeypatch):
    def refute(report, *_):
        refuted = [each.model_copy(update={"status": "REFUTED"}) for each in report.findings]
        return report.model_copy(update={"findings": refuted})

    monkeypatch.setattr("horus_rules.lab.verify.standing.with_verdicts", refute)
    result = fleet("eager", "--notebook", __file__, "--fail-above", "1%", "--format", "json")
    assert result.exit_code == 1 and "in eager: launch_bound" in result.stderr
    (eager,) = json.loads(result.stdout)["deployments"]
    assert (eager["recoverable_gpus"], eager["findings"], len(eager["refuted"])) == (0, [], 1)


@pytest.mark.parametrize(
    "words", [("--format", "html"), ("--why", "launch_bound"), ("-",), ("--set", "no.such=1")]
)
def test_a_mistake_in_the_options_is_said_once(fleet, words):
    result = fleet("healthy", "eager", *words)
    assert (result.exit_code, result.stdout, result.stderr.count("error:")) == (2, "", 1)
