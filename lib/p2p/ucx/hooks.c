#include "p2p/ucx/hooks.h"

#include "p2p/ucx/library.h"

#include <stdatomic.h>
#include <sys/mman.h>

struct hook_test {
    void *page;
    atomic_bool reported;
};

static void on_unmapped(ucm_event_type_t type, ucm_event_t *event, void *context)
{
    struct hook_test *test = context;

    (void)type;
    if (event->vm_unmapped.address == test->page)
        atomic_store(&test->reported, true);
}

/* Open MPI tells UCX that it will report unmappings itself. When it closes its UCX components it
 * stops doing so without telling UCX, which then installs no hooks of its own. */
bool hooks_report_unmapping(void)
{
    struct hook_test test = {.page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};

    if (ucx.ucm_test_external_events(UCM_EVENT_VM_UNMAPPED) != UCS_OK)
        ucx.ucm_unset_external_event(UCM_EVENT_VM_UNMAPPED);
    if (test.page == MAP_FAILED)
        return false;
    bool has_handler =
        ucx.ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, on_unmapped, &test) == UCS_OK;
    munmap(test.page, 1);
    if (has_handler)
        ucx.ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, on_unmapped, &test);
    return atomic_load(&test.reported);
}
