if HAVE_CRITERION
check_PROGRAMS += tests/engine/test_engine
TESTS += tests/engine/test_engine
tests_engine_test_engine_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_engine_test_engine_LDFLAGS = -no-install
tests_engine_test_engine_LDADD = tests/hardening/libfaulty.la $(CRITERION_LIBS)
endif
