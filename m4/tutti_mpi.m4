# TUTTI_MPI
# Substitutes MPICC, MPIRUN, MPIFORT, MPI_CFLAGS and MPI_LIBS, and sets the conditional
# HAVE_FORTRAN. Tutti is compiled by CC with the wrapper's flags, so that the runtime links no MPI.
AC_DEFUN([TUTTI_MPI],
[AC_ARG_WITH([mpi],
             [AS_HELP_STRING([--with-mpi=DIR], [the MPI in DIR (default: that of mpicc on PATH)])])
AC_ARG_VAR([MPICC], [MPI's C compiler wrapper, such as mpicc.mpich])
AC_ARG_VAR([MPIFORT], [the same MPI's Fortran compiler wrapper, for the tests])
AC_ARG_VAR([MPIRUN], [the same MPI's launcher, for the tests])

_TUTTI_MPI_WRAPPER
_TUTTI_MPI_FLAGS
_TUTTI_MPI_TOOLS
AC_DEFINE_UNQUOTED([CONFIGURED_MPI], ["$tutti_mpi_name, by $MPICC"],
                   [It is here so that every file is compiled again for another MPI.])
AS_IF([test -n "$MPIFORT"], [_TUTTI_MPI_FORTRAN])
AM_CONDITIONAL([HAVE_FORTRAN], [test -n "$MPIFORT"])])

m4_define([_TUTTI_MPI_PACKAGES], [libopenmpi-dev or libmpich-dev])

AC_DEFUN([_TUTTI_MPI_WRAPPER],
[tutti_wrapper=${MPICC:-mpicc}
AS_CASE([$with_mpi],
        [no], [AC_MSG_ERROR([Tutti runs on top of MPI, and cannot be built without it.])],
        [yes | ""],
        [AC_PATH_PROG([MPICC], [$tutti_wrapper])
         AS_IF([test ! -x "$MPICC"],
               [TUTTI_MISSING([$tutti_wrapper], [_TUTTI_MPI_PACKAGES], [give --with-mpi=DIR])])],
        [tutti_own=$with_mpi/bin/$(basename "$tutti_wrapper")
         AS_CASE([$tutti_wrapper], [*/*],
                 [AS_IF([test ! "$tutti_wrapper" -ef "$tutti_own"],
                        [AC_MSG_ERROR([MPICC is $MPICC, which is not in $with_mpi/bin. Give either MPICC or --with-mpi.])])])
         AS_IF([test ! -x "$tutti_own"],
               [TUTTI_MISSING([$tutti_own], [_TUTTI_MPI_PACKAGES], [correct --with-mpi])])
         MPICC=$(cd "$with_mpi/bin" && pwd)/$(basename "$tutti_wrapper")])])

# /usr/include is left out, since naming it again would break include_next.
AC_DEFUN([_TUTTI_MPI_FLAGS],
[MPI_CFLAGS= MPI_LIBS=
for tutti_flag in $("$MPICC" -show 2>&AS_MESSAGE_LOG_FD | tr -d '"'); do
    AS_CASE([$tutti_flag],
            [-I/usr/include], [],
            [-I*], [[MPI_CFLAGS="$MPI_CFLAGS -isystem ${tutti_flag#-I}"]],
            [-D*], [MPI_CFLAGS="$MPI_CFLAGS $tutti_flag"],
            [-L* | -l* | -Wl,* | -pthread], [MPI_LIBS="$MPI_LIBS $tutti_flag"])
done
dnl Libtool drops repeated words, which would part a split run path from its option.
MPI_LIBS=$(echo "$MPI_LIBS" | $SED 's/-Wl,-rpath -Wl,/-Wl,-rpath,/g')
TUTTI_ADD_RUN_PATH([MPI_LIBS], [libmpi])
dnl Libtool hands a library's -l options on to its users, but not its run path.
for tutti_flag in $MPI_LIBS; do
    AS_CASE([$tutti_flag], [-Wl,-rpath,*], [LIBS="$LIBS $tutti_flag"])
done
AC_SUBST([MPI_CFLAGS])
AC_SUBST([MPI_LIBS])

AC_MSG_CHECKING([whether a program for MPI 3 links])
tutti_saved_CPPFLAGS=$CPPFLAGS tutti_saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $MPI_CFLAGS" LIBS="$MPI_LIBS $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <mpi.h>]],
                                [[MPI_Request request;
                                  return PMPI_Ibarrier(MPI_COMM_WORLD, &request);]])],
               [AC_MSG_RESULT([yes])],
               [AC_MSG_RESULT([no])
                TUTTI_MISSING([A working MPI 3 behind $MPICC], [_TUTTI_MPI_PACKAGES],
                              [see config.log])])

dnl MPICH's MPI_STATUSES_IGNORE is the address 1, which GCC takes for an array without room.
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include <mpi.h>
                                    #if !defined(MPICH_VERSION) || __GNUC__ < 11
                                    #error no such warning
                                    #endif]])], [MPI_CFLAGS="$MPI_CFLAGS -Wno-stringop-overflow"])
CPPFLAGS=$tutti_saved_CPPFLAGS LIBS=$tutti_saved_LIBS])

# Sets tutti_mpi_name, and chooses MPIRUN and MPIFORT. One folder may hold the tools of several
# MPIs, as on Debian, so each tool is asked which MPI it belongs to.
AC_DEFUN([_TUTTI_MPI_TOOLS],
[[# Prints the name and version in the mpi.h that a compiler wrapper finds.
tutti_mpi_of_wrapper() {
    tutti_flags=$("$][1" -show 2>/dev/null | tr -d '"' | tr ' ' '\n' | $GREP '^-[ID]')
    $CC -E -P $tutti_flags -x c - 2>/dev/null <<'END' | $SED -n 's/ *\. */./g; s/"//g; s/^tutti_name //p'
#include <mpi.h>
#if defined(OPEN_MPI)
tutti_name Open MPI OMPI_MAJOR_VERSION.OMPI_MINOR_VERSION.OMPI_RELEASE_VERSION
#elif defined(I_MPI_VERSION)
tutti_name Intel MPI I_MPI_VERSION
#elif defined(MVAPICH_VERSION)
tutti_name "MVAPICH" MVAPICH_VERSION
#elif defined(MPICH_VERSION)
tutti_name "MPICH" MPICH_VERSION
#elif defined(MPI_ABI_VERSION)
tutti_name the standard ABI
#endif
END
}

# Each of these two prints another MPI's name if the tool is known to belong to it.
tutti_other_mpi_of_MPIFORT() {
    tutti_mpi_of_wrapper "$][1" | $GREP -v -x -F "$tutti_mpi_name"
}
tutti_other_mpi_of_MPIRUN() {
    case $tutti_mpi_name:$("$][1" --version 2>&1 </dev/null) in
    'Open MPI'*:*HYDRA* | 'Open MPI'*:*'Intel(R)'*) echo "MPICH's family" ;;
    'Open MPI'*:* | 'the standard ABI':* | :*) ;;
    *:*'Open MPI'* | *:*OpenRTE*) echo 'Open MPI' ;;
    esac
}

tutti_mpi_name=$(tutti_mpi_of_wrapper "$MPICC")
tutti_mpi_bin=$(dirname "$MPICC")
tutti_suffix=$(basename "$MPICC" | $SED -n 's/^mpicc//p')]
_TUTTI_MPI_TOOL([MPIRUN], [mpirun$tutti_suffix mpiexec$tutti_suffix mpirun mpiexec mpirun.openmpi mpiexec.hydra])
_TUTTI_MPI_TOOL([MPIFORT], [mpifort$tutti_suffix mpif90$tutti_suffix mpifort mpif90 mpifort.openmpi mpifort.mpich])
dnl Without a launcher the tests fail by this name, and do not pick up another MPI's.
: "${MPIRUN:=$tutti_mpi_bin/mpiexec$tutti_suffix}"])

# _TUTTI_MPI_TOOL(VARIABLE, NAMES)
# Checks the user's choice, or takes the first of NAMES beside MPICC that belongs to the same MPI.
AC_DEFUN([_TUTTI_MPI_TOOL],
[AC_MSG_CHECKING([for $1])
AS_IF([test -n "$$1"],
      [tutti_tool=$(command -v "$$1") || AC_MSG_ERROR([$1 is $$1, which was not found.])
       $1=$tutti_tool
       tutti_other=$(tutti_other_mpi_of_$1 "$$1")
       AS_IF([test -n "$tutti_other"],
             [AC_MSG_ERROR([$MPICC belongs to $tutti_mpi_name, but $$1 belongs to $tutti_other. Correct $1, or unset it.])])],
      [for tutti_tool in $2; do
           tutti_tool=$tutti_mpi_bin/$tutti_tool
           AS_IF([test -x "$tutti_tool" && test -z "$(tutti_other_mpi_of_$1 "$tutti_tool")"],
                 [$1=$tutti_tool; break])
       done])
AC_MSG_RESULT([${$1:-no}])])

# Empties MPIFORT unless it works: a wrapper is often installed without its compiler.
AC_DEFUN([_TUTTI_MPI_FORTRAN],
[AC_MSG_CHECKING([whether $MPIFORT works])
printf '%s\n' 'program main' 'use mpi_f08' 'call MPI_Init()' 'end program' >conftest.f90
AS_IF(["$MPIFORT" -o conftest$EXEEXT conftest.f90 >&AS_MESSAGE_LOG_FD 2>&1],
      [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no]); MPIFORT=])
rm -f conftest.f90 conftest$EXEEXT])
