/* Reads settings from each rank's environment, and merges them so that all ranks hold the same. */
#ifndef TUTTI_BASE_SETTINGS_H
#define TUTTI_BASE_SETTINGS_H

#include "base/settings_table.h"
#include "tutti.h"

enum setting_switch { SWITCH_AUTO, SWITCH_ON, SWITCH_OFF };

struct setting_numbers {
    int count; /* 0 if unset */
    int *values;
};

/* Returns a rank's number in a list that is cycled over the job's ranks, or 0 if it is unset. */
static inline int setting_number_for(const struct setting_numbers *numbers, int job_rank)
{
    return numbers->count > 0 ? numbers->values[job_rank % numbers->count] : 0;
}

typedef bool setting_FLAG;
typedef double setting_DURATION;
typedef size_t setting_SIZE;
typedef int setting_NUMBER;
typedef enum setting_switch setting_SWITCH;
typedef struct setting_numbers setting_NUMBERS;
typedef const char *setting_TEXT;

#define AS_INDEX(name, field, kind, fallback, help) SETTING_##name,
enum { SETTINGS(AS_INDEX) SETTING_COUNT };
#undef AS_INDEX

struct settings {
#define AS_FIELD(name, field, kind, fallback, help) setting_##kind field;
    SETTINGS(AS_FIELD)
#undef AS_FIELD
    char *given[SETTING_COUNT]; /* the text that some rank set, or NULL */
    int given_by[SETTING_COUNT];
};

/* Returns this process's TUTTI_* variables in the form that ranks exchange, or NULL if there is no
 * memory. The caller frees the result. */
char *settings_export(size_t *bytes);

/* Fills in the defaults. */
void settings_init(struct settings *settings);

/* Merges what settings_export() gave on `rank`, which may be padded with zeros. It fails, naming
 * the rank, on a value that does not parse or that differs from an earlier rank's. With `warns` it
 * warns of TUTTI_* names that are not settings. */
tutti_status settings_merge(struct settings *settings, const char *exported, size_t bytes, int rank,
                            bool warns);

/* Reads only this process's settings. The caller releases them even after a failure. */
tutti_status settings_read_own(struct settings *settings, bool warns);

/* Returns the text given for a variable such as "TUTTI_REPORT", or NULL. */
const char *settings_given(const struct settings *settings, const char *name);

/* Returns the default of a variable, as text. */
const char *settings_fallback(const char *name);

void settings_release(struct settings *settings);

#endif
