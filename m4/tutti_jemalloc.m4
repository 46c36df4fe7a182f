# TUTTI_JEMALLOC
# The allocator behind `tutti-run --shared-heap`. Substitutes JEMALLOC_CFLAGS, JEMALLOC_LIBS and
# JEMALLOC_LIBRARY, the file to preload, and sets the conditional and the macro HAVE_JEMALLOC.
AC_DEFUN([TUTTI_JEMALLOC],
[AC_ARG_WITH([jemalloc],
             [AS_HELP_STRING([--with-jemalloc],
                             [build the shared heap (default: if pkg-config finds jemalloc)])])
JEMALLOC_LIBRARY= tutti_jemalloc_summary="no: tutti-run has no --shared-heap"
AS_IF([test "$with_jemalloc" != no],
      [PKG_CHECK_MODULES([JEMALLOC], [jemalloc >= 5.3],
           [JEMALLOC_LIBRARY=$($PKG_CONFIG --variable=libdir jemalloc)/libjemalloc.so.2
            tutti_jemalloc_summary="yes ($JEMALLOC_LIBRARY)"
            AC_DEFINE([HAVE_JEMALLOC], [1], [Define if the shared heap is built.])],
           [AS_IF([test -n "$with_jemalloc"],
                  [TUTTI_MISSING([jemalloc 5.3 or later], [libjemalloc-dev],
                                 [give --without-jemalloc])])])])
AC_SUBST([JEMALLOC_LIBRARY])
AM_CONDITIONAL([HAVE_JEMALLOC], [test -n "$JEMALLOC_LIBRARY"])])
