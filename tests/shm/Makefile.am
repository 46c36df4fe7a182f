if HAVE_CRITERION
check_PROGRAMS += tests/shm/test_shm
TESTS += tests/shm/test_shm
tests_shm_test_shm_SOURCES = tests/shm/test_fill.c tests/shm/test_staging.c tests/data/support.c
tests_shm_test_shm_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_shm_test_shm_LDADD = lib/libruntime.la tests/device/libfake.la $(CRITERION_LIBS)
endif
