/* The reduction on a GPU: see common/reduction_parameters.h. A thread reads quads of x, and has an
 * accumulator in shared memory for each of a quad's four places. A team joins those in a tree, and
 * its first thread then joins the windows of x for up to four outputs. */
#pragma constants THREADS MIN_BLOCKS SHARED_BYTES WIDE_INDICES

#include "kernels/common/typed_quads.h"

typedef real value_t;

#include "kernels/common/reduction.h"

/* AMD's compiler runs out of scalar registers, unless values that a block shares are moved to
 * vector registers, and few loads have a mask of lanes at once. */
#if defined(__AMDGCN__) && !WIDE_INDICES
#define TO_VECTOR_REGISTER(value) __asm__ volatile("" : "+v"(value))
#define LOADS 1
#else
#define TO_VECTOR_REGISTER(value) ((void)0)
#define LOADS 2 /* in flight, for each thread */
#endif
#define EVEN_LOADS (IS_F64 ? 2 : 4)
#define TALLY_QUADS 32

ASSERT_SHARED_BYTES(FIELDS * 4 * THREADS * sizeof(real));

/* What a thread works on. */
typedef struct share {
    index_t origins[REDUCTION_AXES]; /* along x, that of the thread's first quad */
    index_t x_end;                   /* no input is read from here on */
    index_t input;                   /* the row's origin, and its first output */
    index_t output;
    index_t row;
    index_t first_x; /* of the tile's outputs */
    index_t split;
    index_t first_quad;
    index_t end_quad;
    index_t column;
    index_t member; /* of the team */
    index_t lead;   /* the places of the tile's first quad that lie before its first window */
} share;

INLINE void read_accumulator(accumulator *acc, SHARED const real *shared, i32 thread, i32 place) {
    UNROLL
    for (int f = 0; f < FIELDS; f++)
        acc->fields[f] = shared[(f * 4 + place) * THREADS + thread];
}

INLINE void write_accumulator(SHARED real *shared, i32 place, const accumulator *acc) {
    UNROLL
    for (int f = 0; f < FIELDS; f++)
        shared[(f * 4 + place) * THREADS + THREAD_INDEX] = acc->fields[f];
}

INLINE void join_to_own(SHARED real *shared, i32 place, const accumulator *more) {
    accumulator acc;
    read_accumulator(&acc, shared, THREAD_INDEX, place);
    join(&acc, more);
    write_accumulator(shared, place, &acc);
}

#define IS_WHOLE_QUAD 16

/* Asks for a quad. Gives a bit for each place that has an input, and IS_WHOLE_QUAD if they come as
 * one load. */
INLINE i32 fetch_taps(fetched *to, const simt_reduction_parameters *p, const share *s,
                      GLOBAL const element *input, index_t quad) {
    const reduction_axis *axes = p->geometry.axes;
    bool is_there = quad < s->end_quad;
    index_t spacing = p->geometry.along_taps ? (index_t)axes[0].dilation : 1;
    index_t x = s->origins[0] + 4 * spacing * take_index_digit(&quad, p->tap_quads);
    index_t offset = s->input + x * (index_t)axes[0].input_stride;
    /* To skip the axes of one tap would cost AMD's compiler more scalar registers than it has. */
    UNROLL
    for (int a = 1; a < REDUCTION_AXES; a++) {
        index_t reach = take_index_digit(&quad, axes[a].taps) * (index_t)axes[a].dilation;
        offset += reach * (index_t)axes[a].input_stride;
        if (IS_POOLING)
            is_there &=
                s->origins[a] + reach >= 0 && s->origins[a] + reach < (index_t)axes[a].input_size;
    }
    index_t stride = spacing * (index_t)axes[0].input_stride;
    if (is_there && stride == 1 && x >= 0 && x + 3 < s->x_end &&
        IS_QUAD_ALIGNED(element, input + offset)) {
        fetch_quad(to, 1, input + offset, true);
        return IS_WHOLE_QUAD | 15;
    }
    i32 present = 0;
    UNROLL
    for (int i = 0; i < 4; i++) {
        bool has_input = is_there && x + i * spacing >= 0 && x + i * spacing < s->x_end;
        to[i] = fetch_element(input + (offset + i * stride), has_input);
        present |= has_input << i;
    }
    return present;
}

/* A tally's positions count taps. This is that of a place in the quad so many after its first. */
INLINE real find_position(const reduction_geometry *g, i32 quads, int place) {
    return (real)(g->along_taps ? 4 * quads + place : quads);
}

