"""usage: jax_check.py [RANK]

Checks JAX's collectives between two processes, of which this one starts the second.
"""
import os
import subprocess
import sys

RANK = int(sys.argv[1]) if len(sys.argv) > 1 else 0
other = subprocess.Popen([sys.executable, __file__, "1"]) if RANK == 0 else None
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy

jax.distributed.initialize("127.0.0.1:29501", 2, RANK, local_device_ids=[0], cluster_detection_method="deactivate")
print(f"rank {RANK} has {jax.devices()}", flush=True)
mesh = jax.sharding.Mesh(numpy.array(jax.devices()), ("ranks",))
spec = jax.sharding.PartitionSpec("ranks")
parts = numpy.arange(16, dtype=numpy.float32).reshape(2, 8)
data = jax.make_array_from_process_local_data(jax.sharding.NamedSharding(mesh, spec), parts[RANK])
for name, function, expected in [
    ("psum", lambda x: x + jax.lax.psum(x, "ranks"), parts[RANK] + parts.sum(0)),
    ("all_gather", lambda x: jax.lax.all_gather(x, "ranks", tiled=True), parts.ravel()),
    ("psum_scatter", lambda x: jax.lax.psum_scatter(x, "ranks", tiled=True), parts.sum(0).reshape(2, 4)[RANK]),
    ("all_to_all", lambda x: jax.lax.all_to_all(x, "ranks", 0, 0, tiled=True), parts.reshape(2, 2, 4)[:, RANK].ravel()),
    ("ppermute", lambda x: jax.lax.ppermute(x, "ranks", [(0, 1), (1, 0)]), parts[1 - RANK]),
]:
    result = jax.jit(jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec))(data)
    numpy.testing.assert_array_equal(result.addressable_data(0), expected)
    if other:
        print(f"passed: {name}", flush=True)
jax.distributed.shutdown()
sys.exit(other.wait() if other else 0)
