/* The proxy's side of `--measure counters`: a sampler for each GPU that the program uses, and its
 * samples on their way into the recording. No thread of the program ever waits for one. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "config/config.h"
#include "dispatch/bind.h"
#include "measure/counters/protocol.h"
#include "measure/cupti/cupti.h"
#include "record/encode.h"
#include "record/file.h"
#include "state/event.h"
#include "state/helper.h"
#include "state/measurement.h"
#include "state/process.h"
#include "state/wake.h"
#include "window/window.h"

#define MAX_DEVICES 64
#define STOP_WAIT SECOND
#define NO_COUNTERS "no counters for GPU %d: "
#define REST " The rest is still measured."

enum state { UNUSED, CLAIMED, OPEN, CLOSED };

static struct link {
    /* Once this is OPEN, only the writer uses the link. */
    _Atomic enum state state;
    struct descriptor socket;
    char wish;
    size_t metrics;         /* 0 until the sampler is ready */
    uint64_t stop_deadline; /* 0 unless its last samples are due */
} links[MAX_DEVICES];

static int device_of(void *library, void *context)
{
    int (*push)(void *) = dlsym(library, "cuCtxPushCurrent_v2");
    int (*pop)(void **) = dlsym(library, "cuCtxPopCurrent_v2");
    int (*get_device)(int *) = dlsym(library, "cuCtxGetDevice");
    int device = -1;
    if (push && pop && get_device && push(context) == 0) {
        get_device(&device);
        pop(&context);
    }
    return device;
}

static void find_cupti(struct helper *sampler)
{
    if (!cushim_find_cupti(driver.version, sampler->words[3])) {
        *sampler->words[3] = '\0';
    }
}

static void open_link(void *library, int device)
{
    struct link *link = &links[device];
    char uuid[UUID_BYTES];
    int status = name_gpu(library, device, uuid);
    if (status) {
        warn("counters", NO_COUNTERS "the driver gives no UUID for it (CUDA error %d)." REST,
             device, status);
        return;
    }
    struct helper sampler = {SAMPLER_PROGRAM, "counters", "no counters", {"serve"}, find_cupti};
    append(sampler.words[1], PATH_MAX, "%s", uuid);
    append(sampler.words[2], PATH_MAX, "%s", driver.proxy->path);
    link->socket = helper_start(&sampler);
    if (link->socket.number >= 0) {
        link->state = OPEN;
        wake(&writer_bell);
    }
}

static void note_context(void *context)
{
    if (!(config.measure & MEASURE_COUNTERS) || !process_is_measured || !driver.proxy ||
        window_status().phase == PHASE_DONE) {
        return;
    }
    int error = errno;
    void *library = dlopen(driver.proxy->path, RTLD_LAZY | RTLD_NOLOAD);
    int device = library ? device_of(library, context) : -1;
    enum state unused = UNUSED;
    if (device < 0 || device >= MAX_DEVICES) {
        warn("counters", "no counters for one context: the driver does not name its GPU." REST);
    } else if (atomic_compare_exchange_strong(&links[device].state, &unused, CLAIMED)) {
        open_link(library, device);
    }
    errno = error;
}

static void close_link(struct link *link)
{
    link->state = CLOSED;
    descriptor_close(&link->socket);
}

static const char *next_text(const char *text)
{
    return text + strlen(text) + 1;
}

static void describe(struct link *link, const char *uuid)
{
    const char *chip = next_text(uuid);
    const char *metrics = next_text(chip);
    for (const char *name = metrics; name; name = strchr(name + 1, ',')) {
        link->metrics++;
    }
    struct event *event = event_make(
        FIELDS("counters", NUMBER("device", link - links), TEXT("uuid", uuid), TEXT("chip", chip),
               TEXT("metrics", metrics), NUMBER("rate", config.sample_rate)));
    if (event) {
        file_add_event(event);
        file_repeat_in_each_part(event);
    }
}

/* Returns how many found no room. */
static size_t write_samples(const struct link *link, const char *samples, size_t bytes)
{
    struct chunk_key key = {.thread = (uint32_t)(link - links), .series = (uint32_t)link->metrics};
    size_t size = sample_size(link->metrics);
    size_t lost = 0;
    for (size_t at = 0; at + size <= bytes; at += size) {
        if (encode_make_room()) {
            encode_put(CHUNK_SAMPLES, key, samples + at, size);
        } else {
            lost++;
        }
    }
    return lost;
}

static void obey(struct link *link, const struct message *message, size_t bytes)
{
    int device = (int)(link - links);
    size_t lost = message->lost;
    switch (message->kind) {
    case MESSAGE_READY:
        describe(link, message->payload);
        break;
    case MESSAGE_FAILED:
        warn("counters", link->metrics ? "no more counters for GPU %d: %s%s" : NO_COUNTERS "%s%s",
             device, next_text(message->payload), REST);
        close_link(link);
        break;
    case MESSAGE_SAMPLES:
        lost += write_samples(link, message->payload, bytes);
        break;
    case MESSAGE_STOPPED:
        link->stop_deadline = 0;
        break;
    default:
        break;
    }
    if (lost) {
        EVENT("dropped", TEXT("what", "samples"), NUMBER("device", device), NUMBER("count", lost));
    }
}

static void receive(struct link *link)
{
    static struct {
        struct message message;
        char end_of_texts[3];
    } in;
    while (link->state == OPEN) {
        ssize_t got = recv(link->socket.number, &in.message, sizeof in.message, MSG_DONTWAIT);
        if (got >= (ssize_t)MESSAGE_HEAD) {
            obey(link, &in.message, (size_t)got - MESSAGE_HEAD);
        } else if (got < 0 && errno == EAGAIN) {
            return;
        } else {
            warn("counters",
                 "the sampler of GPU %d has died, so there are no counters from here on. "
                 "`cushim metrics` runs it alone." REST,
                 (int)(link - links));
            close_link(link);
        }
    }
}

/* Returns true if no more samples are due. */
static bool tend(struct link *link, char wish)
{
    if (!descriptor_is_ours(&link->socket)) {
        warn("counters",
             "the program closed the socket to the sampler of GPU %d, so there are no "
             "counters from here on." REST,
             (int)(link - links));
        close_link(link);
        return true;
    }
    receive(link);
    if (link->state == OPEN && wish != link->wish &&
        send(link->socket.number, &wish, 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1) {
        link->stop_deadline = link->wish == WISH_SAMPLES && link->metrics ? now() + STOP_WAIT : 0;
        link->wish = wish;
    }
    return link->state != OPEN || now() >= link->stop_deadline;
}

/* Sampling goes on from a window's opening until its work has drained. */
static bool settle(const struct round *round)
{
    static uint32_t drained_edges;
    drained_edges = round->settled ? round->edges : drained_edges;
    bool done = true;
    for (struct link *link = links; link < links + MAX_DEVICES; link++) {
        if (link->state == OPEN) {
            done &= tend(link, round->edges != drained_edges ? WISH_SAMPLES : WISH_READY);
        }
    }
    return done;
}

static void close_links(void)
{
    for (struct link *link = links; link < links + MAX_DEVICES; link++) {
        if (link->state == OPEN) {
            close_link(link);
        }
    }
}

const struct measurement counters_measurement = {
    .note_context = note_context,
    .settle = settle,
    .retire = close_links,
    .after_fork = close_links,
};
