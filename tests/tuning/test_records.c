/* Tuning records, on a simulated H100 and in a folder of each test's own. */
#include "base/system.h"
#include "planner/tuning.h"
#include "tests/support/fixture.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

static char folder[] = "/tmp/portmem-tuning-XXXXXX";
static int warnings;

static void make_folder(void) {
    cr_assert(mkdtemp(folder));
    setenv("PORTMEM_CACHE_DIR", folder, 1);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk) {
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

TestSuite(records, .init = make_folder, .fini = remove_folder);

static void count_warnings(void *user_data, portmem_log_level level, const char *message) {
    warnings += level == PORTMEM_LOG_WARNING && strstr(message, folder);
}

static portmem_context *open_card(const char *driver) {
    portmem_device_info device = PORTMEM_DEVICE_INFO();
    portmem_context *context;
    assert_ok(portmem_device_get_builtin("h100", &device));
    snprintf(device.driver_version, sizeof device.driver_version, "%s", driver);
    assert_ok(portmem_context_create_simulated(
        &device, &PORTMEM_CONTEXT_OPTIONS(.log = count_warnings), &context));
    return context;
}

static portmem_conv_transpose_desc layer_of_width(int64_t width) {
    return PORTMEM_CONV_TRANSPOSE_DESC(.spatial_rank = 3, .batch = 1, .in_channels = 64,
                                       .out_channels = 64, .input_size = {8, 16, width},
                                       .kernel_size = {3, 3, 3}, .stride = {2, 2, 2});
}

static portmem_plan *plan_of(portmem_context *context, portmem_conv_transpose_desc desc,
                             portmem_plan_options options) {
    portmem_plan *plan;
    options.flags |= PORTMEM_PLAN_DESCRIBE_ONLY;
    assert_ok(portmem_conv_transpose_plan(context, &desc, &options, &plan));
    return plan;
}

static portmem_plan_info choice_with(portmem_context *context, portmem_conv_transpose_desc desc,
                                     portmem_plan_options options) {
    portmem_plan *plan = plan_of(context, desc, options);
    portmem_plan_info info = info_of(plan);
    portmem_plan_destroy(plan);
    return info;
}

static portmem_plan_info fresh_choice(const char *driver, int64_t width) {
    portmem_context *context = open_card(driver);
    portmem_plan_info info = choice_with(context, layer_of_width(width), PORTMEM_PLAN_OPTIONS());
    portmem_context_destroy(context);
    return info;
}

typedef struct stored {
    portmem_plan_info winner;
    char path[PM_PATH_BYTES];
} stored;

/* Stores the reverse of the planner's order. */
static stored store_reversed(portmem_context *context) {
    portmem_plan *plan = plan_of(context, layer_of_width(32), PORTMEM_PLAN_OPTIONS());
    uint32_t count = portmem_plan_candidate_count(plan);
    cr_assert_geq(count, 2);
    portmem_plan_info infos[PM_MAX_CANDIDATES];
    const char *tiles[PM_MAX_CANDIDATES];
    for (uint32_t i = 0; i < count; i++) {
        infos[i] = PORTMEM_PLAN_INFO();
        assert_ok(portmem_plan_get_candidate(plan, count - 1 - i, &infos[i]));
        tiles[i] = infos[i].tile;
    }
    stored result = {.winner = infos[0]};
    assert_ok(portmem_tuning_store(plan, tiles, count));
    assert_ok(portmem_tuning_get_path(plan, result.path, sizeof result.path));
    portmem_plan_destroy(plan);
    return result;
}

static char *read_text(const char *path) {
    size_t bytes;
    char *text = pm_system_file_read(path, PM_MAX_RECORD_BYTES, &bytes);
    cr_assert(text, "cannot read %s", path);
    text[bytes] = '\0';
    return text;
}

Test(records, serve_their_device_driver_and_class_alone) {
    portmem_context *context = open_card("580");
    stored record = store_reversed(context);
    portmem_plan_info own = choice_with(context, layer_of_width(32), PORTMEM_PLAN_OPTIONS());
    cr_expect_str_eq(own.tile, record.winner.tile);
    cr_expect_eq(own.tuning, PORTMEM_TUNING_RECORD);
    portmem_plan_info untuned = choice_with(context, layer_of_width(32),
                                            PORTMEM_PLAN_OPTIONS(.flags = PORTMEM_PLAN_UNTUNED));
    cr_expect_str_neq(untuned.tile, record.winner.tile);
    cr_expect_eq(untuned.tuning, PORTMEM_TUNING_NONE);
    portmem_context_destroy(context);

    cr_expect_str_eq(fresh_choice("580", 40).tile, record.winner.tile);
    cr_expect_eq(fresh_choice("580", 64).tuning, PORTMEM_TUNING_NONE);
    cr_expect_eq(fresh_choice("590", 32).tuning, PORTMEM_TUNING_NONE);
    cr_expect_eq(warnings, 0);
}

Test(records, know_a_layout_by_its_strides) {
    portmem_context *context = open_card("580");
    store_reversed(context);
    const int64_t channels = 64, depth = 17, height = 33, width = 65;
    const int64_t row = width * channels, plane = height * row, volume = depth * plane;
    const int64_t first[] = {volume, depth * height * width, height * width, width, 1};
    const int64_t last[] = {volume, 1, plane, row, channels};
    portmem_conv_transpose_desc desc = layer_of_width(32);
    desc.output_layout = PORTMEM_LAYOUT_STRIDED;
    memcpy(desc.output_strides_elements, first, sizeof first);
    cr_expect_eq(choice_with(context, desc, PORTMEM_PLAN_OPTIONS()).tuning, PORTMEM_TUNING_RECORD);
    memcpy(desc.output_strides_elements, last, sizeof last);
    cr_expect_eq(choice_with(context, desc, PORTMEM_PLAN_OPTIONS()).tuning, PORTMEM_TUNING_NONE);
    portmem_context_destroy(context);
}

Test(records, never_lift_the_workspace_limit_or_change_prepared_weights) {
    portmem_context *context = open_card("580");
    portmem_conv_transpose_desc prepared = layer_of_width(32);
    prepared.weight_format = PORTMEM_WEIGHTS_PREPARED;
    uint64_t bytes = choice_with(context, prepared, PORTMEM_PLAN_OPTIONS()).prepared_weight_bytes;
    stored record = store_reversed(context);
    cr_assert_gt(record.winner.workspace_bytes, 0);
    portmem_plan_options limited =
        PORTMEM_PLAN_OPTIONS(.workspace_policy = PORTMEM_WORKSPACE_LIMIT);
    for (uint64_t limit = record.winner.workspace_bytes - 1; limit > 0; limit /= 8) {
        limited.workspace_limit_bytes = limit;
        cr_expect_leq(choice_with(context, layer_of_width(32), limited).workspace_bytes, limit);
    }
    portmem_plan_info tuned = choice_with(context, prepared, PORTMEM_PLAN_OPTIONS());
    cr_expect_eq(tuned.tuning, PORTMEM_TUNING_RECORD);
    cr_expect_eq(tuned.prepared_weight_bytes, bytes);
    portmem_context_destroy(context);
}

Test(records, any_damage_is_ignored_with_one_warning) {
    portmem_context *context = open_card("580");
    stored record = store_reversed(context);
    portmem_context_destroy(context);
    char *text = read_text(record.path);
    size_t length = strlen(text);
    for (size_t damage = 0; damage < 2 * length; damage++) {
        bool is_cut = damage >= length;
        size_t at = damage % length;
        text[at] ^= 1;
        cr_assert(pm_system_file_replace(record.path, text, is_cut ? at : length));
        text[at] ^= 1;
        warnings = 0;
        context = open_card("580");
        for (int i = 0; i < 2; i++)
            cr_assert_eq(choice_with(context, layer_of_width(32), PORTMEM_PLAN_OPTIONS()).tuning,
                         PORTMEM_TUNING_NONE);
        portmem_context_destroy(context);
        cr_assert_eq(warnings, 1, "%s at byte %zu", is_cut ? "cut" : "changed", at);
    }
    free(text);
}

Test(records, bad_calls_are_refused) {
    portmem_context *context = open_card("580");
    portmem_plan *plan = plan_of(context, layer_of_width(32), PORTMEM_PLAN_OPTIONS());
    portmem_plan_info info = info_of(plan);
    char path[8];
    expect_refusal(portmem_tuning_store(plan, (const char *[]){"round"}, 1),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "\"round\"");
    expect_refusal(portmem_tuning_store(plan, (const char *[]){info.tile}, 0),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "count is 0");
    expect_refusal(portmem_tuning_get_path(plan, path, sizeof path), PORTMEM_ERROR_INVALID_ARGUMENT,
                   "path_bytes");
    expect_refusal(portmem_conv_transpose_run(plan, portmem_context_queue(context),
                                              &PORTMEM_CONV_TRANSPOSE_ARGS()),
                   PORTMEM_ERROR_INVALID_ARGUMENT, "DESCRIBE_ONLY");
    char blocked[sizeof folder + 8];
    snprintf(blocked, sizeof blocked, "%s/file", folder);
    cr_assert(pm_system_file_replace(blocked, "", 0));
    setenv("PORTMEM_CACHE_DIR", blocked, 1);
    expect_refusal(portmem_tuning_store(plan, (const char *[]){info.tile}, 1), PORTMEM_ERROR_FILE,
                   "PORTMEM_CACHE_DIR");
    portmem_plan_destroy(plan);
    portmem_context_destroy(context);
}

Test(records, a_stored_sample_of_version_1_still_reads_and_names_its_class) {
    char *text = read_text(SAMPLE_RECORD);
    const char *cursor = text;
    pm_tuning_record sample, today;
    assert_ok(pm_tuning_read(&cursor, &sample));
    cr_expect_eq(sample.tile_count, 2);
    cr_expect_eq(sample.engine, PORTMEM_ENGINE_SIMT);
    cr_expect_str_eq(sample.tiles[0], "second");
    cr_expect_str_eq(sample.key.driver, "580");

    portmem_context *context = open_card("580");
    char *written = read_text(store_reversed(context).path);
    cursor = written;
    assert_ok(pm_tuning_read(&cursor, &today));
    cr_expect_str_eq(today.key.device, sample.key.device);
    cr_expect_str_eq(today.key.problem, sample.key.problem);

    written[strlen("portmem tuning ")] = '2';
    cursor = written;
    expect_refusal(pm_tuning_read(&cursor, &today), PORTMEM_ERROR_INVALID_ARGUMENT, "version 2");
    portmem_context_destroy(context);
    free(written);
    free(text);
}

Test(defaults, are_whole_and_serve_any_driver) {
    pm_tuning_record found, record = {{"card", "1", "problem"}, 1, {"old"}, PORTMEM_ENGINE_SIMT};
    assert_ok(pm_tuning_find_default(pm_source_tuning_defaults, &record.key, &found));

    char text[3 * PM_MAX_RECORD_BYTES] = "# a comment\n\n";
    pm_tuning_write(&record, text + strlen(text));
    memcpy(record.tiles[0], "new", sizeof "new");
    pm_tuning_write(&record, text + strlen(text));
    assert_ok(pm_tuning_find_default(text, &(pm_tuning_key){"card", "2", "problem"}, &found));
    cr_expect(found.tile_count == 1 && strcmp(found.tiles[0], "new") == 0);
    assert_ok(pm_tuning_find_default(text, &(pm_tuning_key){"other", "1", "problem"}, &found));
    cr_expect_eq(found.tile_count, 0);
}

Test(choice, takes_the_fastest_candidate_that_keeps_the_promises) {
    static pm_candidates candidates = {3, {{.tile = "a"}, {.tile = "b"}, {.tile = "c"}}};
    pm_tuning_record record = {.tile_count = 4, .tiles = {"absent", "c", "b", "a"}};
    cr_expect_eq(pm_tuning_choose(&record, &candidates), 2);
    for (int i = 0; i < 3; i++)
        candidates.schedules[i].prepared_weight_bytes = 64;
    candidates.schedules[2].prepare.parameters[0] = 1;
    cr_expect_eq(pm_tuning_choose(&record, &candidates), 1);
    record.tile_count = 3;
    cr_expect_eq(pm_tuning_choose(&record, &candidates), -1, "\"a\" was never timed");
}
