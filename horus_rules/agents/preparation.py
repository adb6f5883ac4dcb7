"""Makes a proposal ready to run: allowed, its patch applied, its kernel checked, tuned and exported."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from horus_rules.agents.campaign import Attempt
from horus_rules.agents.changes import Change
from horus_rules.agents.laboratory import Laboratory
from horus_rules.agents.proposals import Kernel
from horus_rules.agents.specialists import Offer
from horus_rules.agents.vetting import Vetting
from horus_rules.agents.workshop import at_the_site, workshop_for
from horus_rules.errors import HorusError
from horus_rules.lab import overlay


@dataclass(frozen=True)
class Preparation:
    lab: Laboratory
    kept: list[int]  # the attempts that it comes on top of
    vetting: Vetting

    def ask_leave(self, offer: Offer) -> None:
        """Ahead of the attempt, which may run on a thread that cannot ask the user."""
        with suppress(HorusError):
            self.refusal(Attempt(number=0, round=0, proposal=offer.proposal))

    def check_kernel(self, kernel: Kernel) -> None:
        from horus_rules.agents.kernels import check_kernel

        bench, python = self.lab.bench, self.lab.campaign.python
        with TemporaryDirectory(prefix="horus-candidate-") as folder:
            at_the_site(
                self.lab.post,
                lambda there: check_kernel(kernel, workshop_for(bench, python), there),
                Path(folder),
            )

    def patches(self) -> list[overlay.Patch]:
        return [change.edits for change in self.lab.campaign.changes(self.kept) if change.edits]

    def refusal(self, attempt: Attempt) -> str | None:
        """Raises `HorusError` for a patch that does not apply."""
        proposal, source = attempt.proposal, self.lab.source
        if reason := self.vetting.of_settings(proposal):
            return reason
        if proposal.edits:
            if not source:
                raise HorusError("The engine's package was not found, so it cannot be patched.")
            attempt.diff = overlay.diff_of(source, proposal.edits, self.patches())
        codes = (attempt.diff, proposal.kernel.source if proposal.kernel else None)
        unread = filter(None, codes if proposal.has_model_code else ())
        return next(filter(None, (self.vetting.of_code(str(proposal), code) for code in unread)), None)

    def change_of(self, attempt: Attempt) -> Change:
        proposal, wanted = attempt.proposal, attempt.proposal.configuration
        proof = overlay.proof_of(proposal.edits) if proposal.edits else None
        change = Change(words=wanted.words, without=wanted.without, edits=proposal.edits, proof=proof)
        return self._with_kernel(attempt, change) if proposal.kernel else change

    def _with_kernel(self, attempt: Attempt, change: Change) -> Change:
        from horus_rules.agents.kernels import prepare_kernel

        kernel, began = attempt.proposal.kernel, time.monotonic()
        assert kernel
        for earlier in map(self.lab.campaign.attempt, self.kept):
            if earlier.proposal.kernel and earlier.proposal.kernel.template == kernel.template:
                raise HorusError(
                    f"A server takes one package of {kernel.template}, and attempt {earlier.number} is one."
                )
        bench, python, name = self.lab.bench, self.lab.campaign.python, f"kernels/attempt-{attempt.number}"
        try:
            made = at_the_site(
                self.lab.post,
                lambda there: prepare_kernel(kernel, workshop_for(bench, python), there, name),
                self.lab.folder,
            )
        finally:
            attempt.gpu_seconds += time.monotonic() - began
        return change.model_copy(
            update={"words": (*change.words, *made.words)} | made.model_dump(include={"package", "proof"})
        )
