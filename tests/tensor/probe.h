/* Runs probe.cu on the device under test, which may be a card. */
#ifndef PM_TESTS_TENSOR_PROBE_H
#define PM_TESTS_TENSOR_PROBE_H

#include "tests/support/fixture.h"
#include "tests/tensor/probe_parameters.h"

/* Fills in the lanes' results, and gives the status of the wait for them. */
portmem_status run_probe(probe_parameters parameters, probe_lane (*lanes)[PROBE_LANES],
                         uint32_t blocks);

#endif
