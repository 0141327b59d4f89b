"""When a day's file is overdue. `kiosko status` and the catalog page both ask here."""

from datetime import UTC, date, datetime

from kiosko_platform.warehouse.days import is_due
from kiosko_platform.warehouse.landing import Landing
from kiosko_platform.warehouse.store import Store


def is_overdue(store: Store, dataset: str, day: date, landing: Landing) -> bool:
    """Whether the day's scheduled run has passed with no file in the landing folder."""
    return (
        day not in landing.deliveries[dataset]
        and store.project.policy.schedule.due(day) <= datetime.now(UTC)
        and is_due(store, store.project.tables[dataset], day)
    )
