/* Loads UCX at run time. That is done only when a job spans nodes, since loading it hooks the
 * process's memory calls. */
#ifndef TUTTI_P2P_UCX_LIBRARY_H
#define TUTTI_P2P_UCX_LIBRARY_H

#include "tutti.h"

/* Some of these headers use GNU C's keywords. */
#define asm __asm__
#define typeof __typeof__
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>
#undef asm
#undef typeof

#define UCX_FUNCTIONS(X)                                                                           \
    X(ucm_set_event_handler)                                                                       \
    X(ucm_test_external_events)                                                                    \
    X(ucm_unset_event_handler)                                                                     \
    X(ucm_unset_external_event)                                                                    \
    X(ucp_am_data_release)                                                                         \
    X(ucp_am_recv_data_nbx)                                                                        \
    X(ucp_am_send_nbx)                                                                             \
    X(ucp_cleanup)                                                                                 \
    X(ucp_config_modify)                                                                           \
    X(ucp_config_print)                                                                            \
    X(ucp_config_read)                                                                             \
    X(ucp_config_release)                                                                          \
    X(ucp_context_print_info)                                                                      \
    X(ucp_context_query)                                                                           \
    X(ucp_ep_close_nbx)                                                                            \
    X(ucp_ep_create)                                                                               \
    X(ucp_ep_flush_nbx)                                                                            \
    X(ucp_get_version)                                                                             \
    X(ucp_init_version)                                                                            \
    X(ucp_request_free)                                                                            \
    X(ucp_worker_arm)                                                                              \
    X(ucp_worker_create)                                                                           \
    X(ucp_worker_destroy)                                                                          \
    X(ucp_worker_get_address)                                                                      \
    X(ucp_worker_get_efd)                                                                          \
    X(ucp_worker_progress)                                                                         \
    X(ucp_worker_release_address)                                                                  \
    X(ucp_worker_set_am_recv_handler)                                                              \
    X(ucs_global_opts_get_value)                                                                   \
    X(ucs_global_opts_set_value)                                                                   \
    X(ucs_log_pop_handler)                                                                         \
    X(ucs_log_push_handler)                                                                        \
    X(ucs_status_string)

struct ucx_library {
#define AS_POINTER(name) __typeof__(name) *(name);
    UCX_FUNCTIONS(AS_POINTER)
#undef AS_POINTER
    unsigned major, minor, patch;
};

extern struct ucx_library ucx;

/* Fills `ucx` in, once. Where MPI has loaded UCX already, that copy is used. Call it between
 * isolation_begin() and isolation_end(). */
tutti_status ucx_load(void);

#endif
