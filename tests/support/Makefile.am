# Starts MPI jobs for the tests of every folder.
EXTRA_DIST += tests/support/launch tests/support/on-nodes tests/support/on-own-link

check_LTLIBRARIES += tests/support/mpich_on_ucx.la
tests_support_mpich_on_ucx_la_LDFLAGS = -module -avoid-version -rpath /nowhere
tests_support_mpich_on_ucx_la_LIBADD = -ldl

# The runtime again, with the faults that tests can plant.
check_LTLIBRARIES += tests/support/libplanted.la
tests_support_libplanted_la_SOURCES = $(lib_libruntime_la_SOURCES) tests/support/planted.c
tests_support_libplanted_la_CPPFLAGS = $(lib_libruntime_la_CPPFLAGS) -DPLANTED_FAULTS
tests_support_libplanted_la_LIBADD = $(lib_libruntime_la_LIBADD)

if HAVE_CRITERION
check_LTLIBRARIES += tests/support/liblaunch.la
tests_support_liblaunch_la_SOURCES = tests/support/launch_from_c.c tests/support/launch.h \
    tests/support/expect.h
tests_support_liblaunch_la_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS) \
    -DBUILD_FOLDER='"$(abs_top_builddir)"' -DSOURCE_FOLDER='"$(abs_top_srcdir)"' \
    -DMPIRUN='"$(MPIRUN)"'
tests_support_liblaunch_la_LIBADD = $(CRITERION_LIBS)

check_PROGRAMS += tests/support/test_launch
TESTS += tests/support/test_launch
tests_support_test_launch_SOURCES = tests/support/test_launch.c
tests_support_test_launch_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_support_test_launch_LDADD = tests/support/liblaunch.la
endif
