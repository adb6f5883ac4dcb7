"""What a capture says of how it was made."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from horus_rules.engines.serving import Engine
from horus_rules.engines.serving.arguments import without
from horus_rules.ingest.records.capture_files import Manifest, read_document
from horus_rules.lab.capture.folder import MANIFEST
from horus_rules.lab.verify.command import PORT, SET_FOR_EACH_START, Command
from horus_rules.masking import MASK

# Each start gets its own address and GPUs, and on loopback it needs no key.
_NOT_CARRIED = (*SET_FOR_EACH_START, "api_key", "admin_api_key")


def manifest_of(evidence: Sequence[Path]) -> Manifest | None:
    """If the evidence is one capture."""
    manifests = [path / MANIFEST for path in evidence if (path / MANIFEST).is_file()]
    return read_document(manifests[0], Manifest) if len(manifests) == 1 else None


def captured_command(manifest: Manifest, engine: Engine) -> Command:
    """As it would be run again. A secret variable is left to the environment."""
    ports = {str(urlsplit(server.address).port) for server in manifest.servers}
    words = without(manifest.command, _NOT_CARRIED, engine.aliases)
    # Only a wrapper takes its port as a bare word.
    is_port = [
        word in ports and not before.startswith("-")
        for before, word in zip(["", *words], words, strict=False)
    ]
    return Command(
        words=tuple(PORT if replaced else word for word, replaced in zip(words, is_port, strict=True)),
        env={
            name: value
            for name, value in manifest.requested.items()
            if name.isupper() and name not in _NOT_CARRIED and MASK not in value
        },
    )
