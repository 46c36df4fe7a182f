check_LTLIBRARIES += tests/model/libmodel.la
tests_model_libmodel_la_SOURCES = \
    tests/model/measured.c tests/model/measured.h \
    tests/model/model.c tests/model/model.h \
    tests/model/script.c tests/model/script.h \
    tests/model/compare.c tests/model/compare.h
tests_model_libmodel_la_LIBADD = lib/plan/libplan.la lib/base/libbase.la -lm

check_PROGRAMS += tests/model/simulate
tests_model_simulate_LDADD = tests/model/libmodel.la

# If the folder were named instead, make might try to build it from measured.c.
EXTRA_DIST += tests/model/measured/16x1-blocks.txt tests/model/measured/16x1.txt \
    tests/model/measured/2x8-blocks.txt tests/model/measured/2x8.txt \
    tests/model/measured/3x4-blocks.txt tests/model/measured/3x4.txt \
    tests/model/measured/4x4-8M.txt tests/model/measured/4x4.txt \
    tests/model/measured/8x2-blocks.txt tests/model/measured/8x2.txt

if HAVE_CRITERION
check_PROGRAMS += tests/model/test_model
TESTS += tests/model/test_model
tests_model_test_model_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS) \
    -DMEASURED='"$(abs_srcdir)/tests/model/measured"'
tests_model_test_model_LDADD = tests/model/libmodel.la $(CRITERION_LIBS)
endif
