"""Celery tasks that do not overlap themselves.

export REDLATCH_URL=redis://localhost:6379/0 CELERY_BROKER_URL=redis://localhost:6379/1
celery --workdir examples -A celery_tasks worker
"""

from celery import Celery

import redlatch
from redlatch.contrib.celery import no_overlap

app = Celery("shop")
locks = redlatch.connect()


@app.task
@no_overlap(locks)
def refresh_feed(user_id, full=False):
    """Skipped while a run with the same arguments is under way."""
    return f"refreshed {user_id}"


@app.task(max_retries=None, autoretry_for=(redlatch.LockUnavailable,), retry_backoff=True)
@no_overlap(locks, "account:{account_id}", retry_after=1)
def charge(account_id, cents):
    """One at a time for each account. A busy lock or an outage puts it off."""
    return {"cents": cents, "token": redlatch.current_lease().token}
