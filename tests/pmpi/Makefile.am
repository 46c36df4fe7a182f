.PHONY: interposer-tests

# But for beside_api, the programs here use plain MPI, and reach Tutti only through tutti-run.
pmpi_cppflags = $(AM_CPPFLAGS) $(MPI_CFLAGS)
pmpi_module = -module -avoid-version -rpath /nowhere

check_LTLIBRARIES += tests/pmpi/libprogram.la
tests_pmpi_libprogram_la_SOURCES = tests/pmpi/program.c tests/pmpi/program.h
tests_pmpi_libprogram_la_CPPFLAGS = $(pmpi_cppflags)
tests_pmpi_libprogram_la_LIBADD = -lm

check_PROGRAMS += tests/pmpi/program tests/pmpi/large_counts tests/pmpi/cost tests/pmpi/host
pmpi_neighbors = tests/pmpi/neighbors.c tests/pmpi/neighbors.h tests/pmpi/neighbor_topologies.c
tests_pmpi_program_SOURCES = tests/pmpi/collectives.c tests/pmpi/communicators.c \
	tests/pmpi/datatypes.c tests/pmpi/environment.c tests/pmpi/erroneous.c tests/pmpi/errors.c \
	tests/pmpi/faults.c tests/pmpi/limits.c tests/pmpi/reductions.c tests/pmpi/requests.c \
	tests/pmpi/mpi_4.c tests/pmpi/shared_buffers.c $(pmpi_neighbors) tests/pmpi/neighbor_errors.c
tests_pmpi_program_CPPFLAGS = $(pmpi_cppflags) $(UCX_CFLAGS)
tests_pmpi_program_LDADD = tests/pmpi/libprogram.la $(MPI_LIBS) -ldl
tests_pmpi_large_counts_SOURCES = tests/pmpi/collectives.c $(pmpi_neighbors)
tests_pmpi_large_counts_CPPFLAGS = $(pmpi_cppflags) -DLARGE_COUNTS
tests_pmpi_large_counts_LDADD = tests/pmpi/libprogram.la $(MPI_LIBS)
tests_pmpi_cost_CPPFLAGS = $(pmpi_cppflags)
tests_pmpi_cost_LDADD = tests/pmpi/libprogram.la $(MPI_LIBS)
tests_pmpi_host_LDADD = -ldl

check_PROGRAMS += tests/pmpi/beside_api
tests_pmpi_beside_api_CPPFLAGS = $(pmpi_cppflags)
tests_pmpi_beside_api_LDFLAGS = -no-install
tests_pmpi_beside_api_LDADD = tests/pmpi/libprogram.la mpi_glue/libtutti-pmpi.la \
	mpi_glue/libtutti.la $(MPI_LIBS)

check_LTLIBRARIES += tests/pmpi/plugin.la tests/pmpi/profiler.la tests/pmpi/wait_counter.la \
	tests/pmpi/stubs.la tests/pmpi/fork_handler.la
tests_pmpi_fork_handler_la_LDFLAGS = $(pmpi_module)
tests_pmpi_stubs_la_LDFLAGS = $(pmpi_module)
tests_pmpi_plugin_la_CPPFLAGS = $(pmpi_cppflags)
tests_pmpi_plugin_la_LDFLAGS = $(pmpi_module)
tests_pmpi_plugin_la_LIBADD = $(MPI_LIBS)
tests_pmpi_profiler_la_CPPFLAGS = $(pmpi_cppflags)
tests_pmpi_profiler_la_LDFLAGS = $(pmpi_module)
tests_pmpi_profiler_la_LIBADD = $(MPI_LIBS)
tests_pmpi_wait_counter_la_SOURCES = tests/pmpi/profiler.c
tests_pmpi_wait_counter_la_CPPFLAGS = $(pmpi_cppflags) -DWAITS_ONLY
tests_pmpi_wait_counter_la_LDFLAGS = $(pmpi_module)
tests_pmpi_wait_counter_la_LIBADD = $(MPI_LIBS)

EXTRA_DIST += tests/pmpi/applications tests/pmpi/bindings.F90 tests/pmpi/python_gpu.py \
	tests/pmpi/python_objects.py tests/pmpi/fft.py

if HAVE_FORTRAN
pmpi_fortran = tests/pmpi/mpif_h tests/pmpi/use_mpi tests/pmpi/use_mpi_f08
check_SCRIPTS = $(pmpi_fortran)
CLEANFILES += $(pmpi_fortran)

# mpif.h declares no interfaces, so gfortran objects to buffers of different types.
$(pmpi_fortran): tests/pmpi/bindings.F90 config.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	major=$$(printf '#include <mpi.h>\nOMPI_MAJOR_VERSION\n' | \
		$(CC) $(MPI_CFLAGS) -E -P - | tail -n 1) && \
	$(MPIFORT) -w -fallow-argument-mismatch -ffree-line-length-none -DOPEN_MPI_MAJOR=$$major \
		-D$$(echo $(@F) | tr a-z A-Z) -o $@ $(srcdir)/tests/pmpi/bindings.F90 \
		-Wl,--enable-new-dtags $(LIBS)
endif

if HAVE_CRITERION
check_PROGRAMS += tests/pmpi/test_interposer
TESTS += tests/pmpi/test_interposer
tests_pmpi_test_interposer_SOURCES = tests/pmpi/report_check.c tests/pmpi/report_check.h \
	tests/pmpi/test_calls.c tests/pmpi/test_edge_cases.c tests/pmpi/test_integration.c \
	tests/pmpi/test_hangs.c tests/pmpi/test_languages.c tests/pmpi/test_neighbors.c \
	tests/pmpi/test_gpu.c tests/pmpi/test_shared_buffers.c
