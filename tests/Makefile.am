AM_TESTS_ENVIRONMENT = MPIRUN='$(MPIRUN)'; export MPIRUN;

include tests/support/Makefile.am
include tests/benchmarks/Makefile.am
include tests/base/Makefile.am
include tests/data/Makefile.am
include tests/plan/Makefile.am
include tests/model/Makefile.am
include tests/shm/Makefile.am
include tests/p2p/Makefile.am
include tests/engine/Makefile.am
include tests/device/Makefile.am
include tests/kernel/Makefile.am
include tests/scenarios/Makefile.am
include tests/pmpi/Makefile.am
include tests/nccl/Makefile.am
include tests/hardening/Makefile.am
include tests/tools/Makefile.am
