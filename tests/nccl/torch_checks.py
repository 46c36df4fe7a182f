"""usage: torch_checks.py [--eager] CHECK...

Checks PyTorch's `nccl` back end on four ranks, under torchrun or mpirun. STORE_FILE names a file
that does not exist yet, through which the ranks meet. Rank 0 prints a line for each check.
With --eager, PyTorch makes its communicator at once, and splits it for subgroups. If GPU_LOCK
names a file, the job locks it before its first call.
"""
import copy
import datetime
import faulthandler
import fcntl
import os
import sys
import time

import torch
import torch.distributed as dist

RANK = int(os.environ.get("RANK") or os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])
SIZE = 4
GPU = torch.device("cuda", RANK % torch.cuda.device_count())


def say(text):
    if RANK == 0:
        print(text, flush=True)


def expect_equal(actual, expected):
    torch.testing.assert_close(actual, expected.to(actual.dtype), rtol=0, atol=0)


def numbers(rank, count):
    """Small whole numbers, whose sums are exact in every type."""
    return ((torch.arange(count, device=GPU) * 3 + rank) % 4).float()


def noise(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed)).to(GPU)


def train(model, share):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    inputs, targets = share(noise(1, 64, 64)), share(noise(2, 64, 10))
    losses = []
    for _ in range(6):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def compare_with_one_process(wrap):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(64, 512), torch.nn.Tanh(), torch.nn.Linear(512, 515), torch.nn.Tanh()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(515, 10)).to(GPU)
    alone = train(copy.deepcopy(model), lambda batch: batch)
    losses = train(wrap(model), lambda batch: batch.chunk(SIZE)[RANK])
    dist.all_reduce(losses, dist.ReduceOp.AVG)
    assert alone[-1] < 0.95 * alone[0], f"the model does not learn: {alone}"
    torch.testing.assert_close(losses, alone, rtol=1e-5, atol=0)
    return f"loss {alone[0]:.4f} to {alone[-1]:.4f}, off by {(losses / alone - 1).abs().max():.1e}"


def shard(model, mesh=None):
    from torch.distributed.fsdp import fully_shard

    for layer in list(model)[::2]:
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def check_ddp():
    return compare_with_one_process(
        lambda model: torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.25))


def check_fsdp2():
    return compare_with_one_process(shard)


def check_mesh():
    from torch.distributed.device_mesh import init_device_mesh

    mesh = init_device_mesh("cuda", (2, 2), mesh_dim_names=("replicate", "shard"))
    for name, other in ("replicate", RANK ^ 2), ("shard", RANK ^ 1):
        data = numbers(RANK, 1000)
        dist.all_reduce(data, group=mesh.get_group(name))
        expect_equal(data, numbers(RANK, 1000) + numbers(other, 1000))
    three = dist.new_group([0, 1, 3])
    if RANK != 2:
        data = numbers(RANK, 10)
        dist.broadcast(data, 3, group=three)
        expect_equal(data, numbers(3, 10))
    return compare_with_one_process(lambda model: shard(model, mesh))


