/* Loads the tuning file that TUTTI_TUNING names, and applies its values over a world's defaults. */
#ifndef TUTTI_COMM_TUNED_H
#define TUTTI_COMM_TUNED_H

#include "comm/world.h"

/* Calls tuning_load() if TUTTI_TUNING is set. */
tutti_status world_load_tuning(struct world *world, const struct bootstrap *bootstrap);

/* Returns `untuned` with the file's values applied. A setting takes precedence over the file. */
struct node_tuning world_apply_tuning(const struct world *world, struct node_tuning untuned);

/* Returns the file's eager limit, or 0 if it gives none. */
size_t world_eager_bytes(const struct world *world);

/* Returns the machine's scale with the file's values applied. */
struct scale world_scale(const struct world *world);

#endif
