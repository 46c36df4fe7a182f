#include "datatype_map.h"

#include "base/random.h"
#include "datatype_cache.h"
#include "predefined_types.h"
#include "translate_type.h"

#include <pthread.h>
#include <stdlib.h>

/* The first map holds each handle's reference. The second has a part of the same entries. */
static struct handle_map recorded_datatypes;
struct handle_map translated_datatypes;

/* An attribute reports that a datatype is freed, before MPI can reuse its handle. */
static int attribute_key = MPI_KEYVAL_INVALID;

/* They have a lock each, so that a constructor does not wait for another thread's translation. */
static pthread_mutex_t record_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t translation_lock = PTHREAD_MUTEX_INITIALIZER;

static int on_free(MPI_Datatype handle, int key, void *value, void *extra)
{
    (void)key, (void)value, (void)extra;
    handle_map_remove(&translated_datatypes, KEY_OF(handle));
    datatype_release(handle_map_remove(&recorded_datatypes, KEY_OF(handle)));
    return MPI_SUCCESS;
}

static struct datatype *find(MPI_Datatype handle)
{
    return handle_map_find(&recorded_datatypes, KEY_OF(handle));
}

/* The members have been recorded. It takes the numbers over, and returns NULL without memory. */
static struct datatype *create(MPI_Datatype handle, struct type_contents *contents)
{
    size_t count = contents->type_count;
    struct datatype *datatype = malloc(sizeof *datatype);
    struct datatype **members = malloc((count + 1) * sizeof *members);
    MPI_Count size, lower_bound, extent;

    if (!datatype || !members) {
        free(datatype);
        free(members);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        datatype_retain(members[i] = find(contents->types[i]));
    PMPI_Type_size_x(handle, &size);
    PMPI_Type_get_extent_x(handle, &lower_bound, &extent);
    *datatype = (struct datatype){
        .size = size,
        .permanent = is_permanent_combiner(contents->combiner),
        .references = 1,
        .recipe = {contents->combiner, lower_bound, extent, contents->numbers, count, members}};
    contents->numbers = NULL;
    if (datatype->permanent)
        match_permanent_type(handle, datatype);
    return datatype;
}

/* It takes the reference to `datatype` over, and fails if that is NULL. */
static bool add(MPI_Datatype handle, struct datatype *datatype)
{
    if (!datatype)
        return false;
    pthread_mutex_lock(&record_lock);
    bool known = find(handle);
    bool added = !known && handle_map_insert(&recorded_datatypes, KEY_OF(handle), datatype);
    pthread_mutex_unlock(&record_lock);

    /* This is outside the lock, since MPI holds its own lock while it runs attribute callbacks. */
    if (added && !datatype->permanent)
        PMPI_Type_set_attr(handle, attribute_key, NULL);
    if (!added)
        datatype_release(datatype);
    return known || added;
}

/* A datatype that waits for its members. Types nest without limit, so these are on the heap. */
struct pending {
    MPI_Datatype handle;
    struct type_contents contents;
    size_t visited_members;
    struct pending *outer;
};

/* It takes `contents` over, or reads them if that is NULL. */
static bool push(struct pending **innermost, MPI_Datatype handle, struct type_contents *contents)
{
    struct pending *pending = malloc(sizeof *pending);

    if (!pending) {
        if (contents)
            type_contents_release(contents);
        return false;
    }
    *pending = (struct pending){.handle = handle, .outer = *innermost};
    *innermost = pending;
    if (contents)
        pending->contents = *contents;
    return contents || type_contents_read(handle, &pending->contents);
}

/* Members go into the map too, so each is read once, however often it is mentioned. */
static bool record(MPI_Datatype handle, struct type_contents *contents)
{
    struct pending *pending = NULL;
    bool good = push(&pending, handle, contents);

    while (pending) {
        struct pending *outer = pending->outer;

        if (good && pending->visited_members < pending->contents.type_count) {
            MPI_Datatype member = pending->contents.types[pending->visited_members++];

            good = find(member) || push(&pending, member, NULL);
            continue;
        }
        good = good && add(pending->handle, create(pending->handle, &pending->contents));
        type_contents_release(&pending->contents);
        free(pending);
        pending = outer;
    }
    return good;
}

void datatype_record(MPI_Datatype handle, struct type_contents *contents)
{
    record(handle, contents);
}

bool datatype_is_recorded(MPI_Datatype handle)
{
    const struct datatype *datatype = find(handle);

    return datatype && !datatype->permanent;
}

static struct datatype *translate_recorded(MPI_Datatype handle)
{
    struct datatype *datatype = find(handle);

    pthread_mutex_lock(&translation_lock);
    bool good = handle_map_find(&translated_datatypes, KEY_OF(handle)) ||
                (translate_type(datatype) &&
                 handle_map_insert(&translated_datatypes, KEY_OF(handle), datatype));
    pthread_mutex_unlock(&translation_lock);
    return good ? datatype : NULL;
}

/* A handle in the maps is found without asking MPI, but its attribute costs as much as asking many
 * times. So only some hits of the cache put it there, which a lasting handle soon makes. A hash
 * chooses them, so that no regular pattern of calls always spares one handle. */
struct datatype *datatype_translate(MPI_Datatype handle)
{
    enum { HITS_FOR_EACH_ADDED_HANDLE = 16 };
    struct short_recipe recipe;
    unsigned hits = 0;

    if (!handle || handle == MPI_DATATYPE_NULL)
        return NULL;
    if (find(handle))
        return translate_recorded(handle);

    bool is_short = short_recipe_read(handle, &recipe);
    struct datatype *datatype = is_short ? datatype_cache_find(&recipe, &hits) : NULL;
    if (datatype && hash_step(0, hits) % HITS_FOR_EACH_ADDED_HANDLE != 0)
        return datatype;
    datatype_retain(datatype);
    if (!(datatype ? add(handle, datatype) : record(handle, NULL)))
        return NULL;
    datatype = translate_recorded(handle);
    if (datatype && is_short)
        datatype_cache_add(&recipe, datatype);
    return datatype;
}

bool datatype_has_floats(MPI_Datatype handle)
{
    if (!handle || handle == MPI_DATATYPE_NULL ||
        (attribute_key == MPI_KEYVAL_INVALID && !is_permanent_type(handle)))
        return false;

    const struct datatype *datatype = datatype_of(handle);
    return datatype && datatype->has_floats;
}

void datatypes_start(void)
{
    PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, on_free, &attribute_key, NULL);
}

static void ignore_value(void *datatype)
{
    (void)datatype;
}

static void release_value(void *datatype)
{
    datatype_release(datatype);
}

void datatypes_stop(void)
{
    handle_map_drain(&translated_datatypes, ignore_value);
    handle_map_drain(&recorded_datatypes, release_value);
    datatype_cache_clear();
    PMPI_Type_free_keyval(&attribute_key);
}
