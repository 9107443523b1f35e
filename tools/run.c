#include "tools/run.h"

#include "tools/dtype.h"
#include "tools/npy.h"
#include "tools/placement.h"
#include "tools/printing.h"

exit_status run_open(run_setup *setup, const options *given, option_id id, array *values) {
    *values = (array){0};
    return given->text[id] ? npy_open(given->text[id], &setup->files[setup->file_count++], values)
                           : EXIT_OK;
}

void run_load(run_setup *setup, const char *tensor_name, array values) {
    setup->loads[setup->load_count].tensor = tensor_name;
    setup->loads[setup->load_count++].values = values;
}

static exit_status compute(const operation *op, const options *given, run_setup *setup, job *j,
                           output_file *file) {
    TRY(job_open(given, j));
    TRY(output_file_open(given->text[OPTION_OUTPUT], file));
    TRY(job_place(j, op, &setup->problem));
    TRY(npy_create(file, &setup->output));
    array output =
        array_with_axis_last(setup->output, setup->output.rank - setup->output_trailing_axes - 1);
    TRY(job_aim(j, &output));
    for (int i = 0; i < setup->load_count; i++)
        TRY(job_load(j, setup->loads[i].tensor, &setup->loads[i].values));
    TRY(job_run(j));
    TRY(job_store(j, &output));
    /* Down a pipe, which may be standard output, goes the array alone. */
    if (!file->destination)
        silence_text();
    TRY(output_file_commit(file));
    say("wrote      %s, %s %s\n", given->text[OPTION_OUTPUT], dtype_names[output.type],
        SHAPE_TEXT(&setup->output));
    return EXIT_OK;
}

exit_status run_operation(const operation *op,
                          exit_status (*read)(const options *given, run_setup *setup),
                          const options *given, json_t *result) {
    run_setup setup = {0};
    job j = {0};
    output_file file = {0};
    exit_status status = read(given, &setup);
    if (status == EXIT_OK)
        status = compute(op, given, &setup, &j, &file);
    if (status == EXIT_OK)
        status = job_report(&j, result);
    job_close(&j);
    output_file_close(&file);
    for (int i = 0; i < setup.file_count; i++)
        input_file_close(&setup.files[i]);
    return status;
}
