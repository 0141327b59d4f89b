"""Kiosko contracts from a file in the Open Data Contract Standard: one for each schema object."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from math import ceil
from pathlib import Path
from typing import Any
from unicodedata import normalize

from kiosko_platform.authoring.odcs.checks import binding_problem, with_table_names
from kiosko_platform.authoring.odcs.rules import ObjectReader, Omission, custom_keys
from kiosko_platform.authoring.odcs.standard import EXPORTED, LANDING, Node, number, read_odcs
from kiosko_platform.authoring.tidy_yaml import Number, tidy_yaml
from kiosko_platform.contracts.checks import other_tables
from kiosko_platform.contracts.contract import BOUNDS, NUMBERS, TIMES, Contract
from kiosko_platform.contracts.loading import parse
from kiosko_platform.contracts.validation import contract_problems
from kiosko_platform.contracts.yaml_file import YamlFile
from kiosko_platform.errors import ContractError, KioskoError

_UNITS = {
    ("s", "sec", "second", "seconds"): 1,
    ("min", "minute", "minutes"): 60,
    ("h", "hr", "hour", "hours"): 3600,
    ("d", "day", "days"): 86_400,
    ("w", "week", "weeks"): 7 * 86_400,
    ("y", "yr", "year", "years"): 365 * 86_400,
}


@dataclass(frozen=True)
class Imported:
    contracts: list[Contract]
    omissions: list[Omission]


def import_odcs(path: Path) -> Imported:
    file = read_odcs(path)
    importer = _Importer(file)
    contracts = [importer.contract(n) for n in importer.drafts]
    if importer.foreign:
        contracts = importer.with_sound_checks(contracts)
    return Imported(contracts, list(dict.fromkeys(importer.omissions)))


def write_contracts(contracts: list[Contract], folder: Path) -> list[Path]:
    """Write them all or, if one would replace a file, none."""
    texts = {folder / f"{contract.dataset}_contract.yaml": contract_text(contract) for contract in contracts}
    if taken := [str(path) for path in texts if path.exists()]:
        raise KioskoError(f"Nothing was written, as it would replace {', '.join(taken)}. Pick another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    return list(texts)


def contract_text(contract: Contract) -> str:
    keys = contract.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    for n, column in enumerate(keys["schema"]):
        if column["type"] in NUMBERS:
            column |= {key: Number(column[key]) for key in BOUNDS if key in column}
        protection = {key: column.pop(key) for key in ("classification", "pii", "mask") if key in column}
        keys["schema"][n] = column | protection
    for each in (*keys.get("rules", ()), *keys.get("checks", ())):
        each |= {
            key: Number(f"{Decimal(each[key]):f}") for key in ("max_failed_share", "minimum", "maximum") if key in each
        }
    if contract.sla.freshness_hours:
        keys["sla"]["freshness_hours"] = Number(contract.sla.freshness_hours)
    return tidy_yaml({"contract_version": contract.contract_version} | keys)


class _Importer:
    """Adds to each object's own keys what the document says about it elsewhere."""

    def __init__(self, file: YamlFile) -> None:
        self.file, self.document = file, file.data
        self.foreign = EXPORTED not in self.document.get("customProperties", [])
        self.omissions: list[Omission] = []
        self.tables: list[Node] = self.document.get("schema", [])
        self.drafts: dict[int, Node] = {}
        self.checked: dict[str, set[str]] = {}
        """For each dataset, the others that its checks read."""
        for n, table in enumerate(self.tables):
            for field in [field for field in table.get("properties", []) if field.get("semanticType") == "measure"]:
                self.omit(f"{table['name']}.{field['name']}", "the measure", "it is an aggregate, and no column")
                table["properties"].remove(field)
            if not table.get("properties"):
                self.omit(table["name"], "the whole object", "it has no properties")
                continue
            dataset = _dataset_name(table["name"])
            if any(dataset.lower() == draft["dataset"].lower() for draft in self.drafts.values()):
                raise ContractError([file.problem(("schema", n), f"two objects would be named {dataset}. Rename one.")])
            self.drafts[n] = {"dataset": dataset, **ObjectReader(table, self.omissions).keys}
        if not self.drafts:
            cause = "has no schema object with properties, so there are no columns to judge. Add them under schema."
            raise ContractError([file.problem(("schema",), cause)])
        for n in self.drafts:
            self.relationships(n)
        for promise in self.document.get("slaProperties", []):
            self.service_level(promise)
        for server in self.document.get("servers", []):
            self.server(server)
        for role in self.document.get("roles", []):
            self.omit("roles", f"role {role['role']}", "access is granted in policy.yaml")

    def omit(self, where: str, rule: str, why: str) -> None:
        self.omissions.append(Omission(where, rule, why))

    def find(self, path: Any) -> tuple[Node, Node] | None:
        """The draft and the column that `table.column` or `schema/ID/properties/ID` names."""
        for n, draft in self.drafts.items():
            table = self.tables[n]
            for field, column in zip(table["properties"], draft["schema"], strict=True):
                by_id = f"schema/{table.get('id')}/properties/{field.get('id')}"
                if path in (f"{table['name']}.{field['name']}", by_id, f"/{by_id}"):
                    return draft, column
        return None

    def relationships(self, n: int) -> None:
        table = self.tables[n]
        links = list(table.get("relationships", []))
        for field in table["properties"]:
            links += [{**link, "from": f"{table['name']}.{field['name']}"} for link in field.get("relationships", [])]
        for link in links:
            starts, ends = (each if isinstance(each, list) else [each] for each in (link["from"], link["to"]))
            if why := self.relationship(starts, ends):
                self.omit(table["name"], f"relationship from {', '.join(starts)} to {', '.join(ends)}", why)

    def relationship(self, starts: list[str], ends: list[str]) -> str | None:
        """Add a reference or a foreign key, or say why not."""
        sources, targets = ([found for found in map(self.find, paths) if found] for paths in (starts, ends))
        if len(sources) < len(starts) or len(starts) != len(ends) or any(s[0] is not sources[0][0] for s in sources):
            return "it doesn't lead from columns of one object to as many others"
        draft, first = sources[0]
        if not targets and not self.foreign and len(ends) == 1:
            first["references"] = ends[0]
            return None
        if len(targets) < len(ends) or any(target is not targets[0][0] for target, _ in targets):
            return "its target is not in this file. Add references or foreign_keys once the project has that table"
        target = targets[0][0]
        if self.foreign and self.needs(target, draft["dataset"]):
            return "tables can't refer to each other in a circle"
        if len(starts) == 1 and "references" not in first:
            first["references"] = f"{target['dataset']}.{targets[0][1]['name']}"
            return None
        columns, to = ([column["name"] for _, column in found] for found in (sources, targets))
        key = {"columns": columns, "table": target["dataset"], "to": [] if to == columns else to}
        draft.setdefault("foreign_keys", []).append(key)
        return None

    def needs(self, draft: Node, dataset: str) -> bool:
        targets = {str(column.get("references")).partition(".")[0] for column in draft["schema"]}
        targets |= {key["table"] for key in draft.get("foreign_keys", [])} | self.checked.get(draft["dataset"], set())
        others = [other for other in self.drafts.values() if other["dataset"] in targets and other is not draft]
        return draft["dataset"] == dataset or any(self.needs(other, dataset) for other in others)

    def with_sound_checks(self, contracts: list[Contract]) -> list[Contract]:
        """The contracts without the checks that DuckDB can't run on them, or that would make a circle."""
        drafts, sound = {draft["dataset"].lower(): draft for draft in self.drafts.values()}, []
        for contract in contracts:
            kept = []
            for check in contract.checks:
                why = binding_problem(check, contract, contracts)
                read = (
                    [] if why else [drafts[name] for name in other_tables([check], contract.dataset) if name in drafts]
                )
                if why or any(self.needs(draft, contract.dataset) for draft in read):
                    self.omit(
                        contract.dataset, f"sql check {check.sql}", why or "tables can't read each other in a circle"
                    )
                    continue
                kept.append(check)
                self.checked.setdefault(contract.dataset, set()).update(draft["dataset"] for draft in read)
            sound.append(contract.model_copy(update={"checks": tuple(kept)}))
        return sound

    def service_level(self, promise: Node) -> None:
        kind, amount, unit = promise["property"].lower(), number(promise["value"]), promise.get("unit", "")
        element = promise.get("element", self.document.get("slaDefaultElement"))
        seconds = next((size for names, size in _UNITS.items() if unit.lower() in names), None)
        found = self.find(element) if element else None
        drafts = (
            [found[0]] if found else [d for n, d in self.drafts.items() if element in (None, self.tables[n]["name"])]
        )
        why = ""
        if kind not in ("latency", "ly", "freshness", "retention", "re"):
            why = "only latency and retention have keys"
        elif not seconds or not amount or amount < 0:
            why = "it is not a number of seconds, minutes, hours, days, weeks or years"
        elif not drafts:
            why = f"its element {element} is not in this file"
        elif kind in ("retention", "re"):
            for draft in drafts:
                if "retention" in draft:
                    why = "a dataset has one retention, and the first is kept"
                    continue
                draft["retention"] = {"days": ceil(amount * seconds / 86_400), "purpose": promise.get("description")}
        else:
            for draft in drafts:
                stamps = sum(column["type"] == "timestamp" for column in draft["schema"])
                if (found[1]["type"] not in TIMES) if found else (stamps != 1 and self.foreign):
                    why = "it names no date or timestamp column to go by"
                    continue
                if "freshness_hours" in draft["sla"]:
                    why = "a dataset has one latency, and the first is kept"
                    continue
                draft["sla"]["freshness_hours"] = str(amount if seconds == 3600 else amount * seconds / Decimal(3600))
                draft["event_time"] = found and found[1]["name"]
        if why:
            self.omit("slaProperties", f"{promise['property']} {promise['value']} {unit}".strip(), why)

    def server(self, server: Node) -> None:
        for n, draft in self.drafts.items():
            source, table = draft["source"], self.tables[n]
            if "files" in source or "duckdb" in source:
                self.omit("servers", f"server {server['server']}", "a dataset has one source")
            elif server["type"] == "duckdb":
                name = table.get("physicalName") or table["name"]
                schema = f"{server['schema']}." if server.get("schema") and "." not in name else ""
                source |= {"duckdb": server["database"], "table": schema + name}
            elif server["type"] == "local" and server["path"].startswith(LANDING):
                source |= {"files": server["path"].removeprefix(LANDING), "encoding": server.get("encoding", "utf-8")}
            else:
                self.omit("servers", f"server {server['server']}", "a source is files in data/landing, or DuckDB")

    def contract(self, n: int) -> Contract:
        document, table, draft = self.document, self.tables[n], self.drafts[n]
        draft |= {"contract_version": document["version"], "owner": _owner(document.get("team", []))}
        draft["description"] = table.get("description", document.get("description", {}).get("purpose"))
        if self.foreign and "duckdb" not in draft["source"]:
            draft["source"].setdefault("files", f"{draft['dataset']}.csv")
        renamed = {
            self.tables[m].get(key, "").lower(): other["dataset"]
            for m, other in self.drafts.items()
            for key in ("physicalName", "name")
        }
        for check in draft["checks"]:
            kind = "metric" if "metric" in check else "failing_rows"
            check[kind] = with_table_names(check[kind], draft["dataset"], renamed)
        draft = _merged(draft, custom_keys(table))
        if self.foreign or document.get("status") != "active":
            draft["status"] = "draft"
        return self.coherent(json.loads(json.dumps(draft)), n)

    def coherent(self, draft: Node, n: int) -> Contract:
        """The contract without the rules that Kiosko would refuse. Other faults refuse the import."""
        name = self.tables[n]["name"]
        while True:
            file = YamlFile(self.file.label, draft, {(): self.file.lines["schema", n]})
            contract = parse(file, Contract)
            if file.problems or not contract:
                raise ContractError(file.problems)
            if not (problem := next(contract_problems(contract), None)):
                return contract
            at, message = problem
            if at[0] == "rules":
                self.omit(name, f"sql check {draft['rules'].pop(at[1])['sql']}", message.rstrip("."))
            elif at[0] == "checks":
                self.omit(name, f"check {draft['checks'].pop(at[1])['name']}", message.rstrip("."))
            elif at[0] == "schema" and len(at) == 3 and at[2] != "name":
                column = draft["schema"][at[1]]
                why = message.removeprefix(f"column {column['name']}: ").partition(". ")[0]
                self.omit(f"{name}.{column['name']}", f"{at[2]} {column.pop(at[2])}", why)
            else:
                raise ContractError([file.problem((), f"in {name}, {message}")])


def _dataset_name(name: str) -> str:
    word = re.sub(r"[^A-Za-z0-9_]+", "_", re.sub(r"[\u0300-\u036f]", "", normalize("NFKD", name)))
    return (word if word[:1].isalpha() else f"table_{word.strip('_')}")[:100]


def _owner(team: Node | list[Node]) -> str:
    name, members = (team.get("name"), team.get("members", [])) if isinstance(team, dict) else (None, team)
    current = [each for each in members if "username" in each and "dateOut" not in each]
    owners = [each["username"] for each in current if "owner" in each.get("role", "").lower()]
    return name or next(iter(owners), "unknown")


def _merged(base: Node, more: Node) -> Node:
    return base | {
        key: _merged(base[key], value) if isinstance(base.get(key), dict) and isinstance(value, dict) else value
        for key, value in more.items()
    }
