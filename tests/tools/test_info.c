#include "../support/expect.h"

#define INFO "$BUILD/tools/tutti-info "

Test(info, shows_versions_algorithms_and_settings)
{
    succeeds_with(run_shell("TUTTI_TIMEOUT=90s " INFO), "Tutti " PACKAGE_VERSION,
                  "\nMPI: ", "TUTTI_ALGORITHM:\n  ", "TUTTI_TIMEOUT=90s  (set)",
                  "TUTTI_WARN_AFTER=10m\n");
}

Test(info, prints_the_rules_of_the_algorithms)
{
    succeeds_with(run_shell(INFO "--algorithms"), "\n\nbarrier:full_exchange\n",
                  "\nbroadcast:knomial\n"
                  "    if the size is at most 16384 bytes (scales with message_bytes)\n"
                  "    with radix 4\nbroadcast:chain\n",
                  "\nalltoallw:pairwise\n");
}

Test(info, writes_nothing_on_stderr)
{
    succeeds_with(run_shell("errors=$(" INFO "2>&1 >/dev/null) && echo \"[$errors]\""), "[]");
}

Test(info, checks_the_settings)
{
    fails_with(run_shell("TUTTI_TIMEOUT=soon " INFO), "tutti: TUTTI_TIMEOUT=soon is not valid");
    succeeds_with(run_shell("TUTTI_TIMOUT=1 " INFO), "did you mean TUTTI_TIMEOUT?");
}

Test(info, checks_the_settings_that_are_words)
{
    fails_with(run_shell("TUTTI_ALGORITHM=allreduce:ring " INFO), "is not an algorithm");
    fails_with(run_shell("TUTTI_SIMD=sse " INFO), "TUTTI_SIMD is \"sse\"");
    fails_with(run_shell("TUTTI_DISABLE=bcast,gossip " INFO), "\"gossip\"");
    fails_with(run_shell("TUTTI_REPORT=out.txt " INFO), "ends in .json");
    succeeds_with(run_shell("TUTTI_DISABLE=off TUTTI_REPORT=' OUT.JSON ' " INFO), "OUT.JSON");
}

Test(info, refuses_a_bad_option_and_a_full_disk)
{
    fails_with(run_shell(INFO "--all"), "'--all' is not expected");
    fails_with(run_shell(INFO ">/dev/full"), "cannot write");
}

Test(info, the_manual_has_the_current_table_of_settings)
{
    succeeds_with(run_shell(IN_SCRATCH INFO "--markdown >table && "
                                            "sed -n '/^| variable/,/^$/p' $SOURCE/docs/settings.md "
                                            "| grep . | diff table - && echo current || "
                                            "{ echo 'run: make update-docs'; false; }"),
                  "current");
}
