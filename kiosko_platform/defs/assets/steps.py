"""What every asset shares: the project as a resource, and a body whose failure leaks nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import Any, TypeVar, cast

import dagster as dg
from pydantic import Field

from kiosko_platform.defs.assets.results import check_results
from kiosko_platform.defs.naming import PROJECT, asset_name
from kiosko_platform.errors import KioskoError, safe_message
from kiosko_platform.gate.verdict import CheckResult
from kiosko_platform.operations.alerts import send_alerts
from kiosko_platform.pipeline.opening import open_workspace
from kiosko_platform.pipeline.steps import StepResult, attempt
from kiosko_platform.storage.access import Identity
from kiosko_platform.storage.workspace import Workspace

BATCH_TAG, BACKFILL_TAG, REASON_TAG = "kiosko/batch", "dagster/backfill", "kiosko/reason"

_DEPENDENCY, _CHECK_OUT = dg.In(dg.Nothing), dg.Out(is_required=False)

T = TypeVar("T")
Context = dg.AssetExecutionContext
Body = Callable[[Context, Workspace, date | None], Sequence[Any]]


class KioskoProject(dg.ConfigurableResource):
    """A Kiosko project. Each step opens it anew, and so sees the contracts as they are then."""

    root: str = Field(description="The folder that has contracts/ and data/.")
    is_hosted: bool = Field(False, description="Other assets of the code location are no part of the project.")
    key_prefix: str | None = Field(None, description="What its assets' keys start with.")

    def open(self, identity: Identity, run: dg.DagsterRun) -> Workspace:
        return open_workspace(self.root, identity, run.run_id, run.tags.get(BACKFILL_TAG) or run.tags.get(BATCH_TAG))


class RunOptions(dg.Config):
    as_of: str | None = Field(None, description="When the files arrived: a time, or `due` for the day's scheduled run.")
    rejudge: bool = Field(False, description="Validate published rows again too, and take back those that fail.")


def project_of(context: Context) -> KioskoProject:
    (key,) = context.op_def.required_resource_keys
    return getattr(context.resources, key)


class _ChecksFailure(dg.Failure):
    """A model failed its checks. Their results are still to be recorded."""

    def __init__(self, message: str, checks: Sequence[CheckResult]) -> None:
        super().__init__(message)
        self.checks = checks


def op_name(key: dg.AssetKey) -> str:
    return f"make_{key.to_python_identifier()}"


def step_asset(
    spec: dg.AssetSpec,
    identity: Identity,
    body: Body,
    check_specs: Sequence[dg.AssetCheckSpec] = (),
    config_schema: Any = None,
) -> dg.AssetsDefinition:
    """An asset whose body gets the workspace and its day, and returns its results.

    Among them may be a function, which is called once those before it are recorded. The last may be a `dg.Failure`.
    """
    inputs = {dep.asset_key.to_python_identifier(): dep.asset_key for dep in spec.deps}
    output, checks = spec.key.to_python_identifier(), {check.get_python_identifier(): check for check in check_specs}
    # A check may go without a result, though the gate runs whole or not at all. `multi_asset` can't say both.
    outs = {
        output: dg.Out(dg.Nothing, spec.description, False, metadata=spec.metadata, code_version=spec.code_version),
        **dict.fromkeys(checks, _CHECK_OUT),
    }

    def compute(context: dg.AssetExecutionContext, _inputs: object) -> Iterator[Any]:
        day = _day_of(context) if spec.partitions_def else None
        try:
            results = as_step(context, identity, day, lambda workspace: body(context, workspace, day))
        except _ChecksFailure as failure:
            results = [*check_results(StepResult(checks=failure.checks)), dg.Failure(failure.description)]
        for result in results:
            if isinstance(result, dg.Failure):
                raise result
            if callable(result):
                result()
            else:
                yield result

    # `@dg.op` would inspect the function a dozen times, for each of a project's hundreds of assets.
    ins = dict.fromkeys(inputs, _DEPENDENCY)
    op = dg.OpDefinition(compute, op_name(spec.key), ins, outs, None, config_schema, {PROJECT})
    return dg.AssetsDefinition(
        node_def=op,
        specs=[spec],
        keys_by_input_name=inputs,
        keys_by_output_name={output: spec.key},
        check_specs_by_output_name=checks,
    )


def _day_of(context: Context) -> date:
    if not context.has_partition_key:
        raise dg.Failure("This asset is made one day at a time. Use Materialize, and pick a day.", allow_retries=False)
    return date.fromisoformat(context.partition_key)


def as_step(context: Context, identity: Identity, day: date | None, work: Callable[[Workspace], T]) -> T:
    """Dagster stores an error's whole chain, and libraries quote values in theirs. So only a safe message is raised."""
    (asset,) = context.selected_asset_keys or {check.asset_key for check in context.selected_asset_check_keys}
    try:
        project = project_of(context)
        workspace = project.open(identity, context.run)
        done = attempt(workspace, asset_name(asset, project.key_prefix), day, work, is_fresh=True)
    except Exception as error:
        message = safe_message(error)
    else:
        with suppress(OSError, KioskoError):
            if not workspace.batch:
                send_alerts(workspace, finished=lambda _: False, retry=False)
        if not done.error:
            return cast(T, done.value)
        if done.checks:
            raise _ChecksFailure(done.error, done.checks)
        message = done.error
    raise dg.Failure(message)
