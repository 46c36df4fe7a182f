/* Derives the scale of the thresholds from the link's speed and the size of the caches. */
#include "plan/scale.h"

/* A message over TCP takes this long from core to core, and one core can fill a link of up to this
 * speed. */
enum { TCP_MICROSECONDS = 26, TCP_CORE_MEGABITS = 20000, USUAL_MEGABITS = 10000 };

/* These are assumed, not measured: a message takes 2.5 microseconds, of which the cores spend less
 * than one, and the link is faster than a core can copy. */
#define RDMA_MESSAGE_BYTES (16 * KIB)
#define RDMA_AGGREGATE_BYTES KIB

/* Rounds to the nearest power of two, so that similar machines make the same choices. */
static size_t rounded(size_t bytes, size_t least, size_t most)
{
    return (size_t)highest_bit((int)min_size(max_size(bytes + bytes / 2, least), most));
}

struct scale scale_of(bool over_tcp, size_t megabits, size_t cache_bytes)
{
    size_t speed = min_size(megabits ? megabits : USUAL_MEGABITS, TCP_CORE_MEGABITS);

    return (struct scale){
        .over_tcp = over_tcp,
        .message_bytes =
            over_tcp ? rounded(speed * TCP_MICROSECONDS / 8, 4 * KIB, MIB) : RDMA_MESSAGE_BYTES,
        .aggregate_bytes = over_tcp ? AGGREGATE : RDMA_AGGREGATE_BYTES,
        /* Scratch memory grows with this, so it has an upper bound. */
        .cache_bytes = rounded(cache_bytes, CACHE / 4, CACHE),
    };
}
