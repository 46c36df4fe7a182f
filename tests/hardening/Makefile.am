# Both libraries again: on the test-only device, with nothing hidden, and with their calls of these
# functions sent to faults.c.
hardening_ldflags = -rpath /nowhere -avoid-version -Wl,-Bsymbolic-functions \
	-Wl,--wrap=aligned_alloc,--wrap=calloc,--wrap=close,--wrap=dlopen,--wrap=eventfd \
	-Wl,--wrap=fallocate,--wrap=fclose,--wrap=fcntl,--wrap=fopen,--wrap=free,--wrap=fstatvfs \
	-Wl,--wrap=gethostname,--wrap=getifaddrs,--wrap=getrandom,--wrap=getrlimit,--wrap=malloc \
	-Wl,--wrap=mmap,--wrap=munmap,--wrap=open,--wrap=posix_memalign,--wrap=pread \
	-Wl,--wrap=process_vm_readv,--wrap=pthread_create,--wrap=pthread_mutex_init,--wrap=read \
	-Wl,--wrap=realloc,--wrap=sched_getaffinity,--wrap=stat,--wrap=statvfs,--wrap=strdup \
	-Wl,--wrap=strndup,--wrap=operation_advance

check_LTLIBRARIES += tests/hardening/libfaulty.la tests/hardening/libfaulty-pmpi.la
tests_hardening_libfaulty_la_SOURCES = tests/hardening/faults.c tests/hardening/faults.h
tests_hardening_libfaulty_la_LIBADD = mpi_glue/libbootstrap.la tests/support/libplanted.la \
	tests/device/libfake.la $(MPI_LIBS)
tests_hardening_libfaulty_la_LDFLAGS = $(hardening_ldflags)
tests_hardening_libfaulty_pmpi_la_SOURCES =
tests_hardening_libfaulty_pmpi_la_LIBADD = mpi_glue/libinterposer.la tests/hardening/libfaulty.la \
	$(MPI_LIBS)
tests_hardening_libfaulty_pmpi_la_LDFLAGS = $(hardening_ldflags)

check_PROGRAMS += tests/hardening/scenarios tests/hardening/interposed
tests_hardening_scenarios_SOURCES = tests/hardening/counters.c tests/hardening/failures.c \
	tests/hardening/soak.c tests/hardening/suites.c tests/hardening/preset.c tests/hardening/preset.h
tests_hardening_scenarios_CPPFLAGS = $(scenario_cppflags)
tests_hardening_scenarios_LDFLAGS = -no-install
tests_hardening_scenarios_LDADD = tests/scenarios/libscenarios.la tests/device/libmemory_fake.la \
	tests/hardening/libfaulty.la
tests_hardening_interposed_CPPFLAGS = $(pmpi_cppflags)
tests_hardening_interposed_LDFLAGS = -no-install
tests_hardening_interposed_LDADD = tests/pmpi/libprogram.la tests/hardening/libfaulty-pmpi.la \
	tests/hardening/libfaulty.la $(MPI_LIBS)

EXTRA_DIST += tests/hardening/sanitize tests/hardening/thread.suppressions

if HAVE_CRITERION
check_PROGRAMS += tests/hardening/test_hardening
TESTS += tests/hardening/test_hardening
tests_hardening_test_hardening_SOURCES = tests/hardening/test_jobs.c tests/hardening/test_limits.c
tests_hardening_test_hardening_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_hardening_test_hardening_LDFLAGS = -no-install
tests_hardening_test_hardening_LDADD = tests/support/liblaunch.la tests/hardening/libfaulty.la
endif
