#include "datatype.h"

#include "translate_type.h"
#include "type_recipe.h"

#include <pthread.h>
#include <stdlib.h>

struct handle_map datatypes;

/* An attribute tells of a datatype's end, before MPI can give its handle to another. */
static int attribute_key = MPI_KEYVAL_INVALID;
static pthread_mutex_t learning = PTHREAD_MUTEX_INITIALIZER;

void datatype_retain(struct datatype *datatype)
{
    if (datatype)
        datatype->references++;
}

void datatype_release(struct datatype *datatype)
{
    if (!datatype || --datatype->references > 0)
        return;
    translation_release(datatype);
    free(datatype);
}

static void forget(void *datatype)
{
    datatype_release(datatype);
}

static int on_free(MPI_Datatype handle, int key, void *value, void *extra)
{
    (void)key, (void)value, (void)extra;
    forget(handle_map_remove(&datatypes, KEY_OF(handle)));
    return MPI_SUCCESS;
}

static struct datatype *find(MPI_Datatype handle)
{
    return handle_map_find(&datatypes, KEY_OF(handle));
}

/* The recipe's members have been translated. */
static bool add(MPI_Datatype handle, const struct recipe *recipe)
{
    struct datatype *datatype = calloc(1, sizeof *datatype);

    if (!datatype)
        return false;
    datatype->references = 1;
    pthread_mutex_lock(&learning);
    bool known = find(handle);
    bool added = !known && translate_type(handle, recipe, datatype) &&
                 handle_map_insert(&datatypes, KEY_OF(handle), datatype);
    pthread_mutex_unlock(&learning);

    /* Outside the lock, since MPI holds its own on attributes while it runs callbacks. */
    if (added && !is_permanent_type(handle))
        PMPI_Type_set_attr(handle, attribute_key, NULL);
    if (!added)
        datatype_release(datatype);
    return known || added;
}

/* A datatype that waits for its members. Types nest without limit, so these are not on the stack.
 */
struct pending {
    MPI_Datatype handle;
    struct recipe recipe;
    size_t translated; /* members */
    struct pending *outer;
};

/* It takes the recipe over, or with NULL reads it. */
static bool push(struct pending **innermost, MPI_Datatype handle, struct recipe *recipe)
{
    struct pending *pending = calloc(1, sizeof *pending);

    if (!pending) {
        if (recipe)
            recipe_release(recipe);
        return false;
    }
    pending->handle = handle;
    pending->outer = *innermost;
    *innermost = pending;
    if (recipe)
        pending->recipe = *recipe;
    return recipe || recipe_read(handle, &pending->recipe);
}

/* Members go into the map too, so each is translated once, however often it is mentioned. */
static bool learn(MPI_Datatype handle, struct recipe *recipe)
{
    struct pending *pending = NULL;
    bool good = push(&pending, handle, recipe);

    while (pending) {
        struct pending *outer = pending->outer;

        if (good && pending->translated < pending->recipe.type_count) {
            MPI_Datatype member = pending->recipe.types[pending->translated++];

            good = find(member) || push(&pending, member, NULL);
            continue;
        }
        good = good && add(pending->handle, &pending->recipe);
        recipe_release(&pending->recipe);
        free(pending);
        pending = outer;
    }
    return good;
}

struct datatype *datatype_learn(MPI_Datatype handle)
{
    return handle && handle != MPI_DATATYPE_NULL && learn(handle, NULL) ? find(handle) : NULL;
}

void datatype_learn_from(MPI_Datatype handle, struct recipe *recipe)
{
    learn(handle, recipe);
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

void datatypes_stop(void)
{
    handle_map_drain(&datatypes, forget);
    PMPI_Type_free_keyval(&attribute_key);
}
