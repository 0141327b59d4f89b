"""Advice on declarations that are valid, but probably don't do what their author wants."""

from collections.abc import Iterator
from pathlib import Path

from kiosko_platform.contracts.access.policy import Policy
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.loading import parse, parse_contract
from kiosko_platform.contracts.model import Model
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.yaml_file import Location, YamlFile, read_yaml
from kiosko_platform.errors import ContractError


def lint_project(project: Project) -> list[str]:
    advice = []
    for table in (table for table in project.tables.values() if not table.history_of):
        file = read_yaml(project.root / table.path, table.path)
        advice += [file.problem(*each) for each in (*_advice(table.declared), *_about_zones(table.contract, project))]
    return advice


def _about_zones(contract: Contract | None, project: Project) -> Iterator[tuple[Location, str]]:
    schedule = project.policy.schedule
    if contract and contract.source.timezone != schedule.timezone and "timezone" not in schedule.model_fields_set:
        yield (
            ("source", "timezone"),
            "models cast times to dates in this zone, but kiosko query does so in UTC. "
            f"Under schedule in policy.yaml, add timezone: {contract.source.timezone}",
        )


def lint_files(paths: tuple[Path, ...]) -> list[str]:
    """Check each file by itself, and return the advice. Raises ContractError with the problems of them all."""
    problems, advice = [], []
    for path in paths:
        try:
            file = read_yaml(path, str(path))
        except ContractError as error:
            problems += error.problems
            continue
        declared = _parse(path, file)
        problems += file.problems
        advice += [file.problem(*each) for each in _advice(declared)]
    if problems:
        raise ContractError(problems)
    return advice


def _parse(path: Path, file: YamlFile) -> Contract | Model | Policy | None:
    if path.absolute().parent.name == "models":
        return parse(file, Model)
    return parse(file, Policy) if path.stem.lower() == "policy" else parse_contract(file)


def _advice(declared: Contract | Model | Policy | None) -> Iterator[tuple[Location, str]]:
    if isinstance(declared, Model) and not declared.owner:
        yield (), "a model with no owner is neither served nor listed. Add owner."
    if not isinstance(declared, Contract):
        return
    if declared.status == "draft":
        yield ("status",), f"a draft is served to nobody. Run: kiosko source review {declared.dataset}"
    for n, column in enumerate(declared.columns):
        if not column.protection_or_default and not column.paths:
            yield ("schema", n), f"column {column.name} is undecided, so nobody sees it. Add classification or pii."
        for path, sensitivity in column.paths.items():
            if not sensitivity.protection:
                at = ("schema", n, "paths", path)
                yield at, f"path {path} of {column.name} is undecided, so nobody sees it. Add classification or pii."
    if declared.sla.freshness_hours and not declared.event_column:
        yield ("sla", "freshness_hours"), "freshness can't be judged. Add a timestamp column, or set event_time."
