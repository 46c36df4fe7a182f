/* Splits a reduction or a broadcast over several rails. A rail is one rank of every node, and
 * carries one slice of the data between the nodes. The steps within a node are written here, once,
 * so an algorithm says only what the ranks of one rail do among themselves. */
#ifndef TUTTI_PLAN_RAILS_H
#define TUTTI_PLAN_RAILS_H

#include "plan/builder.h"

/* A range of consecutive items. */
struct span {
    size_t first, end;
};

/* Cuts `whole` into `parts` that are as even as possible, and returns those from `first` to before
 * `end`. */
static inline struct span span_parts(struct span whole, int first, int end, int parts)
{
    size_t items = whole.end - whole.first;

    return (struct span){whole.first + items * (size_t)first / (size_t)parts,
                         whole.first + items * (size_t)end / (size_t)parts};
}

static inline struct span span_part(struct span whole, int part, int parts)
{
    return span_parts(whole, part, part + 1, parts);
}

/* Returns which of those parts holds `item`. */
static inline int span_part_of(struct span whole, size_t item, int parts)
{
    return (int)(((item - whole.first + 1) * (size_t)parts - 1) / (whole.end - whole.first));
}

/* Items, and the memory that holds them. */
struct item_slice {
    struct region region;
    struct span span;
};

static inline struct item_slice slice_all(const struct builder *b, struct region region)
{
    return (struct item_slice){region, {0, b->items}};
}

static inline size_t span_bytes(const struct builder *b, struct span span)
{
    return item_offset(b, span.end) - item_offset(b, span.first);
}

static inline struct region slice_region(const struct builder *b, struct item_slice whole,
                                         struct span span)
{
    size_t offset = span_bytes(b, (struct span){whole.span.first, span.first});

    return region_part(whole.region, offset, span_bytes(b, span));
}

static inline struct item_slice slice_part(const struct builder *b, struct item_slice whole,
                                           struct span span)
{
    return (struct item_slice){slice_region(b, whole, span), span};
}

static inline struct item_slice slice_scratch(struct builder *b, struct span span)
{
    return (struct item_slice){plan_scratch(b, span_bytes(b, span)), span};
}

struct rail {
    int count;
    bool active;      /* a node may have more ranks than there are rails */
    struct span span; /* empty if not active, unless there is one rail */
    struct group group;
};

struct rail rail_of(const struct builder *b);

/* Returns the span of rail `index`, which is empty past the last rail. */
struct span rail_span(const struct builder *b, const struct rail *rail, int index);

/* Reduces the input within the node. Returns the rail's part of the result, which is `work`, the
 * input, or new scratch. */
struct item_slice rail_reduce(struct builder *b, const struct rail *rail, struct item_slice work);

/* An algorithm among the ranks of one rail. `from` and `to` may be the same memory, and otherwise
 * `from` is only read. In a reduce, only member `root` needs the result, and the others use `to` as
 * work space. */
typedef void group_allreduce(struct builder *b, const struct group *group, struct item_slice from,
                             struct item_slice to);
typedef void group_reduce(struct builder *b, const struct group *group, int root,
                          struct item_slice from, struct item_slice to);
/* A broadcast's receives are complete when it returns, and it never writes at the root. */
typedef void group_broadcast(struct builder *b, const struct group *group, int root,
                             struct item_slice data);

void allreduce_in_rails(struct builder *b, group_allreduce *across, struct region result);
void reduce_in_rails(struct builder *b, group_reduce *across);
void broadcast_in_rails(struct builder *b, group_broadcast *across);

/* The k-nomial trees, which a flat plan also uses within a node. The radix is a power of two. */
void knomial_reduce(struct builder *b, const struct group *group, int root, int radix,
                    struct region from, struct region to);
void knomial_broadcast(struct builder *b, const struct group *group, int root, int radix,
                       struct region data);

/* Reduces into `to`, in one round, every member's `from` or this member's share of it. */
void exchange_and_reduce(struct builder *b, const struct group *group, struct item_slice from,
                         bool in_shares, struct region to);

#endif
