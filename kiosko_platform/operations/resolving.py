"""Close incidents that will never clear."""

from datetime import date

from kiosko_platform.errors import KioskoError
from kiosko_platform.operations.status import days_text
from kiosko_platform.serving.sync import serve_status
from kiosko_platform.storage.incidents import Incident, incidents, resolve
from kiosko_platform.storage.workspace import Workspace, partition_name
from kiosko_platform.wording import suggest


def resolve_incidents(
    workspace: Workspace, dataset: str, day: date | None, reason: str, kind: str | None = None
) -> list[Incident]:
    """Close the dataset's incidents of that day and kind, or all. A failed control takes an exception instead."""
    now = incidents(workspace).open
    if not (own := {key: each for key, each in now.items() if each.dataset == dataset}):
        others = dict.fromkeys(each.dataset for each in now.values())
        raise KioskoError(f'"{dataset}" has no open incident. {suggest(dataset, others) if others else ""}'.strip())
    if kind and kind not in (kinds := dict.fromkeys(each.kind for each in own.values())):
        raise KioskoError(f'{dataset} has no open incident of the kind "{kind}". {suggest(kind, kinds)}')
    own = {key: each for key, each in own.items() if kind in (None, each.kind)}
    if not (chosen := {key: each for key, each in own.items() if day in (None, each.day)}):
        days = days_text(each.day for each in own.values())
        raise KioskoError(
            f"{dataset} has no open incident for {day}. " + (f"It has for {days}." if days else "Leave out --day.")
        )
    if not (chosen := {key: each for key, each in chosen.items() if each.kind != "failed control"}):
        raise KioskoError("A failed control can't be resolved. Fix it, or add an exception to contracts/policy.yaml.")
    for key, incident in chosen.items():
        workspace.audit("resolve", f"{dataset}/{partition_name(incident.day)}", "incidents", kind=incident.kind)
        resolve(workspace, key, reason)
    serve_status(workspace.acting_as("publisher"))
    return list(chosen.values())
