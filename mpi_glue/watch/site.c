#include "watch/site.h"

#include "base/basics.h"
#include "base/plain_text.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int find_file(struct dl_phdr_info *file, size_t size, void *context)
{
    struct site *site = context;
    uint64_t address = site->address - file->dlpi_addr;

    (void)size;
    for (int i = 0; i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &file->dlpi_phdr[i];

        if (segment->p_type != PT_LOAD || address - segment->p_vaddr >= segment->p_memsz)
            continue;
        site->address = address;
        if (*file->dlpi_name)
            strncpy(site->file, file->dlpi_name, sizeof site->file - 1);
        else if (readlink("/proc/self/exe", site->file, sizeof site->file - 1) < 0)
            return 0;
        return 1;
    }
    return 0;
}

/* A return address may belong to the line after the call. */
struct site site_of(const void *return_address)
{
    struct site site = {.address = (uintptr_t)return_address - 1};

    if (!return_address || !dl_iterate_phdr(find_file, &site))
        site.address = 0;
    return site;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

#ifdef HAVE_LIBDW
#include <dwarf.h>
#include <elfutils/libdwfl.h>

/* clang-format off */
#define LIBDW_CALLS(X) \
    X(dwfl_begin) X(dwfl_end) X(dwfl_report_elf) X(dwfl_report_end) \
    X(dwfl_build_id_find_debuginfo) X(dwfl_module_addrinfo) X(dwfl_module_nextcu) X(dwarf_haspc) \
    X(dwarf_getsrc_die) X(dwarf_linesrc) X(dwarf_lineno) X(dwarf_getscopes) X(dwarf_tag) \
    X(dwarf_diename)
/* clang-format on */

struct open_file {
    char path[sizeof((struct site *)0)->file];
    Dwfl *session;
    Dwfl_Module *module; /* NULL if the file cannot be read */
    struct open_file *next;
};

/* The library is loaded only when a line is printed, so a healthy job never pays for it. */
static struct {
#define AS_FIELD(name) __typeof__(&name) name;
    LIBDW_CALLS(AS_FIELD)
    Dwfl_Callbacks callbacks;
    bool is_loaded;
    struct open_file *files;
} dw;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Separate debug files are looked for by build ID alone, since libdw's standard search may go to
 * servers on the network. */
static void load_libdw(void)
{
    void *library = dlopen("libdw.so.1", RTLD_LAZY | RTLD_LOCAL);

#define LOAD(name) &&(dw.name = dlsym(library, #name))
    dw.is_loaded = library LIBDW_CALLS(LOAD);
    dw.callbacks.find_debuginfo = dw.dwfl_build_id_find_debuginfo;
    dlerror();
}

static Dwfl_Module *module_of(const struct site *site)
{
    struct open_file *file = dw.files;

    while (file && strcmp(file->path, site->file) != 0)
        file = file->next;
    if (file || !(file = calloc(1, sizeof *file)))
        return file ? file->module : NULL;
    memcpy(file->path, site->file, sizeof file->path);
    file->next = dw.files;
    dw.files = file;
    if ((file->session = dw.dwfl_begin(&dw.callbacks))) {
        file->module = dw.dwfl_report_elf(file->session, "", file->path, -1, 0, true);
        dw.dwfl_report_end(file->session, NULL, NULL);
    }
    return file->module;
}

/* Cuts a C++ name at its template's arguments or its parameters, which can fill several lines. */
static void shorten(char *name)
{
    char *end = name;

    while ((end = strpbrk(end, "<(")) && strncmp(end, "(anonymous ", strlen("(anonymous ")) == 0)
        end++;
    if (end && !strstr(name, "operator"))
        *end = '\0';
}

/* A C++ program has the demangler loaded. */
static void set_function(struct source_line *source, const char *name)
{
    char *(*demangle)(const char *, char *, size_t *, int *) =
        strncmp(name, "_Z", 2) == 0 ? dlsym(RTLD_DEFAULT, "__cxa_demangle") : NULL;
    int status = 0;
    char *readable = demangle ? demangle(name, NULL, NULL, &status) : NULL;

    if (readable)
        shorten(readable);
    snprintf(source->function, sizeof source->function, "%s", readable ? readable : name);
    free(readable);
}

/* The symbol is that of the outermost function, into which the caller may have been inlined. */
static void find_innermost_function(Dwarf_Die *unit, Dwarf_Addr address, struct source_line *source)
{
    Dwarf_Die *scopes = NULL;
    int count = dw.dwarf_getscopes(unit, address, &scopes);

    for (int i = 0; i < count; i++) {
        int tag = dw.dwarf_tag(&scopes[i]);
        const char *name = dw.dwarf_diename(&scopes[i]);

        if (name && (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)) {
            set_function(source, name);
            break;
        }
    }
    free(scopes);
}

/* Every unit is tried, since Clang writes no index of their addresses. */
static void find_line(Dwfl_Module *module, Dwarf_Addr address, struct source_line *source)
{
    Dwarf_Addr bias = 0;

    for (Dwarf_Die *unit = NULL; (unit = dw.dwfl_module_nextcu(module, unit, &bias));) {
        if (dw.dwarf_haspc(unit, address - bias) <= 0)
            continue;

        Dwarf_Line *line = dw.dwarf_getsrc_die(unit, address - bias);
        const char *file = line ? dw.dwarf_linesrc(line, NULL, NULL) : NULL;
        if (file && dw.dwarf_lineno(line, &source->line) == 0)
            snprintf(source->file, sizeof source->file, "%s", base_name(file));
        find_innermost_function(unit, address - bias, source);
        return;
    }
}

/* Returns the offset in the function. */
static uint64_t read_debug_information(const struct site *site, struct source_line *source)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    GElf_Off offset = 0;
    GElf_Sym symbol;

    pthread_once(&once, load_libdw);
    pthread_mutex_lock(&lock);
    Dwfl_Module *module = dw.is_loaded ? module_of(site) : NULL;
    if (module) {
        const char *name =
            dw.dwfl_module_addrinfo(module, site->address, &offset, &symbol, NULL, NULL, NULL);

        if (name && offset < symbol.st_size)
            set_function(source, name);
        find_line(module, site->address, source);
    }
    pthread_mutex_unlock(&lock);
    return offset;
}

void sites_forget(void)
{
    pthread_mutex_lock(&lock);
    for (struct open_file *file; (file = dw.files); free(file)) {
        dw.files = file->next;
        dw.dwfl_end(file->session);
    }
    pthread_mutex_unlock(&lock);
}
#else
static uint64_t read_debug_information(const struct site *site, struct source_line *source)
{
    (void)site, (void)source;
    return 0;
}

void sites_forget(void)
{
}
#endif

struct source_line site_look_up(const struct site *site)
{
    struct source_line source = {.text = "an unknown place"};
    struct site safe = *site; /* it may come from another process */

    if (site->address == 0)
        return source;
    safe.file[sizeof safe.file - 1] = '\0';

    uint64_t offset = read_debug_information(&safe, &source);
    if (*source.file)
        snprintf(source.text, sizeof source.text,
                 *source.function ? "%.128s:%d (%s)" : "%.128s:%d%s", source.file, source.line,
                 source.function);
    else if (*source.function)
        snprintf(source.text, sizeof source.text, "%s+0x%" PRIx64 " (%.128s)", source.function,
                 offset, base_name(safe.file));
    else
        snprintf(source.text, sizeof source.text, "%.128s+0x%" PRIx64, base_name(safe.file),
                 site->address);
    make_plain(source.text);
    return source;
}
