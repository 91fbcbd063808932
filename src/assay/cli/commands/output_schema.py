"""`assay run --output-schema`: the answer as JSON that fits the user's schema."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from assay.agent.answers import JsonSchema, TypedAnswer
from assay.coder.report import Report
from assay.core.schema.raw import schema_problem
from assay.errors import InvalidAnswerError, UsageError
from assay.places import expand_home
from assay.text import decode

MAX_SCHEMA_BYTES = 200_000


@dataclass(frozen=True, kw_only=True)
class ReportWithOutput(Report):
    """`text` is the answer as JSON, or empty if there is no valid one."""

    output: Any = None

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"output": self.output}


def read_schema(path: Path) -> JsonSchema:
    try:
        with expand_home(path).open("rb") as file:
            data = file.read(MAX_SCHEMA_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the schema {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_SCHEMA_BYTES:
        raise UsageError(f"The schema {path} is over {MAX_SCHEMA_BYTES // 1000} kB. Ask for less at once.")
    try:
        schema = json.loads(text.plain if (text := decode(data)) else "")
        problem = schema_problem(schema) if isinstance(schema, dict) else "it is not an object"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    if problem:
        raise UsageError(f'{path} is not a JSON Schema: {problem}. Write one like {{"type": "object", …}}.')
    return JsonSchema(schema)


def with_output(report: Report, schema: JsonSchema) -> ReportWithOutput:
    """The report with its validated answer. A turn that has none is a failure."""
    bare = ReportWithOutput(**vars(replace(report, text="")))
    if report.stop in ("error", "interrupted"):
        return bare
    try:
        output = TypedAnswer(schema).result(report).value
    except InvalidAnswerError as error:
        said = f" It said: {report.text[:500]}" if report.stop == "gave_up" else ""
        cause = f"The model's answer does not fit --output-schema: {error.problem}.{said}"
        return replace(bare, exit_code=report.exit_code or 1, error=cause)
    return replace(bare, text=json.dumps(output), output=output)
