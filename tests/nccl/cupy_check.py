"""Checks CuPy's NCCL module under mpirun. The ID travels through the file that STORE_FILE names."""
import os
import pathlib
import pickle
import time

import cupy
import numpy
from cupy.cuda import nccl

RANK = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])
SIZE, COUNT, FLOAT = 4, 100000, nccl.NCCL_FLOAT32


def numbers(rank):
    return numpy.arange(COUNT, dtype=numpy.float32) % 7 + rank


def expect(array, expected):
    numpy.testing.assert_array_equal(array.get(), expected)


store = pathlib.Path(os.environ["STORE_FILE"])
if RANK == 0:
    store.with_suffix(".new").write_bytes(pickle.dumps(nccl.get_unique_id()))
    store.with_suffix(".new").rename(store)
while not store.exists():
    time.sleep(0.01)
cupy.cuda.Device(RANK % cupy.cuda.runtime.getDeviceCount()).use()
comm = nccl.NcclCommunicator(SIZE, pickle.loads(store.read_bytes()), RANK)
assert (nccl.get_version(), comm.size(), comm.rank_id()) == (22809, SIZE, RANK)

stream = cupy.cuda.Stream.null.ptr
own, output = cupy.asarray(numbers(RANK)), cupy.empty(COUNT, cupy.float32)
everyones = cupy.empty(SIZE * COUNT, cupy.float32)
comm.allReduce(own.data.ptr, output.data.ptr, COUNT, FLOAT, nccl.NCCL_SUM, stream)
expect(output, sum(map(numbers, range(SIZE))))
comm.broadcast(own.data.ptr, output.data.ptr, COUNT, FLOAT, 1, stream)
expect(output, numbers(1))
comm.allGather(own.data.ptr, everyones.data.ptr, COUNT, FLOAT, stream)
expect(everyones, numpy.concatenate([numbers(rank) for rank in range(SIZE)]))
comm.reduceScatter(everyones.data.ptr, output.data.ptr, COUNT, FLOAT, nccl.NCCL_SUM, stream)
expect(output, SIZE * numbers(RANK))
nccl.groupStart()
comm.send(own.data.ptr, COUNT, FLOAT, (RANK + 1) % SIZE, stream)
comm.recv(output.data.ptr, COUNT, FLOAT, (RANK - 1) % SIZE, stream)
nccl.groupEnd()
expect(output, numbers((RANK - 1) % SIZE))
comm.check_async_error()
comm.destroy()
if RANK == 0:
    print("passed: cupy", flush=True)
