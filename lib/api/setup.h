/* Sets a world up over a bootstrap. */
#ifndef TUTTI_API_SETUP_H
#define TUTTI_API_SETUP_H

#include "comm/world.h"

/* Collective. Every step ends in an agreement, so it fails on all ranks or on none. */
tutti_status world_from_bootstrap(const struct bootstrap *bootstrap, struct world **created);

#endif
