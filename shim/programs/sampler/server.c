#include "programs/sampler/server.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "programs/sampler/hardware.h"
#include "programs/sampler/meeting.h"
#include "programs/sampler/metrics.h"

#define MAX_CLIENTS 256
/* The system may allow less than this. */
#define SEND_BUFFER (512 << 10)
#define STOP_WAIT (250 * MILLISECOND)
#define STOP_PERIOD (5 * MILLISECOND)
#define WATCHDOG_PERIOD (250 * MILLISECOND)
#define PERIODS_OF_GRACE 5

static struct client {
    int socket;
    char wish; /* 0 before the first */
    bool greeted;
    /* The client is owed the samples up to this time, unless it is 0. */
    uint64_t stopped_at;
    uint32_t lost;
} clients[MAX_CLIENTS];
static size_t client_count;
/* This guards changes to the list of clients against the watchdog. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct message batch = {.kind = MESSAGE_SAMPLES};
static size_t batch_count;
static uint64_t sampled_until;

#define EACH_CLIENT(name)                                                                          \
    for (struct client * (name) = clients; (name) < clients + client_count; (name)++)

static void add_client(int socket)
{
    if (client_count == MAX_CLIENTS) {
        close(socket);
        return;
    }
    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER}, sizeof(int));
    pthread_mutex_lock(&lock);
    clients[client_count++] = (struct client){.socket = socket};
    pthread_mutex_unlock(&lock);
}

static void remove_client(struct client *client)
{
    pthread_mutex_lock(&lock);
    close(client->socket);
    *client = clients[--client_count];
    pthread_mutex_unlock(&lock);
}

static void *run_watchdog(void *unused)
{
    /* Counted and not timed, since the whole job may be suspended. */
    for (int deserted = 0; deserted++ < PERIODS_OF_GRACE; nap(WATCHDOG_PERIOD)) {
        pthread_mutex_lock(&lock);
        EACH_CLIENT (client) {
            if (poll(&(struct pollfd){.fd = client->socket, .events = POLLRDHUP}, 1, 0) == 0) {
                deserted = 0;
            }
        }
        pthread_mutex_unlock(&lock);
    }
    _exit(1);
    return unused;
}

void server_begin(int client)
{
    add_client(client);
    spawn("cushim-watchdog", run_watchdog, NULL);
}

/* It never waits: a client that is stopped must not cost the others their samples. */
static bool deliver(struct client *client, struct message *message, size_t size)
{
    message->lost = client->lost;
    bool sent = send(client->socket, message, MESSAGE_HEAD + size, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    client->lost = sent ? 0 : client->lost;
    return sent;
}

static bool takes_samples(const struct client *client)
{
    return client->greeted && (client->wish == WISH_SAMPLES || client->stopped_at);
}

static void send_batch(void)
{
    EACH_CLIENT (client) {
        if (batch_count && takes_samples(client) &&
            !deliver(client, &batch, batch_count * sample_size(plan.count))) {
            client->lost += (uint32_t)batch_count;
        }
    }
    batch_count = 0;
}

static void take(const struct sample *sample, uint32_t lost)
{
    size_t size = sample_size(plan.count);
    if ((batch_count + 1) * size > MESSAGE_BYTES) {
        send_batch();
    }
    memcpy(batch.payload + batch_count++ * size, sample, size);
    sampled_until = sample->start + sample->duration;
    EACH_CLIENT (client) {
        client->lost += takes_samples(client) ? lost : 0;
    }
}

static bool greet(struct client *client)
{
    struct message ready = {.kind = MESSAGE_READY};
    char *names = stpcpy(stpcpy(ready.payload, gpu.uuid) + 1, plan.chip) + 1;
    for (size_t i = 0; i < plan.count; i++) {
        append(names, (size_t)MAX_METRICS * METRIC_BYTES, "%s%s", i ? "," : "", plan.names[i]);
    }
    return deliver(client, &ready, (size_t)(names - ready.payload) + strlen(names) + 1);
}

void server_tell_failure(void)
{
    struct message failed = {.kind = MESSAGE_FAILED};
    char *end = stpcpy(stpcpy(failed.payload, failure.code) + 1, failure.text) + 1;
    EACH_CLIENT (client) {
        /* A wish left unread would reset the connection, ahead of our message. */
        char wish;
        shutdown(client->socket, SHUT_RD);
        while (recv(client->socket, &wish, 1, MSG_DONTWAIT) > 0) {
        }
        deliver(client, &failed, (size_t)(end - failed.payload));
    }
}

/* Returns false if the client has gone. */
static bool hear(struct client *client)
{
    char wish;
    ssize_t got;
    while ((got = recv(client->socket, &wish, 1, MSG_DONTWAIT)) == 1) {
        client->stopped_at = client->wish == WISH_SAMPLES && wish != WISH_SAMPLES ? now() : 0;
        client->wish = wish;
    }
    return got < 0 && errno == EAGAIN;
}

static void wait_for_news(int listener, uint64_t next_read)
{
    struct pollfd waiting[1 + MAX_CLIENTS] = {{.fd = listener, .events = POLLIN}};
    for (size_t i = 0; i < client_count; i++) {
        waiting[1 + i] = (struct pollfd){.fd = clients[i].socket, .events = POLLIN};
    }
    uint64_t time = now();
    int left = next_read > time ? (int)((next_read - time) / MILLISECOND) + 1 : 0;
    poll(waiting, 1 + client_count, hardware_state() == SAMPLING ? left : -1);
    int newcomer = waiting[0].revents ? meeting_accept(listener) : -1;
    if (newcomer >= 0) {
        add_client(newcomer);
    }
    for (size_t i = client_count; i > 0; i--) {
        if (!hear(&clients[i - 1])) {
            remove_client(&clients[i - 1]);
        }
    }
}

/* A greeting says that the counters could be held. */
static bool grant_wishes(void)
{
    static bool program_came;
    enum hardware_state wanted = program_came ? FREE : HELD;
    EACH_CLIENT (client) {
        if (client->wish && !client->greeted) {
            if (hardware_state() == FREE && !hardware_enter(HELD)) {
                return false;
            }
            client->greeted = greet(client);
            program_came |= client->wish != WISH_AHEAD;
        }
        if (client->stopped_at &&
            (sampled_until >= client->stopped_at || now() > client->stopped_at + STOP_WAIT) &&
            deliver(client, &(struct message){.kind = MESSAGE_STOPPED}, 0)) {
            client->stopped_at = 0;
        }
        enum hardware_state own = takes_samples(client)        ? SAMPLING
                                  : client->wish == WISH_READY ? HELD
                                                               : FREE;
        wanted = own > wanted ? own : wanted;
    }
    return hardware_enter(wanted);
}

bool server_run(int listener)
{
    uint64_t read_at = 0;
    while (client_count) {
        uint64_t period = READ_PERIOD;
        EACH_CLIENT (client) {
            period = client->stopped_at > now() - STOP_WAIT ? STOP_PERIOD : period;
        }
        wait_for_news(listener, read_at + period);
        if (hardware_state() != SAMPLING) {
            read_at = now();
        } else if (now() >= read_at + period) {
            read_at = now();
            bool read = hardware_read(take);
            send_batch();
            if (!read) {
                return false;
            }
        }
        if (!grant_wishes()) {
            return false;
        }
    }
    return true;
}
