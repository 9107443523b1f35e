/* Carries boxes in one direction between host and device, on a queue of its own. They pass in
 * pieces through a ring of staging memory, so the host packs one while the next is on its way. */
#ifndef PM_API_STREAM_CONVEYOR_H
#define PM_API_STREAM_CONVEYOR_H

#include "api/context.h"
#include "api/stream/boxes.h"

#include <portmem/buffer.h>

#define PM_CONVEYOR_PIECES 4

typedef struct pm_conveyor {
    portmem_queue *queue;
    char *staging;
    int64_t piece_bytes;
    pm_event *copied[PM_CONVEYOR_PIECES]; /* each piece's latest copy; NULL once waited for */
    int next_piece;
} pm_conveyor;

int64_t pm_conveyor_staging_bytes(int64_t largest_box_bytes);

/* Whatever it returns, the conveyor must be closed. A zeroed one may be, too. */
portmem_status pm_conveyor_open(portmem_context *context, int64_t largest_box_bytes,
                                pm_conveyor *conveyor);

/* Waits for its copies. */
void pm_conveyor_close(pm_conveyor *conveyor);

/* Returns once the last piece is enqueued. */
portmem_status pm_conveyor_upload(pm_conveyor *conveyor, const pm_host_box *from,
                                  portmem_operand to, int64_t bytes);

/* Returns once the host's array has the box. */
portmem_status pm_conveyor_download(pm_conveyor *conveyor, portmem_operand from,
                                    const pm_host_box *to, int64_t bytes);

/* Replaces an event, which may be NULL, by one for the work that is now on the queue. */
portmem_status pm_event_renew(portmem_queue *queue, pm_event **event);
void pm_event_drop(portmem_context *context, pm_event **event);

#endif
