#include "timing.h"

#include "base/random.h"
#include "call_sites.h"
#include "lateness.h"
#include "report.h"

#include <stdlib.h>

/* The collectives that a call makes, starts or waits for. */
struct awaited_collectives {
    int count, requests; /* the second counts other requests too */
    struct timed_collective items[];
};

/* The seconds that this thread has spent in collectives, and in all calls that wait for ranks. */
static WATCH_THREAD_LOCAL double collective_seconds, waiting_seconds;

static void note_arrival(struct timed_collective *collective, struct watched_group *group,
                         double time)
{
    collective->arrival = time;
    collective->since_last_call = time - GET(group->last_arrival);
    collective->busy = time - waiting_seconds - GET(group->last_busy_time);
    PUT(group->last_arrival, time);
    PUT(group->last_busy_time, time - waiting_seconds);
}

static uint64_t key_of(const struct watched_group *group, unsigned sequence, int starts)
{
    return hash_step(hash_step(group->id, sequence), (uint64_t)starts);
}

static struct awaited_collectives *make_room(struct watch_scope *scope, size_t count)
{
    if (!scope->collectives)
        scope->collectives =
            calloc(1, sizeof *scope->collectives + count * sizeof *scope->collectives->items);
    return scope->collectives;
}

static uintptr_t request_at(const struct watch_scope *scope, int index)
{
    const void *array = GET(scope->thread->requests);

    return array ? request_in(array, index, scope->state & STATE_FORTRAN)
                 : GET(scope->thread->handle);
}

/* A collective's record has no tag, so a persistent one counts its starts there. */
static void find_collectives(struct watch_scope *scope)
{
    unsigned call = scope->state & STATE_CALL;
    int count = GET(scope->thread->requests) ? (int)GET(scope->thread->count) : 1, requests = 0;
    bool starts = call == CALL_START || call == CALL_STARTALL;

    for (int i = 0; i < count; i++) {
        uintptr_t request = request_at(scope, i);
        struct request_record *record = request_record_of(request);
        unsigned state = GET(record->state);

        if (request == null_request(scope->state & STATE_FORTRAN))
            continue;
        requests++;
        if (GET(record->request) != request || !is_collective_call(state & STATE_CALL) ||
            !make_room(scope, (size_t)(count - i)))
            continue;

        struct timed_collective *collective =
            &scope->collectives->items[scope->collectives->count++];
        struct watched_group *group = group_find(GET(record->comm));
        PUT(record->tag, GET(record->tag) + starts);
        collective->state = state;
        collective->site = group ? call_sites_find(NULL, CALL_NONE, group) : NO_SITE;
        if (group && !(call_info(call).traits & POLLS))
            collective->key = key_of(group, GET(record->count), GET(record->tag));
        if (group && starts)
            note_arrival(collective, group, scope->started);
    }
    if (scope->collectives)
        scope->collectives->requests = requests;
}

void timing_begin(struct watch_scope *scope)
{
    unsigned call = scope->state & STATE_CALL;
    struct call_info info = call_info(call);
    bool has_handle = info.awaits != AWAITS_REQUESTS && info.awaits < AWAITS_ANYONE &&
                      !(info.traits & STARTS_REQUEST);

    if (!scope->is_recorded && !is_collective_call(call))
        return;

    struct watched_group *group =
        scope->is_recorded && has_handle ? group_find(GET(scope->thread->handle)) : NULL;
    scope->site_index = scope->is_recorded ? call_sites_find(scope->site, call, group) : NO_SITE;
    scope->earlier_collective_seconds = collective_seconds;
    scope->started = now();
    if (info.awaits == AWAITS_REQUESTS)
        find_collectives(scope);
    if (is_collective_call(call) && group && FORM_OF(call) != PERSISTENT) {
        scope->own = (struct timed_collective){.key = key_of(group, GET(group->sequence), 0)};
        note_arrival(&scope->own, group, scope->started);
    }
}

static void count_collective(const struct timed_collective *collective, double end, double seconds)
{
    unsigned call = collective->state & STATE_CALL;

    report_collective_time(ROW_OF(call), FORM_OF(call), collective->state & STATE_BY_TUTTI,
                           seconds);
    collective_seconds += seconds;
    if (collective->key != 0)
        lateness_log(collective, end, seconds);
}

void timing_end(struct watch_scope *scope)
{
    unsigned call = scope->state & STATE_CALL;
    const struct awaited_collectives *awaited = scope->collectives;
    double end = now(), seconds = end - scope->started;

    if (is_collective_call(call)) {
        scope->own.state = scope->state;
        scope->own.site = scope->site_index;
        scope->own.start = scope->started;
        count_collective(&scope->own, end, seconds);
    }
    for (int i = 0; awaited && i < awaited->count; i++) {
        scope->collectives->items[i].start = scope->started;
        count_collective(&awaited->items[i], end, seconds / awaited->requests);
    }
    free(scope->collectives);
    if (!scope->is_recorded)
        return;

    double rest = seconds - (collective_seconds - scope->earlier_collective_seconds);
    if (!is_collective_call(call))
        report_call(call, rest > 0 ? rest : 0);
    if (call_info(call).awaits != AWAITS_NOBODY)
        waiting_seconds += seconds;
    call_sites_count(scope->site_index, seconds);
}
