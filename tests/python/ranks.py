"""Runs a function as several forked ranks."""

import multiprocessing
import signal
import uuid


def run_ranks(size, play, killed=()):
    """Calls play(name, rank, size) in each. All must succeed, but for those that are to be killed."""
    name = str(uuid.uuid4())
    ranks = [multiprocessing.get_context("fork").Process(target=play, args=(name, rank, size)) for rank in range(size)]
    for process in ranks:
        process.start()
    try:
        for process in ranks:
            process.join(150)
        assert [process.exitcode for process in ranks] == [-signal.SIGKILL * (rank in killed) for rank in range(size)]
    finally:
        for process in ranks:
            process.kill()
