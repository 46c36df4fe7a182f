# libtutti is the runtime and the device, and links no MPI. libtutti-mpi is the bootstrap from MPI.
check_LTLIBRARIES += mpi_glue/libbootstrap.la
lib_LTLIBRARIES += mpi_glue/libtutti.la mpi_glue/libtutti-mpi.la
include_HEADERS += mpi_glue/include/tutti_mpi.h

bootstrap_sources = mpi_glue/address.c mpi_glue/bootstrap.c mpi_glue/interfaces.c \
	mpi_glue/interfaces.h mpi_glue/mpi_version.h mpi_glue/pmpi_private.h
glue_sources = mpi_glue/flatten.c mpi_glue/load_bootstrap.c

# For the tests' builds of libtutti, which contain libtutti-mpi.
mpi_glue_libbootstrap_la_SOURCES = $(bootstrap_sources) $(glue_sources)
mpi_glue_libbootstrap_la_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CFLAGS)
mpi_glue_libbootstrap_la_LIBADD = $(MPI_LIBS)

mpi_glue_libtutti_la_SOURCES = $(glue_sources)
mpi_glue_libtutti_la_CPPFLAGS = $(mpi_glue_libbootstrap_la_CPPFLAGS)
mpi_glue_libtutti_la_LIBADD = lib/libruntime.la cuda/libdevice.la
# MPI, UCX and the C library keep callbacks into it, so dlclose() must leave it in place.
# Binding a symbol at its first call would take several KiB of the caller's stack.
mpi_glue_libtutti_la_LDFLAGS = -version-info 0:0:0 -Wl,-z,nodelete -Wl,-z,now \
	-Wl,--version-script=$(srcdir)/mpi_glue/libtutti.map -Wl,-Bsymbolic-functions
EXTRA_mpi_glue_libtutti_la_DEPENDENCIES = mpi_glue/libtutti.map
EXTRA_DIST += mpi_glue/libtutti.map

mpi_glue_libtutti_mpi_la_SOURCES = $(bootstrap_sources)
mpi_glue_libtutti_mpi_la_CPPFLAGS = $(mpi_glue_libbootstrap_la_CPPFLAGS)
mpi_glue_libtutti_mpi_la_LIBADD = mpi_glue/libtutti.la $(MPI_LIBS) -ldl
mpi_glue_libtutti_mpi_la_LDFLAGS = $(mpi_glue_libtutti_la_LDFLAGS) -Wl,-rpath,'$$ORIGIN'

# Files that name the installed folders are made here, as configure would leave ${prefix} in them.
fill_in_folders = sed -e 's|@prefix[@]|$(prefix)|g' -e 's|@bindir[@]|$(bindir)|g' \
	-e 's|@libdir[@]|$(libdir)|g' -e 's|@includedir[@]|$(includedir)|g' \
	-e 's|@mandir[@]|$(mandir)|g' -e 's|@VERSION[@]|$(VERSION)|g' \
	-e 's|@JEMALLOC_LIBRARY[@]|$(JEMALLOC_LIBRARY)|g'

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = mpi_glue/tutti.pc
mpi_glue/tutti.pc: mpi_glue/tutti.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(fill_in_folders) $(srcdir)/mpi_glue/tutti.pc.in >$@
EXTRA_DIST += mpi_glue/tutti.pc.in
CLEANFILES += mpi_glue/tutti.pc

