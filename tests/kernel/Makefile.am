# The kernel's flag protocol on host threads, under ThreadSanitizer. That excludes other sanitizers,
# so the program is built without the user's flags. It is left empty where none can be linked.
kernel_test_sources = tests/kernel/blocks.c tests/kernel/calls.c tests/kernel/hosts.c \
	tests/kernel/main.c
# The second has four threads in each block, so that each role in a block has its own.
kernel_test_programs = tests/kernel/protocol tests/kernel/barriers
kernel_test_compile = $(CC) $(AM_CPPFLAGS) $(AM_CFLAGS) -I. -g -O1 -fno-strict-aliasing \
	-fsanitize=thread -o $@

TESTS += tests/kernel/run
EXTRA_DIST += tests/kernel/run tests/kernel/trial.h $(kernel_test_sources)
CLEANFILES += $(kernel_test_programs)
check_DATA = $(kernel_test_programs)

$(kernel_test_programs): $(kernel_test_sources) tests/kernel/trial.h $(kernel_headers) \
		lib/data/layout.h lib/data/scalar.h lib/data/table.h lib/device/command.h
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && \
	case $@ in *barriers) threads=-DHOST_BLOCK_THREADS=4 ;; *) threads= ;; esac && \
	if echo 'int main(void) { return 0; }' | $(kernel_test_compile) -x c - 2>/dev/null; then \
		rm $@ && $(kernel_test_compile) $$threads $(kernel_test_sources:%=$(srcdir)/%) -lm; \
	else rm -f $@ && : >$@; fi
