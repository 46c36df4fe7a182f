/* Compiles a layout from the layouts of its parts, merging whatever can be merged.
 *
 * Nodes are passed by value, and their `list` counts from the start of the layout until they are
 * stored in it. A node with no `unit` is empty. The caller has made sure that no size or offset
 * overflows. The compiler remembers its first failure, so no step needs a check. */
#ifndef TUTTI_DATA_COMPILE_H
#define TUTTI_DATA_COMPILE_H

#include "data/layout.h"
#include "tutti.h"

/* It starts as zeros, except for `caller`, which is the function that error messages name. */
struct layout_compiler {
    const char *caller;
    tutti_status status;
    char *memory;
    size_t list_bytes, capacity;
    void *imports; /* a search tree of the layouts copied in, so that each is copied once */
};

/* Returns a node for one item of another layout. */
struct layout_node compile_import(struct layout_compiler *compiler, const struct layout *item);

/* Returns a node for `count` copies of `node`, `stride` apart. */
struct layout_node compile_repeat(struct layout_compiler *compiler, struct layout_node node,
                                  size_t count, ptrdiff_t stride);

/* Returns a node for the `nodes`, in order. It overwrites the array. */
struct layout_node compile_join(struct layout_compiler *compiler, struct layout_node *nodes,
                                size_t count);

/* Ends the compilation. Returns a layout for the caller to free, or NULL if `status` tells of a
 * failure. */
struct layout *compile_finish(struct layout_compiler *compiler, struct layout_node root,
                              ptrdiff_t extent);

#endif
