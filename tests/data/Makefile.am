if HAVE_CRITERION
check_PROGRAMS += tests/data/test_data
TESTS += tests/data/test_data
tests_data_test_data_SOURCES = tests/data/oracle.c tests/data/oracle.h tests/data/seeded.h \
    tests/data/support.c tests/data/support.h tests/data/test_against_mpi.c \
    tests/data/test_float8.c tests/data/test_predefined.c tests/data/test_rules.c \
    tests/data/test_scaled_sum.c tests/data/test_types.c tests/data/test_user_ops.c
tests_data_test_data_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS) $(MPI_CFLAGS)
tests_data_test_data_LDADD = lib/data/libdata.la lib/base/libbase.la $(CRITERION_LIBS) $(MPI_LIBS) -lm
endif
