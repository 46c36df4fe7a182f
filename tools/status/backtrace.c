#include "backtrace.h"

#include <stdio.h>

#ifdef HAVE_LIBDW
#include "watch/proc.h"
#include "watch/site.h"

#include <elfutils/libdwfl.h>
#include <errno.h>
#include <poll.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { MOST_FRAMES = 24, STOP_MILLISECONDS = 1000 };

struct frames {
    int count;
    Dwarf_Addr addresses[MOST_FRAMES];
};

static bool is_socket(int pid, unsigned long descriptor)
{
    struct stat file;
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/fd/%lu", pid, descriptor);
    return stat(path, &file) != 0 || S_ISSOCK(file.st_mode);
}

/* Linux resumes most sleeping calls after a stop, but some fail with EINTR or return early. */
static bool can_stop_unnoticed(int pid, int thread_id)
{
    static const long resumed[] = {
        -1,        SYS_nanosleep, SYS_clock_nanosleep, SYS_futex,  SYS_ppoll,         SYS_pselect6,
        SYS_wait4, SYS_waitid,    SYS_restart_syscall, SYS_openat, SYS_rt_sigsuspend, SYS_flock,
#ifdef SYS_poll
        SYS_poll,  SYS_select,    SYS_pause,
#endif
    };
    unsigned long arguments[4] = {0};
    long call = proc_system_call(thread_id, arguments);

    for (size_t i = 0; i < sizeof resumed / sizeof *resumed; i++)
        if (call == resumed[i])
            return true;
    return proc_is_stopped(thread_id) || (call == SYS_read && !is_socket(pid, arguments[0]));
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
    struct frames *frames = context;
    Dwarf_Addr address;
    bool is_running;

    if (!dwfl_frame_pc(frame, &address, &is_running))
        return DWARF_CB_ABORT;
    frames->addresses[frames->count++] = address - !is_running;
    return frames->count < MOST_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* Unlike PTRACE_ATTACH, this sends no signal. One that arrives meanwhile is handed on. Returns
 * NULL, or why it has failed. */
static const char *unwind(Dwfl *session, int thread_id, struct frames *frames)
{
    int status = 0, waited = 0;

    if (ptrace(PTRACE_SEIZE, thread_id, NULL, NULL) != 0)
        return errno == EPERM ? "the system does not allow ptrace, or a debugger has the rank"
                              : strerror(errno);
    ptrace(PTRACE_INTERRUPT, thread_id, NULL, NULL);
    while (waitpid(thread_id, &status, __WALL | WNOHANG) == 0 && waited++ < STOP_MILLISECONDS)
        poll(NULL, 0, 1);
    if (!WIFSTOPPED(status))
        return "the thread is busy in the kernel";
    dwfl_getthread_frames(session, thread_id, add_frame, frames);

    bool has_signal = status >> 16 == 0;
    ptrace(PTRACE_DETACH, thread_id, NULL, (void *)(long)(has_signal ? WSTOPSIG(status) : 0));
    return frames->count > 0 ? NULL : "its stack cannot be read";
}

static void write_frame(Dwfl *session, Dwarf_Addr address, FILE *out)
{
    Dwfl_Module *module = dwfl_addrmodule(session, address);
    struct site site = {0};
    Dwarf_Addr bias = 0;

    if (module && dwfl_module_getelf(module, &bias)) {
        site.address = address - bias;
        snprintf(site.file, sizeof site.file, "%s",
                 dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    }
    fprintf(out, "    at %s\n", site_look_up(&site).text);
}

static void write_backtrace(int pid, int thread_id, FILE *out)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                             .find_debuginfo = dwfl_build_id_find_debuginfo};
    Dwfl *session = dwfl_begin(&callbacks);
    struct frames frames = {0};
    const char *failure = "the system does not allow ptrace";

    if (session && dwfl_linux_proc_report(session, pid) == 0 &&
        dwfl_report_end(session, NULL, NULL) == 0 &&
        dwfl_linux_proc_attach(session, pid, true) == 0)
        failure = can_stop_unnoticed(pid, thread_id)
                      ? unwind(session, thread_id, &frames)
                      : "it is in a system call that a stop would interrupt";
    if (failure)
        fprintf(out, "    no backtrace: %s\n", failure);
    for (int i = 0; i < frames.count; i++)
        write_frame(session, frames.addresses[i], out);
    dwfl_end(session);
}

char *backtrace_of(int pid, int thread_id)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return NULL;
    write_backtrace(pid, thread_id, out);
    fclose(out);
    return text;
}
#else
char *backtrace_of(int pid, int thread_id)
{
    char *text = NULL;

    (void)pid, (void)thread_id;
    return asprintf(&text, "    no backtrace: Tutti was built without libdw\n") < 0 ? NULL : text;
}
#endif
