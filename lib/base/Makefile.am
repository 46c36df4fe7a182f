noinst_LTLIBRARIES += lib/base/libbase.la
lib_base_libbase_la_CPPFLAGS = $(AM_CPPFLAGS) $(HWLOC_CFLAGS)
lib_base_libbase_la_LIBADD = $(HWLOC_LIBS)
lib_base_libbase_la_SOURCES = \
	lib/base/adapters.c lib/base/adapters.h \
	lib/base/basics.h \
	lib/base/cgroup.c lib/base/cgroup.h \
	lib/base/collective.h \
	lib/base/error.c lib/base/error.h \
	lib/base/hardware.c lib/base/hardware.h \
	lib/base/output_file.h \
	lib/base/plain_text.h \
	lib/base/planted.h \
	lib/base/progress.h \
	lib/base/random.c lib/base/random.h \
	lib/base/socket_address.h \
	lib/base/sockets.c lib/base/sockets.h \
	lib/base/spinlock.h \
	lib/base/stack.c lib/base/stack.h \
	lib/base/text.c lib/base/text.h \
	lib/base/thread.h \
	lib/base/waiter.c lib/base/waiter.h \
	lib/base/setting_value.c lib/base/setting_value.h \
	lib/base/settings.c lib/base/settings.h lib/base/settings_table.h
