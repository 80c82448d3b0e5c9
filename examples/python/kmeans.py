"""Clusters points that are spread over processes: python kmeans.py"""

import multiprocessing
import os

import numpy as np

import shmcoll


def work(job: str, rank: int, size: int) -> None:
    random = np.random.default_rng(rank)
    points = random.normal(random.choice([-5, 0, 5], 100_000), 0.5)
    centres = np.array([-1.0, 0.0, 1.0])
    with shmcoll.join(job, rank, size) as comm:
        for _ in range(10):
            nearest = abs(points[:, None] - centres).argmin(axis=1)
            totals = np.array([np.bincount(nearest, points, 3), np.bincount(nearest, None, 3)])
            comm.allreduce(totals)
            centres = totals[0] / totals[1]
    if rank == 0:
        print(size, "ranks found the centres", *(centres.round(1) + 0))


if __name__ == "__main__":
    workers = [multiprocessing.Process(target=work, args=(f"kmeans {os.getpid()}", rank, 4)) for rank in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
