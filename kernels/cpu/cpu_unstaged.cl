/* `conv` or `conv_transpose` with no copy of the input: see unstaged_parameters.h. One
 * work-item takes a task: a tile of positions in all its phases, and a range of panels. */
#pragma constants STORAGE STORES_ACC ACTIVATION LANES
#pragma constants BLOCK_SLOTS BLOCK_CHANNELS STEP_CHANNELS ALONG_K /* unstaged_sweep.h */
#pragma constants USES_DOT                                         /* pairs.h */

#define IN_PAIRS IS_BF16

#include "kernels/cpu/unstaged_sweep.h"

#define PANEL_CHANNELS (BLOCK_CHANNELS * VECTOR_CHANNELS)

/* Every pointer into a tensor is at the task's first channel. */
typedef struct unstaged_task {
    GLOBAL const element *input, *weights;
    epilogue_operands outputs;
    i32 channels;
    SHARED vec *waiting;
    SHARED unstaged_slot *slots;
    SHARED unstaged_step *steps;
} unstaged_task;

INLINE lane_epilogue find_epilogue(const cpu_unstaged_parameters *p, const unstaged_task *task,
                                   i32 channel) {
    return load_lane_epilogue(&p->epilogue, &task->outputs, channel, !ALONG_K,
                              ALONG_K ? LANES : task->channels - channel);
}

/* `to_next_k_block` leads from this K block's weights to the next one's. */
OUTLINE void sum_box(const cpu_unstaged_parameters *p, const unstaged_task *task,
                     const tile_phase *phase, const k_block *block, const live_box *box,
                     i64 to_next_k_block) {
    panel_sweep sweep;
    sweep.step_count = list_steps(p, phase, block, box, task->steps);
    if (sweep.step_count == 0 && p->acc_pitch)
        return;
    sweep.slot_count = list_slots(p, phase, box, task->slots);
    sweep.slots = task->slots;
    sweep.steps = task->steps;
    sweep.input = task->input + phase->input;
    sweep.vector_stride = p->weight_vector_stride;
    sweep.channel_stride = p->output_channel_stride;
    sweep.in_channels = sweep.step_count > 0 ? p->in_channels : 0;
    if (ALONG_K && sweep.step_count > 0)
        sweep.last_tap = task->steps[sweep.step_count - p->in_channels / LANES].input;
    sweep.acc_pitch = p->acc_pitch;
    NO_UNROLL
    for (i32 channel = 0; channel < task->channels; channel += PANEL_CHANNELS) {
        i64 vector = channel / VECTOR_CHANNELS, weight = vector * p->weight_vector_stride;
        i64 output = phase->output + channel * p->output_channel_stride;
        sweep.channels = min(PANEL_CHANNELS, task->channels - channel);
        sweep.weights = task->weights + phase->weight + weight;
        sweep.next_weights = channel + PANEL_CHANNELS < task->channels
                                 ? BLOCK_CHANNELS * p->weight_vector_stride
                                 : to_next_k_block - weight;
        sweep.waiting = task->waiting + vector * p->acc_pitch;
        sweep.output = task->outputs.output + output;
        sweep.residual = task->outputs.residual ? task->outputs.residual + output : 0;
        NO_UNROLL
        for (i32 v = 0; v * VECTOR_CHANNELS < sweep.channels && !p->acc_pitch; v++)
            sweep.epilogues[v] = find_epilogue(p, task, channel + v * VECTOR_CHANNELS);
        sweep_panel(&sweep);
    }
}

/* Starts the waiting accumulators from the residual, or stores them. */
OUTLINE void move_waiting(const cpu_unstaged_parameters *p, const unstaged_task *task,
                          const tile_phase *phase, bool stores) {
    i64 strides[AXES], lane_stride = p->output_channel_stride;
    UNROLL
    for (int a = 0; a < AXES; a++)
        strides[a] = p->axes[a].spacing * p->axes[a].output_stride;
    i32 depth = phase->runs[AXIS_D].positions, height = phase->runs[AXIS_H].positions;
    i32 width = phase->runs[AXIS_W].positions;
    if (strides[AXIS_H] == width * strides[AXIS_W]) {
        width *= height;
        height = 1;
    }
    NO_UNROLL
    for (i32 channel = 0; channel < task->channels; channel += LANES) {
        i32 lanes = min(LANES, task->channels - channel);
        lane_epilogue e = find_epilogue(p, task, channel);
        SHARED vec *row = task->waiting + channel / LANES * p->acc_pitch;
        NO_UNROLL
        for (i64 number = 0; number < phase->samples * depth * height; number++, row += width) {
            i64 rest = number, at = phase->output + channel * lane_stride;
            at += take_long_digit(&rest, height) * strides[AXIS_H];
            at += take_long_digit(&rest, depth) * strides[AXIS_D];
            at += rest * p->output_batch_stride;
            if (stores)
                store_run(task->outputs.output + at, row, false, 0, width, strides[AXIS_W],
                          lane_stride, lanes, &e);
            else
                load_run(row, false, 0, task->outputs.residual + at, width, strides[AXIS_W],
                         lane_stride, lanes);
        }
    }
}

