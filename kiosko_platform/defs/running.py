"""Materializing work through Dagster, from this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import dagster as dg

from kiosko_platform.defs.build import build_definitions
from kiosko_platform.defs.instance import COMMAND_TAG, close_abandoned_runs, open_instance
from kiosko_platform.defs.selection import assets_for, job_of
from kiosko_platform.defs.steps import AS_OF_TAG, BATCH_TAG, REJUDGE_TAG
from kiosko_platform.operations.plan import Work
from kiosko_platform.warehouse.store import Store

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass
class Runner:
    store: Store
    instance: dg.DagsterInstance
    definitions: dg.Definitions

    def __call__(self, work: Work, as_of: str | None, rejudge: bool) -> list[str]:
        """Run it, and return the message of each step that failed."""
        tags = {
            BATCH_TAG: self.store.batch,
            COMMAND_TAG: self.store.batch,
            AS_OF_TAG: as_of,
            REJUDGE_TAG: rejudge and "true",
        }
        result = self.definitions.resolve_job_def(job_of(work)).execute_in_process(
            run_config=_QUIET,
            instance=self.instance,
            partition_key=str(work.day) if work.day else None,
            asset_selection=assets_for(self.store, work, self.definitions.resolve_all_asset_specs()),
            tags={name: value for name, value in tags.items() if value},
            raise_on_error=False,
        )
        failures = [_message(event) for event in result.all_events if event.is_step_failure]
        return failures or ([] if result.success else [f"The run {result.run_id} failed. See why: kiosko ui"])


def _message(event: dg.DagsterEvent) -> str:
    failure = event.step_failure_data.user_failure_data
    return (failure and failure.description) or f"The step {event.step_key} failed. See why: kiosko ui"


@contextmanager
def runner(store: Store) -> Iterator[Runner]:
    with open_instance(store) as instance:
        close_abandoned_runs(store, instance)
        yield Runner(store, instance, build_definitions(store.project.root, pictures=False))
