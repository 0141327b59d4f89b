"""A project: everything under `contracts/`, checked as a whole."""

import keyword
import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import duckdb
from sqlglot import exp

from kiosko_platform.contracts.access.destinations import destination_problems
from kiosko_platform.contracts.access.policy import Policy
from kiosko_platform.contracts.checks import check_problems, is_well_formed, other_tables
from kiosko_platform.contracts.contract import NUMBERS, Contract, split_path
from kiosko_platform.contracts.declared import NAME, digest
from kiosko_platform.contracts.loading import parse, parse_contract
from kiosko_platform.contracts.model import Model
from kiosko_platform.contracts.sql.checks import trace_check
from kiosko_platform.contracts.sql.dialect import DUCKDB_OFFLINE, quoted
from kiosko_platform.contracts.sql.parsing import parse_query, tables_read
from kiosko_platform.contracts.tables import (
    Table,
    dataset_table,
    history_table,
    model_table,
    no_rows,
    quarantine_name,
    raw_name,
)
from kiosko_platform.contracts.write_modes import history_model, history_name
from kiosko_platform.contracts.yaml_file import Location, YamlFile, read_yaml
from kiosko_platform.errors import ContractError, KioskoError
from kiosko_platform.wording import suggest

PLATFORM_ASSETS = ("access_policy", "retention", "catalog", "catalog_page", "control_results", "evidence")
STATUS_TABLE = "kiosko_status"
# Dagster makes no asset of one of these names.
RESERVED = {"context", "conf", "config", "meta", "type", "input", "output", "int", "str", "float", "bool", "dict"}
RESERVED |= {"arg_dict", "input_arg_dict", "output_arg_dict", *keyword.kwlist}
# DuckDB can't tell a database file of one of these names from its own schemas.
_NO_ROLE_NAMES = ("main", "temp", "system", "information_schema", "pg_catalog")


@dataclass(frozen=True, eq=False)
class Project:
    root: Path
    tables: dict[str, Table]
    """Each table comes after its inputs."""
    policy: Policy
    version: str
    declared: "Project | None" = None
    """The project as its files give it, if this one has other contracts in force."""

    @cached_property
    def contracts(self) -> dict[str, Contract]:
        return {name: table.contract for name, table in self.tables.items() if table.contract}

    def contract(self, dataset: str) -> Contract:
        if dataset in self.tables and (contract := self.tables[dataset].contract):
            return contract
        raise KioskoError(f'There is no dataset "{dataset}". {suggest(dataset, self.contracts)}')

    def derived_from(self, name: str) -> list[Table]:
        """The models that hold data of this table, directly or not, each after its inputs."""
        reached = {name}
        for table in self.tables.values():
            if not table.contract and reached.intersection(table.inputs):
                reached.add(table.name)
        return [table for table in self.tables.values() if table.name in reached - {name}]


def load_project(root: str | Path, in_force: Mapping[str, Contract] | None = None) -> Project:
    """The project as it is on disk now. Raises ContractError with the problems of all its files.

    `in_force` gives contracts that take the place of those in the files.
    """
    root = Path(root).resolve()
    folder = root / "contracts"
    if above := not folder.is_dir() and next((up for up in root.parents if (up / "contracts").is_dir()), None):
        raise KioskoError(f"This is a folder inside the project {above}. Go there, or pass --project {above}.")
    if not folder.is_dir():
        raise KioskoError(f"{root} has no contracts folder. Pass --project DIR, or start one with: kiosko init DIR")
    files = frozenset([*_yaml_files(folder), *_yaml_files(folder / "models")])
    if not in_force:
        return _load(root, files)
    return _load_with(
        root, files, tuple(each.model_dump_json(by_alias=True, exclude_defaults=True) for each in in_force.values())
    )


def _yaml_files(folder: Path) -> list[tuple[str, int, int]]:
    """Each one's path, size and time of change. Every step asks, so this makes no `Path`."""
    entries = (each for each in os.scandir(folder) if not each.name.startswith(".")) if folder.is_dir() else ()
    found = (each for each in entries if each.name.lower().endswith((".yaml", ".yml")))
    return [(each.path, each.stat().st_size, each.stat().st_ctime_ns) for each in found]


@lru_cache(maxsize=4)
def _load_with(root: Path, files: frozenset[tuple[str, int, int]], in_force: tuple[str, ...]) -> Project:
    declared, contracts = _load(root, files), [Contract.model_validate_json(text) for text in in_force]
    loader = _read(root, files)
    loader.declared |= {each.dataset: (loader.declared[each.dataset][0], each) for each in contracts}
    loader.link()
    # A model that needs the declared types is left as declared. It fails when it is built, and says so.
    tables = {name: loader.tables.get(name, table) for name, table in declared.tables.items()}
    return replace(declared, tables=tables, declared=declared)


@lru_cache(maxsize=4)
def _load(root: Path, files: frozenset[tuple[str, int, int]]) -> Project:
    loader = _read(root, files)
    loader.link()
    loader.check_policy()
    if problems := [*loader.unparsed, *(problem for file in loader.files for problem in file.problems)]:
        raise ContractError(problems)
    return Project(root, loader.tables, loader.policy, digest([(file.label, file.data) for file in loader.files]))


