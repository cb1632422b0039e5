import asyncio
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

import redlatch
from redlatch.contrib.otel import instrument
from tests.support.waiting import until


@pytest.fixture
def otel():
    exporter, reader, tracers = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(exporter))

    def points(name):
        [resource] = reader.get_metrics_data().resource_metrics
        metrics = [metric for scope in resource.scope_metrics for metric in scope.metrics if metric.name == name]
        return [point for metric in metrics for point in metric.data.data_points]

    return SimpleNamespace(
        providers={"tracer_provider": tracers, "meter_provider": MeterProvider([reader])},
        tracer=tracers.get_tracer("test"),
        waits=lambda: [span for span in exporter.get_finished_spans() if span.name == "redlatch.wait"],
        points=points,
    )


def test_each_wait_is_a_span_under_the_callers(otel, locks, connect, server):
    instrument(locks, **otel.providers)
    with otel.tracer.start_as_current_span("request") as request:
        with locks.lock("free") as lease:
            pass
        with connect(server.url).lock("taken"):
            assert locks.lock("taken").acquire(timeout=0.1) is None
    granted, busy = otel.waits()
    assert granted.parent.span_id == busy.parent.span_id == request.context.span_id
    assert dict(granted.attributes) == {
        "redlatch.name": "free",
        "redlatch.kind": "lock",
        "redlatch.outcome": "acquired",
        "redlatch.token": lease.token,
    }
    assert (busy.attributes["redlatch.outcome"], busy.status.status_code) == ("busy", StatusCode.UNSET)
    assert busy.end_time - busy.start_time >= 0.1e9


def test_each_task_gets_its_own_spans(otel, server):
    async def request(locks, name):
        with otel.tracer.start_as_current_span(name) as span:
            async with locks.lock(name):
                return name, span.context.span_id

    async def main():
        async with redlatch.asyncio.connect(server.url, grace=0) as locks:
            instrument(locks, **otel.providers)
            return dict(await asyncio.gather(*(request(locks, name) for name in "abc")))

    parents = asyncio.run(main())
    assert {span.attributes["redlatch.name"]: span.parent.span_id for span in otel.waits()} == parents


def test_metrics_have_no_names_and_count_a_loss_once(otel, locks):
    instrument(locks, **otel.providers)
    for number in range(5):
        with locks.lock(f"name:{number}"):
            pass
    with pytest.raises(redlatch.LockLost), locks.lock("doomed") as lease:
        locks.force_release("doomed")
        until(lambda: not lease.valid)
    until(lambda: otel.points("redlatch.losses")[0].value)

    [waits] = otel.points("redlatch.wait.duration")
    assert (waits.count, waits.attributes) == (6, {"redlatch.kind": "lock", "redlatch.outcome": "acquired"})
    holds = {point.attributes["redlatch.outcome"]: point.count for point in otel.points("redlatch.hold.duration")}
    assert holds == {"released": 5, "lost": 1}
    assert [(p.value, p.attributes) for p in otel.points("redlatch.losses")] == [(1, {"redlatch.kind": "lock"})]


def test_an_outage_is_an_error_until_it_is_turned_off(otel, locks, server):
    stop = instrument(locks, **otel.providers)
    server.kill()
    with pytest.raises(redlatch.LockUnavailable):
        locks.lock("job").acquire()
    stop()
    with pytest.raises(redlatch.LockUnavailable):
        locks.lock("job").acquire()
    assert [span.status.status_code for span in otel.waits()] == [StatusCode.ERROR]
