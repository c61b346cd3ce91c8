/* Words an incident, and queues its events. Call these without the board's lock: naming a kernel
 * may start the demangler. */
#pragma once

#include "measure/watch/suspects.h"

#define TITLE_BYTES 512
#define TEXT_BYTES 8192

struct incident {
    const char *kind;
    uint32_t number;
    uint64_t time; /* when the GPU or the host stopped */
    uint64_t step;
    bool may_be_later; /* The cause may be work of a later step. */
    uint64_t usual;
    int error;
    bool blames_no_work; /* Its suspects only show what was running. */
    char title[TITLE_BYTES];
    char text[TEXT_BYTES];
};

/* Only this one needs the board's lock. The step is the earliest of any suspect's. */
void incident_begin(struct incident *incident, const char *kind, uint64_t time,
                    const struct suspects *suspects);
/* Each adds to the title, and the second to the text too. `suspects` may be NULL. */
void incident_add_step(struct incident *incident);
void incident_add_suspects(struct incident *incident, const struct suspects *suspects);
void incident_record(const struct incident *incident, const struct suspects *suspects);
/* Prints the title, the text and then `more`, to stderr. */
void incident_print(const struct incident *incident, const char *more);

/* These add to a text: "train.py:22", or with `in_full` the whole path; and "1.5 s". */
void incident_add_line(char *text, size_t size, const struct frame *line, bool in_full);
void incident_add_time(char *text, size_t size, uint64_t time);
