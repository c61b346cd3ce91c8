#include "measure/watch/incident.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dispatch/demangle.h"
#include "dispatch/hooks.h"
#include "dispatch/kernels.h"
#include "measure/python/store.h"
#include "measure/watch/replay.h"
#include "state/event.h"
#include "state/process.h"

#define NAME_WIDTH 72
#define SIZES_BYTES 40

#define ADD_TO_TITLE(...) append(incident->title, sizeof incident->title, __VA_ARGS__)
#define ADD_TO_TEXT(...) append(incident->text, sizeof incident->text, __VA_ARGS__)
#define EACH_OF(stream, suspects)                                                                  \
    for (const struct stream_suspects *(stream) = (suspects) ? (suspects)->streams : NULL;         \
         (stream) && (stream) < (suspects)->streams + (suspects)->count; (stream)++)

static bool is_wait(const struct suspect *suspect)
{
    return has_role(suspect->call.entry, ROLES_STREAM_WAIT);
}

/* The suspects that are no waits. */
struct count {
    unsigned suspects;
    const struct suspect *first;
    const struct stream_suspects *stream; /* the first one's */
    int device;                           /* -1 unless all streams are of one GPU */
};

static struct count count_of(const struct suspects *suspects)
{
    struct count count = {.device = suspects && suspects->count ? suspects->streams->device : -1};
    EACH_OF(stream, suspects)
    {
        count.device = stream->device == count.device ? count.device : -1;
        for (const struct suspect *each = stream->each; each < stream->each + stream->count;
             each++) {
            if (!is_wait(each) && !count.suspects++) {
                count.first = each;
                count.stream = stream;
            }
        }
    }
    return count;
}

static bool is_certain(const struct incident *incident, const struct suspects *suspects)
{
    return count_of(suspects).suspects == 1 && suspects->complete && !incident->blames_no_work;
}

/* The suspects may be of several steps, and an unlisted cause of any step since. */
static void find_step(struct incident *incident, const struct suspects *suspects)
{
    uint64_t latest = suspects->complete ? 0 : replay_step_at(now());
    EACH_OF(stream, suspects)
    {
        for (const struct suspect *each = stream->each; each < stream->each + stream->count;
             each++) {
            uint64_t step = is_wait(each) ? 0 : replay_step_at(each->call.start);
            if (step && (!incident->step || step < incident->step)) {
                incident->step = step;
            }
            latest = step > latest ? step : latest;
        }
    }
    incident->may_be_later = incident->step < latest;
}

void incident_begin(struct incident *incident, const char *kind, uint64_t time,
                    const struct suspects *suspects)
{
    static uint32_t incidents;
    *incident = (struct incident){
        .kind = kind,
        .number = ++incidents,
        .time = time,
        .usual = replay_usual_step(),
    };
    if (count_of(suspects).first) {
        find_step(incident, suspects);
    } else {
        incident->step = replay_step();
    }
}

void incident_add_step(struct incident *incident)
{
    if (incident->step) {
        ADD_TO_TITLE(" in step %" PRIu64 "%s", incident->step,
                     incident->may_be_later ? " or later" : "");
    }
}

void incident_add_line(char *text, size_t size, const struct frame *line, bool in_full)
{
    const char *path = line->source->path;
    append(text, size, "%s:%u", in_full ? path : file_name(path), line->line);
}

void incident_add_time(char *text, size_t size, uint64_t time)
{
    /* Not %f, whose decimal point depends on the program's locale. */
    uint64_t tenths = (time + 50 * MILLISECOND) / (100 * MILLISECOND);
    if (time < SECOND) {
        append(text, size, "%" PRIu64 " %s",
               time / (time < MILLISECOND ? MICROSECOND : MILLISECOND),
               time < MILLISECOND ? "us" : "ms");
    } else if (tenths < 100 && tenths % 10) {
        append(text, size, "%" PRIu64 ".%" PRIu64 " s", tenths / 10, tenths % 10);
    } else {
        append(text, size, "%" PRIu64 " s", (tenths + 5) / 10);
    }
}

static void add_sizes(char *text, size_t size, unsigned x, unsigned y, unsigned z)
{
    if (y == 1 && z == 1) {
        append(text, size, "%u", x);
    } else {
        append(text, size, "(%u, %u, %u)", x, y, z);
    }
}

