#include "stream/holds.h"

#include "base/spinlock.h"
#include "data/copy.h"
#include "mem/ledger.h"

static struct {
    spinlock lock;
    tutti_stream_hook *_Atomic function;
    void *context;
} listener;

typedef void address_visitor(const void *address, void *context);

/* Displacements may lead anywhere, so each block that varies counts as a buffer. */
static void visit_side(const struct buffer *buffer, int ranks, address_visitor *visit,
                       void *context)
{
    for (int part = 0; buffer->whole.device != HOST && part < (buffer->blocks ? ranks : 1);
         part++) {
        const struct view *view = buffer->blocks ? &buffer->blocks[part] : &buffer->whole;

        if (view->bytes > 0)
            visit(start_of_data(view->base, view->type), context);
    }
}

static void visit_buffers(const struct call *call, int ranks, address_visitor *visit, void *context)
{
    visit_side(&call->input, ranks, visit, context);
    visit_side(&call->output, ranks, visit, context);
}

static struct block **blocks_of(struct holds *holds)
{
    return holds->many ? (struct block **)holds->many->data : holds->few;
}

static void hold(const void *address, void *context)
{
    struct holds *holds = context;
    struct block *block = ledger_hold(address);

    if (block)
        blocks_of(holds)[holds->count++] = block;
}

static void thaw(struct holds *holds)
{
    if (unlikely(holds->freezes))
        ledger_thaw();
    holds->freezes = false;
}

tutti_status holds_take(struct holds *holds, const struct call *call, int ranks)
{
    if (likely(!atomic_load_explicit(&ledger_in_use, memory_order_relaxed)))
        return TUTTI_OK;
    if (call->input.blocks || call->output.blocks) {
        holds->many = scratch_take(sizeof holds->few + 2 * (size_t)ranks * sizeof(void *));
        if (!holds->many) {
            holds_drop(holds);
            return TUTTI_ERR_NO_MEMORY;
        }
        memcpy(holds->many->data, holds->few, sizeof holds->few);
    }
    visit_buffers(call, ranks, hold, holds);
    thaw(holds);
    return TUTTI_OK;
}

/* Displacements cannot be read before the number of ranks is known. */
void holds_take_unchecked(struct holds *holds, const struct request *request,
                          const struct type *const types[2])
{
    if (!atomic_load(&ledger_in_use))
        return;
    hold(start_of_data(request->send.buffer, types[0]), holds);
    hold(start_of_data(request->recv.buffer, types[1]), holds);
    holds->freezes = request->send.displacements || request->recv.displacements;
    if (holds->freezes)
        ledger_freeze();
}

void holds_drop(struct holds *holds)
{
    while (holds->count > 0)
        ledger_drop(blocks_of(holds)[--holds->count]);
    thaw(holds);
    scratch_give(holds->many);
    holds->many = NULL;
}

struct announcement {
    tutti_stream_hook *function;
    void *context;
    tutti_stream stream;
};

static void announce(const void *address, void *context)
{
    const struct announcement *announcement = context;

    announcement->function(address, announcement->stream, announcement->context);
}

void holds_announce(const struct call *call, int ranks, tutti_stream stream)
{
    if (likely(!atomic_load(&listener.function)))
        return;
    spin_lock(&listener.lock);
    struct announcement announcement = {atomic_load(&listener.function), listener.context, stream};
    spin_unlock(&listener.lock);
    if (announcement.function)
        visit_buffers(call, ranks, announce, &announcement);
}

tutti_status tutti_set_stream_hook(tutti_stream_hook *hook, void *context)
{
    spin_lock(&listener.lock);
    atomic_store(&listener.function, hook);
    listener.context = context;
    spin_unlock(&listener.lock);
    return TUTTI_OK;
}
