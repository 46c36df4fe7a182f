# The device interface: on CUDA where it was found, and otherwise with no device.
noinst_LTLIBRARIES += cuda/libdevice.la
cuda_libdevice_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS)
EXTRA_DIST += cuda/embed.h cuda/kernel.cu cuda/plain_kernel.cu $(kernel_headers)

kernel_headers = lib/device/kernel/arithmetic.h lib/device/kernel/block.h \
	lib/device/kernel/kernel.h lib/device/kernel/primitives.h lib/device/kernel/protocol.h \
	lib/device/kernel/units.h

if HAVE_CUDA
cuda_libdevice_la_LIBADD = -ldl
cuda_libdevice_la_SOURCES = cuda/backlog.c cuda/context.c cuda/context.h cuda/driver.c \
	cuda/driver.h cuda/jobs.c cuda/memory.c cuda/stream.c

# context.c embeds them.
kernel_images = cuda/kernel.fatbin cuda/plain_kernel.fatbin
CLEANFILES += $(kernel_images)
$(cuda_libdevice_la_OBJECTS): $(kernel_images)
$(kernel_images): cuda/kernel.cu $(kernel_headers) lib/data/layout.h lib/data/scalar.h \
	lib/data/table.h lib/device/command.h
else
cuda_libdevice_la_SOURCES = cuda/absent.c
endif

cuda_verbose = $(cuda_verbose_@AM_V@)
cuda_verbose_ = $(cuda_verbose_@AM_DEFAULT_V@)
cuda_verbose_0 = @echo "  NVCC    " $@;

# Results must have the host's bits: no fused multiply-add, and denormals are kept.
cuda_compile = $(cuda_verbose)$(MKDIR_P) $(@D) && $(NVCC) $(NVCCFLAGS) $(NVCC_ARCH_FLAGS) -std=c++17 \
	--fmad=false --ftz=false -Xfatbin -compress-all -I$(srcdir)/lib -fatbin -o $@
.cu.fatbin:
	$(cuda_compile) $<
