/* Turns a return address into a place that any process can look up, and that into a source line. */
#ifndef TUTTI_WATCH_SITE_H
#define TUTTI_WATCH_SITE_H

#include <stdint.h>

/* It holds no pointers, and its unused bytes are zero. */
struct site {
    uint64_t address; /* in the file's own addresses; 0 if the place is unknown */
    char file[504];   /* the program or library */
};

struct site site_of(const void *return_address);

struct source_line {
    char function[160], file[256]; /* each is "" if it is unknown */
    int line;
    char text[320]; /* "solver.c:88 (solve)", "solve+0x1c (app)" or "app+0x1189", as plain text */
};

/* Reads the file through elfutils' libdw, which can take seconds and 1 MiB of stack. Any thread may
 * call it. */
struct source_line site_look_up(const struct site *site);

/* Releases the files that have been read. */
void sites_forget(void);

#endif
