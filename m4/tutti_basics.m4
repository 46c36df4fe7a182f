# TUTTI_MISSING(WHAT, PACKAGE, [ALTERNATIVE])
# Stops configure and says what to install.
AC_DEFUN([TUTTI_MISSING],
[AC_MSG_ERROR([$1 was not found. Install it (on Debian and Ubuntu: $2)m4_ifval([$3], [, or $3]).])])

# TUTTI_ADD_RUN_PATH(VARIABLE, LIBRARY)
# Adds a run path to the link flags in VARIABLE if they take LIBRARY from a folder that the loader
# does not search, so that nobody needs LD_LIBRARY_PATH.
AC_DEFUN([TUTTI_ADD_RUN_PATH],
[for tutti_flag in $$1; do
    AS_CASE([$tutti_flag], [-L*], [[tutti_dir=${tutti_flag#-L}]], [continue])
    AS_CASE([" $sys_lib_dlsearch_path_spec "], [*" $tutti_dir "*], [continue])
    AS_CASE(["$$1 "], [*"-rpath,$tutti_dir "* | *"-rpath -Wl,$tutti_dir "*], [continue])
    AS_IF([ls "$tutti_dir"/$2.so.* >/dev/null 2>&1], [$1="$$1 -Wl,-rpath,$tutti_dir"])
done])

# TUTTI_COMPILER
# Substitutes WERROR_CFLAGS and SPEED_CFLAGS.
AC_DEFUN([TUTTI_COMPILER],
[AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

dnl Both shorten a small call. Without the second, GCC clears each struct with `rep stos`, which
dnl takes dozens of cycles to start.
for tutti_flag in -fno-semantic-interposition -mstringop-strategy=libcall; do
    AC_MSG_CHECKING([whether $CC takes $tutti_flag])
    tutti_saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -Werror $tutti_flag"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[extern int nothing;]])],
                      [SPEED_CFLAGS="$SPEED_CFLAGS $tutti_flag"; AC_MSG_RESULT([yes])],
                      [AC_MSG_RESULT([no])])
    CFLAGS=$tutti_saved_CFLAGS
done
AC_SUBST([SPEED_CFLAGS])])

# TUTTI_HWLOC
# Substitutes HWLOC_CFLAGS and HWLOC_LIBS.
AC_DEFUN([TUTTI_HWLOC],
[PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.1], [],
                   [TUTTI_MISSING([hwloc 2.1 or later], [libhwloc-dev],
                                  [add its folder to PKG_CONFIG_PATH])])
TUTTI_ADD_RUN_PATH([HWLOC_LIBS], [libhwloc])])

# TUTTI_LIBDW
# Substitutes LIBDW_CFLAGS and LIBDW_LIBS, and defines HAVE_LIBDW.
AC_DEFUN([TUTTI_LIBDW],
[AC_ARG_WITH([libdw],
             [AS_HELP_STRING([--with-libdw], [give source lines in messages (default: if it is found)])])
tutti_libdw_summary="no: messages give addresses for source lines, and tutti-status no backtraces"
AS_IF([test "$with_libdw" != no],
      [PKG_CHECK_MODULES([LIBDW], [libdw >= 0.170],
                         [tutti_libdw_summary=yes
                          AC_DEFINE([HAVE_LIBDW], [1], [Whether elfutils' libdw is there.])
                          TUTTI_ADD_RUN_PATH([LIBDW_LIBS], [libdw])],
                         [AS_IF([test -n "$with_libdw"],
                                [TUTTI_MISSING([libdw], [libdw-dev], [give --without-libdw])])])])])

# TUTTI_CRITERION
# Substitutes CRITERION_CFLAGS and CRITERION_LIBS, and sets the conditional HAVE_CRITERION.
AC_DEFUN([TUTTI_CRITERION],
[AC_ARG_WITH([criterion],
             [AS_HELP_STRING([--with-criterion], [build the unit tests (default: if it is found)])])
have_criterion=no
AS_IF([test "$with_criterion" != no],
      [PKG_CHECK_MODULES([CRITERION], [criterion >= 2.4], [have_criterion=yes], [:])])
AS_IF([test "$have_criterion" = yes],
      [tutti_criterion_summary=yes
       TUTTI_ADD_RUN_PATH([CRITERION_LIBS], [libcriterion])],
      [test "${with_criterion:-no}" != no],
      [TUTTI_MISSING([Criterion 2.4 or later], [libcriterion-dev], [give --without-criterion])],
      [tutti_criterion_summary="no: make check leaves out the tests that need it"])
AM_CONDITIONAL([HAVE_CRITERION], [test "$have_criterion" = yes])])