def check_collectives():
    count = 1003
    parts = [numbers(rank, count) for rank in range(SIZE)]
    total, ops = sum(parts), dist.ReduceOp
    scales = torch.tensor([[1.0], [2.0], [3.0], [4.0]], device=GPU)
    scaled = (torch.stack(parts) * scales).sum(0)
    cases = [(kind, ops.SUM, total) for kind in
             (torch.int8, torch.int64, torch.half, torch.bfloat16, torch.double, torch.float8_e4m3fn)]
    cases += [(torch.float, ops.AVG, total / SIZE), (torch.float, ops.MAX, torch.stack(parts).amax(0)),
              (torch.float, dist._make_nccl_premul_sum(RANK + 1.0), scaled),
              (torch.float, dist._make_nccl_premul_sum(scales[RANK]), scaled)]
    for kind, op, expected in cases:
        data = parts[RANK].clone().to(kind)
        dist.all_reduce(data, op)
        expect_equal(data.float(), expected)

    data = parts[RANK].clone()
    dist.reduce(data, 2)
    expect_equal(data, total if RANK == 2 else parts[RANK])
    gathered = [torch.empty_like(data) for _ in parts]
    dist.all_gather(gathered, parts[RANK])
    expect_equal(torch.cat(gathered), torch.cat(parts))
    dist.gather(parts[RANK] + 1, gathered if RANK == 1 else None, 1)
    expect_equal(torch.cat(gathered), torch.cat(parts) + (RANK == 1))
    dist.scatter(data, parts if RANK == 3 else None, 3)
    expect_equal(data, parts[RANK])
    uneven = [torch.empty(rank + 1, device=GPU) for rank in range(SIZE)]
    dist.all_gather(uneven, numbers(RANK, RANK + 1))
    expect_equal(torch.cat(uneven), torch.cat([numbers(rank, rank + 1) for rank in range(SIZE)]))
    objects = [None] * SIZE
    dist.all_gather_object(objects, {"rank": RANK})
    assert objects == [{"rank": rank} for rank in range(SIZE)], objects


def check_pipeline():
    for batch in range(4):
        data = numbers(batch, 70000)
        if RANK > 0:
            dist.recv(data.zero_(), RANK - 1)
        expect_equal(data, numbers(batch, 70000) + RANK)
        if RANK < SIZE - 1:
            dist.send(data + 1, RANK + 1)
    for count in 5, 300000:
        received = torch.empty(count, device=GPU)
        for work in dist.batch_isend_irecv([dist.P2POp(dist.irecv, received, (RANK - 1) % SIZE),
                                            dist.P2POp(dist.isend, numbers(RANK, count), (RANK + 1) % SIZE)]):
            work.wait()
        expect_equal(received, numbers((RANK - 1) % SIZE, count))


def check_alltoall():
    for count_of in lambda source, to: 20000, lambda source, to: 7001 * ((source + 2 * to) % 3):
        sent = [count_of(RANK, to) for to in range(SIZE)]
        due = [count_of(source, RANK) for source in range(SIZE)]
        splits = ([], []) if len(set(sent)) == 1 else (due, sent)
        data = torch.cat([numbers(RANK, count) + 10 * to for to, count in enumerate(sent)])
        output = torch.empty(sum(due), device=GPU)
        dist.all_to_all_single(output, data, *splits)
        expect_equal(output, torch.cat([numbers(source, count) + 10 * RANK for source, count in enumerate(due)]))

        # Rank 0 is late, so the others free their outputs while the call is in flight.
        dist.barrier()
        time.sleep(0.5 * (RANK == 0))
        work = dist.all_to_all_single(output, data, *splits, async_op=True)
        assert RANK == 0 or due[0] == 0 or not work.is_completed(), "the call is not in flight"
        del output
        others = [torch.full((sum(due),), -1.0, device=GPU) for _ in range(4)]
        work.wait()
        torch.cuda.synchronize()
        assert all(bool((other == -1).all()) for other in others), "a new tensor was overwritten"


def check_graph():
    data, output = torch.zeros(50000, device=GPU), torch.zeros(SIZE * 50000, device=GPU)
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def step():
        doubled = data * 2
        dist.all_reduce(doubled)
        dist.all_gather_into_tensor(output, doubled + RANK, async_op=True).wait()

    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        step()
    for replay in range(3):
        data.copy_(numbers(RANK, 50000) * replay)
        graph.replay()
        total = sum(numbers(rank, 50000) for rank in range(SIZE)) * 2 * replay
        expect_equal(output, torch.cat([total + rank for rank in range(SIZE)]))
        dist.barrier()


