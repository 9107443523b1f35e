#include "tools/profile/profile.h"

#include "tools/job.h"
#include "tools/pasted_text.h"
#include "tools/printing.h"
#include "tools/profile/formats.h"
#include "tools/suggestion.h"
#include "tools/system.h"
#include "tools/table.h"

#include <stdlib.h>
#include <string.h>

/* An allowance for the driver's own context and a display, not a measurement. */
#define MOST_RESERVE_BYTES (UINT64_C(512) << 20)
#define MOST_RESERVE_SHARE 8

static bool is_live_name(const char *name) {
    if (!name || !*name)
        return true;
    for (portmem_backend backend = 1; portmem_backend_name(backend); backend++) {
        size_t length = strlen(portmem_backend_name(backend));
        if (strncmp(name, portmem_backend_name(backend), length) == 0 && strchr(":", name[length]))
            return true;
    }
    return false;
}

static exit_status refuse_name(const char *name) {
    suggestion nearest = {.typed = name};
    for (uint32_t i = 0; portmem_device_builtin_name(i); i++)
        suggestion_offer(&nearest, portmem_device_builtin_name(i));
    return BAD_INPUT("the device \"%s\" is unknown, and no file has that name. Name a live one "
                     "(cuda, opencl, cuda:1), a card that `portmem devices --built-in` lists, or a "
                     "file with the output of deviceQuery or `portmem devices --json`%s",
                     name, SUGGESTION_TEXT(&nearest));
}

static exit_status read_file(const char *path, profile *device) {
    char *text;
    TRY(pasted_text_read(path, &text));
    char *json = saved_devices_find(text);
    exit_status status =
        json ? saved_devices_read(json, device->index, &device->info, &device->devices_in_file)
             : device_query_read(text, device->index, &device->info, &device->devices_in_file,
                                 device->warnings);
    free(text);
    if (status != EXIT_OK)
        return FAIL(status, "%s: %s", path, failure_message());
    if (device->index >= device->devices_in_file)
        return BAD_INPUT("--device-index is %u, but %s has %s, counted from 0", device->index, path,
                         COUNT_TEXT(device->devices_in_file, "device"));
    snprintf(device->info.id, sizeof device->info.id, "file:%u", device->index);
    return from_library(portmem_device_complete(&device->info));
}

/* People name a saved description after its card, so that comes before the built-in one. */
static exit_status find_absent(const char *name, profile *device) {
    bool exists = system_examine(name, &(file_facts){0});
    exit_status status = exists ? read_file(name, device) : refuse_name(name);
    if (device->devices_in_file == 0 &&
        portmem_device_get_builtin(name, &device->info) == PORTMEM_OK)
        return EXIT_OK;
    return status;
}

static exit_status simulate(profile *device, const portmem_context_options *context_options) {
    portmem_device_info usable = device->info;
    uint64_t share = usable.global_memory_bytes / MOST_RESERVE_SHARE;
    device->reserve_bytes = share < MOST_RESERVE_BYTES ? share : MOST_RESERVE_BYTES;
    usable.global_memory_bytes -= device->reserve_bytes;
    /* Its host is not this one. */
    usable.shares_host_memory = 0;
    return from_library(
        portmem_context_create_simulated(&usable, context_options, &device->context));
}

static exit_status open_context(const options *given, profile *device) {
    *device = (profile){.info = PORTMEM_DEVICE_INFO(), .warnings = json_array()};
    const char *name = given->text[OPTION_DEVICE];
    const char *meant = name && *name ? name : getenv("PORTMEM_DEVICE");
    portmem_context_options context_options;
    int64_t index = 0;
    TRY(read_context_options(given, &context_options));
    TRY(option_integer(given, OPTION_DEVICE_INDEX, 0, &index));
    device->index = index < UINT32_MAX ? (uint32_t)index : UINT32_MAX;
    device->is_present = is_live_name(meant);
    if (!device->is_present)
        TRY(find_absent(meant, device));
    if (index > 0 && device->devices_in_file == 0)
        return BAD_INPUT("--device-index picks among a file's devices; a live one is named as in "
                         "--device cuda:1");
    if (!device->is_present)
        return simulate(device, &context_options);
    context_options.device = name;
    TRY_LIBRARY(portmem_context_create(&context_options, &device->context));
    TRY_LIBRARY(portmem_context_get_device(device->context, &device->info));
    return from_library(portmem_device_complete(&device->info));
}

exit_status profile_open(const options *given, profile *device) {
    portmem_pool_stats pool = PORTMEM_POOL_STATS();
    TRY(open_context(given, device));
    TRY_LIBRARY(portmem_pool_get_stats(device->context, &pool));
    uint64_t memory = device->info.global_memory_bytes - device->reserve_bytes;
    device->usable_bytes = pool.budget_bytes < memory ? pool.budget_bytes : memory;
    device->pool_kind = pool.kind;
    return EXIT_OK;
}

void profile_close(profile *device) {
    portmem_context_destroy(device->context);
    json_decref(device->warnings);
    *device = (profile){0};
}

void profile_describe(const profile *device, json_t *facts, json_t *result) {
    const portmem_device_info *info = &device->info;
    put_text(result, "device", info->id);
    put_text(result, "device_name", info->name);
    put_flag(result, "device_present", device->is_present);
    json_object_set_new(result, "device_limits", device_to_json(info));

    char text[CELL_BYTES];
    format_into(text, "%s (%s)", info->name,
                device->is_present        ? info->id
                : device->devices_in_file ? "from a file"
                                          : "built in");
    if (info->capability_major)
        append_text(text, ", ",
                    FORMAT("capability %u.%u", info->capability_major, info->capability_minor));
    if (*info->architecture)
        append_text(text, ", ", info->architecture);
    bool is_known =
        info->capability_major || (*info->architecture && info->kind == PORTMEM_DEVICE_GPU);
    append_text(text, ", ",
                COUNT_TEXT(info->multiprocessors, is_known ? "multiprocessor" : "compute unit"));
    TABLE_ADD(facts, "device", text);
    if (device->devices_in_file > 1)
        TABLE_ADD(facts, "",
                  FORMAT("number %u of the file's %u, counted from 0; --device-index picks another",
                         device->index, device->devices_in_file));
    if (info->capability_major > NEWEST_KNOWN_MAJOR)
        TABLE_ADD(facts, "",
                  FORMAT("newer than portmem knows: limits that it does not tell are those of %d.0",
                         NEWEST_KNOWN_MAJOR));
    json_object_set_new(result, "warnings", json_array());
    for (size_t i = 0; i < json_array_size(device->warnings); i++)
        table_add_warning(facts, result, json_string_value(json_array_get(device->warnings, i)));
}

void profile_describe_memory(const profile *device, json_t *facts, json_t *result) {
    uint64_t memory = device->info.global_memory_bytes, reserve = device->reserve_bytes;
    uint64_t beyond_budget = memory - reserve - device->usable_bytes;
    char text[CELL_BYTES];
    format_into(text, "%s of %s", SIZE_TEXT(device->usable_bytes), SIZE_TEXT(memory));
    if (reserve > 0)
        append_text(text, "; ", FORMAT("%s is for the driver", SIZE_TEXT(reserve)));
    if (beyond_budget > 0)
        append_text(text, "; ", FORMAT("%s is outside the budget", SIZE_TEXT(beyond_budget)));
    TABLE_ADD(facts, "usable", text);
    put_count(result, "device_bytes", memory);
    put_count(result, "reserve_bytes", reserve);
    put_count(result, "usable_bytes", device->usable_bytes);
}