/* A kernel's name goes without the namespaces that PyTorch repeats in each of its arguments. */
static void drop_noise(char *name)
{
    static const char *const noise[] = {"at::native::", "(anonymous namespace)::",
                                        "at::TensorIteratorBase&, ", "at::TensorIteratorBase&"};
    for (size_t i = 0; i < COUNT_OF(noise); i++) {
        for (char *at = name; (at = strstr(at, noise[i]));) {
            const char *rest = at + strlen(noise[i]);
            memmove(at, rest, strlen(rest) + 1);
        }
    }
}

static void add_work(char *text, size_t size, const struct kept_call *call)
{
    if (call->entry->role != ROLE_LAUNCH) {
        const char *what = call->entry->role == ROLE_GRAPH_LAUNCH ? "a graph"
                           : call->entry->role == ROLE_COPY       ? "a copy"
                           : call->entry->role == ROLE_MEMSET     ? "a memset"
                           : call->entry->role == ROLE_FOLLOW     ? "a wait for an event"
                                                                  : "a wait";
        append(text, size, "%s (%s)", what, call->name);
        return;
    }
    char *readable = demangle(call->name);
    if (readable) {
        drop_noise(readable);
    }
    const char *name = readable ? kernels_without_signature(readable) : call->name;
    append(text, size, "%.*s%s", NAME_WIDTH, name, strlen(name) > NAME_WIDTH ? "..." : "");
    free(readable);
    if (call->grid_x) {
        append(text, size, "<<<");
        add_sizes(text, size, call->grid_x, call->grid_y, call->grid_z);
        append(text, size, ", ");
        add_sizes(text, size, call->block_x, call->block_y, call->block_z);
        append(text, size, ">>>");
    }
}

static void add_lines(struct incident *incident, const struct suspect *suspect, const char *before)
{
    for (size_t i = 0; i < MAX_LINES && suspect->lines[i]; i++) {
        ADD_TO_TEXT("%s%s", i ? ", " : before,
                    i                     ? ""
                    : suspect->call.stack ? "launched at "
                                          : "seen launched at ");
        incident_add_line(incident->text, sizeof incident->text, suspect->lines[i], false);
    }
}

static uint64_t later_than(const struct suspect *suspect, const struct stream_suspects *stream)
{
    return stream->given > suspect->call.number ? stream->given - suspect->call.number : 0;
}

static void add_later(struct incident *incident, uint64_t later)
{
    if (later) {
        ADD_TO_TEXT("%" PRIu64 " later launch%s queued", later, later == 1 ? " was" : "es were");
    } else {
        ADD_TO_TEXT("no later launch was queued");
    }
}

static void add_stream(struct incident *incident, const struct suspects *suspects,
                       const struct stream_suspects *stream, bool names_gpu)
{
    ADD_TO_TEXT("%s", *incident->text ? "\n" : "");
    if (suspects->count > 1) {
        ADD_TO_TEXT("stream %d", (int)(stream - suspects->streams) + 1);
    } else {
        ADD_TO_TEXT("the stream");
    }
    if (names_gpu) {
        ADD_TO_TEXT(" on GPU %d", stream->device);
    }
    ADD_TO_TEXT(" stood at %s, and ", stream->count > 1 ? "one of these" : "this");
    add_later(incident, later_than(&stream->each[stream->count - 1], stream));
    ADD_TO_TEXT(":");
    for (const struct suspect *each = stream->each; each < stream->each + stream->count; each++) {
        ADD_TO_TEXT("\n  ");
        add_work(incident->text, sizeof incident->text, &each->call);
        add_lines(incident, each, ", ");
    }
}

