# Forward and backward 3-D transforms with mpi4py-fft, whose transposes are large alltoalls.
# usage: fft.py POINTS ROUNDS
import sys

import numpy
from mpi4py import MPI
from mpi4py_fft import PFFT, newDistArray

points, rounds = int(sys.argv[1]), int(sys.argv[2])
comm = MPI.COMM_WORLD
fft = PFFT(comm, (points,) * 3, dtype=complex, grid=(-1,), planner_effort="FFTW_ESTIMATE")
field = newDistArray(fft, False)
field[:] = numpy.random.default_rng(comm.rank).random(field.shape)
result = fft.backward(fft.forward(field))

comm.Barrier()
start = MPI.Wtime()
for _ in range(rounds):
    spectrum = fft.forward(result)
    result = fft.backward(spectrum)
seconds = comm.allreduce(MPI.Wtime() - start, MPI.MAX)

assert numpy.allclose(result, field)
energy = comm.allreduce(float(numpy.sum(abs(fft.forward(field)) ** 2)))
if comm.rank == 0:
    print(f"energy {energy:.15g}\nseconds {seconds:.3f}")
