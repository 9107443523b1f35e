/* Each way in which the driver or NVRTC lets the backend down gets a message that says what to do.
 * The driver reads its variables at the first call, and each test has a process of its own. */
#include "backends/cuda/compiler.h"
#include "tests/cuda/rig.h"

#include <cuda.h>
#include <portmem/portmem.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static portmem_status create_context(portmem_context **context) {
    return portmem_context_create(NULL, context);
}

Test(failures, a_driver_that_sees_no_card) {
    uint32_t count = 1;
    cuda_test_fail("cuInit", 0, 1, CUDA_ERROR_NO_DEVICE);
    FAILS(portmem_device_count(PORTMEM_BACKEND_CUDA, &count), NO_DEVICE, "CUDA_VISIBLE_DEVICES");
    cr_assert_eq(count, 0);
    FAILS(portmem_device_count(PORTMEM_BACKEND_CUDA, &count), NO_DEVICE, "CUDA_VISIBLE_DEVICES");
}

Test(failures, a_driver_that_is_too_old) {
    portmem_context *context;
    setenv("PORTMEM_EMULATE_DRIVER", "11000", 1);
    FAILS(create_context(&context), NO_DEVICE, "runs only CUDA 11.0: update it");
}

Test(failures, a_context_that_cannot_be_made_leaves_nothing_behind) {
    static const char *const steps[] = {"cuDevicePrimaryCtxRetain", "cuDeviceTotalMem",
                                        "cuStreamCreate"};
    setenv("PORTMEM_DEVICE", "cuda:0", 1);
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        portmem_context *context;
        cuda_test_fail(steps[i], 0, 1, CUDA_ERROR_OUT_OF_MEMORY);
        FAILS(create_context(&context), OUT_OF_MEMORY, steps[i]);
        expect_driver_is_empty();
    }
}

Test(failures, the_pool_works_without_nvrtc) {
    portmem_context *context;
    portmem_operand place = {0};
    int written = 42, read = 0;
    setenv("PORTMEM_NVRTC", "/absent/libnvrtc.so", 1);
    OK(create_context(&context));
    portmem_queue *queue = portmem_context_queue(context);
    OK(portmem_buffer_allocate(queue, sizeof written, NULL, &place.buffer));
    OK(portmem_buffer_write(queue, place, &written, sizeof written));
    OK(portmem_buffer_read(queue, &read, place, sizeof read));
    cr_assert_eq(read, written);
    portmem_context_destroy(context);
    expect_driver_is_empty();
}

Test(failures, a_named_nvrtc_that_is_none, .fini = rig_close) {
    rig_open();
    setenv("PORTMEM_NVRTC", "/absent/libnvrtc.so", 1);
    FAILS(rig_compile(""), COMPILE, "PORTMEM_NVRTC cannot be used (/absent/libnvrtc.so");
    setenv("PORTMEM_NVRTC", "libm.so.6", 1);
    FAILS(rig_compile(""), COMPILE, "libm.so.6 is not NVRTC");
    unsetenv("PORTMEM_NVRTC");
    OK(rig_run(""));
}

/* There is no NVRTC 10 that portmem could take, on any machine. */
Test(failures, no_nvrtc) {
    pm_nvrtc nvrtc;
    FAILS(pm_nvrtc_open(75, 10020, &nvrtc), COMPILE, "no NVRTC of CUDA 10 or earlier found");
    expect_text(portmem_last_error(), "/usr/local/cuda*");
    expect_text(portmem_last_error(), "install the CUDA toolkit");
}

static pm_nvrtc name_the_newest_nvrtc(void) {
    pm_nvrtc nvrtc;
    OK(pm_nvrtc_open(90, 0, &nvrtc));
    setenv("PORTMEM_NVRTC", nvrtc.path, 1);
    return nvrtc;
}

Test(failures, an_nvrtc_that_is_too_new_for_the_driver) {
    pm_nvrtc nvrtc = name_the_newest_nvrtc();
    int major = nvrtc.major;
    OK(pm_nvrtc_open(90, major * 1000, &nvrtc));
    FAILS(pm_nvrtc_open(90, major * 1000 - 910, &nvrtc), COMPILE, "is too new for the driver");
}

