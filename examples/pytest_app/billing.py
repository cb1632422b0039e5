"""An application with a module-level client. `pytest examples/pytest_app` tests it."""

import redlatch

locks = redlatch.connect()


def send_invoice(order_id, render, send):
    with locks.lock(f"invoice:{order_id}", wait=0) as lease:
        invoice = render(order_id)
        lease.check()
        send(invoice)
