# Run by hand; see docs/performance.md.
EXTRA_DIST += tests/benchmarks/across-nodes tests/benchmarks/compare tests/benchmarks/in-node \
    tests/benchmarks/peers tests/benchmarks/plot

check_PROGRAMS += tests/benchmarks/floors
tests_benchmarks_floors_SOURCES = tests/benchmarks/floors.c tools/bench/sync.c tools/bench/job.c
tests_benchmarks_floors_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
tests_benchmarks_floors_LDADD = lib/data/libdata.la lib/base/libbase.la $(MPI_LIBS) -lm
