"""The checker and the recording of spans, on made-up histories."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from chaos import checker
from chaos.checker import EXCLUSIVE, PERMIT, READ, Actor, Fault, History, Kill, Span, Update, Wait
from chaos.history import Journal, Observer


def span(grant, start, end, mode=EXCLUSIVE, token=None, asked=0, weight=1, name="name"):
    return Span(name, grant, mode, weight, 3, token, asked, start, end)


def found(*spans, readers_share_tokens=False, **records):
    return [each.kind for each in checker.check(History(list(spans), **records), readers_share_tokens)]


@pytest.mark.parametrize(
    ("spans", "overlaps"),
    [
        pytest.param([span("a", 1, 2), span("b", 2, 3)], 0, id="one after the other"),
        pytest.param([span("b", 1.999, 3), span("a", 1, 2)], 1, id="a millisecond"),
        pytest.param([span("a", 1, 9), span("b", 2, 2), span("c", 4, 5)], 2, id="inside a long lease"),
        pytest.param([span("a", 1, 3), span("b", 2, 4, name="other")], 0, id="different names"),
        pytest.param([span("a", 1, 2), span("a", 2, 4), span("b", 1.5, 3)], 1, id="one pair counts once"),
        pytest.param([span("a", 1, 3, READ), span("b", 2, 4, READ)], 0, id="readers"),
        pytest.param([span("a", 1, 3, READ), span("b", 2, 4)], 1, id="a writer joins a reader"),
        pytest.param([span("a", 1, 3), span("b", 2, 4, READ)], 1, id="a reader joins a writer"),
        pytest.param([span("a", 1, 3, PERMIT, weight=2), span("b", 2, 4, PERMIT)], 0, id="at the limit"),
        pytest.param([span(grant, 1, 3, PERMIT) for grant in "abcd"], 1, id="over the limit"),
        pytest.param([span(grant, 1, 3, PERMIT, weight=2) for grant in "ab"], 1, id="over it by weight"),
    ],
)
def test_overlaps(spans, overlaps):
    assert found(*spans) == ["overlap"] * overlaps


@pytest.mark.parametrize(
    ("spans", "in_order"),
    [
        pytest.param([span("a", 1, 2, token=5), span("b", 3, 4, token=6)], True, id="rising"),
        pytest.param([span("a", 1, 2, token=5), span("b", 3, 4, token=4)], False, id="falling"),
        pytest.param([span("a", 1, 2, token=5), span("b", 3, 4, token=5)], False, id="repeated"),
        pytest.param([span("a", 1, 2, token=5), span("a", 3, 4, token=5)], True, id="confirmed after a pause"),
        pytest.param(
            [span("a", 1, 2, token=5), span("b", 3, 4, token=6), span("a", 5, 6, token=5)],
            False,
            id="revived after a rival",
        ),
        pytest.param([span("a", 1, 2, token=5), span("b", 3, 4, READ, 4)], False, id="a reader below a writer"),
        pytest.param([span("a", 1, 2, READ, 5), span("b", 3, 4, token=4)], False, id="a writer below a reader"),
        pytest.param([span("a", 1, 4, READ, 5), span("b", 3, 4, READ, 4)], True, id="readers that raced"),
        pytest.param([span("a", 1, 4, READ, 5), span("b", 3, 4, READ, 4, asked=2)], False, id="readers in turn"),
    ],
)
def test_token_order(spans, in_order):
    assert found(*spans) == ([] if in_order else ["token order"])


def test_only_concurrent_readers_on_a_quorum_may_share_a_token():
    first = span("a", 1, 4, READ, 5)
    assert found(first, span("b", 3, 4, READ, 5)) == ["token order"]
    assert found(first, span("b", 3, 4, READ, 5), readers_share_tokens=True) == []
    assert found(first, span("b", 3, 4, READ, 5, asked=2), readers_share_tokens=True) == ["token order"]


def test_two_updates_of_one_value_are_a_lost_update():
    updates = [Update("name", "a", 0, 1), Update("name", "b", 1, 2), Update("other", "c", 1, 3)]
    assert found(updates=updates) == []
    assert found(updates=[*updates, Update("name", "d", 1, 4)]) == ["lost update"]


def test_a_long_wait_is_excused_only_by_faults():
    waits = [Wait("actor", 0, 100)]
    assert found(waits=waits, faults=[Fault("flush", 5, 10), Fault("flush", 150, 300)]) == ["stuck"]
    assert found(waits=waits, faults=[Fault("partition", 10, 90)]) == []


def test_an_actor_must_finish_unless_it_was_killed():
    begun = Actor("process", "actor", "begun", 0)
    assert found(actors=[begun]) == ["stuck"]
    assert found(actors=[begun], kills=[Kill("process")]) == []
    assert found(actors=[begun._replace(state="finished", at=1), begun]) == []
    assert found(actors=[begun, begun._replace(state="Traceback", at=1)], kills=[Kill("process")]) == ["crash"]


def test_a_history_is_read_back_without_a_line_that_a_kill_cut_short(tmp_path):
    Journal(tmp_path, "worker").write("span", *span("a", 1, 2, token=2**62 + 1))
    with (tmp_path / "worker.jsonl").open("a") as file:
        file.write('["span", "na')
    assert checker.load(tmp_path) == History([span("a", 1, 2, token=2**62 + 1)])


def test_the_checker_imports_no_lock_library():
    code = "import sys, chaos.checker; print([name for name in sys.modules if name.startswith(('redl', 'redis'))])"
    root = Path(checker.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "[]\n"


@pytest.mark.parametrize(
    ("readings", "spans"),
    [
        pytest.param([(0, 1), (0.05, 1)], [(0, 0.05)], id="released"),
        pytest.param([(0, 1), (5, 0)], [(0, 1)], id="frozen"),
        pytest.param([(0, 1), (0.05, 1), (0.5, 0)], [(0, 0.05)], id="revoked early"),
        pytest.param([(0, 1), (2, 1), (2.05, 1)], [(0, 1), (2, 2.05)], id="confirmed after a pause"),
        pytest.param([(0, 1), (0.5, 1), (0.55, 1)], [(0, 0.5), (0.5, 0.55)], id="written as it goes"),
        pytest.param([(0, 0), (1, 0)], [], id="never valid"),
    ],
)
def test_spans_cover_only_what_the_readings_prove(readings, spans):
    lease, recorded = SimpleNamespace(), []
    observer = Observer(lease, lambda *times: recorded.append(times), clock=lambda: lease.moment)
    for lease.moment, lease.remaining in readings[:-1]:
        observer.look()
    lease.moment, lease.remaining = readings[-1]
    observer.finish()
    assert recorded == spans