def _read(root: Path, files: frozenset[tuple[str, int, int]]) -> "_Loader":
    loader = _Loader(root)
    for path in sorted(Path(name) for name, *_ in files):
        loader.read(path)
    return loader


class _Loader:
    """Goes on past each problem, and skips only what a broken table would make it report falsely."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: list[YamlFile] = []
        self.unparsed: list[str] = []
        self.policy, self.policy_file = Policy(), YamlFile("contracts/policy.yaml")
        self.declared: dict[str, tuple[YamlFile, Contract | Model | None]] = {}
        self.taken = dict.fromkeys((*PLATFORM_ASSETS, STATUS_TABLE), "Kiosko itself")
        self.tables: dict[str, Table] = {}
        self.histories: dict[str, str] = {}
        """The dataset of each history table."""

    def read(self, path: Path) -> None:
        try:
            file = read_yaml(path, path.relative_to(self.root).as_posix())
        except ContractError as error:
            self.unparsed += error.problems
            return
        self.files.append(file)
        if path.parent.name == "models":
            if not re.fullmatch(NAME, path.stem):
                _report(file, (), "a model is named after its file. Use letters, digits and _ in the file's name.")
            self.declare(path.stem, file, parse(file, Model), [path.stem])
        elif path.stem.lower() == "policy":
            if self.policy_file in self.files[:-1]:
                _report(file, (), f"{self.policy_file.label} is the policy already. Merge the two files.")
            self.policy, self.policy_file = parse(file, Policy) or self.policy, file
        else:
            contract = parse_contract(file)
            if contract and not contract.source.kinds:
                _report(file, ("source",), "source.files is required in a project. Add source: {files: NAME.csv}.")
            if isinstance(file.data, dict) and isinstance(name := file.data.get("dataset"), str):
                self.declare(name, file, contract, [name, raw_name(name), quarantine_name(name)])
                if file.data.get("history") is True or (contract and contract.history):
                    history = history_name(name)
                    self.histories[history] = name
                    model = history_model(contract) if contract and not file.problems else None
                    self.declare(history, file, model, [history])

    def declare(self, name: str, file: YamlFile, declared: Contract | Model | None, assets: list[str]) -> None:
        if name in RESERVED:
            _report(file, ("dataset",), f"the name {name} is reserved by Dagster. Pick another, such as {name}_data.")
        if clash := next((asset for asset in assets if asset.lower() in self.taken), None):
            _report(file, ("dataset",), f"the name {clash} is taken by {self.taken[clash.lower()]}. Pick another.")
            return
        self.taken |= {asset.lower(): file.label for asset in assets}
        self.declared[name] = file, declared

    def exists(self, table: str, file: YamlFile, location: Location) -> bool:
        if table not in self.declared and not self.unparsed:
            others = [name for name, (own, _) in self.declared.items() if own is not file]
            stem, hint = table.removesuffix("_history"), suggest(table, others)
            if stem != table:  # A shared ending would make any two histories look alike.
                hint = f'Nor is there "{stem}". {suggest(stem, self.declared)}'
                if stem in self.declared:
                    hint = f"{stem} needs history: true for that."
            former = {
                name: (each.renamed_from, Path(own.label).stem.removesuffix("_contract"))
                for name, (own, each) in self.declared.items()
                if isinstance(each, Contract) and name != stem
            }
            if heir := next((name for name, was in former.items() if stem in was), None):
                hint = f'It was renamed: write "{heir}{table.removeprefix(stem)}".'
            _report(file, location, f'there is no table "{table}". {hint}')
        return table in self.declared

    def has_column(self, table: str, column: str, file: YamlFile, location: Location) -> bool:
        if table not in self.tables:
            return False
        if column not in (columns := self.tables[table].columns):
            _report(file, location, f'{table} has no column "{column}". {suggest(column, columns)}')
        return column in columns

    def link(self) -> None:
        # DuckDB takes as long to start as sqlglot takes for its first query, and doesn't need Python meanwhile.
        with ThreadPoolExecutor(1) as aside:
            starting = aside.submit(duckdb.connect, config={**DUCKDB_OFFLINE, "enable_external_access": False})
            queries, inputs = self.parse_models()
        upstream = {name: [*inputs[name], *self.check_inputs(name)] for name in inputs}
        with starting.result() as binder:
            for name in self.in_order(upstream):
                file, declared = self.declared[name]
                if isinstance(declared, Contract):
                    self.tables[name] = dataset_table(declared, file.label)
                    self.check_references(declared, file)
                elif name in self.histories and self.histories[name] in self.tables:
                    self.tables[name] = history_table(self.tables[self.histories[name]], binder)
                elif declared:
                    self.add_model(name, declared, queries[name], inputs[name], binder)
                if declared and declared.checks and name in self.tables:
                    self.add_checks(self.tables[name], binder)

    def parse_models(self) -> tuple[dict[str, exp.Query], dict[str, list[str]]]:
        """Each model's query, and the tables that each model reads or each dataset refers to."""
        by_lower = {name.lower(): name for name in self.declared}
        queries: dict[str, exp.Query] = {}
        inputs: dict[str, list[str]] = {}
        for name, (file, declared) in self.declared.items():
            if isinstance(declared, Contract):
                inputs[name] = [table for table, _ in declared.references]
            elif declared:
                try:
                    queries[name] = parse_query(declared.query)
                    inputs[name] = [by_lower.get(table, table) for table in tables_read(queries[name])]
                except KioskoError as error:
                    _report(file, ("query",), str(error))
        return queries, inputs

    def check_inputs(self, name: str) -> list[str]:
        declared, by_lower = self.declared[name][1], {table.lower(): table for table in self.declared}
        checks = filter(is_well_formed, declared.checks if declared else ())
        return [by_lower.get(table, table) for table in other_tables(checks, name)]

    def add_checks(self, table: Table, binder: duckdb.DuckDBPyConnection) -> None:
        file, others = self.declared[table.name][0], self.check_inputs(table.name)
        read = [self.tables[t] for t in others if self.exists(t, file, ("checks",)) and t in self.tables]
        if len(read) < len(others):
            return
        for each in (table, *read):
            binder.execute(f"create table if not exists {quoted(each.name)} as {no_rows(each.columns.values())}")
        for n, check in enumerate(table.declared.checks):
            try:
                if is_well_formed(check):
                    trace_check(check, binder, table.columns if table.contract else None)
            except KioskoError as error:
                _report(file, ("checks", n, check.kind), f'check "{check.name}": {error}')
        checked = replace(table, check_inputs=tuple(others))
        self.tables[table.name] = replace(checked, inputs=checked.upstream) if table.contract else checked

    def add_model(
        self, name: str, model: Model, query: exp.Query, inputs: list[str], binder: duckdb.DuckDBPyConnection
    ) -> None:
        file = self.declared[name][0]
        read = {t: self.tables[t] for t in inputs if self.exists(t, file, ("query",)) and t in self.tables}
        if len(read) < len(inputs):
            return
        try:
            self.tables[name] = model_table(name, file.label, model, query, read, binder)
        except KioskoError as error:
            _report(file, ("query",), str(error))
        for location, message in check_problems(model.checks, {}):
            _report(file, location, message)
        for n, key in enumerate(model.primary_key):
            self.has_column(name, key, file, ("primary_key", n))
        for n, column in enumerate(model.columns):
            self.has_column(name, column.name, file, ("columns", n))
            if column.name in (earlier.name for earlier in model.columns[:n]):
                _report(file, ("columns", n), f"the column {column.name} is listed twice. Keep one.")

    def in_order(self, inputs: dict[str, list[str]]) -> list[str]:
        while True:
            try:
                return [name for name in TopologicalSorter(inputs).static_order() if name in inputs]
            except CycleError as error:
                cycle = error.args[1]
                message = f"tables need each other in a circle: {' > '.join(cycle)}. Remove one link."
                _report(self.declared[cycle[0]][0], ("query",), message)
                del inputs[cycle[0]]

    def check_references(self, contract: Contract, file: YamlFile) -> None:
        for n, key in enumerate(contract.foreign_keys):
            for target in key.targets if self.exists(key.table, file, ("foreign_keys", n, "table")) else ():
                self.has_column(key.table, target, file, ("foreign_keys", n))
        for n, column in enumerate(contract.columns):
            if column.references:
                at: Location = ("schema", n, "references")
                table, name = split_path(column.references)
                if self.exists(table, file, at):
                    self.has_column(table, name, file, at)
            if column.baseline and column.baseline.from_:
                at = ("schema", n, "baseline", "from")
                table, name = split_path(column.baseline.from_)
                if self.exists(table, file, at) and self.has_column(table, name, file, at):
                    self.has_column(table, column.baseline.by, file, at)
                    if self.tables[table].columns[name].type not in NUMBERS:
                        _report(file, at, f"{table}.{name} is not a number. Give it a numeric type.")

    def check_policy(self) -> None:
        file, seen = self.policy_file, set(_NO_ROLE_NAMES)
        for name, role in self.policy.roles.items():
            if name.lower() in seen:
                _report(file, ("roles", name), f"the role name {name} is taken. Pick another.")
            seen.add(name.lower())
            for table, grant in role.tables.items():
                at = ("roles", name, "tables", table)
                # Dagster names the step of ROLE/TABLE so.
                if (step := f"{name}__{table}".lower()) in self.taken:
                    _report(file, at, f"{name}/{table} clashes with a name in {self.taken[step]}. Use no __ in names.")
                self.taken[step] = file.label
                if self.exists(table, file, at) and grant != "all":
                    for n, column in enumerate(grant):
                        if column != "all":
                            self.has_column(table, column, file, (*at, n))
        for location, problem in destination_problems(self.policy, self.taken):
            _report(file, location, problem)


def _report(file: YamlFile, location: Location, message: str) -> None:
    file.problems.append(file.problem(location, message))