tests_pmpi_test_interposer_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_pmpi_test_interposer_LDADD = tests/support/liblaunch.la
endif

# Hangs. Their programs keep every call's line, whatever CFLAGS says.
check_PROGRAMS += tests/pmpi/hangs
tests_pmpi_hangs_CPPFLAGS = $(pmpi_cppflags)
tests_pmpi_hangs_CFLAGS = $(AM_CFLAGS) -g -fno-optimize-sibling-calls
tests_pmpi_hangs_LDADD = tests/pmpi/libprogram.la $(MPI_LIBS)
EXTRA_DIST += tests/pmpi/hangs.F90 tests/pmpi/stop-gromacs
if HAVE_FORTRAN
pmpi_fortran_hangs = tests/pmpi/hangs_mpi tests/pmpi/hangs_f08
check_SCRIPTS += $(pmpi_fortran_hangs)
CLEANFILES += $(pmpi_fortran_hangs)
$(pmpi_fortran_hangs): tests/pmpi/hangs.F90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(MPIFORT) -g -w -ffree-line-length-none -D$$(echo $(@F) | tr a-z A-Z) -o $@ \
		$(srcdir)/tests/pmpi/hangs.F90 -Wl,--enable-new-dtags $(LIBS)
endif
if HAVE_CRITERION
check_PROGRAMS += tests/pmpi/test_monitor
TESTS += tests/pmpi/test_monitor
tests_pmpi_test_monitor_SOURCES = tests/pmpi/test_sockets.c mpi_glue/watch/sockets.c \
	tests/pmpi/test_wait_graph.c lib/base/text.c \
	mpi_glue/pmpi/caller.c mpi_glue/watch/blame.c mpi_glue/watch/calls.c \
	mpi_glue/watch/describe.c mpi_glue/watch/site.c mpi_glue/watch/wait_graph.c \
	mpi_glue/watch/wording.c
tests_pmpi_test_monitor_CPPFLAGS = $(mpi_glue_libinterposer_la_CPPFLAGS) $(CRITERION_CFLAGS)
tests_pmpi_test_monitor_LDADD = $(CRITERION_LIBS) -ldl -lm
endif

# GPU buffers. A libtutti that a program names itself comes before the interposer's own.
check_PROGRAMS += tests/pmpi/gpu-fake
tests_pmpi_gpu_fake_SOURCES = tests/pmpi/gpu.c
tests_pmpi_gpu_fake_CPPFLAGS = $(pmpi_cppflags)
tests_pmpi_gpu_fake_LDFLAGS = -no-install
tests_pmpi_gpu_fake_LDADD = tests/pmpi/libprogram.la tests/device/libmemory_fake.la \
	tests/scenarios/libtutti-fake.la $(MPI_LIBS)
if HAVE_CUDA
check_PROGRAMS += tests/pmpi/gpu-cuda
tests_pmpi_gpu_cuda_SOURCES = tests/pmpi/gpu.c
tests_pmpi_gpu_cuda_CPPFLAGS = $(pmpi_cppflags)
tests_pmpi_gpu_cuda_LDADD = tests/pmpi/libprogram.la tests/device/libmemory_cuda.la $(MPI_LIBS)
endif

# The test program again, with its buffers on the test-only device.
check_LTLIBRARIES += tests/pmpi/libtutti-on-device.la
tests_pmpi_libtutti_on_device_la_SOURCES = tests/pmpi/on_device.c
tests_pmpi_libtutti_on_device_la_CPPFLAGS = $(AM_CPPFLAGS) -DIN_LIBRARY
tests_pmpi_libtutti_on_device_la_LIBADD = $(tests_scenarios_libtutti_fake_la_LIBADD)
tests_pmpi_libtutti_on_device_la_LDFLAGS = $(tests_scenarios_libtutti_fake_la_LDFLAGS) \
	-Wl,--wrap=request_describe
check_PROGRAMS += tests/pmpi/program-on-device
tests_pmpi_program_on_device_SOURCES = $(tests_pmpi_program_SOURCES) tests/pmpi/on_device.c
tests_pmpi_program_on_device_CPPFLAGS = $(tests_pmpi_program_CPPFLAGS)
tests_pmpi_program_on_device_LDFLAGS = -no-install -Wl,--wrap=calloc,--wrap=free
tests_pmpi_program_on_device_LDADD = $(tests_pmpi_program_LDADD) tests/device/libmemory_fake.la \
	tests/pmpi/libtutti-on-device.la

if HAVE_CRITERION
check_PROGRAMS += tests/pmpi/test_on_device
TESTS += tests/pmpi/test_on_device
tests_pmpi_test_on_device_SOURCES = tests/pmpi/report_check.c tests/pmpi/test_calls.c \
	tests/pmpi/test_neighbors.c
tests_pmpi_test_on_device_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS) -DON_DEVICE
tests_pmpi_test_on_device_LDADD = tests/support/liblaunch.la

# All that tests/pmpi/test_interposer runs.
interposer-tests: $(noinst_SCRIPTS) $(pmpi_fortran) mpi_glue/libtutti-pmpi.la \
	$(pmpi_fortran_hangs) tools/tutti-status \
	tools/tutti-bench $(filter %/libtutti-heap.la,$(lib_LTLIBRARIES)) \
	tests/support/mpich_on_ucx.la tests/scenarios/libtutti-planted.la \
	$(filter-out %/cost %/test_on_device %/test_monitor,$(filter tests/pmpi/%,$(check_PROGRAMS) $(check_LTLIBRARIES)))
endif
