# The runtime, without a device or a bootstrap.
noinst_LTLIBRARIES += lib/libruntime.la
include_HEADERS += lib/include/tutti.h

lib_libruntime_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CFLAGS)
lib_libruntime_la_LIBADD = lib/base/libbase.la lib/data/libdata.la lib/plan/libplan.la -ldl -lm
lib_libruntime_la_SOURCES = \
	lib/alloc/allocator.c lib/alloc/allocator.h \
	lib/alloc/block_cache.c lib/alloc/block_cache.h \
	lib/alloc/heap.c lib/alloc/heap.h \
	lib/alloc/holds.c lib/alloc/holds.h \
	lib/alloc/reserve.c lib/alloc/reserve.h \
	lib/alloc/stream_uses.c lib/alloc/stream_uses.h \
	lib/api/collectives.c \
	lib/api/connect.c lib/api/connect.h \
	lib/api/creation.c lib/api/creation.h \
	lib/api/network_choice.c lib/api/network_choice.h \
	lib/api/nodes.c lib/api/nodes.h \
	lib/api/probe.c lib/api/probe.h \
	lib/api/runtime.c lib/api/runtime.h \
	lib/api/setup.c lib/api/setup.h \
	lib/api/shrink.c \
	lib/api/split.c \
	lib/api/tools.c \
	lib/call/bounce.c lib/call/bounce.h \
	lib/call/call.h \
	lib/call/ranges.c lib/call/ranges.h \
	lib/call/request.c lib/call/request.h \
	lib/call/unpacker.c lib/call/unpacker.h \
	lib/call/view.c lib/call/view.h \
	lib/coll/gpu/gpu.c lib/coll/gpu/gpu.h \
	lib/coll/gpu/gpu_launch.c \
	lib/coll/gpu/gpu_layouts.c \
	lib/coll/gpu/gpu_offer.c \
	lib/coll/gpu/gpu_stream.h \
	lib/coll/gpu/gpu_stream_call.c \
	lib/coll/gpu/gpu_stream_log.c lib/coll/gpu/gpu_stream_log.h \
	lib/coll/gpu/gpu_stream_stage.c \
	lib/coll/host/get.c \
	lib/coll/host/move.c lib/coll/host/move.h \
	lib/coll/host/move_exposed.c \
	lib/coll/host/move_small.c \
	lib/coll/host/reduction.c lib/coll/host/reduction.h \
	lib/coll/host/reduction_get.c \
	lib/coll/host/reduction_lines.c \
	lib/coll/host/reduction_small.c \
	lib/coll/host/tree.c \
	lib/coll/node_coll.c lib/coll/node_coll.h \
	lib/comm/agree.c lib/comm/agree.h \
	lib/comm/bootstrap.h \
	lib/comm/comm.c lib/comm/comm.h \
	lib/comm/failure.c lib/comm/failure.h \
	lib/comm/freed_comms.c lib/comm/freed_comms.h \
	lib/comm/status_query.c lib/comm/status_query.h \
	lib/comm/tuned.c lib/comm/tuned.h \
	lib/comm/tuning_file.c lib/comm/tuning_file.h \
	lib/comm/world.c lib/comm/world.h \
	lib/device/device.h \
	lib/device/device_pool.c lib/device/device_pool.h \
	lib/device/device_stream.h \
	lib/device/device_unpack.h \
	lib/device/event_pool.c lib/device/event_pool.h \
	lib/device/gpu_wait.c lib/device/gpu_wait.h \
	lib/device/operation_flags.c lib/device/operation_flags.h \
	lib/device/pinned.c lib/device/pinned.h \
	lib/device/quiescence.c lib/device/quiescence.h \
	lib/device/scratch.c lib/device/scratch.h \
	lib/device/signal_batch.h \
	lib/device/unpack_state.c lib/device/unpack_state.h \
	lib/engine/buffered.c lib/engine/buffered.h \
	lib/engine/engine.c lib/engine/engine.h \
	lib/engine/engine_comm.h \
	lib/engine/operation.c lib/engine/operation.h \
	lib/engine/progress_thread.c lib/engine/progress_thread.h \
	lib/engine/start.c lib/engine/start.h \
	lib/engine/stream/cargo.c lib/engine/stream/cargo.h \
	lib/engine/stream/exit.c lib/engine/stream/exit.h \
	lib/engine/stream/ferry.c lib/engine/stream/ferry.h \
	lib/engine/stream/follow.c \
	lib/engine/stream/host_path.c \
	lib/engine/stream/join.c lib/engine/stream/join.h \
	lib/engine/stream/lookout.c lib/engine/stream/lookout.h \
	lib/engine/stream/neighbours.c lib/engine/stream/neighbours.h \
	lib/engine/stream/order.c lib/engine/stream/order.h \
	lib/engine/stream/order_state.h \
	lib/engine/stream/shadow.c lib/engine/stream/shadow.h \
	lib/engine/stream/slots.c lib/engine/stream/slots.h \
	lib/engine/stream/track.c lib/engine/stream/track.h \
	lib/engine/teardown.c lib/engine/teardown.h \
	lib/engine/watch.c lib/engine/watch.h \
	lib/engine/work.c lib/engine/work.h \
	lib/exec/executor.c lib/exec/executor.h \
	lib/exec/header.c \
	lib/exec/node_step.c \
	lib/exec/plan_cache.c lib/exec/plan_cache.h \
	lib/exec/plan_run.c lib/exec/plan_run.h \
	lib/exec/preparation.c lib/exec/preparation.h \
	lib/exec/segments.c lib/exec/segments.h \
	lib/include/tutti_private.h \
	lib/ipc/gpu_maps.c lib/ipc/gpu_maps.h \
	lib/p2p/fifo.c lib/p2p/fifo.h \
	lib/p2p/interfaces.c lib/p2p/interfaces.h \
	lib/p2p/link.c lib/p2p/link.h \
	lib/p2p/net.h \
	lib/p2p/p2p.c lib/p2p/p2p.h \
	lib/p2p/reconnect.h \
	lib/p2p/transfer.c lib/p2p/transfer.h \
	lib/shm/channel.c lib/shm/channel.h \
	lib/shm/fill.c lib/shm/fill.h \
	lib/shm/node_rank.c lib/shm/node_rank.h \
	lib/shm/record.c lib/shm/record.h \
	lib/shm/shm.c lib/shm/shm.h \
	lib/shm/thresholds.h

if HAVE_UCX
lib_libruntime_la_SOURCES += \
	lib/p2p/reconnect.c \
	lib/p2p/ucx/descriptors.c lib/p2p/ucx/descriptors.h \
	lib/p2p/ucx/fabric.c lib/p2p/ucx/fabric.h \
	lib/p2p/ucx/hooks.c lib/p2p/ucx/hooks.h \
	lib/p2p/ucx/isolation.c lib/p2p/ucx/isolation.h \
	lib/p2p/ucx/library.c lib/p2p/ucx/library.h \
	lib/p2p/ucx/log.c \
	lib/p2p/ucx/ucx.c \
	lib/p2p/ucx/worker.c lib/p2p/ucx/worker.h
else
lib_libruntime_la_SOURCES += lib/p2p/ucx/absent.c
endif

include lib/base/Makefile.am