# The interposer. Its own calls of MPI's names must reach its wrappers, and never another tool's.
noinst_LTLIBRARIES += mpi_glue/libinterposer.la
mpi_glue_libinterposer_la_SOURCES = \
	mpi_glue/pmpi/alloc_mem.c \
	mpi_glue/pmpi/arguments.c mpi_glue/pmpi/arguments.h mpi_glue/pmpi/call.h \
	mpi_glue/pmpi/caller.c mpi_glue/pmpi/caller.h mpi_glue/pmpi/choices.c \
	mpi_glue/pmpi/choices.h mpi_glue/pmpi/collectives.c mpi_glue/pmpi/communicator.c \
	mpi_glue/pmpi/communicator.h mpi_glue/pmpi/completion.c mpi_glue/pmpi/completion.h \
	mpi_glue/pmpi/constructors.c mpi_glue/pmpi/datatype.c mpi_glue/pmpi/datatype.h \
	mpi_glue/pmpi/datatype_cache.c mpi_glue/pmpi/datatype_cache.h \
	mpi_glue/pmpi/datatype_map.c mpi_glue/pmpi/datatype_map.h mpi_glue/pmpi/dispatch.c \
	mpi_glue/pmpi/dispatch.h mpi_glue/pmpi/failure.c mpi_glue/pmpi/failure.h \
	mpi_glue/pmpi/fast_path.h mpi_glue/pmpi/finalize.c mpi_glue/pmpi/fortran.h \
	mpi_glue/pmpi/fortran_collectives.c mpi_glue/pmpi/fortran_completion.c \
	mpi_glue/pmpi/handle_map.c mpi_glue/pmpi/handle_map.h mpi_glue/pmpi/init.c \
	mpi_glue/pmpi/init.h mpi_glue/pmpi/interposer.c mpi_glue/pmpi/interposer.h \
	mpi_glue/pmpi/linkage.c mpi_glue/pmpi/linkage.h mpi_glue/pmpi/op.h \
	mpi_glue/pmpi/predefined_types.c mpi_glue/pmpi/predefined_types.h mpi_glue/pmpi/report.c \
	mpi_glue/pmpi/report.h mpi_glue/pmpi/reproducible.c mpi_glue/pmpi/reproducible.h \
	mpi_glue/pmpi/request.c mpi_glue/pmpi/request.h mpi_glue/pmpi/summary.h \
	mpi_glue/pmpi/session.c mpi_glue/pmpi/session.h \
	mpi_glue/pmpi/summary_json.c mpi_glue/pmpi/summary_table.c mpi_glue/pmpi/table.h \
	mpi_glue/pmpi/topology.c mpi_glue/pmpi/topology.h \
	mpi_glue/pmpi/translate_type.c mpi_glue/pmpi/translate_type.h \
	mpi_glue/pmpi/type_constructors.c mpi_glue/pmpi/type_contents.c \
	mpi_glue/pmpi/type_contents.h mpi_glue/pmpi/ulfm.c mpi_glue/pmpi/ulfm.h
# What watches every call, and times it for the report.
mpi_glue_libinterposer_la_SOURCES += \
	mpi_glue/pmpi/call_sites.c mpi_glue/pmpi/call_sites.h mpi_glue/pmpi/constructor_table.h \
	mpi_glue/pmpi/finalize.h mpi_glue/pmpi/fortran_completion.h mpi_glue/pmpi/fortran_sites.c \
	mpi_glue/pmpi/fortran_watched.c mpi_glue/pmpi/host_clock.c mpi_glue/pmpi/host_clock.h \
	mpi_glue/pmpi/lateness.c mpi_glue/pmpi/lateness.h mpi_glue/pmpi/timing.c \
	mpi_glue/pmpi/timing.h mpi_glue/pmpi/unseen_waits.c \
	mpi_glue/pmpi/unseen_waits.h mpi_glue/pmpi/watched.c mpi_glue/pmpi/watched_table.h \
	mpi_glue/pmpi/watched_wrapper.h mpi_glue/watch/blame.c mpi_glue/watch/calls.c \
	mpi_glue/watch/calls.h mpi_glue/watch/coordinator.c mpi_glue/watch/coordinator.h \
	mpi_glue/watch/dependencies.c mpi_glue/watch/dependencies.h mpi_glue/watch/describe.c \
	mpi_glue/watch/describe.h mpi_glue/watch/flight_record.c mpi_glue/watch/flight_record.h \
	mpi_glue/watch/group.c mpi_glue/watch/group.h mpi_glue/watch/job.h \
	mpi_glue/watch/job_setup.c mpi_glue/watch/job_setup.h mpi_glue/watch/messages.h \
	mpi_glue/watch/monitor.c mpi_glue/watch/monitor.h mpi_glue/watch/proc.h \
	mpi_glue/watch/protocol.h mpi_glue/watch/record.c mpi_glue/watch/record.h \
	mpi_glue/watch/sample.c mpi_glue/watch/sample.h mpi_glue/watch/site.c mpi_glue/watch/site.h \
	mpi_glue/watch/snapshot.c mpi_glue/watch/snapshot.h mpi_glue/watch/sockets.c \
	mpi_glue/watch/sockets.h mpi_glue/watch/status.c mpi_glue/watch/status.h \
	mpi_glue/watch/threads.c mpi_glue/watch/threads.h mpi_glue/watch/wait_graph.c \
	mpi_glue/watch/wait_graph.h \
	mpi_glue/watch/wording.c mpi_glue/watch/wording.h lib/base/random.c lib/base/text.c
