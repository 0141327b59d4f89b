"""What `kiosko contract diff` prints: text, JSON, or Markdown for a pull request."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from kiosko_platform.authoring.diff import BUMPS, Difference
from kiosko_platform.authoring.impact import Impact
from kiosko_platform.authoring.project_diff import ProjectDifference
from kiosko_platform.cli.printing import print_json, print_table, say


class _Section(NamedTuple):
    title: str | None
    headings: Sequence[str]
    rows: Sequence[Sequence[str | None]]


def report_contract(difference: Difference, impact: Impact | None, form: str) -> None:
    if form == "json":
        version = {key: getattr(difference, key) for key in ("bump", "version_due", "version_ok")}
        changes = [asdict(change) for change in difference.changes]
        print_json({"changes": changes, **version, "affected": impact and asdict(impact)})
        return
    rows = [(each.kind, each.column, each.key, each.old, each.new) for each in difference.changes]
    section = _Section(None, ["change", "column", "key", "old", "new"], rows)
    _print([section], [*_affected(impact), _version_advice(difference)], form)


def report_project(difference: ProjectDifference, form: str) -> None:
    if form == "json":
        print_json({**asdict(difference), "needs_review": difference.needs_review})
        return
    tables = [(c.kind, t.table, c.column, c.key, c.old, c.new) for t in difference.tables for c in t.changes]
    policy = [(each.kind, each.key, each.old, each.new) for each in difference.policy]
    sections = [
        _Section("Datasets and models", ["change", "table", "column", "key", "old", "new"], tables),
        _Section("Policy", ["change", "key", "old", "new"], policy),
    ]
    for title, gained in (("Access gained", True), ("Access lost", False)):
        changes = [change for change in difference.access if change.gained == gained]
        rows = [(c.kind, c.role, c.table, ", ".join(c.columns) or "(rows)", c.old, c.new) for c in changes]
        sections.append(_Section(title, ["change", "role", "table", "columns", "old", "new"], rows))
    counts = Counter(difference.kinds)
    notes = [f"Suggested contract_version of {t.table}: {t.version_due}" for t in difference.tables if t.version_due]
    total = f"Changes listed above: {', '.join(f'{counts[kind]} {kind}' for kind in BUMPS if counts[kind])}."
    _print(sections, [*_affected(difference.affected), *notes, total], form)


def _affected(impact: Impact | None) -> list[str]:
    lists = asdict(impact) if impact else {}
    return [f"Affected {what}: {', '.join(names) or 'none'}" for what, names in lists.items()]


def _version_advice(difference: Difference) -> str:
    old, new = difference.old.contract_version, difference.new.contract_version
    due = f"A {difference.bump} version bump is due"
    if difference.version_ok:
        return f"{due}, and {old} to {new} makes it."
    return f"{due}, and {old} to {new} doesn't make it. Set contract_version to {difference.version_due or 'X.Y.Z'}."


def _print(sections: list[_Section], notes: list[str], form: str) -> None:
    sections = [section for section in sections if section.rows]
    if not sections:
        say("No changes.")
        return
    for section in sections:
        if form == "markdown":
            say(_markdown(section))
        else:
            print_table(section.headings, section.rows, section.title)
        say("")
    for note in notes:
        say(f"- {_escaped(note)}" if form == "markdown" else note)


def _markdown(section: _Section) -> str:
    lines = [section.headings, ["---"] * len(section.headings)]
    for kind, *cells in section.rows:
        is_grave = kind in ("breaking", "lowered")
        lines.append([f"**{kind}**" if is_grave else str(kind), *map(_code, cells)])
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"### {section.title}\n\n{table}" if section.title else table


def _code(text: str | None) -> str:
    """In a code span, users' text makes no link, picture or mention."""
    if not (line := " ".join((text or "").split())):
        return ""
    fence = "`" + max(re.findall("`+", line), key=len, default="")
    padding = " " if "`" in line else ""
    return fence + padding + line.replace("|", "\\|") + padding + fence


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&~@#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
