/* Answers tutti-status. Any rank's monitor thread can, and it alone calls these. */
#ifndef TUTTI_WATCH_STATUS_H
#define TUTTI_WATCH_STATUS_H

#include "watch/sockets.h"

/* Returns nothing until status_prepare() has asked the ranks, at `asked_at` or later. */
struct payload status_answer(double asked_at);
void status_prepare(void);
void status_release(void);

#endif
