/* A stream plan's figures, as `run`, `bench` and `report` show them. */
#ifndef TOOLS_STREAM_REPORT_H
#define TOOLS_STREAM_REPORT_H

#include "tools/table.h"

#include <portmem/stream.h>

/* Adds the key `stream`. */
void stream_to_json(const portmem_stream_info *info, json_t *result);

/* These live until the end of the enclosing block. */
#define STREAM_CHUNKS_TEXT(info) stream_chunks_text(info, (char[CELL_BYTES]){0})
#define STREAM_TRAFFIC_TEXT(info)                                                                  \
    FORMAT("%s up and %s down; the smallest budget is %s", SIZE_TEXT((info)->upload_bytes),        \
           SIZE_TEXT((info)->download_bytes), SIZE_TEXT((info)->smallest_budget_bytes))
const char *stream_chunks_text(const portmem_stream_info *info, char text[CELL_BYTES]);

#endif
