noinst_LTLIBRARIES += lib/data/libdata.la
lib_data_libdata_la_SOURCES = lib/data/compile.c lib/data/compile.h lib/data/copy.h \
    lib/data/derive.c lib/data/float_mode.h lib/data/handle.c lib/data/handle.h lib/data/kernel.h \
    lib/data/layout.h lib/data/op.c lib/data/op.h lib/data/pack.c lib/data/predefined.c \
    lib/data/kernel_sets.c lib/data/reduce.h lib/data/scalar.h lib/data/scaled_sum.c \
    lib/data/simd.c lib/data/table.h lib/data/type.c lib/data/type.h lib/data/unit_avx2.c \
    lib/data/unit_avx512.c lib/data/unit_narrow.c lib/data/unit_portable.c lib/data/unit_scalar.c \
    lib/data/user.c lib/data/vector_kernels.h lib/data/vector_lanes.h
