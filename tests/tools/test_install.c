/* These use the copy in $INSTALLED_PREFIX, which `./dev test` and `make installcheck` set. */
#include "../support/expect.h"

#include <stdlib.h>

#define CONSUMER "$SOURCE/tests/tools/consumer"
#define TWO_RANKS LAUNCH "2 "
#define NEEDS(tool) "command -v " tool " >/dev/null || { echo 'no " tool "'; exit 77; }; "

static struct outcome as_user(const char *command)
{
    if (!getenv("INSTALLED_PREFIX"))
        cr_skip_test("nothing is installed; run make installcheck");
    return run_shell(IN_SCRATCH "unset LD_LIBRARY_PATH MAKEFLAGS; P=$INSTALLED_PREFIX; %s",
                     command);
}

Test(install, the_tools_run)
{
    succeeds_with(as_user("$P/bin/tutti-info && " TWO_RANKS
                          "$P/bin/tutti-bench -s 16 -b 1ms && " TWO_RANKS
                          "TUTTI_REPORT=report.json $P/bin/tutti-run "
                          "$BUILD/examples/conjugate_gradient 20 && cat report.json"),
                  "Settings:", "speed-up", ": correct", "\"allreduce\"");
}

Test(install, libnccl_has_a_folder_of_its_own_and_needs_no_mpi)
{
    succeeds_with(as_user("$P/bin/tutti-run --nccl cat /proc/self/maps >maps && cat maps && "
                          "! grep libmpi maps && ! ls $P/lib/libnccl*"),
                  "/lib/tutti/libnccl.so.2", "/lib/libtutti.so.0");
}

Test(install, pkg_config_builds_a_program)
{
    succeeds_with(as_user("export PKG_CONFIG_PATH=$P/lib/pkgconfig; " MPICC " " CONSUMER
                          "/consumer.c $(pkg-config --cflags --libs tutti) && " TWO_RANKS
                          "./a.out"),
                  "the sum is 42");
}

Test(install, cmake_builds_programs_for_the_api_and_the_interposer)
{
    succeeds_with(as_user(NEEDS("cmake") "cmake " CONSUMER " -DCMAKE_PREFIX_PATH=$P "
                                         "-DMPI_C_COMPILER=" MPICC " && make && " TWO_RANKS
                                         "./consumer && " TWO_RANKS
                                         "TUTTI_REPORT=report.json ./solver 20 && cat report.json"),
                  "the sum is 42", ": correct", "\"allreduce\"");
}

Test(install, the_module_puts_tutti_on_the_paths)
{
    succeeds_with(
        as_user(NEEDS("modulecmd") "export MODULEPATH=$P/share/modulefiles; "
                                   "eval \"$(modulecmd sh load tutti)\" && "
                                   "test \"$(command -v tutti-run)\" = $P/bin/tutti-run && "
                                   "pkg-config --modversion tutti && echo \"$MANPATH\""),
        PACKAGE_VERSION, "/share/man:");
}

Test(install, man_finds_the_pages)
{
    succeeds_with(as_user(NEEDS("man") "export MANPATH=$P/share/man; "
                                       "man -w tutti-run tutti_allreduce tutti-settings"),
                  "man1/tutti-run.1", "man3/tutti_allreduce.3", "man7/tutti-settings.7");
}
