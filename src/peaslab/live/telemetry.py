"""OpenTelemetry spans and counters. They carry names that the task chose, and none of its data."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from peaslab.core.actions import Failed
from peaslab.core.errors import needs
from peaslab.core.plan import Plan
from peaslab.live.records import Entry, Row

_NOTHING = nullcontext()


class Telemetry:
    """Off. `find` gives one that is on, if the program has set OpenTelemetry up."""

    def episode(self, tracker: Any) -> AbstractContextManager[None]:
        """Around one run of an episode, or one submitted call."""
        return _NOTHING

    def tool(self, action: str) -> AbstractContextManager[None]:
        return _NOTHING

    def moved(self, before: Row, after: Row, entries: Sequence[Entry], since_ns: int) -> None:
        """One transition has been made, and committed if it had to be."""


def find(plan: Plan) -> Telemetry:
    # Other libraries import OpenTelemetry's API whether or not anybody listens, but not its SDK.
    return _On(plan) if "opentelemetry.sdk.resources" in sys.modules else Telemetry()


@contextmanager
def exporting() -> Iterator[None]:
    """For a command: sends to the collector that the standard variables name, if they name one."""
    signals = [
        signal
        for signal in ("TRACES", "METRICS")
        if any(os.environ.get(f"OTEL_EXPORTER_OTLP_{part}ENDPOINT") for part in ("", f"{signal}_"))
        and os.environ.get(f"OTEL_{signal}_EXPORTER", "otlp") == "otlp"
    ]
    if not signals:
        yield
        return
    with needs("otel"):
        from opentelemetry import metrics, trace
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

    os.environ.setdefault("OTEL_SERVICE_NAME", "peaslab")
    readers = [PeriodicExportingMetricReader(OTLPMetricExporter())] if "METRICS" in signals else []
    tracers, meters = TracerProvider(), MeterProvider(readers)
    if "TRACES" in signals:
        tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(tracers)
    metrics.set_meter_provider(meters)
    try:
        yield
    finally:
        tracers.shutdown()
        meters.shutdown()


class _On(Telemetry):
    def __init__(self, plan: Plan) -> None:
        from opentelemetry import metrics, trace

        self._plan, self._error = plan, trace.StatusCode.ERROR
        self._tracer, meter = trace.get_tracer("peaslab"), metrics.get_meter("peaslab")
        self._episodes = meter.create_counter("peaslab.episodes", "{episode}")
        self._decisions = meter.create_counter("peaslab.decisions", "{decision}")
        self._calls = meter.create_counter("peaslab.tool.calls", "{call}")

    @contextmanager
    def episode(self, tracker: Any) -> Iterator[None]:
        with self._span(f"episode {self._plan.name}") as span:
            try:
                yield
            finally:
                row, end = tracker.row, tracker.row.state.ending
                span.set_attributes(
                    self._labels(episode=row.number, status=end.status, reason=end.reason)
                )

    @contextmanager
    def tool(self, action: str) -> Iterator[None]:
        with self._span(f"tool {action}") as span:
            outcome = "unknown"
            try:
                yield
                outcome = "returned"
            except Failed:
                outcome = "failed"
                raise
            finally:
                span.set_attributes(labels := self._labels(action=action, outcome=outcome))
                self._calls.add(1, labels)

    def moved(self, before: Row, after: Row, entries: Sequence[Entry], since_ns: int) -> None:
        for ruling in filter(None, (entry.ruling for entry in entries)):
            # An unknown name is the agent's own text.
            action = ruling.proposal.name if ruling.proposal.name in self._plan.by_name else "?"
            labels = self._labels(action=action, verdict=ruling.verdict, guard=ruling.guard or "")
            self._tracer.start_span(
                f"decide {action}", attributes=labels, start_time=since_ns
            ).end()
            self._decisions.add(1, labels)
        if (end := after.state.end) and not before.state.end:
            self._episodes.add(1, self._labels(status=end.status, reason=end.reason))

    @contextmanager
    def _span(self, name: str) -> Iterator[Any]:
        # By default a span keeps an exception's message, which may quote a request.
        quiet: dict[str, Any] = {"record_exception": False, "set_status_on_exception": False}
        with self._tracer.start_as_current_span(name, **quiet) as span:
            try:
                yield span
            except Exception as error:
                span.set_status(self._error)
                span.set_attribute("error.type", type(error).__name__)
                raise

    def _labels(self, **labels: str | int) -> dict[str, str | int]:
        return {
            f"peaslab.{key}": value for key, value in {"task": self._plan.name, **labels}.items()
        }
