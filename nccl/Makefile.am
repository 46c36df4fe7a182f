# libnccl.so.2. It has a folder of its own, so that it replaces NCCL only where that is asked for.
pkglib_LTLIBRARIES = nccl/libnccl.la
nccl_libnccl_la_SOURCES = nccl/abi.h nccl/creation.c nccl/group.c nccl/group.h nccl/handle.c \
	nccl/handle.h nccl/memory.c nccl/operations.c nccl/reduction.c nccl/reduction.h \
	nccl/report.c nccl/report.h nccl/result.c nccl/result.h
nccl_libnccl_la_LIBADD = mpi_glue/libtutti.la -ldl
# Its threads may outlast a dlclose().
nccl_libnccl_la_LDFLAGS = -version-info 2:0:0 -Wl,-z,nodelete -Wl,-z,now -Wl,-Bsymbolic-functions \
	-Wl,--version-script=$(srcdir)/nccl/exports.map -Wl,-rpath,'$$ORIGIN/..'
EXTRA_nccl_libnccl_la_DEPENDENCIES = nccl/exports.map
EXTRA_DIST += nccl/exports.map

# libtool links it again as it is installed, with the libtutti that is installed by then. Automake
# would take a plain rule for a replacement of its own.
install_nccl = install-pkglibLTLIBRARIES
$(install_nccl): install-libLTLIBRARIES
