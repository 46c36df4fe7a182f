# The test-only device, which stands in for cuda/libdevice.la, and an application's memory on each.
check_LTLIBRARIES += tests/device/libfake.la tests/device/libmemory_fake.la
tests_device_libfake_la_SOURCES = tests/device/fake.h tests/device/fake_internal.h \
	tests/device/fake_device.c tests/device/fake_memory.c tests/device/fake_queue.c \
	tests/device/fake_queue.h tests/device/fake_jobs.c tests/device/fake_stream.c \
	tests/device/fake_layouts.c cuda/can_reduce.c
tests_device_libmemory_fake_la_SOURCES = tests/device/test_memory.h tests/device/memory_fake.c

conformance_sources = tests/device/conformance.c tests/device/conformance.h \
	tests/device/conformance_copy.c tests/device/conformance_reduce.c \
	tests/device/conformance_stream.c tests/device/conformance_time.c \
	tests/device/conformance_unpack.c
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

# The real device again, with the faults that tests can plant.
check_LTLIBRARIES += tests/device/libplanted.la
tests_device_libplanted_la_SOURCES = $(cuda_libdevice_la_SOURCES)
tests_device_libplanted_la_CPPFLAGS = $(cuda_libdevice_la_CPPFLAGS) -DPLANTED_FAULTS
tests_device_libplanted_la_LIBADD = -ldl

EXTRA_DIST += tests/device/application_kernels.cu
if HAVE_CUDA
CLEANFILES += tests/device/layout_kernels.fatbin
$(tests_device_libplanted_la_OBJECTS): $(cuda_images) tests/device/layout_kernels.fatbin
tests/device/layout_kernels.fatbin: cuda/layout_kernels.fatbin
	$(cuda_compile) -DPLANTED_FAULTS $(srcdir)/cuda/layout_kernels.cu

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
	tests/device/libplanted.la $(device_test_libraries)
endif
