#include "tests/simt/machine_code.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LABEL ".L_x_"
#define MAX_LABELS 1024

pm_cubin *compile_for(const portmem_device_info *device, const pm_kernel_variant *variant) {
    int capability = (int)(device->capability_major * 10 + device->capability_minor);
    if (capability < 75 && !*NVRTC_12)
        cr_skip_test("sm_%d needs NVRTC 12", capability);
    setenv("PORTMEM_NVRTC", capability < 75 ? NVRTC_12 : "", 1);
    pm_nvrtc nvrtc;
    pm_cubin *cubin;
    assert_ok(pm_nvrtc_open(capability, 0, &nvrtc));
    if (nvrtc.emits_ptx)
        cr_skip_test("this NVRTC does not know sm_%d", capability);
    assert_ok(pm_nvrtc_compile(&nvrtc, variant, &(pm_logger){0}, &cubin));
    return cubin;
}

void check_spills(const pm_schedule *best, const char *name, const portmem_device_info *device,
                  variant_set *seen) {
    for (const pm_step *step = best->steps; step < best->steps + best->step_count; step++) {
        if (!variant_set_add(seen, &step->variant))
            continue;
        pm_cubin *cubin = compile_for(device, &step->variant);
        cr_expect(cubin->spill_bytes == 0 && cubin->stack_bytes == 0,
                  "%s spills %d bytes to a frame of %d: %s %s", name, cubin->spill_bytes,
                  cubin->stack_bytes, step->variant.program->entry, step->variant.defines);
        cr_expect(step->register_cap < 0 || cubin->registers <= step->register_cap);
        free(cubin);
    }
}

/* The number of the label ".L_x_N" that starts at `text`, or -1. */
static long label_number(const char *text) {
    if (!text || strncmp(text, LABEL, strlen(LABEL)) != 0)
        return -1;
    long number = strtol(text + strlen(LABEL), NULL, 10);
    cr_assert_lt(number, MAX_LABELS);
    return number;
}

/* The main loop is the shortest one that has the most multiply-adds; a loop around it that only
 * adds a few, to store its sums, does not count. Every instruction in it counts, those that a
 * branch skips too.
 */
static instruction_counts read_main_loop(FILE *listing, const char *multiply_add) {
    instruction_counts at_label[MAX_LABELS] = {0}, so_far = {0}, best = {0};
    for (char line[512]; fgets(line, sizeof line, listing);) {
        if (label_number(line) >= 0)
            at_label[label_number(line)] = so_far;
        if (!strstr(line, "*/") || !strchr(line, ';'))
            continue;
        so_far.all++;
        so_far.multiply_adds += strstr(line, multiply_add) != NULL;
        so_far.shared_loads += strstr(line, " LDS") != NULL;
        so_far.matrix_loads += strstr(line, " LDSM") != NULL;
        so_far.async_copies += strstr(line, " LDGSTS") != NULL;
        long target = strstr(line, " BRA") ? label_number(strstr(line, LABEL)) : -1;
        if (target < 0 || at_label[target].all == 0)
            continue;
        instruction_counts loop = {so_far.all - at_label[target].all,
                                   so_far.multiply_adds - at_label[target].multiply_adds,
                                   so_far.shared_loads - at_label[target].shared_loads,
                                   so_far.matrix_loads - at_label[target].matrix_loads,
                                   so_far.async_copies - at_label[target].async_copies};
        if (4 * loop.multiply_adds > 5 * best.multiply_adds ||
            (loop.multiply_adds == best.multiply_adds && loop.all < best.all))
            best = loop;
    }
    return best;
}

instruction_counts count_main_loop(const pm_cubin *cubin, const char *multiply_add) {
    if (!*NVDISASM)
        cr_skip_test("needs nvdisasm");
    char path[] = SCRATCH_FOLDER "/cubin-XXXXXX", command[2 * sizeof path + sizeof NVDISASM + 64];
    int file = mkstemp(path);
    cr_assert_eq(write(file, cubin->image, cubin->image_bytes), cubin->image_bytes);
    close(file);
    snprintf(command, sizeof command, "'%s' --print-code '%s'", NVDISASM, path);
    FILE *listing = popen(command, "r"); /* NOLINT(cert-env33-c): the build names both paths */
    cr_assert_not_null(listing);
    instruction_counts counts = read_main_loop(listing, multiply_add);
    int status = pclose(listing);
    unlink(path);
    cr_assert_eq(status, 0, "%s failed", command);
    return counts;
}
