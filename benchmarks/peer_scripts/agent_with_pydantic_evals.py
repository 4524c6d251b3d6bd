"""The agent in pydantic-evals. Logfire traces the OpenAI SDK's calls, into a file and nowhere else."""

import sys
from pathlib import Path

import logfire
import reading_agent
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains
from pydantic_evals.reporting import EvaluationReportAdapter

cases, runs, concurrency = map(int, sys.argv[1:])
Path("traces").mkdir(exist_ok=True)
with open("traces/spans.jsonl", "w") as spans:
    exporter = ConsoleSpanExporter(out=spans, formatter=lambda span: span.to_json(indent=None) + "\n")
    # Scrubbing is off, which spares the peer the time to look for secrets.
    logfire.configure(
        send_to_logfire=False,
        console=False,
        scrubbing=False,
        additional_span_processors=[BatchSpanProcessor(exporter)],
    )
    logfire.instrument_openai(reading_agent.client)
    questions = [Case(name=str(case), inputs=f"Question {case}: answer yes or no.") for case in range(cases)]
    dataset = Dataset(name="peer", cases=questions, evaluators=[Contains("yes")])
    report = dataset.evaluate_sync(
        reading_agent.answer, max_concurrency=concurrency, repeat=runs, progress=False
    )
    logfire.shutdown()
assert len(report.cases) == cases * runs
Path("traces/report.json").write_bytes(EvaluationReportAdapter.dump_json(report))
