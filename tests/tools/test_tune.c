#include "../support/expect.h"

#define BENCH "$BUILD/tools/tutti-bench --budget 1ms "

Test(tune, writes_a_file_that_loads_and_keeps_the_earlier_one)
{
    require_ucx();
    succeeds_with(run_shell(IN_SCRATCH
                            "echo edited >mine && " LAUNCH "-t 100 4 TUTTI_NODE_MAP=0,0,1,1 " BENCH
                            "--tune mine -c allreduce,barrier -s 16 && cat mine mine~ && "
                            "TUTTI_TUNING=mine $BUILD/tools/tutti-info"),
                  "tuning allreduce (1 of 2)", "tuning barrier (2 of 2)", "4 ranks in 2 nodes",
                  "; recursive_halving ", "edited", "Tuning:\nversion = 1");
}

Test(tune, tries_the_choices_within_a_node)
{
    succeeds_with(run_shell(IN_SCRATCH LAUNCH "-t 100 2 " BENCH
                                              "--tune -c alltoall -s 64K && cat tutti-tuning.txt"),
                  "tuning pull_move_bytes (1 of 1)", "# pull_move_bytes, on alltoall: default ");
}

Test(tune, finds_out_first_that_it_cannot_write)
{
    struct outcome job = launch(2, "sh -c \"" BENCH "--tune=/nowhere/file; echo status \\$?\"");

    expect_output(&job, "cannot write /nowhere/file");
    expect_output(&job, "status 1");
    expect_no_output(&job, "tuning ");
    outcome_release(&job);
}

/* The other ranks start in a folder that lacks the file. */
Test(tune, the_file_of_rank_0_reaches_all_ranks)
{
    require_ucx();
    succeeds_with(
        run_shell(IN_SCRATCH
                  "printf 'version=1\\nallreduce:direct' | iconv -t UTF-16 >mine && " LAUNCH
                  "-t 100 1 TUTTI_NODE_MAP=0,1 TUTTI_TUNING=mine " BENCH "-c allreduce -s 16"
                  " : -n 2 env -C / " BENCH "-c allreduce -s 16"),
        "allreduce:direct");
}

Test(tune, a_file_loads_in_every_encoding)
{
#define TEXT(comment) "printf 'version=1 #" comment "\\r\\nfan_in\\302\\240= 8'"
#define WIDE TEXT("\\303\\251 \\342\\202\\254 \\360\\237\\230\\200")
    static const char *const writers[] = {
        WIDE,
        "printf '\\357\\273\\277'; " WIDE,
        TEXT("caf\\351 \\377\\376\\000"), /* a comment that is not UTF-8 */
        "printf '\\377\\376'; " WIDE " | iconv -f UTF-8 -t UTF-16LE",
        "printf '\\376\\377'; " WIDE " | iconv -f UTF-8 -t UTF-16BE",
        /* Comments with half of a surrogate pair, in the middle of the file and at its end. */
        "printf '\\377\\376#\\000\\000\\330\\n\\000'; " WIDE " | iconv -f UTF-8 -t UTF-16LE",
        "printf '\\376\\377'; " WIDE " | iconv -f UTF-8 -t UTF-16BE; printf '\\000#\\330\\000'",
        /* A comment that makes the file larger than 256 KiB once it is decoded. */
        "printf '\\377\\376#\\000'; head -c 262000 /dev/zero | tr '\\000' N; "
        "(echo; " WIDE ") | iconv -f UTF-8 -t UTF-16LE",
    };

    for (size_t i = 0; i < sizeof writers / sizeof *writers; i++)
        succeeds_with(run_shell(IN_SCRATCH
                                "(%s) >mine && TUTTI_TUNING=mine $BUILD/tools/tutti-info",
                                writers[i]),
                      "version = 1\nfan_in = 8\n");
}

Test(tune, a_file_that_will_not_do_is_named)
{
    static const char *const cases[][2] = {
        {"true", "cannot read mine (TUTTI_TUNING): No such file"},
        {"mkfifo mine", "not a plain file"},
        {"truncate -s 1G mine", "larger than 256 KiB"},
        {"(echo version=1 | iconv -t UTF-16; echo) >mine", "its UTF-16 does not decode"},
        {"(echo version=1; echo fan_in=lots) >mine", "mine, line 2: fan_in is 'lots'"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        fails_with(
            run_shell(IN_SCRATCH "%s && TUTTI_TUNING=mine $BUILD/tools/tutti-info", cases[i][0]),
            cases[i][1]);
}
