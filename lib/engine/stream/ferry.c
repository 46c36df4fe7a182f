#include "engine/stream/ferry.h"

#include "base/error.h"
#include "coll/gpu/gpu_stream.h"
#include "engine/stream/slots.h"

#include <stdalign.h>
#include <stdlib.h>

/* Each shift takes two of the thousand places in CUDA's queue, whether it is used or not. */
enum { USUAL_BATCHES = 4, SPARE_SHIFTS = 1, MOST_SHIFTS = 18 };

/* A shift that stays is sent away after this long without a piece. */
#define IDLE_TIME 1e-3

/* Values of `reached`. Shift n has begun at ON_DUTY + n. */
enum { ON_DUTY = 1, PASSED = ON_DUTY + MOST_SHIFTS + 1 };

struct ferry_flags {
    alignas(CACHE_LINE) device_flag bell;    /* by the engine: the shifts that may begin */
    alignas(CACHE_LINE) device_flag reached; /* by the queue */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void ferry_lock(void)
{
    pthread_mutex_lock(&lock);
}

void ferry_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

size_t ferry_piece_bytes(const tutti_comm *comm)
{
    size_t segment = comm->world->settings.segment;

    return segment ? min_size(segment, SLOT_BYTES) : SLOT_BYTES;
}

static bool equip(struct ferry *ferry, struct device_queue *queue)
{
    size_t bytes = sizeof *ferry->flags + unpack_state_board_bytes(&ferry->unpack_state);

    if (!(ferry->slots = slots_open(ferry->device, queue)) ||
        !(ferry->memory = pinned_take(ferry->device, bytes, true)))
        return false;
    struct ferry_flags *for_kernels = device_pinned_address(queue, ferry->memory->data, bytes);
    if (!for_kernels)
        return false;
    ferry->flags = memset(ferry->memory->data, 0, sizeof *ferry->flags);
    unpack_state_set_board(&ferry->unpack_state, ferry->flags + 1, for_kernels + 1);
    return true;
}

struct ferry *ferry_create(const tutti_comm *comm, const struct track *track)
{
    struct ferry *ferry = malloc(sizeof *ferry);

    if (ferry) {
        *ferry = (struct ferry){.device = track->device,
                                .piece_bytes = ferry_piece_bytes(comm),
                                .references = 1,
                                .unpack_state = unpack_state_for(&comm->channel->node_rank->unpack,
                                                                 track->batch.queue, SLOT_BYTES)};
    }
    if (ferry && equip(ferry, track->batch.queue))
        return ferry;
    ferry_release(ferry);
    error_set("no pinned memory to stage the buffers on GPU %d", track->device);
    return NULL;
}

void ferry_release(struct ferry *ferry)
{
    if (!ferry || atomic_fetch_sub(&ferry->references, 1) != 1)
        return;
    if (ferry->track)
        track_give(NULL, ferry->track);
    if (!atomic_load(&ferry->is_adrift))
        pinned_give(ferry->memory);
    free(ferry);
}

bool ferry_load(struct ferry *ferry, struct cargo *cargo)
{
    size_t count = ferry->layout_count;

    for (struct lot *lot = cargo->lots; lot < cargo->lots + cargo->lot_count; lot++) {
        size_t index = 0;

        while (lot->type && index < count && ferry->placed[index] != lot->type->layout)
            index++;
        if (lot->type && index == DEVICE_MAX_LAYOUTS)
            return false;
        if (lot->type && index == count)
            ferry->placed[count++] = lot->type->layout;
        lot->layout = (int)index;
    }
    ferry->layout_count = count;
    cargo->ferry = ferry;
    atomic_fetch_add(&ferry->references, 1);
    ferry_lock();
    ferry->cargoes++;
    ferry->bytes_to_come += cargo->bytes;
    ferry_unlock();
    return true;
}

/* False if every cargo has failed already. */
static bool plan_shifts(struct ferry *ferry)
{
    ferry_lock();
    size_t pieces = max_size(1, ferry->bytes_to_come / USUAL_BATCHES / ferry->piece_bytes);
    bool needed = ferry->cargoes > 0;

    ferry->batch_bytes = min_size(pieces, BATCH_PIECES) * ferry->piece_bytes;
    ferry->shifts = (unsigned)min_size(
        divide_up(ferry->bytes_to_come, ferry->batch_bytes) + SPARE_SHIFTS, MOST_SHIFTS);
    ferry->launched = true;
    ferry_unlock();
    return needed;
}

/* Two rows that mingled in one of CUDA's channels would each wait for the other. Queueing may block
 * until a rank on another GPU has queued its own row, so each GPU has its own lock. */
static pthread_mutex_t queueing_locks[DEVICE_MAX_GPUS];

static void make_queueing_locks(void)
{
    for (size_t device = 0; device < DEVICE_MAX_GPUS; device++)
        pthread_mutex_init(&queueing_locks[device], NULL);
}

tutti_status ferry_launch(struct ferry *ferry, struct signal_batch *batch)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_mutex_t *queueing = &queueing_locks[ferry->device];
    struct ferry_flags *flags = ferry->flags;

