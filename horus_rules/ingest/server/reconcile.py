"""Gives each server its records, less those that would count twice or are about another server."""

from horus_rules.ingest.in_place import read_one
from horus_rules.ingest.server.grouping import DUMP, MANIFEST, Record, Server, Servers
from horus_rules.ingest.survey import Survey
from horus_rules.masking import mask_text


def reconcile(found: Survey) -> Servers:
    _skip_copies(found)
    _skip_copied_recordings(found)
    _skip_later_nodes(found)
    servers = Servers(found.records, [*found.recordings, *(file.path for file, _ in found.traces)])
    for path, recording in found.recordings.items():
        servers.of(path).recordings.append(recording)
    for record in servers.unplaced:
        found.skip(record.path, "it could be of any of the servers; put it in a folder with its log")
    for server in servers.all:
        _skip_other_engines(server, found)
        _pair_dumps(server, found)
        for manifest in (record.path for record in server.shared if record.kind == MANIFEST):
            from horus_rules.ingest.records.capture import periods_of

            server.measured, server.paused = read_one(found.files[manifest], periods_of)

    said = [(record.path, record.facts.warnings) for record in found.records]
    for path, warnings in (*said, *((path, each.warnings) for path, each in found.recordings.items())):
        whose = f"{path.name}: " * (len(found.kinds) > 1)
        found.warnings += (mask_text(whose + text) for text in warnings)
    return servers


def _skip_copies(found: Survey) -> None:
    logs = [record for record in found.records if record.is_log]
    for number, log in enumerate(logs):
        # Replicas start alike, so without samples only the name tells a copy.
        if any(
            log.facts == earlier.facts and (log.facts.samples or log.path.with_suffix("") == earlier.path)
            for earlier in logs[:number]
        ):
            found.skip(log.path, "a copy of another log")


def _skip_copied_recordings(found: Survey) -> None:
    seen = set()
    for path, each in [*found.recordings.items()]:
        identity = (each.host, each.pid, each.steps.start.tobytes(), each.pauses.start.tobytes())
        if identity in seen and any(identity[2:]):
            found.skip(path, "a copy of another recording")
            del found.recordings[path]
        seen.add(identity)


def _skip_later_nodes(found: Survey) -> None:
    """Each node of one SGLang server writes a log that states all of the server's GPUs."""
    logs = [(record.path, record.facts.effective) for record in found.records if record.is_log]
    first = {flags.get("dist_init_addr") for _, flags in logs if flags.get("node_rank") == "0"} - {None}
    for path, flags in logs:
        if flags.get("node_rank", "0") != "0" and flags.get("dist_init_addr") in first:
            found.skip(path, "a further node's log, of a server whose first node's was read")


def _skip_other_engines(server: Server, found: Survey) -> None:
    engine = server.first("engine")
    for record in [record for record in server.records if record.facts.engine not in (None, engine)]:
        found.skip(record.path, f"of another engine than {server.name}")
        server.records.remove(record)


def _pair_dumps(server: Server, found: Survey) -> None:
    """Dumps of one server's counters tell most as a difference."""
    dumps = [record for record in server.records if record.kind == DUMP]
    if len(dumps) < 2:
        return
    from horus_rules.ingest.records.prometheus import combine_dumps, read_dump

    dumps.sort(key=lambda dump: dump.path.absolute().parent != server.home)  # a capture's own come first
    if combined := combine_dumps([read_one(found.files[dump.path], read_dump) for dump in dumps]):
        kept = Record(dumps[-1].path, DUMP, combined)
    else:
        kept = dumps[0]
        found.warnings.append(
            f"The metrics dumps may be of different starts, so figures are from {kept.path.name}."
        )
    server.records = [*(record for record in server.records if record not in dumps), kept]
    found.records = [*(record for record in found.records if record not in dumps), kept]
