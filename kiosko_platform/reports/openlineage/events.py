"""Build a step's OpenLineage event. It has names, types and counts, and never a delivered value."""

import os
from datetime import UTC, date, datetime, time, timedelta
from importlib.metadata import version
from zoneinfo import ZoneInfo

from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.facet_v2 import (
    DatasetFacet,
    InputDatasetFacet,
    JobFacet,
    RunFacet,
    column_lineage_dataset,
    data_quality_assertions_dataset,
    documentation_dataset,
    error_message_run,
    job_type_job,
    nominal_time_run,
    output_statistics_output_dataset,
    ownership_dataset,
    schema_dataset,
    sql_job,
    tags_dataset,
    tags_run,
    test_run,
)

from kiosko_platform.errors import safe_message
from kiosko_platform.gate.verdict import CheckResult
from kiosko_platform.reports.openlineage.datasets import Dataset, Field, Step, describe_step
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.tables.model_checks import FailedChecksError

PRODUCER = f"pkg:pypi/kiosko-platform@{version('kiosko-platform')}"


def run_event(
    workspace: Workspace, asset: str, day: date | None, run_id: str, state: str, error: BaseException | None
) -> RunEvent:
    step = describe_step(workspace, asset, day)
    job_facets: dict[str, JobFacet] = {
        "jobType": job_type_job.JobTypeJobFacet("BATCH", "KIOSKO", step.kind.upper(), producer=PRODUCER)
    }
    if step.sql:
        job_facets["sql"] = sql_job.SQLJobFacet(step.sql, "duckdb", producer=PRODUCER)
    name = f"{workspace.project.root.name}.{asset.replace('/', '.')}"
    # Until the step is done, the stored counts and results are those of an earlier run.
    done = state == "COMPLETE"
    inputs = [InputDataset(each.namespace, each.name, facets=_facets(each)) for each in step.inputs]
    outputs = [_output(step, step.output, done)] if step.output else []
    run_facets = _run_facets(workspace, day, error)
    if step.checks and (done or isinstance(error, FailedChecksError)):
        run_facets["test"] = _tests(step.checks)
        if step.kind == "gate":  # Assertions are about an input. A model's checks are about its output.
            inputs[0].inputFacets = _assertions(step.checks)
    return RunEvent(
        eventType=RunState(state),
        eventTime=datetime.now(UTC).isoformat(),
        run=Run(run_id, run_facets),
        job=Job(os.environ.get("OPENLINEAGE_NAMESPACE") or "kiosko", name, job_facets),
        inputs=inputs,
        outputs=outputs,
        producer=PRODUCER,
    )


def _run_facets(workspace: Workspace, day: date | None, error: BaseException | None) -> dict[str, RunFacet]:
    facets: dict[str, RunFacet] = {}
    if workspace.run_id:
        tag = tags_run.TagsRunFacetFields("kiosko_run_id", workspace.run_id, "KIOSKO")
        facets["tags"] = tags_run.TagsRunFacet([tag], producer=PRODUCER)
    if day:
        zone = ZoneInfo(workspace.project.policy.schedule.timezone)
        start, end = (datetime.combine(each, time(), zone).isoformat() for each in (day, day + timedelta(1)))
        facets["nominalTime"] = nominal_time_run.NominalTimeRunFacet(start, end, producer=PRODUCER)
    if error:  # The checks' details come after its first sentence, and may name a row.
        message = safe_message(error).partition(". ")[0]
        facets["errorMessage"] = error_message_run.ErrorMessageRunFacet(message, "python", producer=PRODUCER)
    return facets


def _facets(dataset: Dataset) -> dict[str, DatasetFacet]:
    if not dataset.fields:
        return {}
    fields = [schema_dataset.SchemaDatasetFacetFields(f.name, f.type, f.description) for f in dataset.fields]
    tags = [
        tags_dataset.TagsDatasetFacetFields(key, value, "KIOSKO", field.name)
        for field in dataset.fields
        for key, value in field.tags.items()
    ]
    facets: dict[str, DatasetFacet] = {
        "schema": schema_dataset.SchemaDatasetFacet(fields, producer=PRODUCER),
        "tags": tags_dataset.TagsDatasetFacet(tags, producer=PRODUCER),
    }
    if dataset.description:
        facets["documentation"] = documentation_dataset.DocumentationDatasetFacet(
            dataset.description, producer=PRODUCER
        )
    if dataset.owner:
        owners = [ownership_dataset.Owner(dataset.owner)]
        facets["ownership"] = ownership_dataset.OwnershipDatasetFacet(owners, producer=PRODUCER)
    return facets


def _output(step: Step, dataset: Dataset, done: bool) -> OutputDataset:
    output = OutputDataset(
        dataset.namespace, dataset.name, facets=_facets(dataset) | {"columnLineage": _column_lineage(step, dataset)}
    )
    if done and step.rows is not None:
        rows = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(step.rows, producer=PRODUCER)
        output.outputFacets = {"outputStatistics": rows}
    return output


def _column_lineage(step: Step, output: Dataset) -> DatasetFacet:
    def sources(field: Field) -> column_lineage_dataset.Fields:
        subtype = None if field.formula else "IDENTITY"  # A formula may transform a row or aggregate many.
        how = [column_lineage_dataset.Transformation("DIRECT", subtype, field.formula, field.masking)]
        return column_lineage_dataset.Fields([column_lineage_dataset.InputField(*at, how) for at in field.sources])

    # These columns choose the rows. Whether by a filter, a join or a grouping isn't known.
    filtering = [column_lineage_dataset.Transformation("INDIRECT", masking=False)]
    return column_lineage_dataset.ColumnLineageDatasetFacet(
        {field.name: sources(field) for field in output.fields if field.sources},
        [column_lineage_dataset.InputField(*at, filtering) for at in step.filters],
        producer=PRODUCER,
    )


def _status(result: CheckResult) -> str:
    if not result.evaluated:
        return "error"
    return "fail" if result.status == "WARN" else result.status.lower()


def _tests(checks: list[CheckResult]) -> RunFacet:
    """Each detail is left out, as it may name a row."""
    tests = [
        test_run.TestExecution(
            result.check,
            status=_status(result),
            severity="warn" if result.status == "WARN" else None,
            params={"failed_rows": result.failed_rows},
        )
        for result in checks
    ]
    return test_run.TestRunFacet(tests, producer=PRODUCER)


def _assertions(checks: list[CheckResult]) -> dict[str, InputDatasetFacet]:
    """A skipped check is left out, as `success` can't say so."""
    assertions = [
        data_quality_assertions_dataset.Assertion(
            result.check,
            success=result.status == "PASS",
            status=_status(result),
            severity="warn" if result.status == "WARN" else None,
            params={"failed_rows": result.failed_rows},
        )
        for result in checks
        if result.status != "SKIP"
    ]
    facet = data_quality_assertions_dataset.DataQualityAssertionsDatasetFacet(assertions, producer=PRODUCER)
    return {"dataQualityAssertions": facet}