void incident_add_suspects(struct incident *incident, const struct suspects *suspects)
{
    struct count count = count_of(suspects);
    bool certain = is_certain(incident, suspects);
    if (certain) {
        ADD_TO_TITLE(", in ");
        add_work(incident->title, sizeof incident->title, &count.first->call);
        add_lines(incident, count.first, "");
        ADD_TO_TEXT("%s", *incident->text ? "; " : "");
        add_later(incident, later_than(count.first, count.stream));
        ADD_TO_TEXT(".");
    } else if (count.suspects > 1 && suspects->complete && !incident->blames_no_work) {
        ADD_TO_TITLE(", in one of %u launches", count.suspects);
    }
    if (count.device >= 0) {
        ADD_TO_TITLE(" on GPU %d", count.device);
    }
    bool is_thin = false;
    EACH_OF(stream, suspects)
    {
        is_thin |= stream->count > 1;
        if (!certain || stream != count.stream) {
            add_stream(incident, suspects, stream, count.device < 0);
        }
    }
    const char *gap = *incident->text ? "\n" : "";
    if (incident->blames_no_work) {
        return;
    }
    if (!suspects || !suspects->count) {
        ADD_TO_TEXT("%s%s, so the kernel cannot be named.", gap,
                    suspects && suspects->complete ? "All the work that cushim saw had finished"
                                                   : "The unfinished work was lost from sight");
        return;
    }
    if (!suspects->complete) {
        ADD_TO_TEXT("%sThe cause may also be work that is not listed, as cushim could not see "
                    "exactly where the GPU stopped.",
                    gap);
    }
    if (is_thin && !certain && config.watch != WATCH_EXACT) {
        ADD_TO_TEXT("%sTo name the one launch, run with --watch=exact or CUSHIM_WATCH=exact.", gap);
    }
}

static void record_suspect(uint32_t incident, size_t position, const struct stream_suspects *stream,
                           const struct suspect *suspect)
{
    static const char *const kinds[] = {"wait", "kernel", "graph", "copy", "memset"};
    const struct kept_call *call = &suspect->call;
    char grid[SIZES_BYTES] = "";
    char block[SIZES_BYTES] = "";
    char lines[MAX_LINES * PATH_MAX] = "";
    append(grid, sizeof grid, "%u,%u,%u", call->grid_x, call->grid_y, call->grid_z);
    append(block, sizeof block, "%u,%u,%u", call->block_x, call->block_y, call->block_z);
    for (size_t i = 0; i < MAX_LINES && suspect->lines[i]; i++) {
        append(lines, sizeof lines, "%s", i ? "\n" : "");
        incident_add_line(lines, sizeof lines, suspect->lines[i], true);
    }
    EVENT("suspect", NUMBER("incident", incident), NUMBER("stream", position),
          NUMBER("device", stream->device),
          TEXT("what", kinds[is_wait(suspect) ? 0 : call->entry->role]), TEXT("name", call->name),
          TEXT(call->grid_x ? "grid" : NULL, grid), TEXT(call->grid_x ? "block" : NULL, block),
          NUMBER("later", later_than(suspect, stream)), TEXT("lines", lines),
          NUMBER("own_line", call->stack != NULL));
}

void incident_record(const struct incident *incident, const struct suspects *suspects)
{
    int device = count_of(suspects).device;
    EVENT("incident", NUMBER("incident", incident->number), TEXT("kind", incident->kind),
          TEXT("title", incident->title), TEXT("text", incident->text),
          NUMBER("time_ns", incident->time),
          NUMBER("wall_ns", wall_now() - (now() - incident->time)),
          NUMBER(incident->step ? "step" : NULL, incident->step),
          NUMBER(incident->usual ? "usual_ns" : NULL, incident->usual),
          NUMBER(incident->error ? "error" : NULL, incident->error),
          NUMBER(device < 0 ? NULL : "device", device),
          NUMBER("certain", is_certain(incident, suspects)),
          NUMBER("complete", !suspects || suspects->complete));
    EACH_OF(stream, suspects)
    {
        for (const struct suspect *each = stream->each; each < stream->each + stream->count;
             each++) {
            record_suspect(incident->number, (size_t)(stream - suspects->streams) + 1, stream,
                           each);
        }
    }
}

void incident_print(const struct incident *incident, const char *more)
{
    /* It is one write, so that the lines of several ranks stay apart. */
    size_t size = 3 * (TITLE_BYTES + TEXT_BYTES + strlen(more));
    char *plain = calloc(2, size);
    if (!plain) {
        return;
    }
    append(plain, size, "cushim: %s", incident->title);
    if (process_rank >= 0) {
        append(plain, size, " (rank %ld, pid %d)", process_rank, getpid());
    }
    append(plain, size, "%s%s%s", *incident->text ? "\n" : "", incident->text, more);
    char *indented = plain + size;
    char *at = indented;
    for (const char *letter = plain; *letter; letter++) {
        if (*letter == '\n') {
            at = stpcpy(at, "\n  ");
        } else {
            *at++ = (char)((unsigned char)*letter < ' ' ? '?' : *letter);
        }
    }
    *at = '\n';
    say(indented);
    free(plain);
}
