if HAVE_CRITERION
if HAVE_UCX
check_PROGRAMS += tests/mail/test_mail
TESTS += tests/mail/test_mail
tests_mail_test_mail_SOURCES = tests/mail/test_fabric.c tests/mail/test_interfaces.c \
	tests/mail/test_mail.c
tests_mail_test_mail_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_mail_test_mail_LDADD = lib/libruntime.la tests/device/libfake.la $(CRITERION_LIBS)
endif
endif

EXTRA_DIST += tests/mail/stub-cuda

check_PROGRAMS += tests/mail/process
tests_mail_process_SOURCES = tests/mail/lifetime.c tests/mail/side_effects.c \
	tests/mail/small_stack.c
tests_mail_process_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(UCX_CFLAGS)
tests_mail_process_LDFLAGS = -no-install
tests_mail_process_LDADD = tests/pmpi/libprogram.la mpi_glue/libtutti.la $(MPI_LIBS) -ldl

if HAVE_CRITERION
check_PROGRAMS += tests/mail/test_set_up
TESTS += tests/mail/test_set_up
tests_mail_test_set_up_SOURCES = tests/mail/test_network.c tests/mail/test_process.c \
	tests/pmpi/report_check.c
tests_mail_test_set_up_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_mail_test_set_up_LDADD = tests/support/liblaunch.la
endif
