# The device interface: on CUDA where it was found, and otherwise with no device.
noinst_LTLIBRARIES += cuda/libdevice.la
cuda_libdevice_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS)
EXTRA_DIST += cuda/copy_kernels.cu cuda/embed.h cuda/kernel.cuh cuda/layout_kernels.cu \
	cuda/reduce_kernels.cu

if HAVE_CUDA
cuda_libdevice_la_LIBADD = -ldl
cuda_libdevice_la_SOURCES = cuda/backlog.c cuda/bounce_buffer.c cuda/bounce_buffer.h \
	cuda/can_reduce.c cuda/copy.c cuda/copy.h cuda/driver.c cuda/driver.h cuda/kernels.c \
	cuda/kernels.h cuda/layout_cache.c cuda/layout_cache.h cuda/memory.c cuda/pack.c \
	cuda/parameters.h cuda/pinned_copy.c cuda/pinned_copy.h cuda/queue.c cuda/queue.h \
	cuda/queue_create.c cuda/reduce.c cuda/stream.c

# kernels.c embeds these.
cuda_images = cuda/copy_kernels.fatbin cuda/layout_kernels.fatbin cuda/reduce_kernels.fatbin
CLEANFILES += $(cuda_images)
$(cuda_libdevice_la_OBJECTS): $(cuda_images)
$(cuda_images): cuda/kernel.cuh cuda/parameters.h lib/base/planted.h lib/data/layout.h \
	lib/data/scalar.h lib/data/table.h lib/device/device_unpack.h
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
