"""Checks many deployments, each by itself, and ranks them by the GPU time that could be recovered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from horus_rules import cache
from horus_rules.diagnose.fleet_report import Deployment, Fleet, Lever, Recoverable, Unread
from horus_rules.diagnose.report import Finding, Report
from horus_rules.errors import HorusError, InputError
from horus_rules.ingest.inputs import NO_INPUT, InputFile, common_nodes, list_inputs, lost_warning, matches
from horus_rules.job import Job, Options, PathLike, Setup, as_paths, setting_up
from horus_rules.progress import untold
from horus_rules.units import counted

if TYPE_CHECKING:
    from horus_rules.cluster import Cluster

_ONLY_ONE = "Each input is one deployment. To rank those that a folder holds, give FOLDER/*."


@dataclass
class _Listing:
    files: dict[str, list[InputFile]] = field(default_factory=dict)  # by the deployment's name
    errors: dict[str, HorusError] = field(default_factory=dict)
    repeats: int = 0
    lost_nodes: list[str] = field(default_factory=list)


def check_fleet(*deployments: PathLike, **options: Unpack[Options]) -> Fleet:
    """Each is a file, a folder or a pattern of them. One that cannot be read is listed in `unread`."""
    if not deployments:
        raise HorusError(NO_INPUT)
    tell = options.get("progress") or untold
    with setting_up(options) as (setup, cluster):
        setup.program()  # a mistake in the rules is not any one deployment's
        paths = as_paths(deployments)
        listed = _list_on(cluster, paths) if cluster else _list_here(paths)
        judged, errors = [], listed.errors
        for done, (name, outcome) in enumerate(_judge_all(setup, listed.files, cluster), 1):
            tell(f"Checked {name}", done / len(listed.files))
            if isinstance(outcome, HorusError):
                errors[name] = outcome
            else:
                judged.append(outcome)
    repeats = f"Left out {counted(listed.repeats, 'input')} with the very files of another deployment."
    return Fleet(
        deployments=sorted(judged, key=lambda each: (-each.recoverable_gpus, each.name)),
        unread=[Unread(name=name, error=str(errors[name])) for name in sorted(errors)],
        lost_nodes=listed.lost_nodes,
        warnings=[
            *lost_warning(listed.lost_nodes),
            *[repeats] * bool(listed.repeats),
            *[_ONLY_ONE] * (len(judged) + len(errors) == 1),
        ],
    )


def _list_here(paths: Sequence[Path]) -> _Listing:
    listed, seen = _Listing(), set()
    for path in (match for each in paths for match in matches(each)):
        try:
            files = list_inputs([path])
        except InputError as error:
            listed.errors[str(path)] = error
            continue
        if (identity := frozenset(file.path.resolve() for file in files)) in seen:
            listed.repeats += 1
        else:
            seen.add(identity)
            listed.files[str(path)] = files
    return listed


def _list_on(cluster: "Cluster", paths: Sequence[Path]) -> _Listing:
    from horus_rules.ingest.cluster_inputs import files_of, find, lost_with

    found = find(cluster, paths)
    listed, seen = _Listing(lost_nodes=lost_with(cluster, found)), set[object]()
    for match in found:
        try:
            files = files_of(cluster, [match])
        except InputError as error:
            listed.errors[str(match.name)] = error
            continue
        if match.identities & seen:
            listed.repeats += 1
        else:
            seen |= match.identities
            listed.files[str(match.name)] = files
    return listed


def _judge_all(
    setup: Setup, files: dict[str, list[InputFile]], cluster: "Cluster | None"
) -> Iterator[tuple[str, Deployment | HorusError]]:
    """One that lies whole on a node is judged there. For the rest, nodes only read."""
    homes = {name: nodes for name in files if setup.can_travel and (nodes := common_nodes(files[name]))}
    if cluster and homes:
        from horus_rules.cluster.spread import Call, spread

        calls = [Call(homes[name], partial(_judge, setup, name, _as_at_home(files[name]))) for name in homes]
        for name, outcome in zip(homes, spread(cluster, calls), strict=True):
            if isinstance(outcome, InputError):
                addresses = {file.remote.path: file.remote.address for file in files[name] if file.remote}
                outcome.path = addresses.get(outcome.path, outcome.path)
            yield name, outcome
    yield from ((name, _judge(setup, name, files[name])) for name in files if name not in homes)


def _as_at_home(files: Sequence[InputFile]) -> list[InputFile]:
    return [InputFile(file.remote.path, file.folder) for file in files if file.remote]


def _judge(setup: Setup, name: str, files: Sequence[InputFile]) -> Deployment | HorusError:
    try:
        with Job(setup, files) as job:
            return _summary(name, job)
    except HorusError as error:
        return error
    except Exception as error:  # even a fault of ours must not cost the other deployments their answers
        return HorusError(
            f"A bug in horus-rules ({error!r:.200}). Check it by itself, and report the output."
        )


def _summary(name: str, job: Job) -> Deployment:
    report = job.report()
    bounded = sorted(report.above(0), key=lambda each: -(each.bound or 0))
    findings = [each for each in bounded if each.status != "REFUTED"]
    suffix = f"{cache.key([each.rule for each in findings])}.recoverable"
    if not (time := job.saved(suffix, Recoverable)):
        from horus_rules.diagnose.recoverable import recoverable

        job.save(suffix, time := recoverable(job.run().analysis, findings))
    return Deployment(
        **dict(time),
        name=name,
        run=report.run,
        gpu_names=report.gpu_names,
        findings=[*map(_lever, findings)],
        refuted=[_lever(each) for each in bounded if each.status == "REFUTED"],
        caveats=[*_caveats(report, time)],
        doubt=report.doubt(name),
        warnings=report.warnings,
    )


def _lever(finding: Finding) -> Lever:
    return Lever(**finding.model_dump(include={*Lever.model_fields}))


def _caveats(report: Report, time: Recoverable) -> Iterator[str]:
    if not report.is_judged:
        yield "No rule had the evidence that it needs, so nothing is known of it."
    elif not report.devices and time.gpus:
        yield "It has no GPU trace, so its kernels and gaps were not judged."
    if time.gpus_assumed:
        yield "It does not say how many GPUs a server has, so that counts as one."
    if not time.gpus:
        yield "It ran on no GPU."
    if report.partial:
        yield f"{counted(len(report.partial), 'file')} could be read only in part."
    if report.failed:
        yield f"{counted(len(report.failed), 'rule')} gave no answer."
