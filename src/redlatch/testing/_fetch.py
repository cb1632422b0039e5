"""A script: install the conda-forge package SPEC into PREFIX."""

import asyncio
import os
import sys


async def fetch(spec: str, prefix: str) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    # Skip finalisation, during which rattler's threads can crash the interpreter.
    try:
        asyncio.run(fetch(*sys.argv[1:]))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
