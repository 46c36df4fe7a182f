/* Names and closes the files that Tutti writes: reports, flight records and tuning files. */
#ifndef TUTTI_BASE_OUTPUT_FILE_H
#define TUTTI_BASE_OUTPUT_FILE_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* This is for a file that is written later, when the program may have changed its folder. */
static inline void absolute_path(const char *name, char *path, size_t capacity)
{
    size_t used = *name != '/' && getcwd(path, capacity) ? strlen(path) : 0;

    snprintf(path + used, capacity - used, "%s%s", used > 0 ? "/" : "", name);
}

/* Closes a file, and returns whether all that was written is in it. fclose() alone tells only of
 * the last write. */
static inline bool close_output(FILE *file)
{
    bool has_failed = ferror(file);

    return fclose(file) == 0 && !has_failed;
}

#endif
