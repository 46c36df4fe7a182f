# TUTTI_CUDA
# ----------
# Looks for the CUDA toolkit. No driver or GPU is needed to build.
#   conditional and define  HAVE_CUDA
#   substitutions           NVCC, NVCC_ARCH_FLAGS, CUDA_CFLAGS, and CUDART_LIBS, which is the static
#                           runtime for examples, tools and tests; the library never links it
#   shell variable          tutti_cuda_summary
AC_DEFUN([TUTTI_CUDA], [
AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--with-cuda@<:@=DIR|no@:>@],
    [the CUDA toolkit, version 12 or later @<:@default: used if found@:>@])],
  [], [with_cuda=check])
AC_ARG_WITH([cuda-arch],
  [AS_HELP_STRING([--with-cuda-arch=LIST],
    [compute capabilities to build machine code for; later GPUs compile PTX
     @<:@default: every generation from 70 that the toolkit knows@:>@])])
AC_ARG_VAR([NVCC], [CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [CUDA compiler flags, such as -ccbin to choose its host compiler])
AC_ARG_VAR([CUDA_HOME], [where to look for the CUDA toolkit if nvcc is not on the PATH])

tutti_have_cuda=no
tutti_cuda_problem=
AS_IF([test "$with_cuda" != no], [
  _TUTTI_CUDA_FIND
  AS_IF([test -z "$tutti_cuda_problem"], [_TUTTI_CUDA_TRY])
  AS_IF([test -z "$tutti_cuda_problem"], [tutti_have_cuda=yes],
        [test "$with_cuda" != check],
        [AC_MSG_ERROR([CUDA was asked for, but $tutti_cuda_problem.
Install the CUDA toolkit, version 12 or later (package cuda-toolkit from NVIDIA, or
nvidia-cuda-toolkit), name its folder with --with-cuda=DIR, or use --with-cuda=no.])])
])

AS_IF([test "$tutti_have_cuda" = yes], [
  AC_DEFINE([HAVE_CUDA], [1], [Define if the CUDA toolkit was found.])
  AC_DEFINE_UNQUOTED([CUDA_ARCHITECTURES], ["$with_cuda_arch"],
    [The compute capabilities that have machine code.])
  tutti_cuda_summary="$tutti_cuda_version in $tutti_cuda_root, for $with_cuda_arch"
], [
  CUDA_CFLAGS= CUDART_LIBS=
  tutti_cuda_summary="no${tutti_cuda_problem:+ ($tutti_cuda_problem)}"
])
AM_CONDITIONAL([HAVE_CUDA], [test "$tutti_have_cuda" = yes])
AC_SUBST([NVCC_ARCH_FLAGS])
AC_SUBST([CUDA_CFLAGS])
AC_SUBST([CUDART_LIBS])
])

# Sets NVCC, CUDA_CFLAGS and CUDART_LIBS, or tutti_cuda_problem.
AC_DEFUN([_TUTTI_CUDA_FIND], [
AS_CASE([$with_cuda],
  [yes|check], [tutti_cuda_path=$PATH${CUDA_HOME:+:$CUDA_HOME/bin}:/usr/local/cuda/bin],
  [tutti_cuda_path=$with_cuda/bin])
AC_PATH_PROG([NVCC], [nvcc], [], [$tutti_cuda_path])
AS_IF([test -z "$NVCC"], [tutti_cuda_problem="nvcc was not found"], [
  # nvcc may be a link or a wrapper, so it is asked where it lives. Distributions that spread the
  # toolkit over /usr need no flags.
  tutti_cuda_root=`$NVCC --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/^#\$ _HERE_=//p' | sed 1q`
  tutti_cuda_root=`AS_DIRNAME(["${tutti_cuda_root:-/usr/bin}"])`
  tutti_cuda_version=`$NVCC --version | sed -n 's/.*release \(@<:@0-9.@:>@*\).*/\1/p'`
  CUDA_CFLAGS=
  CUDART_LIBS="-lcudart_static -ldl -lrt -lpthread"
  for tutti_dir in "$tutti_cuda_root" "$tutti_cuda_root/targets/`uname -m`-linux" \
                   "$tutti_cuda_root/targets/sbsa-linux"; do
    test "$tutti_dir" != /usr && test -f "$tutti_dir/include/cuda.h" || continue
    CUDA_CFLAGS="-isystem $tutti_dir/include"
    test -d "$tutti_dir/lib64" && tutti_dir=$tutti_dir/lib64 || tutti_dir=$tutti_dir/lib
    CUDART_LIBS="-L$tutti_dir $CUDART_LIBS"
    break
  done
])
])

# Sets NVCC_ARCH_FLAGS and tries the toolkit, or sets tutti_cuda_problem.
AC_DEFUN([_TUTTI_CUDA_TRY], [
# Machine code also runs on the later GPUs of its generation, so the first of each is enough.
AS_IF([test -z "$with_cuda_arch"],
  [with_cuda_arch=`$NVCC --list-gpu-code | sed -n 's/^sm_\(@<:@0-9@:>@*\)$/\1/p' | sort -n |
     awk '@S|@0 >= 70 && !seen@<:@int(@S|@0 / 10)@:>@++' | paste -s -d , -`])
# All machine code comes from the first one's PTX, which saves most of the time for each other. Hopper
# has PTX of its own, with which a kernel can start before the previous one has ended.
NVCC_ARCH_FLAGS= tutti_ptx=
for tutti_arch in `echo "$with_cuda_arch" | tr ',; ' '\n\n\n' | sort -n | uniq`; do
  AS_CASE([$tutti_arch], [*[[!0-9]]*],
    [AC_MSG_ERROR([--with-cuda-arch takes numbers such as 80,90, not '$tutti_arch'])])
  AS_IF([test -z "$tutti_ptx" || { test "$tutti_ptx" -lt 90 && test "$tutti_arch" -ge 90; }],
    [tutti_ptx=$tutti_arch
     NVCC_ARCH_FLAGS="$NVCC_ARCH_FLAGS -gencode arch=compute_$tutti_ptx,code=compute_$tutti_ptx"])
  NVCC_ARCH_FLAGS="$NVCC_ARCH_FLAGS -gencode arch=compute_$tutti_ptx,code=sm_$tutti_arch"
done
AS_IF([test -z "$NVCC_ARCH_FLAGS"], [AC_MSG_ERROR([--with-cuda-arch needs a list such as 80,90])])

AC_MSG_CHECKING([whether CUDA $tutti_cuda_version works])
tutti_saved_CPPFLAGS=$CPPFLAGS tutti_saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS" LIBS="$CUDART_LIBS $LIBS"
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <cuda.h>
#include <cuda_runtime_api.h>
#if CUDA_VERSION < 12000
#error too old
#endif]], [[return cudaFree(0);]])],
  [], [tutti_cuda_problem="the headers and static runtime of CUDA 12 or later were not found"])
CPPFLAGS=$tutti_saved_CPPFLAGS LIBS=$tutti_saved_LIBS
AS_IF([test -z "$tutti_cuda_problem"], [
  echo '__global__ void kernel(void) {}' >conftest.cu
  AS_IF([$NVCC $NVCCFLAGS $NVCC_ARCH_FLAGS -fatbin -o conftest.fatbin conftest.cu \
           >&AS_MESSAGE_LOG_FD 2>&1], [],
        [tutti_cuda_problem="$NVCC cannot compile for $with_cuda_arch; see config.log"])
  rm -f conftest.cu conftest.fatbin
])
AS_IF([test -z "$tutti_cuda_problem"], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
])
