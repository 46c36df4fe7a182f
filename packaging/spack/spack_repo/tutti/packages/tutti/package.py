# Tutti's recipe for Spack 1.0 and later. docs/install.md shows how to use it.
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.build_systems.cuda import CudaPackage

from spack.package import *


class Tutti(AutotoolsPackage, CudaPackage):
    """Faster collectives for unmodified MPI programs, on host and GPU buffers."""

    # Spack builds the checkout or the unpacked tarball that `spack dev-build` is run in.
    manual_download = True
    build_directory = "build-spack"

    license("BSD-3-Clause")

    version("develop")

    variant("ucx", default=True, description="Run collectives between nodes, through UCX")

    depends_on("c", type="build")
    depends_on("cxx", type="build", when="+cuda")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")
    depends_on("m4", type="build")
    depends_on("perl", type="build")
    depends_on("pkgconfig", type="build")

    depends_on("mpi@3:")
    depends_on("elfutils")
    depends_on("hwloc@2.1:")
    depends_on("jemalloc@5.3:")
    depends_on("ucx@1.13:", when="+ucx")
    depends_on("cuda@12:", when="+cuda")

    requires("platform=linux")
    conflicts("^openmpi@:4.0", msg="Tutti needs Open MPI 4.1 or later")

    def configure_args(self):
        spec = self.spec
        args = [f"MPICC={spec['mpi'].mpicc}", "--without-criterion"]

        for name in ("ucx", "cuda"):
            folder = spec[name].prefix if spec.satisfies(f"+{name}") else "no"
            args.append(f"--with-{name}={folder}")
        if spec.satisfies("+cuda") and not spec.satisfies("cuda_arch=none"):
            by_number = sorted(spec.variants["cuda_arch"].value, key=lambda a: int(a.rstrip("af")))
            args.append("--with-cuda-arch=" + ",".join(by_number))
        return args