def check_bits():
    for kind in torch.float, torch.bfloat16:
        inputs = [(noise(rank, 1000) * 10 ** noise(9 + rank, 1000)).to(kind) for rank in range(SIZE)]
        alone = inputs[RANK].clone()
        dist.all_reduce(alone)
        larger = torch.ones(3000000, device=GPU, dtype=kind)
        larger[1234567:1235567] = inputs[RANK]
        dist.all_reduce(larger)
        expect_equal(larger[1234567:1235567], alone)
        part = torch.empty(1000 // SIZE, device=GPU, dtype=kind)
        dist.reduce_scatter_tensor(part, inputs[RANK])
        expect_equal(part, alone.chunk(SIZE)[RANK])
        assert not torch.equal(sum(inputs), sum(reversed(inputs))), "the order does not matter here"


def check_pool():
    """It needs --eager. PyTorch uses ncclMemAlloc only on GPUs with multicast, so the pool is plain."""
    backend = dist.group.WORLD._get_backend(GPU)
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        data = torch.full((1 << 20,), float(RANK), device=GPU)
    backend.register_mem_pool(pool)
    dist.all_reduce(data)
    expect_equal(data, torch.full_like(data, 6))
    backend.deregister_mem_pool(pool)


def check_shrink():
    """It needs --eager."""
    group = dist.new_group(list(range(SIZE)))
    dist.barrier(group)
    if RANK != 1:
        data = numbers(RANK, 10)
        dist.all_reduce(data, group=dist.shrink_group([1], group))
        expect_equal(data, numbers(0, 10) + numbers(2, 10) + numbers(3, 10))


def check_exit():
    """Many scripts end without destroy_process_group, and PyTorch then aborts."""
    dist.all_reduce(numbers(RANK, 10))
    torch.cuda.synchronize()
    time.sleep(0.5 * RANK)
    sys.exit(0)


def check_absent():
    """PyTorch's own timeout ends the job."""
    data = torch.ones(4, device=GPU)
    dist.distributed_c10d._set_pg_timeout(datetime.timedelta(seconds=3))
    if RANK != 2:
        dist.all_reduce(data)
    time.sleep(60)
    raise AssertionError("the job has not ended")


def time_allreduce(data, in_a_row):
    """Returns the microseconds for each call until the last has ended, and until it has been queued."""
    times = []
    for _ in range(9 if in_a_row > 1 else 41):
        dist.barrier()
        dist.all_reduce(data)
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(in_a_row):
            dist.all_reduce(data)
        queued = time.perf_counter()
        torch.cuda.synchronize()
        times.append([time.perf_counter() - start, queued - start])
    slowest = torch.tensor(times, device=GPU) / in_a_row * 1e6
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return slowest.median(0).values.tolist()


def check_speed():
    """An empty call shows what PyTorch itself takes."""
    for size in 0, 16, 4 << 10, 64 << 10, 1 << 20, 16 << 20:
        data = numbers(RANK, size // 4)
        dist.all_reduce(data)
        expect_equal(data, sum(numbers(rank, size // 4) for rank in range(SIZE)))
        (each, queued), (alone, _) = time_allreduce(data.zero_(), 50), time_allreduce(data, 1)
        say(f"figure: {size} B: {each:.1f} us each of 50 in a row, {queued:.1f} to queue each, "
            f"{alone:.1f} for one and a synchronize")


def main(arguments):
    eager = arguments[0] == "--eager"
    faulthandler.enable()
    torch.cuda.set_device(GPU)
    if {"ddp", "fsdp2", "mesh"} & set(arguments):
        train(torch.nn.Linear(64, 10).to(GPU), lambda batch: batch)  # the first step takes seconds to import
    if RANK == 0 and "GPU_LOCK" in os.environ:
        fcntl.flock(os.open(os.environ["GPU_LOCK"], os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX)
    dist.init_process_group("nccl", "file://" + os.environ["STORE_FILE"], rank=RANK, world_size=SIZE,
                            device_id=GPU if eager else None)
    dist.barrier(device_ids=[GPU.index])
    for name in arguments[eager:]:
        start = time.monotonic()
        faulthandler.dump_traceback_later(15)
        remark = globals()["check_" + name]()
        dist.barrier(device_ids=[GPU.index])
        say(f"passed: {name} in {time.monotonic() - start:.1f} s" + (f": {remark}" if remark else ""))
    dist.destroy_process_group()


main(sys.argv[1:])
