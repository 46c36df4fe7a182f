if HAVE_CRITERION
check_PROGRAMS += tests/base/test_base
TESTS += tests/base/test_base
tests_base_test_base_SOURCES = tests/base/test_hardware.c tests/base/test_output_file.c \
	tests/base/test_settings.c
tests_base_test_base_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_base_test_base_LDADD = lib/base/libbase.la $(CRITERION_LIBS)
endif
