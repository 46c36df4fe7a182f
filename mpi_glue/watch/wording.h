/* Adds the words for one place, one object or one rank's call to a text. */
#ifndef TUTTI_WATCH_WORDING_H
#define TUTTI_WATCH_WORDING_H

#include "base/text.h"
#include "watch/snapshot.h"

/* "solver.c:88 (solve)" */
void word_site(const struct site *site, struct text *text);

/* "MPI_COMM_WORLD", "the file out.dat" or "the communicator made at main.c:12 (main)" */
void word_group(enum group_kind kind, const char *name, const struct site *origin,
                struct text *text);

/* " on " and the dependency's group, or nothing */
void word_group_of(const struct snapshot *snapshot, const struct dependency *dependency,
                   struct text *text);

/* "MPI_Recv(source 0, tag 7), at halo.c:41 (exchange)"; the arguments only `in_detail` */
void word_call(const struct snapshot *snapshot, const struct wait *wait, bool in_detail,
               struct text *text);

/* "outside MPI, after MPI_Send at halo.c:40 (exchange)", or why the rank does not answer */
void word_absence(const struct rank_view *view, struct text *text);

#endif
