#include "watch/wording.h"

#include "base/plain_text.h"

#include <string.h>

enum { SHOWN_DEPENDENCIES = 4, CACHED_SITES = 64 };

/* A thousand ranks are at a few places, and a look-up may search a large program. */
void word_site(const struct site *site, struct text *text)
{
    static struct {
        struct site site;
        struct source_line source;
    } cache[CACHED_SITES];
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* the report has another thread */
    size_t place = site->address % CACHED_SITES;

    pthread_mutex_lock(&lock);
    if (!cache[place].source.text[0] || memcmp(&cache[place].site, site, sizeof *site) != 0) {
        cache[place].site = *site;
        cache[place].source = site_look_up(site);
    }
    text_add(text, "%s", cache[place].source.text);
    pthread_mutex_unlock(&lock);
}

void word_group(enum group_kind kind, const char *name, const struct site *origin,
                struct text *text)
{
    char plain[GROUP_NAME_BYTES];

    snprintf(plain, sizeof plain, "%.*s", GROUP_NAME_BYTES - 1, name);
    if (*plain) {
        text_add(text, "%s%s", kind == FILE_GROUP ? "the file " : "", make_plain(plain));
        return;
    }
    text_add(text, "the %s made at ",
             kind == FILE_GROUP     ? "file"
             : kind == WINDOW_GROUP ? "window"
                                    : "communicator");
    word_site(origin, text);
}

/* A message's communicator goes without saying if it is the world. */
void word_group_of(const struct snapshot *snapshot, const struct dependency *dependency,
                   struct text *text)
{
    const struct group_description *group = snapshot_group(snapshot, dependency->group);

    if (!group || (dependency->kind <= ON_RECEIVER &&
                   strncmp(group->name, "MPI_COMM_WORLD", sizeof group->name) == 0))
        return;
    text_add(text, " on ");
    word_group(group->kind, group->name, &group->origin, text);
}

static bool has_root(const struct dependency *dependency)
{
    return dependency->kind == ON_ARRIVALS && call_has_root(dependency->call);
}

static void add_peer(const char *role, int peer, struct text *text)
{
    if (peer >= 0)
        text_add(text, "%s %d", role, peer);
    else
        text_add(text, peer == ANY_PEER ? "any %s" : "a %s that Tutti cannot ask", role);
}

/* Returns false if there is nothing to say. */
static bool add_arguments(const struct wait *wait, const struct dependency *dependency,
                          const char *before, struct text *text)
{
    bool is_message = dependency->kind <= ON_RECEIVER;
    bool is_target = call_info(wait->call).traits & NAMES_TARGET && dependency->group != 0;
    bool is_request = (dependency->kind == ON_ARRIVALS || dependency->kind == ON_MEMBER) &&
                      dependency->call != wait->call;

    if (!is_message && !is_target && !is_request)
        return false;
    text_add(text, "%s", before);
    if (is_request)
        text_add(text, "%s", call_info(dependency->call).function);
    else
        add_peer(is_target                       ? "target"
                 : dependency->kind == ON_SENDER ? "source"
                                                 : "dest",
                 dependency->peer, text);
    if (is_message)
        text_add(text, dependency->tag == ANY_TAG ? ", any tag" : ", tag %d", dependency->tag);
    return true;
}

void word_call(const struct snapshot *snapshot, const struct wait *wait, bool in_detail,
               struct text *text)
{
    const struct dependency *first = wait->dependencies, *end = first + wait->dependency_count;
    bool has_one_group = first < end;
    int shown = 0;

    text_add(text, "%s", call_info(wait->call).function);
    for (const struct dependency *next = first; next < end; next++) {
        has_one_group &= next->group == first->group || next->group == 0;
        if (in_detail && shown < SHOWN_DEPENDENCIES)
            shown += add_arguments(wait, next, shown ? "; " : "(", text);
        else if (in_detail && shown++ == SHOWN_DEPENDENCIES)
            text_add(text, "; ...");
    }
    if (shown > 0)
        text_add(text, ")");
    if (has_one_group)
        word_group_of(snapshot, first, text);
    if (in_detail && first + 1 == end && has_root(first))
        text_add(text, " with root %d", first->peer);
    if (wait->is_loop && wait->call != CALL_UNSEEN)
        text_add(text, " in a loop");
    if (wait->site.address != 0) {
        text_add(text, wait->call == CALL_UNSEEN ? ", after the call at " : ", at ");
        word_site(&wait->site, text);
    }
}

void word_absence(const struct rank_view *view, struct text *text)
{
    static const char *const reasons[] = {
        [SILENT] = "stopped or in a debugger, as it does not answer though its host does",
        [STOPPED_HERE] = "stopped by a signal or a debugger",
        [UNREACHABLE] = "silent: it does not answer, so its host or link may be down",
        [EXITED] = "gone: it has exited",
        [NOT_ASKED] = "out of Tutti's reach"};
    const struct rank_state *state = view->state;

    if (!state) {
        text_add(text, "%s", reasons[view->presence]);
        return;
    }
    text_add(text,
             state->last_test_failed ? "computing between calls of %s" : "outside MPI, after %s",
             call_info(state->last_call).function);
    if (state->last_site.address != 0) {
        text_add(text, " at ");
        word_site(&state->last_site, text);
    }
}
