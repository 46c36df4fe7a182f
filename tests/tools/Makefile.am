EXTRA_DIST += tests/tools/count-results tests/tools/consumer/CMakeLists.txt \
	tests/tools/consumer/consumer.c tests/tools/check-layers tests/tools/check-manual \
	tests/tools/check-no-faults \
	tests/tools/check-symbols tests/tools/exported tests/tools/public-calls tests/tools/try-installs \
	tests/tools/try-mpich tests/tools/try-smallest
TESTS += tests/tools/check-manual tests/tools/check-no-faults tests/tools/check-symbols

.PHONY: update-symbols
update-symbols: $(lib_LTLIBRARIES) $(pkglib_LTLIBRARIES)
	$(srcdir)/tests/tools/check-symbols --update

if HAVE_CRITERION
check_PROGRAMS += tests/tools/test_tools
TESTS += tests/tools/test_tools
tests_tools_test_tools_SOURCES = tests/tools/test_bench.c \
	tests/tools/test_check.c tests/tools/test_examples.c tests/tools/test_findings.c \
	tests/tools/test_info.c tests/tools/test_install.c tests/tools/test_scripts.c \
	tests/tools/test_tune.c tools/info/findings.c
tests_tools_test_tools_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS) -DMPICC='"$(MPICC)"'
tests_tools_test_tools_LDADD = tests/support/liblaunch.la lib/base/libbase.la

# -rpath makes libtool build a shared object, though it is never installed.
check_LTLIBRARIES += tests/tools/wrong_allreduce.la
tests_tools_wrong_allreduce_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tests_tools_wrong_allreduce_la_LDFLAGS = -module -avoid-version -rpath /nowhere
tests_tools_wrong_allreduce_la_LIBADD = -ldl

installcheck-local: tests/tools/test_tools
	INSTALLED_PREFIX='$(prefix)' MPIRUN='$(MPIRUN)' tests/tools/test_tools --filter 'install/*'
endif
