/* Sets up a world of several processes, which communicate through a bootstrap meanwhile. */
#ifndef TUTTI_API_SETUP_H
#define TUTTI_API_SETUP_H

#include "comm/world.h"

/* This is collective. Every step ends in an agreement, so it fails on all ranks or on none. */
tutti_status world_from_bootstrap(const struct bootstrap *bootstrap, struct world **created);

/* Returns a number that is equal for processes that share a running kernel. */
uint64_t kernel_identity(void);

#endif
