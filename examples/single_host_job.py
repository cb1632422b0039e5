"""A job that every host's cron starts, and that runs on one of them.

REDLATCH_URL=redis://localhost:6379/0 python examples/single_host_job.py
"""

import socket

import redlatch

locks = redlatch.connect()


# min_hold covers hosts that start after the job has finished. max_hold frees the lock if the job hangs.
@locks.guarded("job:daily-report", skip=True, min_hold=60, max_hold=3600)
def daily_report():
    return f"report written on {socket.gethostname()}"


if __name__ == "__main__":
    print(daily_report() or "skipped: another host has it")
