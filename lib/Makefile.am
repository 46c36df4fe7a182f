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
	lib/alloc/registered.c lib/alloc/registered.h \
	lib/alloc/reserve.c lib/alloc/reserve.h \
	lib/alloc/stream_uses.c lib/alloc/stream_uses.h \
	lib/api/collectives.c \
	lib/api/connect.c lib/api/connect.h \
	lib/api/creation.c lib/api/creation.h \
	lib/api/exports.c \
	lib/api/init_rank.c \
	lib/api/nccl_support.c \
	lib/api/neighbors.c \
	lib/api/network_choice.c lib/api/network_choice.h \
	lib/api/nodes.c lib/api/nodes.h \
	lib/api/ops.c \
	lib/api/probe.c lib/api/probe.h \
	lib/api/runtime.c lib/api/runtime.h \
	lib/api/setup.c lib/api/setup.h \
	lib/api/shrink.c \
	lib/api/split.c \
	lib/api/tools.c \
	lib/bootstrap/client.c lib/bootstrap/client.h \
	lib/bootstrap/frame.c lib/bootstrap/frame.h \
	lib/bootstrap/listener.c \
	lib/bootstrap/unique_id.c lib/bootstrap/unique_id.h \
	lib/call/bounce.c lib/call/bounce.h \
	lib/call/call.h \
	lib/call/command_queue.c lib/call/command_queue.h \
	lib/call/mirror.c lib/call/mirror.h \
	lib/call/ranges.c lib/call/ranges.h \
	lib/call/request.c lib/call/request.h \
	lib/call/view.c lib/call/view.h \
	lib/coll/gpu/gpu_coll.c lib/coll/gpu/gpu_coll.h \
	lib/coll/gpu/gpu_exchange.c lib/coll/gpu/gpu_exchange.h \
	lib/coll/gpu/kernel_call.c lib/coll/gpu/kernel_call.h \
	lib/coll/gpu/mapped.c \
	lib/coll/host/get.c \
	lib/coll/host/move.c lib/coll/host/move.h \
	lib/coll/host/move_exposed.c \
	lib/coll/host/move_small.c \
	lib/coll/host/reduction.c lib/coll/host/reduction.h \
	lib/coll/host/reduction_exposed.c \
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
	lib/device/command.h \
	lib/device/device.h \
	lib/device/device_stream.h \
	lib/device/event_pool.c lib/device/event_pool.h \
	lib/device/fault_poller.c lib/device/fault_poller.h \
	lib/device/pools.c lib/device/pools.h \
	lib/device/proxy.c lib/device/proxy.h \
	lib/device/quiescence.c lib/device/quiescence.h \
	lib/device/scratch.c lib/device/scratch.h \
	lib/engine/buffered.c lib/engine/buffered.h \
	lib/engine/chain.h \
	lib/engine/engine.c lib/engine/engine.h \
	lib/engine/engine_comm.h \
	lib/engine/gpu_work.c lib/engine/gpu_work.h \
	lib/engine/operation.c lib/engine/operation.h \
	lib/engine/progress_thread.c lib/engine/progress_thread.h \
	lib/engine/start.c lib/engine/start.h \
	lib/engine/stream/capture.c lib/engine/stream/capture.h \
	lib/engine/stream/exit.c lib/engine/stream/exit.h \
	lib/engine/stream/follow.c \
	lib/engine/stream/join.c lib/engine/stream/join.h \
	lib/engine/stream/launch.c \
	lib/engine/stream/replay.c lib/engine/stream/replay.h \
	lib/engine/stream/shared_gpu.c lib/engine/stream/shared_gpu.h \
	lib/engine/stream/stream_call.h \
	lib/engine/stream/submit.c \
	lib/engine/teardown.c lib/engine/teardown.h \
	lib/engine/watch.c lib/engine/watch.h \
	lib/engine/work.c lib/engine/work.h \
	lib/exec/executor.c lib/exec/executor.h \
	lib/exec/header.c \
	lib/exec/neighbor_exchange.c \
	lib/exec/neighborhood.c lib/exec/neighborhood.h \
	lib/exec/node_step.c \
	lib/exec/plan_cache.c lib/exec/plan_cache.h \
	lib/exec/plan_run.c lib/exec/plan_run.h \
	lib/exec/preparation.c lib/exec/preparation.h \
	lib/exec/segments.c lib/exec/segments.h \
	lib/include/tutti_private.h \
	lib/ipc/chunks.c lib/ipc/chunks.h \
	lib/ipc/gpu_maps.c lib/ipc/gpu_maps.h \
	lib/ipc/windows.c lib/ipc/windows.h \
	lib/p2p/fifo.c lib/p2p/fifo.h \
	lib/p2p/interfaces.c lib/p2p/interfaces.h \
	lib/p2p/link.c lib/p2p/link.h \
	lib/p2p/net.h \
	lib/p2p/p2p.c lib/p2p/p2p.h \
	lib/p2p/reconnect.h \
	lib/p2p/transfer.c lib/p2p/transfer.h \
	lib/shm/channel.c lib/shm/channel.h \
	lib/shm/edge_ring.h \
	lib/shm/exposed.c lib/shm/exposed.h \
	lib/shm/fill.c lib/shm/fill.h \
	lib/shm/node_rank.c lib/shm/node_rank.h \
	lib/shm/reclaim.h lib/shm/record.c lib/shm/record.h \
	lib/shm/shared_pages.c lib/shm/shared_pages.h \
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
