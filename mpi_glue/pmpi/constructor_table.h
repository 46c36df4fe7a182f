/* The calls that make an intracommunicator from another communicator. */
#ifndef TUTTI_PMPI_CONSTRUCTOR_TABLE_H
#define TUTTI_PMPI_CONSTRUCTOR_TABLE_H

#include "table.h"

/* clang-format off */

/* A(type, name) is a parameter between the old communicator and the new. */
#define INFO(A) A(MPI_Info, info)
#define SPLIT(A) A(int, color) A(int, key)
#define SPLIT_TYPE(A) A(int, split_type) A(int, key) INFO(A)
#define CREATE(A) A(MPI_Group, group)
#define CREATE_GROUP(A) CREATE(A) A(int, tag)
#define MERGE(A) A(int, high)
#define CART(A) A(int, ndims) A(const int *, dims) A(const int *, periods) A(int, reorder)
#define CART_SUB(A) A(const int *, remain_dims)
#define GRAPH(A) A(int, nnodes) A(const int *, index) A(const int *, edges) A(int, reorder)
#define DIST_GRAPH(A) \
    A(int, n) A(const int *, nodes) A(const int *, degrees) A(const int *, targets) \
    A(const int *, weights) INFO(A) A(int, reorder)
#define ADJACENT(A) \
    A(int, indegree) A(const int *, sources) A(const int *, sourceweights) A(int, outdegree) \
    A(const int *, destinations) A(const int *, destweights) INFO(A) A(int, reorder)

/* X(NAME, Name, name, whose ranks call it, the function that runs afterwards, parameters) */
#define CONSTRUCTORS(X) \
    X(COMM_DUP, Comm_dup, comm_dup, PARENT, after_dup, NO_PARAMETERS) \
    X(COMM_DUP_WITH_INFO, Comm_dup_with_info, comm_dup_with_info, PARENT, after_dup, INFO) \
    X(COMM_SPLIT, Comm_split, comm_split, PARENT, after_subset, SPLIT) \
    X(COMM_SPLIT_TYPE, Comm_split_type, comm_split_type, PARENT, after_subset, SPLIT_TYPE) \
    X(COMM_CREATE, Comm_create, comm_create, PARENT, after_subset, CREATE) \
    X(COMM_CREATE_GROUP, Comm_create_group, comm_create_group, GROUP, after_subset, CREATE_GROUP) \
    X(INTERCOMM_MERGE, Intercomm_merge, intercomm_merge, PARENT, after_merge, MERGE) \
    X(CART_CREATE, Cart_create, cart_create, PARENT, after_subset, CART) \
    X(CART_SUB, Cart_sub, cart_sub, PARENT, after_subset, CART_SUB) \
    X(GRAPH_CREATE, Graph_create, graph_create, PARENT, after_subset, GRAPH) \
    X(DIST_GRAPH_CREATE, Dist_graph_create, dist_graph_create, PARENT, after_subset, DIST_GRAPH) \
    X(DIST_GRAPH_CREATE_ADJACENT, Dist_graph_create_adjacent, dist_graph_create_adjacent, \
      PARENT, after_subset, ADJACENT)

#ifdef HAVE_MPI_4_CALLS
#define NONBLOCKING_CONSTRUCTORS(X) \
    X(COMM_IDUP, Comm_idup, comm_idup, NO_PARAMETERS) \
    X(COMM_IDUP_WITH_INFO, Comm_idup_with_info, comm_idup_with_info, INFO)
#else
#define NONBLOCKING_CONSTRUCTORS(X) X(COMM_IDUP, Comm_idup, comm_idup, NO_PARAMETERS)
#endif

/* clang-format on */

#endif
