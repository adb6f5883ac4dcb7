"""What an experiment would run and cost, before anything is started."""

from horus_rules.engines.serving import Launch
from horus_rules.engines.serving.engine import LOOPBACK
from horus_rules.lab.statistics import Arm, planned_looks
from horus_rules.lab.stored import Record
from horus_rules.lab.verify.command import PORT, Command
from horus_rules.lab.verify.cost import Costs
from horus_rules.lab.verify.experiment import Experiment
from horus_rules.lab.verify.judge import judge
from horus_rules.lab.verify.notebook import Notebook
from horus_rules.lab.verify.records import ARMS, Design, Start
from horus_rules.lab.verify.schedule import most_starts
from horus_rules.lab.verify.trial import command_for


class Cost(Record):
    runs: int
    seconds: float | None  # this and the next are estimates, and None with nothing to go by
    gpu_hours: float | None


class Preview(Record):
    design: Design
    commands: dict[Arm, str]  # as they are started, less the pin
    looks: list[int]  # the numbers of pairs at which it can be decided
    starts: list[Start]  # the most that the budget allows
    least: Cost  # if it is decided at the next look
    most: Cost
    resumes: int | None  # the experiment in the notebook
    runs_made: int


def preview(experiment: Experiment, notebook: Notebook | None, again: bool) -> Preview:
    design, bench = experiment.design, experiment.bench
    earlier = notebook.latest(experiment.key) if notebook and not again else None
    runs = notebook.runs(earlier.id) if notebook and earlier else []
    verdict, looks = judge(design, runs, bench.material), planned_looks(bench.most_pairs)
    costs = Costs(runs, bench.capture, len(bench.plans))

    def up_to(pairs: int) -> list[Start]:
        return costs.affordable(bench.pilot.budget, most_starts(design, runs, verdict, pairs))

    def cost(starts: list[Start]) -> Cost:
        seconds = costs.seconds(starts, design.side_by_side)
        return Cost(runs=len(starts), seconds=seconds, gpu_hours=costs.gpu_hours(starts))

    starts = up_to(bench.most_pairs)
    return Preview(
        design=design,
        commands={arm: str(_as_started(experiment, arm)) for arm in ARMS},
        looks=looks,
        starts=starts,
        least=cost(up_to(next((look for look in looks if look > verdict.valid_pairs), bench.most_pairs))),
        most=cost(starts),
        resumes=earlier.id if earlier else None,
        runs_made=sum(run.status == "done" for run in runs),
    )


def _as_started(experiment: Experiment, arm: Arm) -> Command:
    engine, slot = experiment.bench.engine, ARMS.index(arm) * experiment.design.side_by_side
    command = command_for(experiment.bench, experiment.commands[arm], Start(kind="timed", arm=arm, slot=slot))
    switches = engine.switches(Launch("none", traces="", admin_key=""))
    words = (*command.words, *switches.flags, "--host", LOOPBACK, "--port", PORT)
    return Command(words=words, env={**command.env, **switches.environment}).masked(experiment.masker)
