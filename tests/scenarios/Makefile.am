# One set of scenarios, linked with the real library and with one on the test-only device.
# With -no-install the programs are plain executables, which can be copied to a GPU host.
check_LTLIBRARIES += tests/scenarios/libscenarios.la tests/scenarios/libtutti-fake.la
check_PROGRAMS += tests/scenarios/scenarios tests/scenarios/scenarios-fake

scenario_cppflags = $(AM_CPPFLAGS) $(MPI_CFLAGS)

tests_scenarios_libscenarios_la_CPPFLAGS = $(scenario_cppflags)
tests_scenarios_libscenarios_la_LIBADD = $(MPI_LIBS) -lm
tests_scenarios_libscenarios_la_SOURCES = \
	tests/scenarios/main.c tests/scenarios/suites.c tests/scenarios/suites.h \
	tests/scenarios/harness.c tests/scenarios/harness.h \
	tests/scenarios/process.c tests/scenarios/process.h \
	tests/scenarios/buffer.c tests/scenarios/buffer.h \
	tests/scenarios/element.c tests/scenarios/element.h \
	tests/scenarios/oracle.c tests/scenarios/oracle.h \
	tests/scenarios/shape.c tests/scenarios/shape.h \
	tests/scenarios/call.c tests/scenarios/trial.c tests/scenarios/call.h \
	tests/scenarios/collectives.c tests/scenarios/reductions.c tests/scenarios/pairs.c \
	tests/scenarios/bad_input.c tests/scenarios/sequences.c tests/scenarios/communicators.c \
	tests/scenarios/groups.c tests/scenarios/timeouts.c tests/scenarios/aborts.c \
	tests/scenarios/mismatches.c tests/scenarios/losses.c tests/scenarios/setup.c \
	tests/scenarios/nodes.c \
	tests/scenarios/paths.c tests/scenarios/gpu.c tests/scenarios/gpu_layouts.c \
	tests/scenarios/default_stream.c tests/scenarios/spans.c tests/scenarios/huge.c \
	tests/scenarios/beside_mpi.c tests/scenarios/recovery.c \
	tests/scenarios/sums.c tests/scenarios/sums.h tests/scenarios/streams.c \
	tests/scenarios/stream_faults.c tests/scenarios/stream_refusals.c \
	tests/scenarios/stream_stalls.c tests/scenarios/stream_pieces.c \
	tests/scenarios/local_streams.c tests/scenarios/stream_failures.c tests/scenarios/allocator.c \
	tests/scenarios/replays.c tests/scenarios/replays.h tests/scenarios/graphs.c \
	tests/scenarios/graph_calls.c tests/scenarios/graph_lifetimes.c \
	tests/scenarios/graph_failures.c tests/scenarios/registration.c tests/scenarios/gpu_memory.c \
	tests/scenarios/gpu_contexts.c tests/scenarios/gpu_peers.c tests/scenarios/scaled_sums.c

# -rpath makes it a shared library, though it is never installed.
tests_scenarios_libtutti_fake_la_SOURCES =
tests_scenarios_libtutti_fake_la_LIBADD = mpi_glue/libbootstrap.la tests/support/libplanted.la \
	tests/device/libfake.la
tests_scenarios_libtutti_fake_la_LDFLAGS = -rpath /nowhere -avoid-version -Wl,-z,now \
	-Wl,--version-script=$(srcdir)/mpi_glue/libtutti.map

tests_scenarios_scenarios_fake_SOURCES =
tests_scenarios_scenarios_fake_LDFLAGS = -no-install
tests_scenarios_scenarios_fake_LDADD = tests/scenarios/libscenarios.la \
	tests/device/libmemory_fake.la tests/scenarios/libtutti-fake.la

tests_scenarios_scenarios_SOURCES =
tests_scenarios_scenarios_CPPFLAGS = $(scenario_cppflags)
tests_scenarios_scenarios_LDFLAGS = -no-install
tests_scenarios_scenarios_LDADD = tests/scenarios/libscenarios.la mpi_glue/libtutti.la
if HAVE_CUDA
tests_scenarios_scenarios_LDADD += tests/device/libmemory_cuda.la
else
tests_scenarios_scenarios_SOURCES += tests/scenarios/memory_none.c
endif

# The real device, in a library whose faults can be planted.
check_LTLIBRARIES += tests/scenarios/libtutti-planted.la
tests_scenarios_libtutti_planted_la_SOURCES =
tests_scenarios_libtutti_planted_la_LIBADD = mpi_glue/libbootstrap.la tests/support/libplanted.la \
	cuda/libdevice.la
tests_scenarios_libtutti_planted_la_LDFLAGS = $(tests_scenarios_libtutti_fake_la_LDFLAGS)

check_PROGRAMS += tests/scenarios/scenarios-planted
tests_scenarios_scenarios_planted_SOURCES = $(tests_scenarios_scenarios_SOURCES)
tests_scenarios_scenarios_planted_CPPFLAGS = $(scenario_cppflags)
tests_scenarios_scenarios_planted_LDFLAGS = -no-install
tests_scenarios_scenarios_planted_LDADD = tests/scenarios/libscenarios.la \
	tests/scenarios/libtutti-planted.la
if HAVE_CUDA
tests_scenarios_scenarios_planted_LDADD += tests/device/libmemory_cuda.la
endif

# Benchmarks, built but not run by `make check`.
check_PROGRAMS += tests/scenarios/staging-memory
tests_scenarios_staging_memory_SOURCES = tests/scenarios/staging_memory.c
tests_scenarios_staging_memory_CPPFLAGS = $(scenario_cppflags)
tests_scenarios_staging_memory_LDFLAGS = -no-install
tests_scenarios_staging_memory_LDADD = mpi_glue/libtutti.la $(MPI_LIBS)

if HAVE_CUDA
check_PROGRAMS += tests/scenarios/stream-speed
tests_scenarios_stream_speed_SOURCES = tests/scenarios/stream_speed.c
tests_scenarios_stream_speed_CPPFLAGS = $(scenario_cppflags)
tests_scenarios_stream_speed_LDFLAGS = -no-install
tests_scenarios_stream_speed_LDADD = tests/device/libmemory_cuda.la mpi_glue/libtutti.la $(MPI_LIBS)
endif

EXTRA_DIST += tests/check-gpus tests/run-scenarios tests/scenarios/launches tests/scenarios/launch-commands \
	tests/scenarios/tuning.txt

check_PROGRAMS += tests/scenarios/early_finalize
tests_scenarios_early_finalize_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tests_scenarios_early_finalize_LDFLAGS = -no-install
tests_scenarios_early_finalize_LDADD = mpi_glue/libtutti.la $(MPI_LIBS)

if HAVE_CRITERION
check_PROGRAMS += tests/scenarios/test_launches
TESTS += tests/scenarios/test_launches
tests_scenarios_test_launches_SOURCES = tests/scenarios/test_launches.c \
	tests/scenarios/test_early_finalize.c
tests_scenarios_test_launches_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS) \
	-DSOURCE_FOLDER='"$(abs_top_srcdir)"'
tests_scenarios_test_launches_LDADD = tests/support/liblaunch.la
endif
