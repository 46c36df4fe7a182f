#include "shm/record.h"

#include "tutti_private.h"

#include <inttypes.h>

static tutti_private_naming *_Atomic name_call;

/* The owner may be writing the entry after its last, which is also its oldest. */
void history_read(const struct slot *slot, struct history *history)
{
    uint64_t position = atomic_load(&slot->position);

    for (int index = 0; index < HISTORY; index++)
        history->records[index] = (struct record){atomic_load(&slot->history[index][0]),
                                                  atomic_load(&slot->history[index][1])};
    uint64_t writing = atomic_load(&slot->position) / 2 + 1;
    history->last = position / 2;
    history->finished = position % 2;
    history->oldest = writing < HISTORY ? 1 : writing - HISTORY + 1;
    history->short_id = atomic_load(&slot->short_id);
}

void tutti_private_set_naming(tutti_private_naming *naming)
{
    name_call = naming;
}

static struct tutti_private_call_name name_of(struct record record)
{
    unsigned char caller = (unsigned char)(record.facts >> RECORD_CALLER_SHIFT);
    enum collective collective = record_collective(record);
    tutti_private_naming *function = name_call;

    if (caller != 0 && function)
        return function(caller, (int)collective);
    return (struct tutti_private_call_name){record.facts & RECORD_REPLAYED ? "a call on a GPU"
                                            : record.facts & RECORD_CREATES
                                                ? "split or dup"
                                                : collective_name(collective),
                                            NULL};
}

const char *record_name(struct record record)
{
    return name_of(record).function;
}

void records_advise(const struct record *records, int count, const char *disabled,
                    struct text *text)
{
    char buffer[FAILURE_BYTES / 2];
    struct text advice = text_in(buffer, sizeof buffer);
    int words = 0;

    text_add(&advice, "\n  if the program runs without Tutti, set TUTTI_DISABLE=");
    for (const char *letter = disabled; *letter; letter++)
        text_add(&advice, "%c%s", *letter == ' ' ? ',' : *letter, letter[1] ? "" : ",");
    for (int index = 0; index < count; index++) {
        const char *word = name_of(records[index]).word;
        int earlier = 0;

        while (earlier < index && name_of(records[earlier]).word != word)
            earlier++;
        if (word && earlier == index)
            text_add(&advice, "%s%s", words++ > 0 ? "," : "", word);
    }
    if (words > 0)
        text_end_with(text, buffer);
}

struct record_text record_describe(struct record record)
{
    struct record_text result;
    struct text text = text_in(result.text, sizeof result.text);
    enum collective collective = record_collective(record);
    int basic = (int)(record.facts >> RECORD_TYPE_SHIFT & 0xff) % TYPE_PREDEFINED_COUNT;

    text_add(&text, "%s", record_name(record));
    if (collective == BARRIER || record.facts & RECORD_CREATES)
        return result;
    if (collective_is(collective, PRIVATE_SIZES))
        text_add(&text, "(own sizes");
    else
        text_add(&text, "(%" PRIu64 " B", record.bytes);
    if (collective_is(collective, REDUCES))
        text_add(&text, ", %s",
                 op_name((int)(record.facts >> RECORD_OP_SHIFT & 0xff) % OP_PREDEFINED_COUNT));
    if (basic != TYPE_MIXED)
        text_add(&text, ", %s", predefined_types[basic].name);
    if (record.facts & RECORD_ORDERED)
        text_add(&text, ", not commutative");
    if (record.facts & RECORD_IN_PLACE)
        text_add(&text, ", in place");
    if (collective_is(collective, FROM_ROOT | TO_ROOT))
        text_add(&text, ", root %d", record_root(record));
    text_add(&text, ")");
    return result;
}
