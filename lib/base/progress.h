/* The callbacks through which the layers below the engine keep its work going while they wait. */
#ifndef TUTTI_BASE_PROGRESS_H
#define TUTTI_BASE_PROGRESS_H

#include "tutti.h"

struct progress_callbacks {
    /* Advances the operations of `needed` and of a few other communicators, or of all if it is
     * NULL. Returns true if any made progress. If `time` is not 0, it checks their deadlines
     * too. */
    bool (*advance)(tutti_comm *needed, double time);
    /* Answers other ranks, and advances MPI's own messages. Only the program's threads call it. */
    void (*serve)(void);
    tutti_status (*start_thread)(void);
    void (*wake_thread)(void);
    /* Whether this thread has recorded operations that cannot start until its group ends. */
    bool (*group_is_open)(void);
};

/* The engine registers them as the library is loaded. */
extern struct progress_callbacks progress;

#endif