/* These two tally the thread's quads among the `end` from `first` on, and count their values. */
INLINE void tally_any_quads(tally *tallies, i32 *counts, const simt_reduction_parameters *p,
                            const share *s, GLOBAL const element *input, index_t first, i32 end) {
    i32 team = (i32)p->team.value;
    NO_UNROLL
    for (i32 next = 0; next < end; next += LOADS * team) {
        fetched words[LOADS][4];
        i32 present[LOADS];
        UNROLL
        for (int l = 0; l < LOADS; l++)
            present[l] = fetch_taps(words[l], p, s, input, first + next + l * team);
        UNROLL
        for (int k = 0; k < LOADS * 4; k++) {
            int l = k / 4, i = k % 4;
            real value = widen_fetched(words[l], 1, i, present[l] & IS_WHOLE_QUAD);
            real position = find_position(&p->geometry, next + l * team, i);
            if (!(present[l] >> i & 1))
                continue;
            if (counts[i]++ == 0)
                start_tally(&tallies[i], value, position);
            else
                add_to_tally(&tallies[i], value, position, p->geometry.takes_last);
        }
    }
}

/* Where they are all whole and aligned, and `quad_stride` apart. */
INLINE void tally_even_quads(tally *tallies, i32 *counts, const simt_reduction_parameters *p,
                             GLOBAL const element *from, i32 end) {
    i32 team = (i32)p->team.value, count = 1;
    index_t step = team * (index_t)p->quad_stride;
    real values[4];
    load_quad(values, 1, from, true);
    UNROLL
    for (int i = 0; i < 4; i++)
        start_tally(&tallies[i], values[i], find_position(&p->geometry, 0, i));
    NO_UNROLL
    for (i32 next = team; next < end; next += EVEN_LOADS * team) {
        fetched words[EVEN_LOADS][4];
        UNROLL
        for (int l = 0; l < EVEN_LOADS; l++) {
            from += step;
            fetch_quad(words[l], 1, from, next + l * team < end);
        }
        UNROLL
        for (int l = 0; l < EVEN_LOADS; l++) {
            if (next + l * team >= end)
                continue;
            count++;
            UNROLL
            for (int i = 0; i < 4; i++)
                add_to_tally(&tallies[i], widen_fetched(words[l], 1, i, true),
                             find_position(&p->geometry, next + l * team, i),
                             p->geometry.takes_last);
        }
    }
    counts[0] = counts[1] = counts[2] = counts[3] = count;
}

/* Adds up to TALLY_QUADS of the thread's quads, from `first` on, to its accumulators. */
INLINE void reduce_quads(const simt_reduction_parameters *p, const share *s,
                         GLOBAL const element *input, index_t first, SHARED real *shared) {
    const reduction_geometry *g = &p->geometry;
    i32 counts[4], end = (i32)lesser_index(TALLY_QUADS * (i32)p->team.value, s->end_quad - first);
    tally tallies[4];
    UNROLL
    for (int i = 0; i < 4; i++) {
        counts[i] = 0;
        start_tally(&tallies[i], 0, 0);
    }
    GLOBAL const element *from =
        input + (s->input + s->origins[0] + first * (index_t)p->quad_stride);
    index_t x_end = s->origins[0] + 4 * (g->along_taps ? first + end : 1);
    if (p->quad_stride && x_end <= s->x_end && IS_QUAD_ALIGNED(element, from))
        tally_even_quads(tallies, counts, p, from, end);
    else
        tally_any_quads(tallies, counts, p, s, input, first, end);
    UNROLL
    for (int i = 0; i < 4; i++) {
        if (counts[i] == 0)
            continue;
        accumulator acc;
        close_tally(&acc, &tallies[i], (real)counts[i], g->along_taps ? 4 * first : first,
                    g->takes_last);
        if (first == s->first_quad)
            write_accumulator(shared, i, &acc);
        else
            join_to_own(shared, i, &acc);
    }
}

/* How many of the tile's outputs are those of this thread's column. */
INLINE i32 count_outputs(const reduction_geometry *g, const share *s) {
    index_t width = lesser_index(g->tile_width, (index_t)g->axes[0].outputs.value - s->first_x);
    return s->row < (index_t)g->rows ? (i32)lesser_index(4, width - 4 * s->column) : 0;
}

INLINE void join_splits(const simt_reduction_parameters *p, const share *s,
                        GLOBAL const real *splits, SHARED real *shared) {
    const reduction_geometry *g = &p->geometry;
    NO_UNROLL
    for (i32 i = 0; i < count_outputs(g, s); i++) {
        NO_UNROLL
        for (index_t split = s->member; split < (index_t)g->splits; split += (i32)p->team.value) {
            accumulator acc;
            UNROLL
            for (int f = 0; f < FIELDS; f++)
                acc.fields[f] =
                    splits[find_split(g, split, f, s->row, s->first_x + 4 * s->column + i)];
            join_to_own(shared, i, &acc);
        }
    }
}

