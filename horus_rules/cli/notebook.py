"""`horus-rules notebook`."""

from pathlib import Path
from typing import Annotated

import typer

from horus_rules.cli.common import Format, OutputFormat, print_json, reporting_errors
from horus_rules.cli.verify import listening
from horus_rules.errors import InputError
from horus_rules.lab.verify import NOTEBOOK_NAME
from horus_rules.render.terminal import console, inert

app = typer.Typer(
    help="Read the experiments that `verify` recorded, and manage its queue.", no_args_is_help=True
)

File = Annotated[Path, typer.Option("--notebook", metavar="FILE", readable=False, help="The notebook.")]
Number = Annotated[int, typer.Argument(metavar="N", help="The experiment's number.")]
_HERE = Path(NOTEBOOK_NAME)


@app.command("list")
def list_experiments(path: File = _HERE, output: OutputFormat = Format.TEXT) -> None:
    """Every experiment with its result, and what is running now."""
    from horus_rules import experiments
    from horus_rules.render.experiments.notebook import notebook_blocks
    from horus_rules.render.layout import print_blocks

    with reporting_errors():
        notebook = experiments.Notebook(path)
        entries, live = notebook.entries(), experiments.live(notebook)
    if output is Format.JSON:
        listed = [entry.model_dump(mode="json") for entry in entries]
        print_json({"schema": 1, "experiments": listed, "live": live and live.model_dump()})
    else:
        print_blocks(notebook_blocks(entries, live), console())


@app.command("show")
def show_experiment(number: Number, path: File = _HERE, output: OutputFormat = Format.TEXT) -> None:
    """One experiment's verdict, and all its runs."""
    from horus_rules import experiments
    from horus_rules.render.experiments.notebook import run_blocks
    from horus_rules.render.experiments.verdict import verdict_blocks
    from horus_rules.render.layout import print_blocks

    with reporting_errors():
        notebook = experiments.Notebook(path)
        entry, runs = notebook.entry(number), notebook.runs(number)
    if output is Format.JSON:
        listed = [run.model_dump(mode="json", exclude={"probe"}) for run in runs]
        print_json({"schema": 1, "experiment": entry.model_dump(mode="json"), "runs": listed})
    else:
        print_blocks([*verdict_blocks(entry), *run_blocks(runs)], console())


@app.command()
def export(
    number: Number,
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder.")],
    path: File = _HERE,
) -> None:
    """Write each run's log, raw timings and record, in a folder that `check` reads."""
    from horus_rules import experiments

    with reporting_errors():
        notebook = experiments.Notebook(path)
        runs = notebook.runs(notebook.entry(number).id)
        try:
            folder.mkdir(parents=True)
            for run in runs:
                (own := folder / run.arm / str(run.number)).mkdir(parents=True)
                (own / "run.json").write_text(run.model_dump_json(indent=2), encoding="utf-8")
                for name, content in notebook.files(number, run.number).items():
                    (own / Path(name).name).write_bytes(content)
        except OSError as error:
            raise InputError(folder, f"cannot be written ({error.strerror})", "Name a new folder.") from None
    print(inert(f"Wrote {len(runs)} runs to {folder}."))


@app.command()
def cancel(number: Number, path: File = _HERE) -> None:
    """Take an experiment off the queue, or stop it. Its finished runs are kept."""
    from horus_rules import experiments

    with reporting_errors():
        notebook = experiments.Notebook(path)
        experiments.cancel(notebook, number)
        print(f"Experiment {number} is {notebook.state(number)}.")


@app.command()
def resume(number: Number, path: File = _HERE) -> None:
    """Queue an experiment again, in a process that outlives this one."""
    from horus_rules import experiments

    with reporting_errors():
        experiments.resume(experiments.Notebook(path), number)
    print(f"Experiment {number} is queued.")


@app.command()
def work(
    numbers: Annotated[list[int] | None, typer.Argument(metavar="[N...]", help="By default, all.")] = None,
    path: File = _HERE,
) -> None:
    """Run what is queued, here. `verify --detach` and `resume` start this for you."""
    from horus_rules import experiments

    with reporting_errors(), listening() as listener:
        experiments.work_through_queue(experiments.Notebook(path), *numbers or (), listener=listener)
