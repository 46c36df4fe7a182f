/* A latency-and-bandwidth model that plays the real plans of all ranks against a clock. */
#ifndef TESTS_MODEL_MODEL_H
#define TESTS_MODEL_MODEL_H

#include "plan/plan.h"

/* X(name, what it is the cost of). Times are in microseconds, and rates in microseconds a KiB. */
#define COSTS(X)                                                                                   \
    X(latency, "a message's way from one core to another")                                         \
    X(send, "a core's work to send a message")                                                     \
    X(receive, "and to receive one")                                                               \
    X(send_rate, "a core's work to send a KiB")                                                    \
    X(receive_rate, "and to receive one")                                                          \
    X(wire_rate, "a KiB on a node's link, which its ranks share")                                  \
    X(node_step, "a collective within a node")                                                     \
    X(node_rate, "a KiB that a rank gives to one, or takes from it")                               \
    X(copy_rate, "a KiB that is copied, or read for a reduction")

struct machine {
    const char *name;
    bool is_rdma;
    size_t eager_bytes; /* a larger message takes a rendezvous, with its two control messages */
    size_t megabits;    /* a second, as the system would give it; 0 if it would not */
#define AS_FIELD(field, meaning) double field;
    COSTS(AS_FIELD)
#undef AS_FIELD
};

/* The first is fitted to the runs in measured/. The others have its nodes, and links that are
 * assumed: TCP at 25 and at 1 Gb/s, and RDMA at 200 Gb/s. */
enum { VETH, ETHERNET, GIGABIT, RDMA, MACHINE_COUNT };
extern const struct machine machines[MACHINE_COUNT];

/* Ranks fill the nodes in blocks, the root is 0, and reductions are of 4-byte items. */
struct setting {
    enum collective collective;
    int nodes, node_ranks;
    size_t bytes;          /* as the table counts them */
    const char *algorithm; /* as in TUTTI_ALGORITHM; "" for the table's choice */
    /* Plays the first node only, and takes the others to keep step with it. That suits plans
     * without a root, and is the only way for those that grow with the ranks. */
    bool mirrored;
    bool bare; /* without the table's parameters, as a tuning file's row of a name alone is */
};

struct prediction {
    double microseconds;
    const char *algorithm; /* not the one asked for, if that cannot serve */
};

/* It ends the program if there is no memory. */
struct prediction predict(const struct machine *machine, const struct setting *setting);

#endif
