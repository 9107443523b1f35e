#include "api/stream/conveyor.h"

#include "base/arithmetic.h"

/* Long enough for a bus's full speed, and short enough to be still cached when it is unpacked. */
#define MAX_PIECE_BYTES ((int64_t)PM_MIB(2))
#define UNSPLIT_BYTES ((int64_t)PM_KIB(256))
#define PIECE_ALIGNMENT 64

void pm_event_drop(portmem_context *context, pm_event **event) {
    if (*event)
        context->device->backend->event_destroy(context->device, *event);
    *event = NULL;
}

portmem_status pm_event_renew(portmem_queue *queue, pm_event **event) {
    pm_device *device = queue->context->device;
    pm_event *recorded;
    PM_TRY(device->backend->event_record(device, queue->stream, &recorded));
    pm_event_drop(queue->context, event);
    *event = recorded;
    return PORTMEM_OK;
}

int64_t pm_conveyor_staging_bytes(int64_t largest_box_bytes) {
    int64_t piece = pm_max(pm_ceil_div(largest_box_bytes, PM_CONVEYOR_PIECES),
                           pm_min(largest_box_bytes, UNSPLIT_BYTES));
    return PM_CONVEYOR_PIECES * pm_round_up(pm_min(piece, MAX_PIECE_BYTES), PIECE_ALIGNMENT);
}

portmem_status pm_conveyor_open(portmem_context *context, int64_t largest_box_bytes,
                                pm_conveyor *conveyor) {
    int64_t bytes = pm_conveyor_staging_bytes(largest_box_bytes);
    *conveyor = (pm_conveyor){.piece_bytes = bytes / PM_CONVEYOR_PIECES};
    PM_TRY(portmem_queue_create(context, &conveyor->queue));
    void *staging;
    PM_TRY(portmem_host_allocate(context, (uint64_t)bytes, &staging));
    conveyor->staging = staging;
    return PORTMEM_OK;
}

void pm_conveyor_close(pm_conveyor *conveyor) {
    if (!conveyor->queue)
        return;
    portmem_context *context = conveyor->queue->context;
    /* The queue is nobody else's, so it goes even after an error, once waited for again. */
    if (portmem_queue_destroy(conveyor->queue) != PORTMEM_OK) {
        portmem_queue_finish(conveyor->queue);
        pm_queue_release(conveyor->queue);
    }
    for (int piece = 0; piece < PM_CONVEYOR_PIECES; piece++)
        pm_event_drop(context, &conveyor->copied[piece]);
    portmem_host_free(context, conveyor->staging);
    *conveyor = (pm_conveyor){0};
}

static portmem_status wait_for_piece(pm_conveyor *conveyor, int piece) {
    portmem_context *context = conveyor->queue->context;
    if (conveyor->copied[piece])
        PM_TRY(context->device->backend->event_finish(context->device, conveyor->copied[piece]));
    pm_event_drop(context, &conveyor->copied[piece]);
    return PORTMEM_OK;
}

static char *piece_memory(const pm_conveyor *conveyor, int piece) {
    return conveyor->staging + piece * conveyor->piece_bytes;
}

static portmem_operand moved_on(portmem_operand operand, int64_t bytes) {
    return (portmem_operand){operand.buffer, operand.offset_bytes + (uint64_t)bytes};
}

portmem_status pm_conveyor_upload(pm_conveyor *conveyor, const pm_host_box *from,
                                  portmem_operand to, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += conveyor->piece_bytes) {
        int piece = conveyor->next_piece;
        int64_t count = pm_min(conveyor->piece_bytes, bytes - done);
        conveyor->next_piece = (piece + 1) % PM_CONVEYOR_PIECES;
        PM_TRY(wait_for_piece(conveyor, piece));
        pm_host_box_gather(from, done, count, piece_memory(conveyor, piece));
        PM_TRY(portmem_buffer_write_async(conveyor->queue, moved_on(to, done),
                                          piece_memory(conveyor, piece), (uint64_t)count));
        PM_TRY(pm_event_renew(conveyor->queue, &conveyor->copied[piece]));
    }
    return PORTMEM_OK;
}

portmem_status pm_conveyor_download(pm_conveyor *conveyor, portmem_operand from,
                                    const pm_host_box *to, int64_t bytes) {
    int64_t size = conveyor->piece_bytes, asked = 0;
    for (int64_t done = 0; done < bytes; done += size) {
        for (; asked < bytes && asked < done + PM_CONVEYOR_PIECES * size; asked += size) {
            int piece = (int)(asked / size % PM_CONVEYOR_PIECES);
            PM_TRY(portmem_buffer_read_async(conveyor->queue, piece_memory(conveyor, piece),
                                             moved_on(from, asked),
                                             (uint64_t)pm_min(size, bytes - asked)));
            PM_TRY(pm_event_renew(conveyor->queue, &conveyor->copied[piece]));
        }
        int piece = (int)(done / size % PM_CONVEYOR_PIECES);
        PM_TRY(wait_for_piece(conveyor, piece));
        pm_host_box_scatter(to, done, pm_min(size, bytes - done), piece_memory(conveyor, piece));
    }
    return PORTMEM_OK;
}
