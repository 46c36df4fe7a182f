# The examples are built and tested, but not installed.
noinst_PROGRAMS += examples/conjugate_gradient examples/halo_exchange
examples_conjugate_gradient_CPPFLAGS = $(MPI_CFLAGS)
examples_conjugate_gradient_LDADD = $(MPI_LIBS) -lm
examples_halo_exchange_CPPFLAGS = $(MPI_CFLAGS)
examples_halo_exchange_LDADD = $(MPI_LIBS) -lm

noinst_PROGRAMS += examples/lazy_communicators examples/survive
examples_lazy_communicators_LDADD = mpi_glue/libtutti.la
examples_survive_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
examples_survive_LDADD = mpi_glue/libtutti.la $(MPI_LIBS)

EXTRA_DIST += examples/training_model.cu examples/train_ddp.py
if HAVE_CUDA
noinst_PROGRAMS += examples/gpu_allreduce examples/graph examples/training_step
examples_gpu_allreduce_SOURCES = examples/gpu_allreduce.c examples/gpu_setup.h
examples_gpu_allreduce_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS) $(CUDA_CFLAGS)
examples_gpu_allreduce_LDADD = mpi_glue/libtutti.la $(MPI_LIBS) $(CUDART_LIBS)

examples_training_step_SOURCES = examples/training_step.c examples/gpu_setup.h \
	examples/training_model.h
examples_training_step_CPPFLAGS = $(examples_gpu_allreduce_CPPFLAGS)
examples_training_step_LDADD = examples/training_model.o $(examples_gpu_allreduce_LDADD) -lm
EXTRA_examples_training_step_DEPENDENCIES = examples/training_model.o mpi_glue/libtutti.la

examples_graph_SOURCES = examples/graph.c examples/gpu_setup.h examples/training_model.h
examples_graph_CPPFLAGS = $(examples_gpu_allreduce_CPPFLAGS)
examples_graph_LDADD = $(examples_training_step_LDADD)
EXTRA_examples_graph_DEPENDENCIES = $(EXTRA_examples_training_step_DEPENDENCIES)

# With these flags the C compiler can link it.
examples/training_model.o: examples/training_model.cu examples/training_model.h
	$(cuda_verbose)$(MKDIR_P) $(@D) && $(NVCC) $(NVCCFLAGS) $(NVCC_ARCH_FLAGS) \
		-Xcompiler -fPIC,-fno-exceptions,-fno-threadsafe-statics \
		-c -o $@ $(srcdir)/examples/training_model.cu
endif
