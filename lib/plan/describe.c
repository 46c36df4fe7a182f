/* Prints the table of algorithms in words, for tutti-info. */
#include "plan/table.h"
#include "tutti_private.h"

static void print_if(FILE *out, bool condition, const char *words)
{
    if (condition)
        fprintf(out, "    %s\n", words);
}

static void print_count(FILE *out, const char *words, int count)
{
    if (count > 0)
        fprintf(out, "    %s %d\n", words, count);
}

static void print_size(FILE *out, const char *words, size_t bytes, const char *scales_with)
{
    if (bytes > 0)
        fprintf(out, "    %s %zu bytes (scales with %s)\n", words, bytes, scales_with);
}

static void print_rule(FILE *out, const struct rule *rule)
{
    print_count(out, "if the number of nodes is at least",
                rule->min_nodes > 1 ? rule->min_nodes : 0);
    print_count(out, "if the number of nodes is at most", rule->max_nodes);
    print_if(out, rule->not_power_of_two, "if the number of nodes is not a power of two");
    print_if(out, rule->multi_rank_nodes, "if some node has several ranks");
    print_if(out, rule->single_rank_nodes, "if every node has one rank");
    print_if(out, rule->few_peers,
             "if a leader talks to at most two nodes, or to at most log2(nodes) - 1");
    print_if(out, rule->peers_divided, "if no leader talks to all the other nodes");
    print_if(out, rule->over_tcp, "if the links are TCP");
    print_if(out, rule->whole_rounds,
             "if sending all the data in every round is faster than halving it");
    print_size(out, "if the size is at least", rule->min_bytes, "message_bytes");
    print_size(out, "if the size is at most", rule->max_bytes, "message_bytes");
    print_size(out, "if the size is at most", rule->max_aggregated_bytes, "bundle_bytes");
    print_size(out, "if the size times (nodes - 1) is at most", rule->max_fanout_bytes,
               "message_bytes");
    print_size(out, "if one node sends another at most", rule->max_node_block_bytes,
               "bundle_bytes");
    print_size(out, "if each rank's share of a segment is at least",
               rule->large_shares ? MESSAGE : 0, "message_bytes");
    print_count(out, "if the number of segments is at least", rule->min_segments);
    print_size(out, "if its scratch memory is at most", rule->max_scratch, "the cache");
    print_count(out, "with radix", rule->radix);
    print_size(out, "with a rail for every", rule->rail_bytes, "message_bytes");
    print_size(out, "with segments of", rule->segment_bytes, "the cache");
}

void tutti_private_print_rules(FILE *out)
{
    fprintf(out,
            "A call between nodes takes its collective's first entry whose conditions all hold.\n"
            "Its size is that of one block in a gather, scatter or alltoall, and otherwise that\n"
            "of all its data. The sizes below hold for 10 Gb/s TCP, where message_bytes is %zu\n"
            "and bundle_bytes is %zu, and for %zu bytes of cache for each core. Unless an\n"
            "entry says otherwise, a tree has radix 2, there is a rail for every message_bytes,\n"
            "and a segment has %zu bytes (scales with the cache).\n",
            MESSAGE, AGGREGATE, CACHE, SEGMENT);
    for (int row = 0; row < algorithm_rows; row++) {
        const struct algorithm *algorithm = algorithm_table[row];
        bool is_first = row == 0 || algorithm_table[row - 1]->collective != algorithm->collective;

        fprintf(out, "%s%s\n", is_first ? "\n" : "", algorithm->name);
        print_rule(out, &algorithm->rule);
    }
}
