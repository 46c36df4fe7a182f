# The runtime, without a device or a bootstrap.
noinst_LTLIBRARIES += lib/libruntime.la
include_HEADERS += lib/include/tutti.h

lib_libruntime_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CFLAGS)
lib_libruntime_la_LIBADD = lib/base/libbase.la lib/data/libdata.la lib/plan/libplan.la -ldl -lm
lib_libruntime_la_SOURCES = \
	lib/comm/agree.c lib/comm/agree.h \
	lib/comm/bootstrap.h \
	lib/comm/bounce.c lib/comm/bounce.h \
	lib/comm/buffered.c lib/comm/buffered.h \
	lib/comm/call.h \
	lib/comm/census.c lib/comm/census.h \
	lib/comm/collectives.c \
	lib/comm/comm.c lib/comm/comm.h \
	lib/comm/connect.c lib/comm/connect.h \
	lib/comm/creation.c lib/comm/creation.h \
	lib/comm/departed.c lib/comm/departed.h \
	lib/comm/failure.c lib/comm/failure.h \
	lib/comm/nodes.c lib/comm/nodes.h \
	lib/comm/operation.c lib/comm/operation.h \
	lib/comm/probe.c lib/comm/probe.h \
	lib/comm/record.c lib/comm/record.h \
	lib/comm/request.c lib/comm/request.h \
	lib/comm/runtime.c lib/comm/runtime.h \
	lib/comm/setup.c lib/comm/tools.c \
	lib/comm/shrink.c \
	lib/comm/split.c \
	lib/comm/start.c lib/comm/start.h \
	lib/comm/teardown.c lib/comm/teardown.h \
	lib/comm/tuned.c lib/comm/tuned.h \
	lib/comm/tuning_file.c lib/comm/tuning_file.h \
	lib/comm/waiter.c lib/comm/waiter.h \
	lib/comm/watch.c lib/comm/watch.h \
	lib/comm/work.c lib/comm/work.h \
	lib/comm/world.c lib/comm/world.h \
	lib/exec/engine.c lib/exec/engine.h \
	lib/exec/executor.c lib/exec/executor.h \
	lib/exec/label.c \
	lib/exec/node_step.c \
	lib/exec/pass.c lib/exec/pass.h \
	lib/exec/plan_cache.c lib/exec/plan_cache.h \
	lib/exec/prelude.c lib/exec/prelude.h \
	lib/exec/progress.c lib/exec/progress.h \
	lib/exec/segments.c lib/exec/segments.h \
	lib/exec/stall.c lib/exec/stall.h \
	lib/mail/mail.c lib/mail/mail.h \
	lib/mail/transfer.c lib/mail/transfer.h \
	lib/mem/allocator.c lib/mem/allocator.h \
	lib/mem/crew.c lib/mem/crew.h \
	lib/mem/device.h \
	lib/mem/device_pool.c lib/mem/device_pool.h \
	lib/mem/device_stream.h \
	lib/mem/device_unpack.h lib/mem/device_unpacker.c lib/mem/device_unpacker.h \
	lib/mem/event_pool.c lib/mem/event_pool.h \
	lib/mem/heap.c lib/mem/heap.h \
	lib/mem/ledger.c lib/mem/ledger.h \
	lib/mem/ranges.c lib/mem/ranges.h \
	lib/mem/reserve.c lib/mem/reserve.h \
	lib/mem/rest.c lib/mem/rest.h \
	lib/mem/signal_batch.h \
	lib/mem/stream_uses.c lib/mem/stream_uses.h \
	lib/mem/scratch.c lib/mem/scratch.h \
	lib/mem/view.c lib/mem/view.h \
	lib/shm/channel.c lib/shm/channel.h \
	lib/shm/fill.c lib/shm/fill.h \
	lib/shm/gpu.c lib/shm/gpu.h \
	lib/shm/gpu_launch.c \
	lib/shm/gpu_layouts.c \
	lib/shm/gpu_maps.c lib/shm/gpu_maps.h \
	lib/shm/gpu_offer.c \
	lib/shm/gpu_stream.h lib/shm/gpu_stream_call.c lib/shm/gpu_stream_stage.c \
	lib/shm/gpu_stream_log.c lib/shm/gpu_stream_log.h \
	lib/shm/inbox.c lib/shm/inbox.h \
	lib/shm/move.c lib/shm/move.h lib/shm/move_lent.c lib/shm/move_small.c \
	lib/shm/pull.c lib/shm/pull_reduction.c \
	lib/shm/reduction.c lib/shm/reduction.h lib/shm/reduction_lines.c lib/shm/reduction_small.c \
	lib/shm/seat.c lib/shm/seat.h \
	lib/shm/segment.c lib/shm/segment.h \
	lib/shm/stage.c lib/shm/stage.h \
	lib/shm/thresholds.h \
	lib/shm/tree.c \
	lib/stream/cargo.c lib/stream/cargo.h \
	lib/stream/exit.c lib/stream/exit.h \
	lib/stream/ferry.c lib/stream/ferry.h \
	lib/stream/follow.c \
	lib/stream/holds.c lib/stream/holds.h \
	lib/stream/host_path.c \
	lib/stream/join.c lib/stream/join.h \
	lib/stream/latch.c lib/stream/latch.h \
	lib/stream/lookout.c lib/stream/lookout.h \
	lib/stream/neighbours.c lib/stream/neighbours.h \
	lib/stream/order.c lib/stream/order.h \
	lib/stream/pinned.c lib/stream/pinned.h \
	lib/stream/shadow.c lib/stream/shadow.h \
	lib/stream/slots.c lib/stream/slots.h \
	lib/stream/track.c lib/stream/track.h \
	lib/stream/order_state.h \
	lib/include/tutti_private.h lib/net/interfaces.c lib/net/interfaces.h \
	lib/net/link.c lib/net/link.h lib/net/net.h lib/net/redial.h

if HAVE_UCX
lib_libruntime_la_SOURCES += lib/net/descriptors.c lib/net/descriptors.h \
	lib/net/fabric.c lib/net/fabric.h lib/net/hooks.c lib/net/hooks.h \
	lib/net/isolation.c lib/net/isolation.h lib/net/library.c lib/net/library.h lib/net/log.c \
	lib/net/redial.c \
	lib/net/ucx.c lib/net/worker.c lib/net/worker.h
else
lib_libruntime_la_SOURCES += lib/net/absent.c
endif

include lib/base/Makefile.am
