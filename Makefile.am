# One make for the whole tree. Each folder's Makefile.am adds to the lists below.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -include config.h -I$(srcdir)/lib -I$(srcdir)/lib/include -I$(srcdir)/mpi_glue/include
# Fused multiply-add would make results depend on the processor.
AM_CFLAGS = -std=c11 -Wall -Wextra $(WERROR_CFLAGS) -ffp-contract=off $(SPEED_CFLAGS) -pthread

bin_PROGRAMS =
bin_SCRIPTS =
noinst_PROGRAMS =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
include_HEADERS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CHANGELOG.md LICENSE README.md dev docs
TESTS =

include lib/Makefile.am
include lib/data/Makefile.am
include lib/plan/Makefile.am
include cuda/Makefile.am
include mpi_glue/Makefile.am
include nccl/Makefile.am
include packaging/Makefile.am
include tools/Makefile.am
include man/Makefile.am
include examples/Makefile.am
include tests/Makefile.am

# Rewrites the manual's table of settings from the one in the code.
.PHONY: update-docs
update-docs: tools/tutti-info
	{ sed '/^| variable/,$$d' $(srcdir)/docs/settings.md && tools/tutti-info --markdown; } >settings.tmp
	mv settings.tmp $(srcdir)/docs/settings.md
