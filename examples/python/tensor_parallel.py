"""A feed-forward layer split over ranks: torchrun --standalone --nproc-per-node=2 tensor_parallel.py"""

import torch
import torch.distributed as dist

import shmcoll.torch  # noqa: F401 (it registers the backend)

dist.init_process_group("shmcoll")
rank, size = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
tokens, up, down = torch.randn(8, 256), torch.randn(256, 1024) / 16, torch.randn(1024, 256) / 32

# Each rank holds some columns of one matrix and the matching rows of the other.
output = (tokens @ up.tensor_split(size, dim=1)[rank]).relu() @ down.tensor_split(size)[rank]
dist.all_reduce(output)

torch.testing.assert_close(output, (tokens @ up).relu() @ down)
if rank == 0:
    print(size, "ranks agree with one")
dist.destroy_process_group()
