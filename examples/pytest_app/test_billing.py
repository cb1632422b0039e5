import pytest

import redlatch
from redlatch import testing

from .billing import send_invoice


def test_a_busy_order_is_refused(redlatch_server):
    with redlatch.connect() as rival, rival.lock("invoice:7"), pytest.raises(redlatch.LockBusy):
        send_invoice(7, str, print)


def test_nothing_is_sent_after_a_loss(redlatch_server):
    sent = []
    with pytest.raises(redlatch.LockLost):
        send_invoice(7, lambda order_id: testing.lose("invoice:7"), sent.append)
    assert not sent


def test_an_outage_is_an_error(redlatch_server):
    redlatch_server.kill()
    with pytest.raises(redlatch.LockUnavailable):
        send_invoice(7, str, print)
