"""The words in which rows are written: who takes part, and what redlatch should reach."""

from .job import Job
from .libraries import PINGS
from .rounds import Target

PY, PRL = "redis-py", "python-redis-lock"
MS = 0.001


def beside(*peers, **job):
    return {library: Job(library, **job) for library in ("redlatch", *peers)}


def pings(delay=0):
    return {PINGS: Job(PINGS, delay=delay)}


def times(factor, peer):
    return Target(f"{factor}x {peer}", lambda results: results.ratio("rate", peer), least=factor)


def times_the_fastest(factor):
    return Target(f"{factor}x the fastest peer", lambda results: min(results.peer_ratios("rate")), least=factor)


def at_most(text, metric, most, form):
    return Target(text, lambda results: results.median(metric), form, most=most)


def under_ms(text, metric, most):
    return Target(f"{text} under {most} ms", lambda results: results.median(metric) / MS, "{:,.1f} ms", most=most)
