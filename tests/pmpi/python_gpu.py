"""Collectives on CuPy arrays through mpi4py. The MPI underneath needs no CUDA support."""

import sys

SKIPPED = 77

try:
    import cupy as cp

    DEVICES: int = cp.cuda.runtime.getDeviceCount()
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:
    print(f"it needs CuPy, mpi4py and a GPU: {error}", file=sys.stderr)
    sys.exit(SKIPPED)


def check(name: str, result: cp.ndarray, expected: cp.ndarray) -> None:
    if not cp.array_equal(result, expected):
        print(f"{name} of {result.size} items is wrong on rank {MPI.COMM_WORLD.rank}", flush=True)
        MPI.COMM_WORLD.Abort(3)


def run_each(comm: MPI.Intracomm, count: int) -> None:
    rank, size = comm.rank, comm.size
    base = (cp.arange(count) % 1000).astype(cp.float32)
    total = size * base + sum(range(size))
    mine, result = base + rank, cp.zeros_like(base)

    comm.Allreduce(mine, result)
    check("allreduce", result, total)

    result = mine.copy()
    comm.Iallreduce(MPI.IN_PLACE, result).Wait()
    check("iallreduce", result, total)

    result = mine.copy()
    comm.Bcast(result, root=size - 1)
    check("bcast", result, base + (size - 1))

    blocks = cp.stack([base + (100 * rank + peer) for peer in range(size)])
    received = cp.zeros_like(blocks)
    comm.Alltoall(blocks, received)
    check("alltoall", received, cp.stack([base + (100 * peer + rank) for peer in range(size)]))

    comm.Allgather(mine, received)
    check("allgather", received, cp.stack([base + peer for peer in range(size)]))

    comm.Reduce_scatter_block(blocks, result)
    check("reduce_scatter_block", result, size * (base + rank) + 100 * sum(range(size)))

    every_other = MPI.FLOAT.Create_vector(count // 2, 1, 2).Commit()
    result, expected = mine.copy(), mine.copy()
    expected[::2] = base[::2]
    comm.Bcast([result, 1, every_other], root=0)
    every_other.Free()
    check("strided bcast", result, expected)


def main() -> None:
    comm = MPI.COMM_WORLD
    cp.cuda.Device(comm.rank % DEVICES).use()
    for count in (4, 1 << 14, 1 << 21):
        run_each(comm, count)
    if comm.rank == 0:
        print("all results are right")


main()
