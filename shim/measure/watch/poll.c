#include "measure/watch/poll.h"

#include <string.h>
#include <time.h>

#include "measure/watch/fault.h"
#include "measure/watch/look.h"
#include "measure/watch/replay.h"
#include "measure/watch/suspects.h"
#include "state/event.h"
#include "state/measurement.h"
#include "state/process.h"
#include "window/window.h"

/* The pause between looks stays in this range, and is the shortest that keeps this thread within
 * its share of a core. */
#define SHORTEST_PAUSE (2 * MILLISECOND)
#define FIRST_PAUSE (4 * MILLISECOND)
#define LONGEST_PAUSE (8 * MILLISECOND)
#define CORE_SHARE 0.014
#define FASTEST_SHORTENING 0.9
#define IDLE_BEFORE_SLEEP (200 * MILLISECOND)

/* With this many marks pending, the host is ahead of the GPU, and so more marks cost nothing. */
#define AHEAD_MARKS 3
/* If it is ahead at this share of the looks that find new launches, that is taken to last. */
#define MOSTLY_AHEAD 0.6
#define LOOKS_REMEMBERED 32
/* Up to this many launches a second, a mark for each costs the host about 1 % at most. */
#define CHEAP_RATE 4000
#define RATE_REMEMBERED (500.0 * MILLISECOND)

_Alignas(64) _Atomic bool poll_wants_every_mark = true;
_Atomic uint32_t poll_sleeps;

static uint64_t deepest_queue(const struct sight *sight)
{
    uint64_t deepest = 0;
    for (const struct standing *each = sight->standings; each < sight->standings + sight->count;
         each++) {
        deepest = each->marks_ahead > deepest ? each->marks_ahead : deepest;
    }
    return deepest;
}

static void choose_density(bool is_ahead, uint64_t launches, uint64_t passed)
{
    static double ahead;
    static double recent_launches;
    if (launches) {
        ahead += (is_ahead - ahead) / LOOKS_REMEMBERED;
    }
    recent_launches = recent_launches / (1 + (double)passed / RATE_REMEMBERED) + (double)launches;
    bool is_cheap = recent_launches * SECOND / RATE_REMEMBERED < CHEAP_RATE;
    bool every = config.watch == WATCH_EXACT || is_cheap || is_ahead || ahead > MOSTLY_AHEAD;
    if (every != poll_wants_every_mark) {
        poll_wants_every_mark = every;
    }
}

static bool is_running(const struct standing *standing)
{
    return standing->load == LOAD_BUSY && standing->name != board_waiting;
}

static void take_sample(const struct sight *sight, uint64_t weight)
{
    const struct standing *end = sight->standings + sight->count;
    struct second_tally *tally = &board.tally;
    unsigned running[MAX_GPUS] = {0};
    for (const struct standing *each = sight->standings; each < end; each++) {
        running[each->device % MAX_GPUS] += is_running(each);
    }
    bool is_unsure = false;
    for (const struct standing *each = sight->standings; each < end; each++) {
        unsigned sharers = running[each->device % MAX_GPUS];
        /* Work whose mark is only now being placed has hardly begun. */
        is_unsure |= each->load == LOAD_UNSURE && !sharers &&
                     (!poll_wants_every_mark || each->given > each->from + 1);
        if (!sharers || !is_running(each)) {
            continue;
        }
        struct named *named = each->name ? board_named(each->name) : NULL;
        if (named) {
            named->fresh_time += weight / sharers;
            named->fresh_samples++;
        } else {
            tally->unnamed += weight / sharers;
        }
    }
    for (size_t device = 0; device < MAX_GPUS; device++) {
        tally->busy[device].time += running[device] ? weight : 0;
        tally->busy[device].samples += running[device] != 0;
    }
    tally->samples++;
    tally->unsure += is_unsure ? weight : 0;
    tally->in_window |= window_current || process_full_path >> FOR_GPU & 1;
}

