/* Tells a device's architecture from what its driver says. */
#include "backends/opencl/opencl.h"
#include "base/arithmetic.h"

#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define AVX512_BF16_BIT (1U << 5)

/* Mesa gives the chip's code name in the device's: "Radeon RX 6600 (radeonsi, navi23, ...)" or
 * "Mesa Intel(R) Xe Graphics (TGL GT2)". */
static const struct {
    const char *chip;
    const char *architecture;
} mesa_chips[] = {
    {"polaris", "gfx803"}, {"vega10", "gfx900"},   {"vega20", "gfx906"},  {"renoir", "gfx90c"},
    {"navi10", "gfx1010"}, {"navi14", "gfx1012"},  {"navi21", "gfx1030"}, {"navi22", "gfx1031"},
    {"navi23", "gfx1032"}, {"vangogh", "gfx1033"}, {"navi24", "gfx1034"}, {"rembrandt", "gfx1035"},
    {"navi31", "gfx1100"}, {"navi32", "gfx1101"},  {"navi33", "gfx1102"}, {"phoenix", "gfx1103"},
    {"(SKL", "gen9"},      {"(KBL", "gen9"},       {"(CFL", "gen9"},      {"(CML", "gen9"},
    {"(ICL", "gen11"},     {"(TGL", "xe-lp"},      {"(ADL", "xe-lp"},     {"(RPL", "xe-lp"},
    {"(DG2", "xe-hpg"},    {"(MTL", "xe-hpg"},     {"(BMG", "xe2"},       {"(LNL", "xe2"},
};

void pm_opencl_architecture_from_name(portmem_device_info *info) {
    /* AMD's own driver names a device by its target, as in "gfx90a:sramecc+:xnack-". */
    const char *target = strstr(info->name, "gfx");
    if (target)
        snprintf(info->architecture, sizeof info->architecture, "gfx%.*s",
                 (int)strspn(target + 3, "0123456789abcdef"), target + 3);
    for (size_t i = 0; i < PM_COUNT(mesa_chips) && !*info->architecture; i++)
        if (strstr(info->name, mesa_chips[i].chip))
            snprintf(info->architecture, sizeof info->architecture, "%s",
                     mesa_chips[i].architecture);
}

const char *pm_opencl_intel_architecture(uint32_t ip_version) {
    uint32_t major = ip_version >> 22, minor = ip_version >> 14 & 0xff;
    if (major >= 20)
        return "xe2";
    if (major == 12)
        return minor < 50 ? "xe-lp" : minor / 10 == 6 ? "xe-hpc" : "xe-hpg";
    return major == 11 ? "gen11" : major == 9 ? "gen9" : "";
}

/* Intel's processors have the instruction too, but it has been timed only on AMD's. */
const char *pm_opencl_host_architecture(void) {
#ifdef __x86_64__
    unsigned eax, ebx, ecx, edx;
    if (__get_cpuid(0, &eax, &ebx, &ecx, &edx) && ebx == signature_AMD_ebx &&
        __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & AVX512_BF16_BIT)
        return "zen4";
#endif
    return "";
}
