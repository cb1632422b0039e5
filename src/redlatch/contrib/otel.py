"""OpenTelemetry spans and metrics for a client's locks. Needs the `redlatch[otel]` extra."""

import time
from collections.abc import Callable

from opentelemetry import metrics, trace

import redlatch

__all__ = ["instrument"]

# The default buckets suit milliseconds, and would put almost every wait in the first.
SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


def instrument(
    client: redlatch.Client | redlatch.asyncio.Client,
    *,
    tracer_provider: trace.TracerProvider | None = None,
    meter_provider: metrics.MeterProvider | None = None,
) -> Callable[[], None]:
    """Record a span for each wait, and metrics of waits, holds and losses. Returns a function that stops it.

    The providers are the global ones by default. Lock names go on spans only: as labels they would be unbounded.
    """
    tracer = trace.get_tracer("redlatch", tracer_provider=tracer_provider)
    meter = metrics.get_meter("redlatch", meter_provider=meter_provider)
    waits, holds = (
        meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=SECONDS)
        for name, description in (
            ("redlatch.wait.duration", "Time spent asking for a lock"),
            ("redlatch.hold.duration", "Time for which a lock was held"),
        )
    )
    losses = meter.create_counter("redlatch.losses", "{lease}", "Leases that ended before their release")

    def record(event: redlatch.Event) -> None:
        labels = {"redlatch.kind": event.kind, "redlatch.outcome": event.type}
        if event.type in ("released", "lost"):
            holds.record(event.seconds, labels)
            # Adding 0 makes the series exist before the first loss, which an alert on its increase needs.
            losses.add(int(event.type == "lost"), {"redlatch.kind": event.kind})
            return
        waits.record(event.seconds, labels)
        # The event comes as the wait ends, in the caller's context, so the span is dated back.
        end = time.time_ns()
        span = tracer.start_span(
            "redlatch.wait",
            attributes=labels | {"redlatch.name": event.name},
            start_time=end - int(event.seconds * 1e9),
        )
        if event.token is not None:
            span.set_attribute("redlatch.token", event.token)
        if event.type == "failed":
            span.set_status(trace.StatusCode.ERROR)
        span.end(end)

    client.add_listener(record)
    return lambda: client.remove_listener(record)