    if (!plan_shifts(ferry))
        return TUTTI_OK;
    pthread_once(&once, make_queueing_locks);
    pthread_mutex_lock(queueing);
    if (ferry->layout_count > 0)
        device_place_layouts(batch_flush(batch), ferry->placed, ferry->layout_count);
    batch_store(batch, &flags->reached, ON_DUTY);
    for (unsigned shift = 1; shift <= ferry->shifts; shift++) {
        batch_wait(batch, &flags->bell, shift);
        batch_store(batch, &flags->reached, ON_DUTY + shift);
        device_unpack_arrivals(batch_flush(batch), &ferry->unpack_state.job);
    }
    batch_store(batch, &flags->reached, PASSED);
    batch_flush(batch);
    pthread_mutex_unlock(queueing);
    return device_queue_status(batch->queue);
}

/* The shifts that are left follow one another at once, which also spares the GPU a switch. */
static void dismiss(struct ferry *ferry, enum unpack_command command)
{
    ferry->dismissed = true;
    unpack_state_command(&ferry->unpack_state, command);
    atomic_store(&ferry->flags->bell, MOST_SHIFTS);
}

void ferry_give_up(struct ferry *ferry, struct signal_batch *batch)
{
    ferry_lock();
    dismiss(ferry, UNPACK_ABORT);
    ferry_unlock();
    if (!batch) {
        atomic_store(&ferry->flags->reached, PASSED);
        return;
    }
    batch_store(batch, &ferry->flags->reached, PASSED);
    if (device_queue_status(batch_flush(batch)) != TUTTI_OK)
        atomic_store(&ferry->is_adrift, true);
}

static bool has_reached(const struct ferry *ferry, uint32_t value)
{
    return flag_has_reached(&ferry->flags->reached, value) || atomic_load(&ferry->is_adrift);
}

bool ferry_is_on_duty(const struct ferry *ferry)
{
    return has_reached(ferry, ON_DUTY);
}

static void hand_over(struct ferry *ferry)
{
    ferry->bytes_to_come -= min_size(ferry->bytes_to_come, ferry->waiting_bytes);
    ferry->waiting_bytes = 0;
    ferry->idle_since = 0;
}

static void ring(struct ferry *ferry)
{
    size_t left = ferry->shifts - ++ferry->shift;

    hand_over(ferry);
    bool stays = left == 0 || left < divide_up(ferry->bytes_to_come, ferry->batch_bytes);
    unpack_state_restart(&ferry->unpack_state, stays ? UNPACK_STAY : UNPACK_STOP);
    atomic_store(&ferry->flags->bell, ferry->shift);
}

static void tend_staying_shift(struct ferry *ferry)
{
    struct unpack_state *unpack_state = &ferry->unpack_state;

    if (unpack_state->ordered < unpack_state->posted) {
        hand_over(ferry);
        unpack_state_command(unpack_state, UNPACK_STAY);
    } else if (unpack_state->taken == unpack_state->posted && ferry->shift < ferry->shifts) {
        if (ferry->idle_since == 0)
            ferry->idle_since = now();
        if (now() > ferry->idle_since + IDLE_TIME)
            unpack_state_command(unpack_state, UNPACK_STOP);
    }
}

static void advance(struct ferry *ferry, bool hurried)
{
    struct unpack_state *unpack_state = &ferry->unpack_state;

    if (unpack_state->running || ferry->dismissed)
        unpack_state_read_reports(unpack_state);
    if (ferry->dismissed)
        return;
    if (unpack_state->running && unpack_state->command == UNPACK_STAY)
        tend_staying_shift(ferry);
    else if (!unpack_state->running && unpack_state->taken < unpack_state->posted &&
             (hurried || ferry->waiting_bytes >= ferry->batch_bytes))
        ring(ferry);
}

void ferry_advance(struct ferry *ferry)
{
    ferry_lock();
    advance(ferry, false);
    ferry_unlock();
}

void ferry_hurry(struct ferry *ferry)
{
    advance(ferry, true);
}

/* The queue stores `reached` and then its kernel reads the pieces, which were emptied before this
 * reads `reached`. So an error need not wait for a shift that is held up. */
static bool may_write(const struct cargo *cargo)
{
    const struct ferry *ferry = cargo->ferry;

    return ferry->unpack_state.taken < min_size(cargo->pieces_end, ferry->unpack_state.ordered) &&
           has_reached(ferry, ON_DUTY + ferry->shift) && !has_reached(ferry, PASSED);
}

static bool leave(struct cargo *cargo, bool failed)
{
    struct ferry *ferry = cargo->ferry;
    bool is_last = ferry->cargoes == 1 && ferry->launched;

    cargo->has_failed |= failed;
    if (failed)
        slots_cancel(cargo);
    else if (is_last && !ferry->dismissed)
        dismiss(ferry, UNPACK_STOP);
    advance(ferry, !failed && ferry->unpack_state.ordered < cargo->pieces_end);
    if (failed ? may_write(cargo) : ferry->unpack_state.taken < cargo->pieces_end)
        return false;
    if (is_last && failed)
        dismiss(ferry, UNPACK_ABORT);
    slots_forget(cargo);
    ferry->cargoes--;
    cargo->left_last = is_last;
    return true;
}

bool ferry_leave(struct cargo *cargo, bool failed)
{
    ferry_lock();
    bool has_left = cargo->has_left = cargo->has_left || leave(cargo, failed);
    ferry_unlock();
    return has_left;
}

bool ferry_needs_no_more(const struct cargo *cargo)
{
    return !cargo->left_last || has_reached(cargo->ferry, PASSED);
}
