#include "linkage.h"

#include "failure.h"
#include "fortran.h"
#include "mpi_version.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every MPI has this call, allows it before MPI_Init, and gives it the same arguments. */
#define VERSION_CALL "PMPI_Get_library_version"
enum { VERSION_BYTES = 16384 }; /* above any MPI's MPI_MAX_LIBRARY_VERSION_STRING */

static const char inside_this_library;

static Dl_info library_of(const void *address)
{
    Dl_info place = {.dli_fname = ""};

    dladdr(address, &place);
    return place;
}

/* Looks in a library that is already loaded, and in those that it needs. */
static void *symbol_in(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    void *symbol = library ? dlsym(library, name) : NULL;

    if (library)
        dlclose(library);
    return symbol;
}

struct library_search {
    int skip;
    char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *library, size_t size, void *context)
{
    struct library_search *search = context;

    (void)size;
    if (search->skip-- > 0)
        return 0;
    snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
    return 1;
}

/* Finds a definition other than `known` in any library, even one opened with RTLD_LOCAL. Paths are
 * taken one at a time, since dlopen may deadlock inside dl_iterate_phdr. */
static void *other_definition(const char *name, const void *known)
{
    struct library_search search;

    for (int index = 1; search.skip = index, dl_iterate_phdr(copy_path, &search); index++) {
        void *symbol = symbol_in(search.path, name);

        if (symbol && symbol != known)
            return symbol;
    }
    return NULL;
}

static void *own_symbol(const char *name)
{
    return symbol_in(library_of(&inside_this_library).dli_fname, name);
}

void *linkage_next(const char *name, void *_Atomic *cached)
{
    void *next = dlsym(RTLD_NEXT, name);

    if (!next) {
        /* RTLD_NEXT finds neither a plugin's Fortran bindings nor an MPI that was linked before
         * Tutti. */
        const char *prefix = name[0] == 'm' ? "pmpi" : "PMPI";
        char profiling_name[64];

        snprintf(profiling_name, sizeof profiling_name, "%s%s",
                 strstr(name, "_f08") ? F08_PROFILING_PREFIX : prefix, name + strlen("MPI"));
        next = other_definition(profiling_name, NULL);
    }
    if (!next) {
        print_error("the program called %s, which its MPI does not have", name);
        exit(127); /* as the loader would have, had Tutti not defined it */
    }
    dlerror(); /* the program must not find our failed look-ups there */
    atomic_store_explicit(cached, next, memory_order_relaxed);
    return next;
}

bool linkage_is_preempted(const char *name)
{
    const void *first = dlsym(RTLD_DEFAULT, name);

    dlerror();
    return first && library_of(first).dli_fbase != library_of(&inside_this_library).dli_fbase;
}

/* One MPI may come as two libraries, with its own binary interface and with the standard one. */
static bool has_standard_abi(const void *version_call)
{
    int (*get_version)(int *, int *) =
        symbol_in(library_of(version_call).dli_fname, "PMPI_Abi_get_version");
    int major = -1, minor;

    if (get_version)
        get_version(&major, &minor);
    return major > 0;
}

/* Writes the MPI's name and version, such as "Open MPI v4.1.4". */
static void describe(void *version_call, char *text)
{
    int length;

    ((int (*)(char *, int *))version_call)(text, &length);
    shorten_mpi_version(text);
    if (has_standard_abi(version_call))
        strncat(text, " with the standard ABI", VERSION_BYTES - 1 - strlen(text));
}

static bool is_first_process(void)
{
    static const char *const names[] = {"PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};

    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        const char *rank = getenv(names[i]);

        if (rank)
            return strcmp(rank, "0") == 0;
    }
    return true;
}

void linkage_refuse_other_mpi(void)
{
    void *ours = own_symbol(VERSION_CALL);
    void *theirs = ours ? other_definition(VERSION_CALL, ours) : NULL;
    static char our_name[VERSION_BYTES], their_name[VERSION_BYTES];

    if (theirs) {
        describe(ours, our_name);
        describe(theirs, their_name);
    }
    dlerror();
    if (strcmp(our_name, their_name) == 0)
        return; /* there is one MPI, or a tool that stands in for it */
    if (is_first_process())
        print_error("this program uses %s (%s), but Tutti was built for %s (%s); run it without "
                    "Tutti, or configure Tutti with --with-mpi for the program's MPI",
                    their_name, library_of(theirs).dli_fname, our_name, library_of(ours).dli_fname);
    else
        nanosleep(&(struct timespec){.tv_sec = 1}, NULL); /* so that rank 0 has time to print */
    exit(EXIT_FAILURE);
}
