#include "datatype.h"

#include <stdlib.h>

void datatype_retain(struct datatype *datatype)
{
    if (datatype)
        datatype->references++;
}

void datatype_release_translation(struct datatype *datatype)
{
    if (datatype->derived) {
        tutti_type_free(datatype->type);
        datatype->type = NULL;
    }
    if (datatype->flat)
        tutti_type_free(datatype->flat);
    datatype->derived = false;
    datatype->flat = NULL;
}

/* Adds the members that lose their last reference to the list `unused`, and returns the list. */
static struct datatype *clear_recipe(struct recipe *recipe, struct datatype *unused)
{
    for (size_t i = 0; i < recipe->member_count; i++) {
        struct datatype *member = recipe->members[i];

        if (--member->references == 0) {
            member->next = unused;
            unused = member;
        }
    }
    free(recipe->members);
    free(recipe->numbers);
    recipe->members = NULL;
    recipe->numbers = NULL;
    recipe->member_count = 0;
    return unused;
}

void datatype_release_recipe(struct datatype *datatype)
{
    for (struct datatype *unused = clear_recipe(&datatype->recipe, NULL), *next; unused;
         unused = next) {
        next = clear_recipe(&unused->recipe, unused->next);
        datatype_release_translation(unused);
        free(unused);
    }
}

void datatype_release(struct datatype *datatype)
{
    if (!datatype || --datatype->references > 0)
        return;
    datatype_release_recipe(datatype);
    datatype_release_translation(datatype);
    free(datatype);
}