Test(failures, a_card_that_needs_nvrtc_12, .fini = rig_close) {
    setenv("PORTMEM_EMULATE", "gtx1080ti", 1);
    rig_open();
    if (name_the_newest_nvrtc().major < 13)
        cr_skip_test("the toolkit's NVRTC still serves this card");
    FAILS(rig_compile(""), COMPILE, "a card of capability 6.1 is too old for NVRTC 13");
    expect_text(portmem_last_error(), "install NVRTC 12");
}

Test(failures, a_card_too_old_for_every_nvrtc, .fini = rig_close) {
    setenv("PORTMEM_EMULATE", "gtx570", 1);
    rig_open();
    FAILS(rig.backend->compiler_check(rig.device), COMPILE, "capability 2.0 is too old");
    expect_text(portmem_last_error(), "through OpenCL");
}

Test(failures, a_compile_error_comes_with_the_log, .init = rig_open, .fini = rig_close) {
    FAILS(rig_compile("-Dload_reversed=+"), COMPILE, "could not compile planted (-DTHREADS=64");
    expect_text(portmem_last_error(), "planted.cl(11): error");
    OK(rig_run(""));
}

Test(failures, code_that_the_driver_refuses, .init = rig_open, .fini = rig_close) {
    cuda_test_fail("cuModuleLoadData", 0, 1, CUDA_ERROR_NO_BINARY_FOR_GPU);
    FAILS(rig_compile(""), COMPILE, "set PORTMEM_NVRTC to an older one");
    cuda_test_fail("cuModuleGetFunction", 0, 1, CUDA_ERROR_OUT_OF_MEMORY);
    FAILS(rig_compile(""), OUT_OF_MEMORY, "cuModuleGetFunction");
    cuda_test_fail("cuFuncSetAttribute", 0, 1, CUDA_ERROR_INVALID_VALUE);
    OK(rig_compile(""));
    cr_assert_eq(rig.kernel->max_shared_bytes, 48 * 1024);
}

Test(failures, a_refused_launch_leaves_the_device_usable, .init = rig_open, .fini = rig_close) {
    OK(rig_compile(""));
    cuda_test_fail("cuLaunchKernel", 0, 1, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    FAILS(rig_enqueue(), DRIVER, "launching planted (3 blocks of 64 threads");
    expect_text(portmem_last_error(), "choose another of the plan's tiles");
    OK(rig_enqueue());
    rig_expect_reversed();
    cuda_test_fail("cuStreamSynchronize", 0, 1, CUDA_ERROR_LAUNCH_TIMEOUT);
    FAILS(rig_finish(), DEVICE_LOST, "watchdog");
}

Test(failures, virtual_memory_is_off_if_any_step_of_it_fails) {
    static const char *const steps[] = {"cuMemGetAllocationGranularity", "cuMemAddressReserve",
                                        "cuMemCreate", "cuMemMap", "cuMemSetAccess"};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        rig_open();
        cuda_test_fail(steps[i], 0, 1, CUDA_ERROR_NOT_SUPPORTED);
        cr_assert_eq(rig.backend->virtual_memory->page_bytes(rig.device), 0, "%s", steps[i]);
        expect_text(rig.log, steps[i]);
        rig_close();
    }
}

static bool is_fork_failure(portmem_status status, portmem_status wanted) {
    return status == wanted && strstr(portmem_last_error(), "does not survive a fork");
}

static bool child_is_refused(portmem_context *inherited) {
    portmem_context *context;
    uint64_t calls = cuda_test_calls(NULL);
    bool is_refused = is_fork_failure(create_context(&context), PORTMEM_ERROR_NO_DEVICE) &&
                      is_fork_failure(portmem_queue_finish(portmem_context_queue(inherited)),
                                      PORTMEM_ERROR_DEVICE_LOST);
    portmem_context_destroy(inherited);
    return is_refused && cuda_test_calls(NULL) == calls;
}

Test(failures, a_forked_child_is_told_so_and_never_reaches_the_driver) {
    portmem_context *context;
    int ending;
    OK(create_context(&context));
    pid_t child = fork();
    if (child == 0)
        _exit(!child_is_refused(context));
    cr_assert_eq(waitpid(child, &ending, 0), child);
    cr_assert_eq(ending, 0);
    OK(portmem_queue_finish(portmem_context_queue(context)));
    portmem_context_destroy(context);
}
