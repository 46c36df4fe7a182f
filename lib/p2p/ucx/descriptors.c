/* The library's entries in its global offset table are pointed at the replacements below. */
#include "p2p/ucx/descriptors.h"

#include "base/basics.h"
#include "base/sockets.h"

#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

static int own_pipe(int ends[2])
{
    return pipe2(ends, O_CLOEXEC);
}

static int own_epoll_create(int size)
{
    (void)size;
    return epoll_create1(EPOLL_CLOEXEC);
}

static int own_timerfd_create(int clock, int flags)
{
    return timerfd_create(clock, flags | TFD_CLOEXEC);
}

static int own_open(const char *path, int flags, ...)
{
    bool has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    va_list arguments;

    va_start(arguments, flags);
    mode_t mode = has_mode ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return openat(AT_FDCWD, path, flags | O_CLOEXEC, mode);
}

static uintptr_t replacement_for(const char *name)
{
    const struct {
        const char *name;
        uintptr_t function;
    } replacements[] = {
        {"socket", (uintptr_t)socket_open},
        {"accept", (uintptr_t)socket_accept}, /* UCX's listening sockets do not block */
        {"pipe", (uintptr_t)own_pipe},
        {"epoll_create", (uintptr_t)own_epoll_create},
        {"timerfd_create", (uintptr_t)own_timerfd_create},
        {"open", (uintptr_t)own_open},
        {"open64", (uintptr_t)own_open},
        {"__open_2", (uintptr_t)own_open},
    };

    for (size_t index = 0; index < LENGTH_OF(replacements); index++)
        if (strcmp(name, replacements[index].name) == 0)
            return replacements[index].function;
    return 0;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as integers */

struct library {
    uintptr_t member; /* an address in it */
    uintptr_t base, read_only_start, read_only_end;
    const Elf64_Dyn *dynamic;
};

static int find_library(struct dl_phdr_info *info, size_t size, void *context)
{
    struct library *wanted = context, library = {wanted->member, .base = info->dlpi_addr};
    bool found = false;

    (void)size;
    for (int index = 0; index < info->dlpi_phnum; index++) {
        const Elf64_Phdr *segment = &info->dlpi_phdr[index];
        uintptr_t start = library.base + segment->p_vaddr, end = start + segment->p_memsz;

        found |= segment->p_type == PT_LOAD && start <= library.member && library.member < end;
        if (segment->p_type == PT_DYNAMIC)
            library.dynamic = (const Elf64_Dyn *)start;
        if (segment->p_type == PT_GNU_RELRO) {
            library.read_only_start = start;
            library.read_only_end = end;
        }
    }
    if (found)
        *wanted = library;
    return found;
}

static uintptr_t dynamic_value(const struct library *library, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* Most loaders have added the base already. */
static const void *dynamic_table(const struct library *library, Elf64_Sxword tag)
{
    uintptr_t value = dynamic_value(library, tag);

    return (const void *)(value < library->base ? library->base + value : value);
}

/* The loader protects only the pages that end within the read-only range. */
static bool write_entry(const struct library *library, uintptr_t entry, uintptr_t value)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    uintptr_t page = entry - entry % page_bytes;
    bool read_only =
        entry >= library->read_only_start && page + page_bytes <= library->read_only_end;

    if (read_only && mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return false;
    *(volatile uintptr_t *)entry = value;
    return !read_only || mprotect((void *)page, page_bytes, PROT_READ) == 0;
}

/* NOLINTEND(performance-no-int-to-ptr) */

static bool replace_entries(const struct library *library, Elf64_Sxword table, Elf64_Sxword bytes)
{
    const Elf64_Rela *relocations = dynamic_table(library, table);
    const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);

    for (size_t index = 0; index < dynamic_value(library, bytes) / sizeof *relocations; index++) {
        const Elf64_Rela *relocation = &relocations[index];
        uintptr_t value = replacement_for(names + symbols[ELF64_R_SYM(relocation->r_info)].st_name);

        if (value && !write_entry(library, library->base + relocation->r_offset, value))
            return false;
    }
    return true;
}

bool descriptors_keep_from_children(const void *address)
{
    struct library library = {.member = (uintptr_t)address};

    return dl_iterate_phdr(find_library, &library) && library.dynamic &&
           replace_entries(&library, DT_JMPREL, DT_PLTRELSZ) &&
           replace_entries(&library, DT_RELA, DT_RELASZ);
}
