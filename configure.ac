AC_PREREQ([2.69])
AC_INIT([Tutti], [0.2.0], [], [tutti])
AC_CONFIG_SRCDIR([lib/include/tutti.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O2 -g}"
AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [TUTTI_MISSING([pkg-config], [pkg-config])])

TUTTI_COMPILER
TUTTI_MPI
TUTTI_HWLOC
TUTTI_LIBDW
TUTTI_UCX
TUTTI_JEMALLOC
TUTTI_CUDA
TUTTI_CRITERION

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([

Tutti $PACKAGE_VERSION
  prefix     $prefix
  compiler   $CC $CFLAGS $WERROR_CFLAGS
  MPI        ${tutti_mpi_name:-unknown}, by $MPICC
  launcher   $MPIRUN
  Fortran    ${MPIFORT:-no: the Fortran tests are left out}
  UCX        $tutti_ucx_summary
  jemalloc   $tutti_jemalloc_summary
  CUDA       $tutti_cuda_summary
  libdw      $tutti_libdw_summary
  Criterion  $tutti_criterion_summary
])
