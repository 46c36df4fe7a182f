#include "p2p/ucx/hooks.h"

#include "p2p/ucx/library.h"

#include <stdatomic.h>
#include <sys/mman.h>

struct hook_test {
    void *page;
    atomic_bool heard;
};

static void on_unmapped(ucm_event_type_t type, ucm_event_t *event, void *context)
{
    struct hook_test *trial = context;

    (void)type;
    if (event->vm_unmapped.address == trial->page)
        atomic_store(&trial->heard, true);
}

/* Open MPI tells UCX that it will report unmappings itself. When it closes its UCX components it
 * stops doing so, and does not tell UCX, which then installs no hooks and suspects nothing. */
bool hooks_report_unmapping(void)
{
    struct hook_test trial = {.page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};

    if (ucx.ucm_test_external_events(UCM_EVENT_VM_UNMAPPED) != UCS_OK)
        ucx.ucm_unset_external_event(UCM_EVENT_VM_UNMAPPED);
    if (trial.page == MAP_FAILED)
        return false;
    bool listens =
        ucx.ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, on_unmapped, &trial) == UCS_OK;
    munmap(trial.page, 1);
    if (listens)
        ucx.ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, on_unmapped, &trial);
    return atomic_load(&trial.heard);
}