OUTLINE void run_phase(const cpu_unstaged_parameters *p, const unstaged_task *task,
                       const tile_phase *phase) {
    bool waits = !ALONG_K && p->acc_pitch;
    i32 vectors = (i32)divide_up(task->channels, PANEL_CHANNELS) * BLOCK_CHANNELS;
    NO_UNROLL
    for (i32 i = 0; i < vectors * p->acc_pitch; i++)
        task->waiting[i] = 0;
    if (waits && task->outputs.residual)
        move_waiting(p, task, phase, false);
    i64 k_blocks = divide_up(p->in_channels, p->k_block_channels);
    UNROLL
    for (int a = 0; a < AXES; a++)
        k_blocks *= phase->runs[a].k_blocks;
    NO_UNROLL
    for (i64 number = 0; number < k_blocks; number++) {
        k_block block;
        live_box box;
        i64 to_next = locate_k_block(p, phase, number + 1, &block);
        to_next -= locate_k_block(p, phase, number, &block);
        NO_UNROLL
        for (box.positions[AXIS_D].end = 0; advance_box(p, phase, &block, AXIS_D, &box);) {
            NO_UNROLL
            for (box.positions[AXIS_H].end = 0; advance_box(p, phase, &block, AXIS_H, &box);) {
                NO_UNROLL
                for (box.positions[AXIS_W].end = 0; advance_box(p, phase, &block, AXIS_W, &box);)
                    sum_box(p, task, phase, &block, &box, to_next);
            }
        }
    }
    if (waits)
        move_waiting(p, task, phase, true);
}

OUTLINE void run_task(const cpu_unstaged_parameters *p, i64 number, unstaged_task *task) {
    i32 first_channel = (i32)take_long_digit(&number, divide_up(p->panels, p->task_panels)) *
                        p->task_panels * PANEL_CHANNELS;
    i32 origin[AXES];
    i64 phases = 1;
    /* Tiles follow each other along the depth first: its halo is the largest, and is still cached.
     */
    NO_UNROLL
    for (int a = 0; a < AXES; a++) {
        origin[a] = (i32)take_long_digit(&number, p->axes[a].tiles) * p->axes[a].tile;
        phases *= min(p->axes[a].spacing, p->axes[a].output);
    }
    i64 sample = take_long_digit(&number, p->sample_tiles) * p->tile_samples, group = number;
    i64 channel = group * p->out_channels + first_channel;
    task->channels = min(p->task_panels * PANEL_CHANNELS, p->out_channels - first_channel);
    task->outputs.bias = task->outputs.bias ? task->outputs.bias + channel : 0;
    task->outputs.slopes += IS_PRELU ? channel : 0;
    NO_UNROLL
    for (i64 phase_number = 0; phase_number < phases; phase_number++) {
        tile_phase phase;
        phase.samples = (i32)min((i64)p->tile_samples, p->batch - sample);
        phase.input =
            sample * p->input_batch_stride + group * p->in_channels * p->input_channel_stride;
        phase.output = sample * p->output_batch_stride + channel * p->output_channel_stride;
        phase.weight = p->weight_first + group * p->weight_group_stride +
                       first_channel / VECTOR_CHANNELS * p->weight_vector_stride;
        i64 rest = phase_number;
        bool has_positions = true;
        NO_UNROLL
        for (int a = AXIS_W; a >= AXIS_D; a--) {
            const unstaged_axis *axis = &p->axes[a];
            i32 digit = (i32)take_long_digit(&rest, min(axis->spacing, axis->output));
            enter_phase(axis, origin[a], digit, &phase.runs[a], &phase);
            has_positions &= phase.runs[a].positions > 0;
        }
        if (has_positions)
            run_phase(p, task, &phase);
    }
}

KERNEL(1, 1)
cpu_unstaged(OPERAND(input), OPERAND(weight), EPILOGUE_OPERANDS, i64 first_block,
             cpu_unstaged_parameters parameters SHARED_MEMORY_ARGUMENT) {
    if (first_block < 0)
        return;
    SHARED char *memory = (SHARED char *)shared_memory;
    memory += -(size_t)memory % CPU_CACHE_LINE_BYTES;
    unstaged_task task = {OPERAND_AS(element, input), OPERAND_AS(element, weight),
                          FIND_EPILOGUE_OPERANDS(&parameters.epilogue)};
    task.waiting = (SHARED vec *)memory;
    task.slots = (SHARED unstaged_slot *)(memory + parameters.slots_at);
    task.steps = (SHARED unstaged_step *)(memory + parameters.steps_at);
    run_task(&parameters, first_block + BLOCK_INDEX, &task);
}
