"""The command line."""

import math
import sys

import click

from redlatch.testing import ServerError

from . import model, reports
from .faults import KINDS, possible
from .network import NoNetwork
from .plan import LIBRARIES, TOPOLOGIES, Plan, supports
from .runs import run_all
from .workers import MOST_WORKERS

# Elsewhere the comparison leaves out what one server has already shown.
COMPARED = {
    "standalone": tuple(kind for kind in possible("standalone", namespace=True) if kind != "move-and-roll-back"),
    "sentinel": ("failover", "kill-primary", "partition"),
    "cluster": ("failover", "kill-primary", "partition", "move-slot"),
    "redlock": ("restart-empty", "partition", "bare-majority"),
}


def shared_options(command):
    count = click.IntRange(min=1)
    for option in (
        click.option("--seconds", type=count, default=1200, help="End a run then, and fail if it is short."),
        click.option("--jobs", type=count, default=6, help="Runs at a time."),
        click.option("--workers", type=click.IntRange(3, MOST_WORKERS), default=4, help="Client processes in a run."),
        click.option("--namespace/--no-namespace", default=True, help="Network faults need a network namespace."),
        click.option("--fault", "kinds", type=click.Choice(list(KINDS)), multiple=True, help="Only these faults."),
        click.option("--topology", "topologies", type=click.Choice(TOPOLOGIES), multiple=True, default=TOPOLOGIES),
        click.option("--seed", default=1, help="Fixes the faults and the jobs, but not the timing of processes."),
    ):
        command = option(command)
    return command


@click.group(invoke_without_command=True, context_settings={"show_default": True})
@click.pass_context
def main(context):
    """Inflict faults on real servers and clients, and check the history. With no command: run."""
    if context.invoked_subcommand is None:
        context.invoke(run)


def _choose(topologies, wanted, namespace):
    """The kinds of fault for each topology that has any."""
    chosen = {each: tuple(kind for kind in possible(each, namespace) if kind in wanted(each)) for each in topologies}
    if not any(chosen.values()):
        raise click.UsageError("none of those faults can happen on those topologies, or without a namespace")
    return {topology: kinds for topology, kinds in chosen.items() if kinds}


def _outcomes(plans, jobs):
    if not plans:
        raise click.UsageError("of the peers, only pottery has a Redlock")
    try:
        return run_all(plans, jobs)
    except (NoNetwork, ServerError) as error:
        raise click.ClickException(str(error)) from None


def _judge(outcomes):
    reports.problems(outcomes)
    sys.exit(any(each.violations or not each.complete for each in outcomes))


@main.command()
@shared_options
@click.option("--library", type=click.Choice(LIBRARIES), default="redlatch")
@click.option("--acquisitions", type=click.IntRange(min=0), default=0, help="At least this many, over all topologies.")
@click.option("--faults", type=click.IntRange(min=0), default=52, help="At least this many, over all topologies.")
def run(seed, topologies, kinds, namespace, workers, jobs, seconds, library, acquisitions, faults):
    """Mixed faults on one library. Fails if the checker finds a violation."""
    chosen = _choose(topologies, lambda _: kinds or KINDS, namespace)
    chosen = {topology: kinds for topology, kinds in chosen.items() if supports(library, topology)}
    plans = [
        Plan(
            topology,
            library,
            seed,
            kinds,
            math.ceil(faults / len(chosen)),
            math.ceil(acquisitions / len(chosen)),
            workers,
            seconds,
            namespace,
        )
        for topology, kinds in chosen.items()
    ]
    outcomes = _outcomes(plans, jobs)
    reports.summary(outcomes)
    reports.memory(outcomes)
    _judge(outcomes)


@main.command()
@shared_options
@click.pass_context
def long(context, **options):
    """A run of 1,000,000 acquisitions and 300 faults."""
    context.invoke(run, acquisitions=1_000_000, faults=300, **options)


@main.command()
@shared_options
@click.option("--library", "libraries", type=click.Choice(LIBRARIES), multiple=True, default=LIBRARIES)
@click.option("--rounds", type=click.IntRange(min=1), default=3, help="How often each fault happens.")
def table(seed, topologies, kinds, namespace, workers, jobs, seconds, libraries, rounds):
    """Faults by library, on one schedule. Fails only for a violation by redlatch."""
    plans = [
        Plan(topology, library, seed, some, rounds * len(some), 0, workers, seconds, namespace, comparing=True)
        for topology, some in _choose(topologies, lambda each: kinds or COMPARED.get(each, ()), namespace).items()
        for library in libraries
        if supports(library, topology)
    ]
    outcomes = _outcomes(plans, jobs)
    reports.comparison(outcomes)
    reports.summary(outcomes)
    _judge([each for each in outcomes if each.plan.library == "redlatch"])


@main.command("model")
def check_model():
    """Check the model of the era protocol with spin, and that it fails with any one rule removed."""
    try:
        verdicts = [(variant, model.verify(variant)) for variant in model.VARIANTS]
    except model.Inconclusive as error:
        raise click.ClickException(str(error)) from None
    rows = [[each.world, each.without or "nothing", found.broken or "none", found.states] for each, found in verdicts]
    reports.show(["faults", "rule removed", "violation", "states"], rows)
    sys.exit(any(found.broken != variant.breaks for variant, found in verdicts))


if __name__ == "__main__":
    main(prog_name="python -m chaos")
