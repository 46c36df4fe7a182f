# The test-only device, which stands in for cuda/libdevice.la, and an application's memory on each.
check_LTLIBRARIES += tests/device/libfake_kernel.la tests/device/libfake.la \
	tests/device/libmemory_fake.la
tests_device_libfake_kernel_la_SOURCES = tests/device/fake_kernel.c
tests_device_libfake_kernel_la_CFLAGS = $(AM_CFLAGS) -O2 -fno-strict-aliasing
tests_device_libfake_la_SOURCES = tests/device/fake.h tests/device/fake_internal.h \
	tests/device/fake_device.c tests/device/fake_graph.c tests/device/fake_jobs.c \
	tests/device/fake_memory.c tests/device/fake_queue.c tests/device/fake_queue.h \
	tests/device/fake_stream.c
tests_device_libfake_la_LIBADD = tests/device/libfake_kernel.la -lm
tests_device_libmemory_fake_la_SOURCES = tests/device/test_memory.h tests/device/memory_fake.c

conformance_sources = tests/device/conformance.c tests/device/conformance.h \
	tests/device/conformance_copy.c tests/device/conformance_reduce.c \
	tests/device/conformance_stream.c tests/device/conformance_graph.c
device_test_libraries = lib/data/libdata.la lib/base/libbase.la -lm
fake_test_libraries = tests/device/libmemory_fake.la tests/device/libfake.la \
	$(device_test_libraries)

check_PROGRAMS += tests/device/conformance_fake
TESTS += tests/device/conformance_fake
tests_device_conformance_fake_SOURCES = $(conformance_sources)
tests_device_conformance_fake_LDADD = $(fake_test_libraries)

if HAVE_CRITERION
check_PROGRAMS += tests/device/misuse
TESTS += tests/device/misuse
tests_device_misuse_SOURCES = tests/device/misuse.c
tests_device_misuse_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS)
tests_device_misuse_LDADD = $(fake_test_libraries) $(CRITERION_LIBS)
endif

EXTRA_DIST += tests/device/application_kernels.cu
if HAVE_CUDA
check_LTLIBRARIES += tests/device/libmemory_cuda.la
tests_device_libmemory_cuda_la_SOURCES = tests/device/memory_cuda.c
tests_device_libmemory_cuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS)
tests_device_libmemory_cuda_la_LIBADD = $(CUDART_LIBS)
CLEANFILES += tests/device/application_kernels.fatbin
$(tests_device_libmemory_cuda_la_OBJECTS): tests/device/application_kernels.fatbin
tests/device/application_kernels.fatbin: tests/device/test_memory.h

check_PROGRAMS += tests/device/conformance_cuda
TESTS += tests/device/conformance_cuda
tests_device_conformance_cuda_SOURCES = $(conformance_sources)
tests_device_conformance_cuda_LDADD = tests/device/libmemory_cuda.la \
	cuda/libdevice.la $(device_test_libraries)
endif
