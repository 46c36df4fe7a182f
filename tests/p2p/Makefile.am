if HAVE_CRITERION
if HAVE_UCX
check_PROGRAMS += tests/p2p/test_p2p
TESTS += tests/p2p/test_p2p
tests_p2p_test_p2p_SOURCES = tests/p2p/test_fabric.c tests/p2p/test_interfaces.c \
	tests/p2p/test_network_choice.c tests/p2p/test_p2p.c
tests_p2p_test_p2p_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_p2p_test_p2p_LDADD = lib/libruntime.la tests/device/libfake.la $(CRITERION_LIBS)
endif
endif

EXTRA_DIST += tests/p2p/stub-cuda tests/p2p/with-adapters

check_LTLIBRARIES += tests/p2p/idle_probe.la
tests_p2p_idle_probe_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tests_p2p_idle_probe_la_LDFLAGS = -module -avoid-version -rpath /nowhere

check_PROGRAMS += tests/p2p/process
tests_p2p_process_SOURCES = tests/p2p/beside_interposer.c tests/p2p/lifetime.c \
	tests/p2p/side_effects.c tests/p2p/small_stack.c
tests_p2p_process_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(UCX_CFLAGS)
tests_p2p_process_LDFLAGS = -no-install
tests_p2p_process_LDADD = tests/pmpi/libprogram.la mpi_glue/libtutti.la $(MPI_LIBS) -ldl

if HAVE_CRITERION
check_PROGRAMS += tests/p2p/test_set_up
TESTS += tests/p2p/test_set_up
tests_p2p_test_set_up_SOURCES = tests/p2p/test_adapters.c tests/p2p/test_network.c \
	tests/p2p/test_process.c tests/pmpi/report_check.c
tests_p2p_test_set_up_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_p2p_test_set_up_LDADD = tests/support/liblaunch.la
endif
