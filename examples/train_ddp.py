"""Trains a small model with PyTorch's DistributedDataParallel. Nothing in it knows of Tutti.

    tutti-run --nccl torchrun --nproc-per-node 4 train_ddp.py

The ranks may outnumber the GPUs.
"""
import os

import torch
import torch.distributed as dist

gpu = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
torch.cuda.set_device(gpu)
dist.init_process_group("nccl")

torch.manual_seed(dist.get_rank())
inputs = torch.randn(256, 32, device=gpu)
targets = inputs.sum(1, keepdim=True).tanh()
layers = torch.nn.Sequential(torch.nn.Linear(32, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1))
model = torch.nn.parallel.DistributedDataParallel(layers.to(gpu))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for step in range(51):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        mean = loss.detach()
        dist.all_reduce(mean, dist.ReduceOp.AVG)
        if dist.get_rank() == 0:
            print(f"step {step}: loss {mean.item():.6f}")

dist.destroy_process_group()
