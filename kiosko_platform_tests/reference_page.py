"""Writes docs/contract-reference.md from the pydantic models: python -m kiosko_platform_tests.reference_page"""

from datetime import date, time
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from kiosko_platform.authoring.json_schema import KINDS
from kiosko_platform.contracts.loading import sections
from kiosko_platform_tests.commands import REPOSITORY

PAGE = REPOSITORY / "docs" / "contract-reference.md"
INTRODUCTION = """\
# Contract reference

Every key of a [contract](#contract), a [model](#model) and the [policy](#policy). Any other key is an error.
`kiosko contract lint` checks your files, and `kiosko contract schema` gives an editor these keys: see
[Contract tools](contract-tools.md).

This page is generated from the code by `python -m kiosko_platform_tests.reference_page`.
"""
FILES = {
    "contract": "Each `contracts/*.yaml` but `policy.yaml` declares one dataset.",
    "model": "Each `contracts/models/NAME.yaml` declares the derived table `NAME`.",
    "policy": "`contracts/policy.yaml` says who sees what.",
}
SCALARS = {
    str: "text",
    bool: "`true` or `false`",
    int: "whole number",
    float: "number",
    Decimal: "number",
    date: "date",
    time: "time of day",
}


def page():
    lines, headings = [INTRODUCTION], {}
    for kind, top in KINDS.items():
        for path, model in sections(top):
            headings.setdefault(model, f"{kind.title()}: `{path}`" if path else kind.title())
    files = {top: FILES[kind] for kind, top in KINDS.items()}
    for model, heading in headings.items():
        lines.append(f"## {heading}\n\n{files[model]}\n" if model in files else f"### {heading}\n")
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        for name, field in sorted(model.model_fields.items(), key=lambda item: not item[1].is_required()):
            default = "required" if field.is_required() else shown(field.default)
            cells = (f"`{field.alias or name}`", values(field.annotation, headings), default, field.description)
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


def values(annotation, headings):
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return values(arguments[0], headings)
    if origin is Literal:
        return ", ".join(f"`{each}`" for each in arguments)
    if origin in (Union, UnionType):
        return " or ".join(values(each, headings) for each in arguments if each is not NoneType)
    if origin is tuple:
        return f"list of {values(arguments[0], headings)}"
    if origin is dict:
        return f"map from {values(arguments[0], headings)} to {values(arguments[1], headings)}"
    if annotation in headings:
        anchor = headings[annotation].lower().replace(" ", "-")
        return f"[keys](#{''.join(char for char in anchor if char not in ':`.')})"
    return SCALARS[annotation]


def shown(default):
    if default in (None, (), {}) or isinstance(default, BaseModel):
        return ""
    if isinstance(default, tuple):
        return f"`[{', '.join(default)}]`"
    if isinstance(default, time):
        return f'`"{default:%H:%M}"`'
    return f"`{str(default).lower() if isinstance(default, bool) else default}`"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
