#include "engine/stream/slots.h"

#include "device/pinned.h"

/* Bytes lie in a slot at the offset that lets a kernel copy them in whole words. */
enum { SLOTS = 2 * UNPACK_PIECES, WORD = 16 };
#define SLOT_PITCH (SLOT_BYTES + 256)
#define ALL_BYTES (SLOTS * SLOT_PITCH)

static struct slot_of_piece {
    struct lot *lot; /* NULL if it is free */
    size_t offset, bytes;
    uint32_t number; /* among its ferry's pieces */
    uint64_t birth;
    bool packs;
} slots[SLOTS];

static char *memory;
static uint64_t births;

char *slots_open(int device, struct device_queue *queue)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    if (!memory)
        memory = pinned_map(device, ALL_BYTES);
    char *opened = memory;
    pthread_mutex_unlock(&lock);
    return opened ? device_pinned_address(queue, opened, ALL_BYTES) : NULL;
}

static struct ferry *ferry_of(const struct slot_of_piece *slot)
{
    return slot->lot->cargo->ferry;
}

static bool is_bound(const struct slot_of_piece *slot)
{
    return slot->lot && slot->number >= ferry_of(slot)->unpack_state.taken;
}

static size_t place_of(const struct slot_of_piece *slot, size_t offset)
{
    return (size_t)(slot - slots) * SLOT_PITCH + slot->offset % WORD + (offset - slot->offset);
}

/* The youngest slot that has the byte at `offset`, or NULL. That holds up to `*end`, which it may
 * lower. */
static struct slot_of_piece *find(const struct lot *lot, size_t offset, size_t *end)
{
    struct slot_of_piece *found = NULL;

    for (struct slot_of_piece *slot = slots; slot < slots + SLOTS; slot++) {
        if (slot->lot != lot)
            continue;
        if (slot->offset > offset)
            *end = min_size(*end, slot->offset);
        else if (offset - slot->offset < slot->bytes && (!found || slot->birth > found->birth))
            found = slot;
    }
    if (found)
        *end = min_size(*end, found->offset + found->bytes);
    return found;
}

/* A ferry's slots go in the order of their births, so a stale one never outlives a newer. If all
 * are bound, it hurries the ferry that has the oldest, and gives NULL. */
static struct slot_of_piece *take_slot(void)
{
    struct slot_of_piece *best = NULL, *oldest = slots;

    for (struct slot_of_piece *slot = slots; slot < slots + SLOTS; slot++) {
        if (!slot->lot)
            return slot;
        if (!is_bound(slot) && (!best || slot->birth < best->birth))
            best = slot;
        if (slot->birth < oldest->birth)
            oldest = slot;
    }
    if (!best)
        ferry_hurry(ferry_of(oldest));
    return best;
}

/* Posts a piece from the start of the range. NULL if that has to wait. */
static struct slot_of_piece *post(struct lot *lot, size_t offset, size_t bytes, bool packs)
{
    struct ferry *ferry = lot->cargo->ferry;
    struct unpack_state *unpack_state = &ferry->unpack_state;
    struct slot_of_piece *slot =
        unpack_state->posted - unpack_state->taken < UNPACK_PIECES ? take_slot() : NULL;

    if (!slot)
        return NULL;
    *slot = (struct slot_of_piece){
        lot, offset, min_size(bytes, ferry->piece_bytes), unpack_state->posted, ++births, packs};

    struct unpack_piece piece = {.packed = ferry->slots + place_of(slot, offset),
                                 .items = (char *)offset,
                                 .bytes = slot->bytes,
                                 .packs = packs};
    if (lot->type) {
        piece.items = lot->base;
        piece.layout = ferry->placed[lot->layout];
        piece.offset = offset;
    }
    unpack_state_post(unpack_state, piece);
    lot->cargo->pieces_end = unpack_state->posted;
    ferry->waiting_bytes += slot->bytes;
    return slot;
}

/* Asks for what no slot has of the range. */
static void fetch(struct lot *lot, size_t offset, size_t bytes)
{
    const struct view *ahead = &lot->cargo->ahead;
    size_t batch = BATCH_PIECES * lot->cargo->ferry->piece_bytes;

    if (ahead->base == (char *)lot && offset - ahead->offset < ahead->bytes)
        bytes = ahead->offset + ahead->bytes - offset;
    for (size_t last = offset + min_size(bytes, batch), end = last; offset < last;
         offset = end, end = last) {
        if (find(lot, offset, &end))
            continue;
        const struct slot_of_piece *slot = post(lot, offset, end - offset, true);
        if (!slot)
            return;
        end = offset + slot->bytes;
    }
}

size_t slots_read(struct lot *lot, size_t offset, size_t bytes, char *to)
{
    size_t end = offset + bytes;
    const struct slot_of_piece *slot = find(lot, offset, &end);

    if (slot && !(slot->packs && is_bound(slot))) {
        memcpy(to, memory + place_of(slot, offset), end - offset);
        return end - offset;
    }
    if (!slot)
        fetch(lot, offset, bytes);
    ferry_hurry(lot->cargo->ferry);
    return 0;
}

/* The ferry's last piece, if no block knows of it yet and it can take bytes at `offset`. */
static struct slot_of_piece *open_slot(const struct lot *lot, size_t offset)
{
    const struct ferry *ferry = lot->cargo->ferry;

    for (struct slot_of_piece *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->lot == lot && slot->number + 1 == ferry->unpack_state.posted &&
            slot->number >= ferry->unpack_state.ordered && !slot->packs &&
            slot->offset + slot->bytes == offset && slot->bytes < ferry->piece_bytes)
            return slot;
    return NULL;
}

/* Blocks do not wait for one another, so they could make two writes to one place in any order. */
static bool is_being_written(const struct lot *lot, size_t offset, size_t bytes)
{
    for (const struct slot_of_piece *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->lot == lot && !slot->packs && is_bound(slot) && slot->offset < offset + bytes &&
            offset < slot->offset + slot->bytes)
            return true;
    return false;
}

static struct slot_of_piece *make_room(struct lot *lot, size_t offset, size_t bytes)
{
    struct ferry *ferry = lot->cargo->ferry;
    struct slot_of_piece *slot = open_slot(lot, offset);

    if (!slot)
        return post(lot, offset, bytes, false);
    bytes = min_size(bytes, ferry->piece_bytes - slot->bytes);
    unpack_state_piece(&ferry->unpack_state, slot->number)->bytes = slot->bytes += bytes;
    ferry->waiting_bytes += bytes;
    return slot;
}

size_t slots_write(struct lot *lot, size_t offset, size_t bytes, const char *from)
{
    struct ferry *ferry = lot->cargo->ferry;

    const struct slot_of_piece *slot =
        is_being_written(lot, offset, bytes) ? NULL : make_room(lot, offset, bytes);
    if (!slot) {
        ferry_hurry(ferry);
        return 0;
    }
    bytes = slot->offset + slot->bytes - offset;
    memcpy(memory + place_of(slot, offset), from, bytes);
    return bytes;
}

void slots_cancel(const struct cargo *cargo)
{
    for (const struct slot_of_piece *slot = slots; slot < slots + SLOTS; slot++)
        if (is_bound(slot) && slot->lot->cargo == cargo)
            __atomic_store_n(&unpack_state_piece(&cargo->ferry->unpack_state, slot->number)->bytes,
                             0, __ATOMIC_SEQ_CST);
}

void slots_forget(const struct cargo *cargo)
{
    for (struct slot_of_piece *slot = slots; slot < slots + SLOTS; slot++)
        if (slot->lot && slot->lot->cargo == cargo)
            slot->lot = NULL;
}
