bin_PROGRAMS += tools/tutti-info tools/tutti-bench

tools_tutti_info_SOURCES = \
	mpi_glue/pmpi/choices.c tools/bench/buffer.c tools/bench/job.c \
	tools/info/check.c tools/info/check.h \
	tools/info/facts.c tools/info/facts.h \
	tools/info/findings.c tools/info/findings.h \
	tools/info/main.c \
	tools/info/trials.c tools/info/trials.h
tools_tutti_info_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/mpi_glue $(MPI_CFLAGS) $(CUDA_CFLAGS)
tools_tutti_info_LDADD = mpi_glue/libtutti.la lib/base/libbase.la $(MPI_LIBS) $(CUDART_LIBS)

tools_tutti_bench_SOURCES = \
	tools/bench/buffer.c tools/bench/buffer.h \
	tools/bench/call.c tools/bench/call.h \
	tools/bench/compute.c tools/bench/compute.h \
	tools/bench/grid.c tools/bench/grid.h \
	tools/bench/sync.c tools/bench/sync.h \
	tools/bench/job.c tools/bench/job.h \
	tools/bench/main.c \
	tools/bench/measure.c tools/bench/measure.h tools/bench/median.h \
	tools/bench/options.c tools/bench/options.h \
	tools/bench/pattern.c tools/bench/pattern.h \
	tools/bench/problem.h \
	tools/bench/report.c tools/bench/report.h \
	tools/bench/trial.h tools/bench/tune.c tools/bench/tune.h \
	tools/bench/tune_knobs.c tools/bench/tune_rows.c
tools_tutti_bench_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/mpi_glue $(MPI_CFLAGS) $(CUDA_CFLAGS)
# The interposer must come before MPI.
tools_tutti_bench_LDADD = mpi_glue/libtutti-pmpi.la mpi_glue/libtutti-mpi.la mpi_glue/libtutti.la \
	lib/base/libbase.la $(MPI_LIBS) $(CUDART_LIBS) -ldl -lm

bin_PROGRAMS += tools/tutti-status
tools_tutti_status_SOURCES = lib/base/text.c mpi_glue/watch/site.c tools/status/backtrace.c \
	tools/status/backtrace.h tools/status/main.c
tools_tutti_status_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/mpi_glue $(LIBDW_CFLAGS)
tools_tutti_status_LDADD = $(LIBDW_LIBS) -ldl