/* Of output `i` of the thread's column, once the team has joined. */
INLINE void join_window(accumulator *acc, const simt_reduction_parameters *p, const share *s,
                        SHARED const real *shared, i32 i) {
    const reduction_geometry *g = &p->geometry;
    i32 leader = THREAD_INDEX - (i32)(s->column + s->member * (i32)p->columns.value);
    i32 place = (i32)(4 * s->column) + i, taps = 1, dilation = 1;
    if (g->along_taps) {
        place = 0;
        taps = 4;
    } else if (!g->joins_splits) {
        place = (i32)s->lead + place * (i32)g->axes[0].stride;
        taps = (i32)g->axes[0].taps.value;
        dilation = (i32)g->axes[0].dilation;
    }
    read_accumulator(acc, shared, leader + (place >> 2), place & 3);
    NO_UNROLL
    for (i32 tap = 1; tap < taps; tap++) {
        accumulator more;
        place += dilation;
        read_accumulator(&more, shared, leader + (place >> 2), place & 3);
        join(acc, &more);
    }
}

/* Every member of the team writes the quads that it has read. */
INLINE void store_softmax(const simt_reduction_parameters *p, const share *s,
                          SHARED const real *shared, GLOBAL const char *input,
                          GLOBAL char *output) {
    const reduction_geometry *g = &p->geometry;
    index_t from = (index_t)g->axes[0].input_stride, to = (index_t)g->axes[0].output_stride;
    accumulator accs[4], acc;
    clear_accumulator(&acc);
    UNROLL
    for (int k = 0; k < 4 * FIELDS; k++)
        accs[k / FIELDS].fields[k % FIELDS] = 0;
    NO_UNROLL
    for (i32 i = 0; i < (g->along_taps ? 1 : 4); i++) {
        join_window(&acc, p, s, shared, i);
        invert_sum(&acc);
        /* A constant index keeps the array in registers. */
        UNROLL
        for (int k = 0; k < 4 * FIELDS; k++)
            if (k / FIELDS >= i)
                accs[k / FIELDS].fields[k % FIELDS] = acc.fields[k % FIELDS];
    }
    NO_UNROLL
    for (index_t quad = s->first_quad; quad < s->end_quad; quad += (i32)p->team.value) {
        index_t x = s->origins[0] + (g->along_taps ? 4 * quad : 0), tap = g->along_taps ? 0 : quad;
        i32 count = (i32)lesser_index(4, s->x_end - x);
        real values[4];
        load_four_as(STORAGE, values, input,
                     s->input + x * from + tap * (index_t)g->tap_input_stride, from, count, false);
        UNROLL
        for (int i = 0; i < 4; i++)
            values[i] = softmax(&accs[i], values[i]);
        store_four_as(STORAGE, values, output,
                      s->output + x * to + tap * (index_t)g->tap_output_stride, to, count, false);
    }
}

INLINE void store_statistics(GLOBAL real *fields, accumulator *acc, bool accumulates) {
    if (accumulates) {
        accumulator earlier;
        UNROLL
        for (int f = 0; f < FIELDS; f++)
            earlier.fields[f] = fields[f];
        join(acc, &earlier);
    }
    UNROLL
    for (int f = 0; f < FIELDS; f++)
        fields[f] = acc->fields[f];
}

INLINE void store_outputs(const simt_reduction_parameters *p, const share *s,
                          SHARED const real *shared, GLOBAL real *splits, GLOBAL char *output) {
    const reduction_geometry *g = &p->geometry;
    index_t first = s->first_x + 4 * s->column, stride = (index_t)g->axes[0].output_stride;
    i32 count = count_outputs(g, s);
    real values[4], counted = 1;
    clear_quad(values);
    UNROLL
    for (int a = 1; a < REDUCTION_AXES; a++)
        counted *= count_averaged(&g->axes[a], s->origins[a]);
    NO_UNROLL
    for (i32 i = 0; i < count; i++) {
        index_t x = first + i, at = s->output + x * stride;
        accumulator acc;
        join_window(&acc, p, s, shared, i);
        if (g->stores_splits) {
            UNROLL
            for (int f = 0; f < FIELDS; f++)
                splits[find_split(g, s->split, f, s->row, x)] = acc.fields[f];
        } else if (KIND == KIND_MOMENTS) {
            /* With no workspace, splits are launched in turn, and each adds to those before. */
            store_statistics((GLOBAL real *)output + (i64)at * STATISTICS_REALS, &acc,
                             g->accumulates || s->split > 0);
        } else if (KIND == KIND_ARGMAX) {
            ((GLOBAL i64 *)output)[at] =
                index_of_rank(acc.fields[1 % FIELDS], acc.fields[2 % FIELDS]);
        } else {
            real value =
                pooled(&acc, counted * count_averaged(&g->axes[0], find_origin(&g->axes[0], x)));
            UNROLL
            for (int k = 0; k < 4; k++)
                values[k] = k == i ? value : values[k];
        }
    }
    if (IS_POOLING && !g->stores_splits)
        store_four_as(STORAGE, values, output, s->output + first * stride, stride, count, false);
}