/* Returns whether any GPU is busy, or has moved. */
static bool post(const struct sight *sight, uint64_t time)
{
    enum load loads[MAX_GPUS] = {LOAD_IDLE};
    bool is_active = false;
    for (unsigned i = 0; i < sight->count; i++) {
        const struct standing *standing = &sight->standings[i];
        size_t device = (size_t)standing->device % MAX_GPUS;
        struct gpu *gpu = &board.gpus[device];
        bool moved = standing->from != board.standings[i].from;
        bool begins = standing->load != LOAD_IDLE && gpu->load == LOAD_IDLE;
        if (moved || begins) {
            gpu->is_used = true;
            gpu->moved_at = time;
        }
        if (standing->load != LOAD_IDLE && loads[device] != LOAD_BUSY) {
            loads[device] = standing->load;
        }
        is_active |= moved || standing->load == LOAD_BUSY;
        suspects_note_look(i, standing);
        board.standings[i] = *standing;
    }
    for (size_t device = 0; device < MAX_GPUS; device++) {
        board.gpus[device].load = loads[device];
    }
    board.polled_at = time;
    return is_active;
}

/* Returns whether the program or a GPU has done anything. */
static bool poll_once(struct sight *sight)
{
    board_look_began_at = now();
    bool has_looked = look_at_streams(sight);
    if (sight->fault) {
        unsigned place = sight->faulty_place;
        fault_notice(place, sight->standings[place].id, sight->fault);
    }
    board_look_began_at = 0;
    if (sight->fault) {
        return true;
    }
    pthread_mutex_lock(&board_lock);
    uint64_t time = now();
    uint64_t launches = replay_rings();
    bool is_active = launches || !has_looked;
    if (has_looked) {
        uint64_t passed = time - board.accounted_until;
        uint64_t weight = passed < LONGEST_SAMPLE ? passed : LONGEST_SAMPLE;
        uint64_t depth = deepest_queue(sight);
        choose_density(depth >= AHEAD_MARKS, launches, time - board.polled_at);
        /* The look that a launch has woken us for is no fair sample. */
        if (!board.is_asleep) {
            take_sample(sight, weight);
            board.tally.missed += passed - weight;
        }
        board.tally.shallow_launches += depth > 1 ? 0 : launches;
        board.accounted_until = time;
        board.is_asleep = false;
        is_active |= post(sight, time);
    }
    pthread_mutex_unlock(&board_lock);
    TELL_MEASUREMENTS(note_look);
    return is_active;
}

static bool has_news(const struct sight *sight)
{
    bool any = stream_count != sight->count;
    for (unsigned i = 0; i < sight->count; i++) {
        any |= streams[i].given != sight->standings[i].given;
    }
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        any |= thread->watched.stream != NULL;
    }
    return any;
}

static void sleep_until_work(const struct sight *sight)
{
    pthread_mutex_lock(&board_lock);
    board.is_asleep = true;
    pthread_mutex_unlock(&board_lock);
    /* Say so first and look second: then either we see the work, or its thread sees us. */
    poll_sleeps = 1;
    if (!has_news(sight)) {
        wait_while(&poll_sleeps, 1, now() + SECOND);
    }
    poll_sleeps = 0;
}

static uint64_t next_pause(uint64_t time)
{
    static uint64_t pause = FIRST_PAUSE;
    static uint64_t measured_at;
    static uint64_t cpu_time;
    struct timespec used;
    if (time - measured_at > SECOND && clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) == 0) {
        uint64_t total = (uint64_t)used.tv_sec * SECOND + (uint64_t)used.tv_nsec;
        double load = (double)(total - cpu_time) / (double)(time - measured_at) / CORE_SHARE;
        /* It shortens slowly, so that a quiet second does not make the next too costly. */
        pause = (uint64_t)((double)pause * (load > FASTEST_SHORTENING ? load : FASTEST_SHORTENING));
        pause = pause < SHORTEST_PAUSE  ? SHORTEST_PAUSE
                : pause > LONGEST_PAUSE ? LONGEST_PAUSE
                                        : pause;
        measured_at = time;
        cpu_time = total;
    }
    /* It varies, so that the samples cannot fall in step with the program's loop. */
    return pause * 3 / 4 + index_of_address(time, 32) % (pause / 2);
}

static void *run(void *unused)
{
    static struct sight sight;
    begin_own_calls();
    for (uint64_t active_at = 0; !process_is_ending;) {
        bool is_active = poll_once(&sight);
        uint64_t time = now();
        active_at = is_active ? time : active_at;
        if (time - active_at > IDLE_BEFORE_SLEEP) {
            sleep_until_work(&sight);
        } else {
            nap(next_pause(time));
        }
    }
    return unused;
}

void poll_start(void)
{
    int error = spawn("cushim:watch", run, NULL);
    if (error) {
        warn("watch", "cannot start a thread: %s. The program runs unwatched.", strerror(error));
    }
    board_is_up = !error;
}
