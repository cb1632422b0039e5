"""What a diagnosis consists of."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["ok", "warning", "failure"]

ONE_HOLDER, NO_SILENT_LOSS, FENCED, NEVER_STUCK, FAIR, TIDY = (
    "one holder",
    "no silent loss",
    "fenced",
    "never stuck",
    "fair",
    "tidy",
)
PROMISES = {
    ONE_HOLDER: "also through a restart, failover or flush",
    NO_SILENT_LOSS: "a holder knows before a rival can enter",
    FENCED: "tokens only rise",
    NEVER_STUCK: "live holders are renewed, dead ones lapse",
    FAIR: "waiters are served in order, without polling",
    TIDY: "a released name leaves nothing in Redis",
}


@dataclass(frozen=True, slots=True)
class Finding:
    """The outcome of one check. `breaks` names the `PROMISES` that do not hold because of it."""

    check: str
    level: Level
    detail: str
    remedy: str = ""
    breaks: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Report:
    """All findings on one deployment."""

    deployment: str
    findings: tuple[Finding, ...]

    @property
    def healthy(self) -> bool:
        """Whether no check failed."""
        return all(finding.level != "failure" for finding in self.findings)

    @property
    def promises(self) -> dict[str, bool | None]:
        """Whether each promise holds. None where a failure keeps locks from working at all."""
        broken = {promise for finding in self.findings for promise in finding.breaks}
        unusable = any(finding.level == "failure" and not finding.breaks for finding in self.findings)
        return {promise: False if promise in broken else None if unusable else True for promise in PROMISES}