INLINE void find_share(share *s, const simt_reduction_parameters *p, index_t block) {
    const reduction_geometry *g = &p->geometry;
    const reduction_axis *along = &g->axes[0];
    index_t thread = THREAD_INDEX;
    s->column = take_index_digit(&thread, p->columns);
    s->member = take_index_digit(&thread, p->team);
    s->first_x = take_index_digit(&block, g->x_tiles) * g->tile_width;
    s->row = take_index_digit(&block, g->row_tiles) * (index_t)g->tile_rows + thread;
    if (thread >= (index_t)g->tile_rows)
        s->row = (index_t)g->rows;
    s->split = block;

    index_t origin = find_origin(along, s->first_x), number = s->row;
    s->lead = g->along_taps ? 0 : origin & 3;
    s->origins[0] = origin - s->lead + 4 * s->column;
    s->x_end = lesser_index((index_t)along->input_size,
                            origin + (g->tile_width - 1) * (index_t)along->stride +
                                ((index_t)along->taps.value - 1) * (index_t)along->dilation + 1);
    bool has_input = s->row < (index_t)g->rows;
    s->input = s->output = 0;
    UNROLL
    for (int a = 1; a < REDUCTION_AXES; a++) {
        const reduction_axis *axis = &g->axes[a];
        index_t at = take_index_digit(&number, axis->outputs);
        s->origins[a] = find_origin(axis, at);
        s->input += s->origins[a] * (index_t)axis->input_stride;
        s->output += at * (index_t)axis->output_stride;
        if (IS_POOLING && axis->taps.value == 1)
            has_input &= s->origins[a] >= 0 && s->origins[a] < (index_t)axis->input_size;
    }
    index_t first = s->split * (index_t)p->split_quads;
    s->first_quad = first + s->member;
    s->end_quad = has_input ? lesser_index(first + (index_t)p->split_quads, (index_t)p->quads) : 0;
}

KERNEL(THREADS, MIN_BLOCKS)
simt_reduction(OPERAND(input), OPERAND(splits), OPERAND(output), i64 first_block,
               const simt_reduction_parameters p SHARED_MEMORY_ARGUMENT) {
    SHARED_MEMORY_DECLARATION;
    if (first_block < 0)
        return;
    SHARED real *shared = (SHARED real *)shared_memory;
    i32 team = (i32)p.team.value;
    share s;
    find_share(&s, &p, (index_t)first_block + BLOCK_INDEX);
    UNROLL
    for (int a = 0; a < REDUCTION_AXES; a++)
        TO_VECTOR_REGISTER(s.origins[a]);
    TO_VECTOR_REGISTER(s.first_x);
    TO_VECTOR_REGISTER(s.split);
    TO_VECTOR_REGISTER(s.lead);
    TO_VECTOR_REGISTER(s.x_end);
    TO_VECTOR_REGISTER(s.input);
    TO_VECTOR_REGISTER(s.output);
    accumulator acc;
    clear_accumulator(&acc);
    UNROLL
    for (int i = 0; i < 4; i++)
        write_accumulator(shared, i, &acc);
    if (KIND != KIND_SOFTMAX && p.geometry.joins_splits) {
        join_splits(&p, &s, OPERAND_AS(const real, splits), shared);
    } else {
        NO_UNROLL
        for (index_t first = s.first_quad; first < s.end_quad; first += TALLY_QUADS * team)
            reduce_quads(&p, &s, OPERAND_AS(const element, input), first, shared);
    }
    BARRIER();
    NO_UNROLL
    for (i32 distance = team / 2; distance > 0; distance /= 2) {
        NO_UNROLL
        for (i32 i = 0; i < 4 && s.member < distance && s.row < (index_t)p.geometry.rows; i++) {
            accumulator more;
            read_accumulator(&more, shared, THREAD_INDEX + distance * (i32)p.columns.value, i);
            join_to_own(shared, i, &more);
        }
        BARRIER();
    }
    if (KIND == KIND_SOFTMAX && s.first_quad < s.end_quad)
        store_softmax(&p, &s, shared, OPERAND_AS(const char, input), OPERAND_AS(char, output));
    else if (KIND != KIND_SOFTMAX && s.member == 0)
        store_outputs(&p, &s, shared, OPERAND_AS(real, splits), OPERAND_AS(char, output));
    LAST_BARRIER();
}
