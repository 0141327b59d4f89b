"""What the gate says about a delivery."""

from datetime import date
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.personal_text import with_file_names_hidden
from kiosko_platform.stored_model import StoredModel
from kiosko_platform.wording import suggest

Check = Literal["completeness", "uniqueness", "validity", "consistency", "accuracy", "freshness", "volume"]
CHECKS: tuple[Check, ...] = get_args(Check)
ROW_CHECKS = CHECKS[:5]


def _with_file_names_hidden(reasons: dict[str, int]) -> dict[str, int]:
    shown: dict[str, int] = {}
    for reason, rows in reasons.items():
        text = with_file_names_hidden(reason)
        shown[text] = shown.get(text, 0) + rows
    return shown


class CheckResult(StoredModel):
    check: str
    """One of `CHECKS`, or the name that the contract gave."""
    status: Literal["PASS", "FAIL", "WARN", "SKIP"]
    failed_rows: int = 0
    detail: Annotated[str, AfterValidator(with_file_names_hidden)]
    reasons: Annotated[dict[str, int], AfterValidator(_with_file_names_hidden)] = {}
    """How many rows failed for each reason. Unlike the detail, it names no row."""
    causes: list[str] = []
    """Why the delivery as a whole failed. Unlike the detail, they name no file and no value."""
    figures: dict[str, float] = {}
    evaluated: bool = Field(True, exclude_if=bool)
    """False if the check's query failed."""

    @property
    def may_quote_values(self) -> bool:
        """Whether the detail names keys or other values, or gives a metric's figure."""
        return self.status in ("FAIL", "WARN") or "value" in self.figures


def failed_status(severity: str | None) -> Literal["WARN", "FAIL"]:
    return "WARN" if severity == "warn" else "FAIL"


def skipped(check: str, why: str = "no row could be checked") -> CheckResult:
    return CheckResult(check=check, status="SKIP", detail=why)


class Changes(StoredModel):
    """How many keys a day changed in a merged or replaced table."""

    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    kept: int = 0
    """Rows of earlier dumps that stay, as their new row is held or their file hasn't come."""

    def __add__(self, other: "Changes") -> "Changes":
        return Changes(**{name: count + getattr(other, name) for name, count in self})

    def __str__(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in self if count or name != "kept")


class Verdict(StoredModel):
    dataset: str
    day: date | None
    rows: int
    accepted: int
    quarantined: int
    discarded: int
    published: bool
    checks: list[CheckResult]
    """The seven, in the order of `CHECKS`."""
    named_checks: list[CheckResult] = []
    """The contract's own checks. Only these can read WARN."""
    unknown_columns: list[str] = []
    changes: Changes | None = None
    """For a merged or replaced dataset, once its table has the day."""

    @property
    def counts(self) -> dict[str, int]:
        return self.model_dump(include={"rows", "accepted", "quarantined", "discarded"})

    @property
    def results(self) -> list[CheckResult]:
        return [*self.checks, *self.named_checks]

    @property
    def failures(self) -> list[CheckResult]:
        return [result for result in self.results if result.status == "FAIL"]

    @property
    def warnings(self) -> list[CheckResult]:
        return [result for result in self.named_checks if result.status == "WARN"]

    @property
    def passed(self) -> bool:
        return not self.failures

    def __getitem__(self, check: str) -> CheckResult:
        by_name = {result.check: result for result in self.results}
        if check not in by_name:
            raise KeyError(f'There is no check "{check}". {suggest(str(check), by_name)}')
        return by_name[check]


def applicable_checks(contract: Contract) -> list[Check]:
    """The checks for which the contract gives something to judge."""
    columns = contract.columns
    applies: dict[Check, object] = {
        "completeness": contract.primary_key or any(not column.nullable for column in columns),
        "uniqueness": contract.keys or (contract.daily and contract.event_column),
        "consistency": contract.foreign_keys or any(column.references for column in columns),
        "accuracy": any(column.baseline for column in columns),
        "freshness": contract.sla.freshness_hours and contract.event_column,
    }
    return [check for check in CHECKS if applies.get(check, True)]
