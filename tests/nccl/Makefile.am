# A libtutti that a program names itself comes before libnccl's own.
nccl_on_fake = tests/device/libmemory_fake.la tests/scenarios/libtutti-fake.la nccl/libnccl.la
nccl_on_cuda = tests/device/libmemory_cuda.la mpi_glue/libtutti.la nccl/libnccl.la

check_LTLIBRARIES += tests/nccl/libranks.la
tests_nccl_libranks_la_SOURCES = tests/nccl/calls.c tests/nccl/creations.c tests/nccl/failures.c \
	tests/nccl/ranks.c tests/nccl/ranks.h

check_PROGRAMS += tests/nccl/ranks-fake tests/nccl/with-mpi-fake
tests_nccl_ranks_fake_SOURCES =
tests_nccl_ranks_fake_LDFLAGS = -no-install
tests_nccl_ranks_fake_LDADD = tests/nccl/libranks.la $(nccl_on_fake)
tests_nccl_with_mpi_fake_SOURCES = tests/nccl/with_mpi.c
tests_nccl_with_mpi_fake_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tests_nccl_with_mpi_fake_LDFLAGS = -no-install
tests_nccl_with_mpi_fake_LDADD = $(nccl_on_fake) $(MPI_LIBS)

if HAVE_CUDA
check_PROGRAMS += tests/nccl/ranks-cuda tests/nccl/with-mpi-cuda
tests_nccl_ranks_cuda_SOURCES =
tests_nccl_ranks_cuda_LDFLAGS = -no-install
tests_nccl_ranks_cuda_LDADD = tests/nccl/libranks.la $(nccl_on_cuda)
tests_nccl_with_mpi_cuda_SOURCES = tests/nccl/with_mpi.c
tests_nccl_with_mpi_cuda_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tests_nccl_with_mpi_cuda_LDFLAGS = -no-install
tests_nccl_with_mpi_cuda_LDADD = $(nccl_on_cuda) $(MPI_LIBS)
endif

EXTRA_DIST += tests/nccl/check-frameworks tests/nccl/cupy_check.py tests/nccl/jax_check.py \
	tests/nccl/on-own-loopback tests/nccl/torch_checks.py

if HAVE_CRITERION
check_PROGRAMS += tests/nccl/test_listener tests/nccl/test_nccl
TESTS += tests/nccl/test_listener tests/nccl/test_nccl
tests_nccl_test_listener_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_nccl_test_listener_LDFLAGS = -no-install
tests_nccl_test_listener_LDADD = tests/hardening/libfaulty.la $(CRITERION_LIBS)
tests_nccl_test_nccl_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_nccl_test_nccl_LDADD = tests/support/liblaunch.la
endif