mpi_glue_libinterposer_la_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/mpi_glue $(MPI_CFLAGS) \
	$(LIBDW_CFLAGS)
mpi_glue_libinterposer_la_CFLAGS = $(AM_CFLAGS) -fno-plt

lib_LTLIBRARIES += mpi_glue/libtutti-pmpi.la
mpi_glue_libtutti_pmpi_la_SOURCES =
mpi_glue_libtutti_pmpi_la_LIBADD = mpi_glue/libinterposer.la mpi_glue/libtutti-mpi.la \
	mpi_glue/libtutti.la $(MPI_LIBS) -ldl -lm
mpi_glue_libtutti_pmpi_la_LDFLAGS = -version-info 0:0:0 \
	-Wl,--version-script=$(srcdir)/mpi_glue/pmpi/exports.map -Wl,-Bsymbolic-functions \
	-Wl,-rpath,'$$ORIGIN'
EXTRA_mpi_glue_libtutti_pmpi_la_DEPENDENCIES = mpi_glue/pmpi/exports.map
EXTRA_DIST += mpi_glue/pmpi/exports.map

# What `tutti-run --shared-heap` preloads.
if HAVE_JEMALLOC
lib_LTLIBRARIES += mpi_glue/libtutti-heap.la
mpi_glue_libtutti_heap_la_SOURCES = mpi_glue/heap/shared_heap.c
mpi_glue_libtutti_heap_la_CPPFLAGS = $(AM_CPPFLAGS) $(JEMALLOC_CFLAGS)
mpi_glue_libtutti_heap_la_LIBADD = mpi_glue/libtutti.la $(JEMALLOC_LIBS)
mpi_glue_libtutti_heap_la_LDFLAGS = -avoid-version -Wl,-z,initfirst -Wl,-z,now -Wl,-rpath,'$$ORIGIN'
endif

# tools/tutti-run runs from the build tree; the copy that is installed names the installed library.
noinst_SCRIPTS = tools/tutti-run
bin_SCRIPTS += mpi_glue/installed/tutti-run
tools/tutti-run: tools/tutti-run.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	sed -e 's|@libdir[@]/tutti|$(abs_top_builddir)/nccl/.libs|' \
		-e 's|@libdir[@]|$(abs_top_builddir)/mpi_glue/.libs|' $(srcdir)/tools/tutti-run.in | \
	$(fill_in_folders) >$@ && chmod +x $@
mpi_glue/installed/tutti-run: tools/tutti-run.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(fill_in_folders) $(srcdir)/tools/tutti-run.in >$@ && chmod +x $@
EXTRA_DIST += tools/tutti-run.in
CLEANFILES += tools/tutti-run mpi_glue/installed/tutti-run
